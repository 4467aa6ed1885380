/* A goroutine's life: each change of its state is logged at the ledger's time. */
#ifndef RECONSTRUCT_GO_GOROUTINES_H
#define RECONSTRUCT_GO_GOROUTINES_H

#include "reconstruct/go/scheduler.h"

/* One that was there before it was seen. Unless the binary is marked, it gets the next number. */
struct goroutine *goroutine_discover(struct go_process *process);
/* One that `thread` is creating now. */
struct goroutine *goroutine_create(struct go_thread *thread);
/* Gives it the id that the program spelled. */
void goroutine_identify(struct goroutine *goroutine, uint64_t id, enum certainty certainty);

static inline bool goroutine_may_start_at(const struct goroutine *goroutine, uint64_t entry)
{
    return goroutine->is_new && (!goroutine->entry || goroutine->entry == entry);
}

/* The stack of the goroutine that is acting at `address`, less the runtime's own steps on the
 * system stack. 0 if the scheduler is acting. */
uint32_t goroutine_acting_stack(const struct go_thread *thread, uint64_t address);

/* Logs its next state. `event` needs no track, time, thread or instruction count. */
void goroutine_change(struct goroutine *goroutine, enum goroutine_state state,
                      struct timeline_event event);
/* Logs a wake that happened earlier, in the slot at `position`, if it was waiting by then. */
void goroutine_wake_at(struct goroutine *goroutine, uint64_t position, struct timeline_event wake);
/* Puts it on the thread, running. It does not switch stacks. */
void goroutine_start(struct goroutine *goroutine, struct go_thread *thread,
                     struct timeline_event event);
/* Takes it off its thread. */
void goroutine_detach(struct goroutine *goroutine);
/* A gap hides what became of it. */
void goroutine_lose(struct goroutine *goroutine);
/* If it has been runnable since before a gap, it is unseen from there on. Call it for one that is
 * woken again, resumes elsewhere or is never seen to run: the gap may have hidden its resume. */
void goroutine_lose_at_first_gap(struct goroutine *goroutine);
/* Sets up a new one's stack, as `landing` enters its first function. */
void goroutine_begin_stack(struct goroutine *goroutine, const struct flow_event *landing);
/* If a wrapper started it and hid its function, takes the name from its stack. */
void goroutine_name_from_stack(struct goroutine *goroutine);
/* Closes its frames and its state, and frees it. */
void goroutine_free(struct goroutine *goroutine, bool has_exited);

/* The process turns out to be marked, so the numbers given so far would pass for its ids. */
void goroutines_await_ids(struct go_process *process);
/* Numbers the goroutines of a marked process that never spelled an id. */
void goroutines_name_the_rest(struct go_process *process);

#endif
