/* The processes and threads that the Go model knows. */
#ifndef RECONSTRUCT_GO_PROCESS_H
#define RECONSTRUCT_GO_PROCESS_H

#include "reconstruct/go/scheduler.h"

/* The model's state for a thread, made on first use. */
struct go_thread *process_thread_of(struct scheduler *scheduler, struct flow_thread *flow);
/* Takes note that the thread runs the code at `address`, in `function`. Returns whether it has run
 * any Go that the model can follow. */
bool process_meet_go(struct go_thread *thread, uint32_t function, uint64_t address);
/* Ends its goroutines at the ledger's time, and lets go of its threads. */
void process_end(struct go_process *process);
/* Says what was guessed or not understood, and frees it. */
void process_free(struct go_process *process, struct warnings *warnings);

#endif
