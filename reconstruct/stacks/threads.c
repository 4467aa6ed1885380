#include "reconstruct/stacks/threads.h"

#include "base/memory.h"

static uint32_t add_track(struct timeline *timeline, int32_t pid, uint64_t id)
{
    if (id < FLOW_CORE_THREAD)
        return timeline_thread_track(timeline, pid, (int32_t)id);
    return timeline_add_track(
        timeline,
        (struct track){.kind = TRACK_CORE, .pid = GREATER(pid, 0), .id = id - FLOW_CORE_THREAD});
}

static struct flow_thread *thread_of(struct threads *threads, const struct flow_event *header)
{
    uint64_t id = flow_thread_key(&header->thread);
    struct flow_thread *thread = map_get_pointer(&threads->by_id, id, 0);
    if (thread)
        return thread;
    thread = xcalloc(1, sizeof *thread);
    thread->id = thread->turn.tie = id;
    thread->pid = (int32_t)header->thread.pid;
    thread->stack = &thread->own;
    map_set_pointer(&threads->by_id, id, 0, thread);
    vector_push(&threads->all, thread);
    return thread;
}

static void queue(struct threads *threads, struct flow_thread *thread)
{
    thread->turn.key = GREATER(thread->run->next->time, thread->now);
    if (thread->is_waiting)
        thread->turn.key = GREATER(thread->turn.key, thread->deadline);
    heap_place(&threads->turns, &thread->turn);
}

static void begin_run(struct flow_thread *thread, struct flow_run *run)
{
    thread->run = run;
    if (run) {
        thread->instructions_in_span = run->first->instructions;
        thread->cpu = run->first->thread.cpu;
        thread->fragment = run->first->thread.fragment;
        thread->totals = folded_span_totals_from((const struct folded_span *)run->flow,
                                                 (size_t)(run->first - run->flow->events));
    }
}

static void deal_runs(struct threads *threads)
{
    for (struct flow_run *run; (run = flow_cursor_take(threads->survey));) {
        struct flow_thread *thread = thread_of(threads, run->first);
        if (thread->run) {
            thread->last_run->later = run;
        } else {
            begin_run(thread, run);
            queue(threads, thread);
        }
        thread->last_run = run;
    }
    threads->horizon = flow_cursor_horizon(threads->survey);
}

/* The last time at which `thread` still comes before `rival`. */
static uint64_t last_turn_before(const struct flow_thread *thread, const struct heap_node *rival)
{
    return rival->key - (rival->tie < thread->turn.tie && rival->key);
}

static void stop_waiting(struct threads *threads, struct flow_thread *thread)
{
    for (size_t i = 0; i < threads->waiting.count; i++)
        if (threads->waiting.items[i] == thread)
            threads->waiting.items[i] = threads->waiting.items[--threads->waiting.count];
    thread->is_waiting = false;
}

struct flow_thread *threads_next(struct threads *threads, uint64_t *until)
{
    struct heap_node *first;
    while (!(first = heap_first(&threads->turns)) || first->key > threads->horizon) {
        bool has_more = flow_cursor_advance(threads->survey);
        deal_runs(threads);
        if (!has_more && !threads->turns.nodes.count)
            return NULL;
    }
    struct flow_thread *thread = (struct flow_thread *)first;
    if (!thread->track)
        thread->track = thread->own.track = add_track(threads->timeline, thread->pid, thread->id);
    if (thread->is_waiting) {
        stop_waiting(threads, thread);
        thread->has_waited_out = true;
    }
    *until = threads->horizon;
    for (size_t i = 1; i <= 2 && i < threads->turns.nodes.count; i++)
        *until = LESSER(*until, last_turn_before(thread, threads->turns.nodes.items[i]));
    return thread;
}

bool threads_requeue(struct threads *threads, struct flow_thread *thread)
{
    struct flow_run *run = thread->run;
    bool ends_span = false;
    if (run->next == run->end) {
        begin_run(thread, run->later);
        ends_span = flow_cursor_release(threads->survey, run);
        threads->horizon = LESSER(threads->horizon, flow_cursor_horizon(threads->survey));
    }
    if (thread->run)
        queue(threads, thread);
    else
        heap_remove(&threads->turns, &thread->turn);
    return ends_span;
}

void threads_wait(struct threads *threads, struct flow_thread *thread, uint64_t deadline)
{
    thread->is_waiting = true;
    thread->deadline = deadline;
    vector_push(&threads->waiting, thread);
}

void threads_retry(struct threads *threads)
{
    VECTOR_EACH (thread, &threads->waiting) {
        (*thread)->is_waiting = false;
        queue(threads, *thread);
    }
    threads->waiting.count = 0;
}

struct lookahead threads_look_ahead(struct threads *threads, const struct flow_thread *thread)
{
    const struct flow_run *run = thread->run;
    return (struct lookahead){.threads = threads, .run = run, .next = run->next + 1, .origin = run};
}

/* Moves to the run at `*link`, which may have to be decoded first. */
static bool enter_run(struct lookahead *lookahead, struct flow_run *const *link)
{
    const struct flow_run *origin = lookahead->origin;
    if (!lookahead->reach.span)
        lookahead->reach =
            flow_cursor_reach(lookahead->threads->survey, origin, origin->next->time);
    while (!*link && flow_cursor_advance_within(lookahead->threads->survey, &lookahead->reach))
        deal_runs(lookahead->threads);
    const struct flow_run *run = *link;
    if (!run || run->span >= lookahead->reach.span || run->order.key > lookahead->reach.time)
        return false;
    lookahead->run = run;
    lookahead->next = run->next;
    return true;
}

bool threads_look_across(struct threads *threads, const struct flow_thread *thread,
                         const struct flow_thread *other, struct lookahead *lookahead)
{
    *lookahead = threads_look_ahead(threads, thread);
    return enter_run(lookahead, &other->run);
}

bool lookahead_next_run(struct lookahead *lookahead)
{
    return enter_run(lookahead, &lookahead->run->later);
}

void threads_free(struct threads *threads)
{
    VECTOR_EACH (thread, &threads->all)
        free(*thread);
    vector_free(&threads->all);
    vector_free(&threads->waiting);
    vector_free(&threads->turns.nodes);
    map_free(&threads->by_id);
}
