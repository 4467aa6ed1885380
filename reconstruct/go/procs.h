/* Ps. Flow shows when a thread takes and gives up one, but not which, so their numbers are ours. */
#ifndef RECONSTRUCT_GO_PROCS_H
#define RECONSTRUCT_GO_PROCS_H

#include "reconstruct/go/scheduler.h"

/* These do nothing if the thread has, or lacks, a P already. */
void procs_acquire(struct go_thread *thread);
void procs_release(struct go_thread *thread);

/* Takes the P of the thread that has been longest in a system call. Returns false if none is. */
bool procs_retake(struct go_process *process);

/* Closes the thread's hold on its P at the end of the timeline. */
void procs_finish(struct go_thread *thread);

#endif
