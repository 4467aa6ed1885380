/* GC cycles, stop-the-world pauses and mark assists. */
#ifndef RECONSTRUCT_GO_PHASES_H
#define RECONSTRUCT_GO_PHASES_H

#include "reconstruct/go/scheduler.h"

void phases_begin_cycle(struct go_thread *thread);
void phases_stop_world(struct go_thread *thread, uint64_t address);
/* The pause of mark termination also ends the cycle. */
void phases_start_world(struct go_thread *thread);

void phases_begin_assist(struct goroutine *goroutine);
void phases_end_assist(struct goroutine *goroutine);

/* Closes what is still open. */
void phases_finish(struct go_process *process);

#endif
