/* Which of the queued tokens, and which stopped goroutine, a resume could be of. */
#ifndef RECONSTRUCT_GO_INFERENCE_CANDIDATES_H
#define RECONSTRUCT_GO_INFERENCE_CANDIDATES_H

#include "reconstruct/go/scheduler.h"

/* A resume. The scheduler's `fits` are the groups that its evidence allows. */
struct inquiry {
    struct go_thread *thread;
    struct go_process *process;
    struct scheduler *scheduler;
    const struct flow_event *landing;
    bool is_new;         /* it lands on a function's entry */
    bool doubts_entries; /* so any that has not started fits, wherever it was thought to start */
};

/* Searches stop here, so that time stays linear in the number of goroutines. */
enum {
    MAX_CANDIDATES = 256
};

bool candidates_include(const struct inquiry *inquiry, const struct group *group);
/* The token that the replayed queues point to, if it fits; or NULL. */
struct token *candidates_expected_token(const struct inquiry *inquiry);
/* Any token that fits: first from where the thread took one, then the oldest. */
struct token *candidates_any_token(const struct inquiry *inquiry);
/* The goroutine of a token that fits. A wake's is bound to it now. */
struct goroutine *candidates_goroutine_of(const struct inquiry *inquiry, struct token *token);
/* The fitting goroutine that stopped first, for a resume whose wake was not seen; or NULL. */
struct goroutine *candidates_oldest(const struct inquiry *inquiry);

/* The thread has just tried to steal work. If it succeeds and only one queue is likely, the tokens
 * move now, before another thread can take the same one. */
void candidates_find_loot(struct go_thread *thief);

#endif
