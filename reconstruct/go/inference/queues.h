/* Replays the run queues. Each creation, yield and wake makes a token, which the watched
 * instructions move from queue to queue until a thread resumes the goroutine that it stands for.
 * Flow does not show whom a wake is for, so such a token starts unbound. */
#ifndef RECONSTRUCT_GO_INFERENCE_QUEUES_H
#define RECONSTRUCT_GO_INFERENCE_QUEUES_H

#include "reconstruct/go/reasons.h"

enum {
    RING_SIZE = 256
};

struct token {
    struct link in_process, in_unbound, in_queue;
    struct goroutine *goroutine;
    bool is_wake; /* `goroutine`, if set, is then only a guess */
    struct wake_reason reason;
    struct timeline_event wake; /* all but whom it woke */
    uint32_t origin;            /* the waker's stack when it picked the waiter */
    uint64_t picked_at;         /* the process's `steps` then */
    uint64_t position;          /* of the slot that is kept for it */
    uint64_t id;                /* of the woken goroutine, in a marked binary */
};

/* A token for a goroutine that is runnable now, on its way to a queue. */
void queues_offer(struct go_thread *thread, struct goroutine *goroutine);
/* The thread takes the first waiter out of a line, by calling a function with this role. It may
 * stall before it wakes that one, and other wakers then get the next in line. */
void queues_pick_waiter(struct go_thread *thread, enum role role, uint64_t address);
/* A token for a wake at `address`, on its way to a queue. */
struct token *queues_offer_wake(struct go_thread *thread, uint64_t address);
/* Frees a token. */
void queues_drop(struct go_process *process, struct token *token);

void queues_bind(struct token *token, struct goroutine *goroutine);
/* Undoes the choice of the goroutine that a wake's token stands for. */
void queues_unbind(struct go_process *process, struct token *token);

void queues_pass_site(struct go_thread *thread, enum site site, uint64_t address);
/* The ring is full, and half of it moves to the global queue. */
void queues_overflow(struct go_thread *thread);
/* What is left of a batch of wakes goes to the thread's own queue. */
void queues_keep_batch(struct go_thread *thread);
/* The thread has found its own queue empty. */
void queues_run_dry(struct go_thread *thread);
/* The thread starts to look for a goroutine. */
void queues_begin_search(struct go_thread *thread);
/* The thread has resumed the goroutine of `token`, which may be NULL. Frees it. */
void queues_consume(struct go_thread *thread, struct token *token);

/* The thief's last steal took this token, and those before it in its ring. */
void queues_take_loot(struct go_thread *thief, struct token *token);

static inline struct token *queued_token(struct link *link)
{
    return LIST_OWNER(link, struct token, in_queue);
}

#endif
