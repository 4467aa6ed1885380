/* A profile-guided build can inline almost any function of the scheduler. No call then shows that
 * it ran, so one instruction of each copy is watched instead. */
#ifndef RECONSTRUCT_GO_CODE_INLINED_ANCHORS_H
#define RECONSTRUCT_GO_CODE_INLINED_ANCHORS_H

#include "reconstruct/go/code/anchors.h"
#include "reconstruct/go/code/listing.h"

/* Watches where each inlined anchor of the function begins, and where it ends if that matters. So
 * it does with each inlined call that is a site. It leaves alone the instructions that `list`
 * watches already. */
void inlined_anchors_declare(const struct go_listing *listing,
                             enum site (*site_of_call)(void *context, const char *callee,
                                                       const char *caller),
                             void *context, struct watch_list *list);

#endif
