/* The crash view, for a terminal. */
#ifndef EXPORT_PROFILE_LAST_CALLS_TEXT_H
#define EXPORT_PROFILE_LAST_CALLS_TEXT_H

#include "export/page.h"
#include "query/calls/last_calls.h"

void last_calls_write(struct page *page, const struct last_calls *last,
                      const struct timeline *timeline);

#endif
