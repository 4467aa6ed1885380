/* What `calls` prints, for scripts. */
#ifndef EXPORT_PROFILE_CALLS_JSON_H
#define EXPORT_PROFILE_CALLS_JSON_H

#include "export/page.h"
#include "query/calls/call_tree.h"
#include "query/calls/last_calls.h"

void calls_json_write_tree(struct page *page, const struct call_tree *tree);
void calls_json_write_last(struct page *page, const struct last_calls *last,
                           const struct timeline *timeline);

#endif
