/* What changed between two recordings, as text or JSON. */
#ifndef EXPORT_DIFF_DIFF_REPORT_H
#define EXPORT_DIFF_DIFF_REPORT_H

#include "base/buffer.h"
#include "query/diff/diff.h"

/* As JSON and --sort spell them. */
extern const char *const diff_measure_names[DIFF_MEASURES];

struct diff_report {
    const struct diff *diff;
    const struct timeline *timelines[DIFF_SIDES]; /* with the same unit */
    enum diff_measure order;
    size_t limit; /* rows in each table; JSON has every function */
};

void diff_append_text(struct buffer *out, const struct diff_report *report);
void diff_append_json(struct buffer *out, const struct diff_report *report);

#endif
