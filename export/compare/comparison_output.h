/* A comparison, as text or JSON. */
#ifndef EXPORT_COMPARE_COMPARISON_OUTPUT_H
#define EXPORT_COMPARE_COMPARISON_OUTPUT_H

#include "query/compare/comparison.h"

/* These show the first `limit` differences. `tolerance` is in percent. */
void comparison_write_text(const struct comparison *comparison, size_t limit, double tolerance,
                           struct buffer *out);
void comparison_write_json(const struct comparison *comparison, size_t limit, double tolerance,
                           struct buffer *out);

#endif
