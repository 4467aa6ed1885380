/* The stack of the crash view, with the line that each frame has reached. */
#ifndef EXPORT_PROFILE_LAST_STACK_H
#define EXPORT_PROFILE_LAST_STACK_H

#include "export/profile/last_calls_text.h"

void last_stack_write(struct page *page, const struct last_calls *last,
                      const struct timeline *timeline);

#endif
