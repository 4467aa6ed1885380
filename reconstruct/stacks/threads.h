/* The threads of a recording, each with its queue of flow, merged in order of time. */
#ifndef RECONSTRUCT_STACKS_THREADS_H
#define RECONSTRUCT_STACKS_THREADS_H

#include "reconstruct/stacks/call_stack.h"
#include "reconstruct/survey/folded_span.h"

/* Flow that ran on one stack, while it is still being logged. */
struct open_stretch {
    uint64_t position; /* 0 between runs */
    uint64_t start, end;
    uint64_t instructions; /* of the span, at its start */
    uint32_t track, labels;
};

/* A thread, or a bare-metal core. */
struct flow_thread {
    struct heap_node turn;
    int32_t pid, cpu;
    uint64_t id; /* a tid, or FLOW_CORE_THREAD plus a core */
    uint32_t track;
    uint32_t fragment; /* of its present run; see recording_code_time */
    uint64_t now;      /* never steps back; a model may raise it */

    struct call_stack own;
    struct call_stack *stack; /* `own`, or a goroutine's or task's: a model switches it */
    void *model_state;
    const struct address_space *space; /* at its last arrival in user code */
    bool has_execed; /* that arrival began a new program, so a model must let go of the thread */
    bool has_begun;
    uint64_t first_time, state_position;

    struct flow_run *run, *last_run;
    const struct folded_total *totals; /* the next of its run */
    struct open_stretch stretch;
    uint64_t instructions_in_span;    /* at the last event */
    const struct flow_event *counted; /* an event that waits, and is in the totals already */
    bool is_waiting, has_waited_out;
    uint64_t deadline;
};

struct threads {
    struct flow_cursor *survey;
    struct timeline *timeline;
    VECTOR(struct flow_thread *) all;
    VECTOR(struct flow_thread *) waiting;
    struct map by_id;
    struct heap turns;
    uint64_t horizon;
};

/* Returns the thread whose event is next, or NULL at the end. `*until` is the latest time at which
 * it may go on with further events, unless `waiting` or `turns` change. */
struct flow_thread *threads_next(struct threads *threads, uint64_t *until);
/* Call it when the thread has taken its turn. Returns whether that ended the last run of a span. */
bool threads_requeue(struct threads *threads, struct flow_thread *thread);

/* Holds the thread's present event back until threads_retry or `deadline`. After the deadline it is
 * offered again with `has_waited_out`. */
void threads_wait(struct threads *threads, struct flow_thread *thread, uint64_t deadline);
/* Lets every waiting thread try again. */
void threads_retry(struct threads *threads);

/* Reads a thread's coming events, a bounded way. Short plain calls may or may not be among them, so
 * no conclusion may depend on those. */
struct lookahead {
    struct threads *threads;
    const struct flow_run *run;
    const struct flow_event *next;
    struct flow_reach reach; /* worked out when it first leaves a run */
    const struct flow_run *origin;
};

/* Starts after the present event. */
struct lookahead threads_look_ahead(struct threads *threads, const struct flow_thread *thread);
/* Reads `other` from its present event on, within the reach of `thread`. Returns false if it has no
 * event there. */
bool threads_look_across(struct threads *threads, const struct flow_thread *thread,
                         const struct flow_thread *other, struct lookahead *lookahead);
bool lookahead_next_run(struct lookahead *lookahead);

/* Returns NULL at the end of its reach. */
static inline const struct flow_event *lookahead_next(struct lookahead *lookahead)
{
    if (lookahead->next == lookahead->run->end && !lookahead_next_run(lookahead))
        return NULL;
    while (lookahead->next->kind == FLOW_INLINED)
        lookahead->next++;
    return lookahead->next++;
}

void threads_free(struct threads *threads);

#endif
