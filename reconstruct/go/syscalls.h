/* A goroutine's system calls and cgo calls. Both do nothing if it is in that state already. */
#ifndef RECONSTRUCT_GO_SYSCALLS_H
#define RECONSTRUCT_GO_SYSCALLS_H

#include "reconstruct/go/scheduler.h"

/* `stack` is interned, or 0. */
void syscalls_enter(struct go_thread *thread, uint32_t stack);
/* `has_lost_proc`: it could not keep its P, but found another at once. */
void syscalls_leave(struct go_thread *thread, bool has_lost_proc);

#endif
