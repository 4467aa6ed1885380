/* What C, C++ and their like do to a stack besides call and return: exceptions, longjmp,
 * swapcontext, fork and retpolines. The rest is left to reconstruct/stacks/unwind.h. */
#ifndef RECONSTRUCT_NATIVE_NATIVE_H
#define RECONSTRUCT_NATIVE_NATIVE_H

#include "reconstruct/stacks/threads.h"

struct native *native_new(struct ledger *ledger, struct threads *threads);
void native_free(struct native *native);
/* Declares its watches. It runs on any thread. */
void native_declare(const struct image *image, struct watch_list *list);

/* Applies the thread's present event to its stack. */
void native_apply(struct native *native, struct flow_thread *thread,
                  const struct flow_event *event);
/* At a thread's first arrival in user code. If a traced call of fork made it, gives it the caller's
 * stack and returns true. */
bool native_inherit(struct native *native, struct flow_thread *thread,
                    const struct flow_event *arrival);

#endif
