/* 1. The states of every track during the call are read.
 * 2. The walk starts at the call's end, and goes back through the states of its track.
 * 3. A wait that another track ended is replaced by that track's states over the same time, and the
 *    time before a goroutine was made by those of its maker. Their waits are replaced in turn.
 * 4. The segments are cut where the stack or the collector's work changes (path_details.c).
 *
 * A waker is followed only as far back as the wait began. What it did earlier held nothing up. */
#include "query/path/critical_path.h"

#include "base/memory.h"
#include "query/path/path_details.h"

struct state {
    uint64_t time, end;
    uint32_t stack, reason;
    uint32_t cause; /* the track that woke or made it, or 0 */
    enum path_state state;
    enum certainty certainty;
    bool is_creation;
    bool is_followed; /* with coarse time, two waits can seem to end each other */
};

struct history {
    VECTOR(struct state) states;
};

/* A stretch of one track that is still to be walked. */
struct leg {
    uint32_t track;
    uint32_t end_stack; /* where it stood at `until` */
    uint64_t from, until;
    enum certainty link;
};

struct walk {
    struct timeline_sink sink;
    const struct timeline *timeline;
    struct history *histories; /* by track */
    VECTOR(struct leg) legs;
    struct critical_path *path; /* its segments are latest first, and have the store's stacks */
};

static void add_state(struct walk *walk, const struct timeline_event *event)
{
    static const enum path_state of_activity[ACTIVITIES] = {[ACTIVITY_NONE] = PATH_UNSEEN,
                                                            [ACTIVITY_RUNNING] = PATH_RUNNING,
                                                            [ACTIVITY_SYSCALL] = PATH_SYSCALL,
                                                            [ACTIVITY_RUNNABLE] = PATH_RUNNABLE,
                                                            [ACTIVITY_WAITING] = PATH_WAITING,
                                                            [ACTIVITY_UNSEEN] = PATH_UNSEEN,
                                                            [ACTIVITY_INTERRUPTED] =
                                                                PATH_INTERRUPTED};
    static const enum path_state of_thread[] = {[THREAD_RUNNING] = PATH_RUNNING,
                                                [THREAD_SLEEPING] = PATH_WAITING,
                                                [THREAD_PREEMPTED] = PATH_RUNNABLE,
                                                [THREAD_WOKEN] = PATH_RUNNABLE,
                                                [THREAD_EXITED] = PATH_RUNNING};
    bool is_thread = event->kind == TIMELINE_THREAD_STATE;
    bool has_cause =
        is_thread || event->kind == TIMELINE_GO_WAKE || event->kind == TIMELINE_GO_CREATE;
    vector_push(
        &walk->histories[event->track].states,
        (struct state){
            .time = event->time,
            .end = event->time + event->duration,
            .stack = event->stack,
            .reason = event->kind == TIMELINE_GO_BLOCK ? event->name : 0,
            .cause = has_cause ? event->other : 0,
            .state = is_thread ? of_thread[event->detail] : of_activity[activity_after(event)],
            .certainty = event->certainty,
            .is_creation = event->kind == TIMELINE_GO_CREATE,
        });
}

static void add_states(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (is_goroutine_state(event) || event->kind == TIMELINE_THREAD_STATE)
            add_state((struct walk *)sink, event);
}

/* How many of a track's states begin before `time`. */
static size_t count_before(const struct history *history, uint64_t time)
{
    size_t low = 0, high = history->states.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (history->states.items[middle].time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Whoever happened to run a timer or to poll the network did not cause the wait. */
static bool waits_for_outside(const struct walk *walk, const struct state *wait)
{
    const char *reason = string_table_text(&walk->timeline->strings, wait->reason);
    return strcmp(reason, "sleep") == 0 || strcmp(reason, "network") == 0;
}

/* Gives the leg from `start` on to a segment. */
static void emit(struct walk *walk, struct leg *leg, uint64_t start, struct path_segment segment)
{
    segment.time = start;
    segment.duration = leg->until - start;
    segment.track = leg->track;
    segment.link = leg->link;
    if (segment.duration)
        vector_push(&walk->path->segments, segment);
    leg->until = start;
}

/* Gives the leg from `start` on to the track that caused `effect`. */
static void hand_over(struct walk *walk, struct leg *leg, uint64_t start,
                      const struct state *effect)
{
    struct leg next = {effect->cause, effect->stack, start, leg->until,
                       GREATER(leg->link, effect->certainty)};
    leg->until = start;
    vector_push(&walk->legs, next);
}

static void step_before_first_state(struct walk *walk, struct leg *leg)
{
    const struct history *history = &walk->histories[leg->track];
    struct state *first = history->states.count ? history->states.items : NULL;
    if (first && first->is_creation && first->cause && !first->is_followed) {
        first->is_followed = true;
        hand_over(walk, leg, leg->from, first);
        return;
    }
    /* With no word from the kernel, all that is known of a thread is its calls. */
    bool is_scheduled = track_is_scheduled(&walk->timeline->tracks.items[leg->track]);
    emit(walk, leg, leg->from,
         (struct path_segment){.state = is_scheduled ? PATH_UNSEEN : PATH_RUNNING});
}

static void step_back(struct walk *walk, struct leg *leg)
{
    const struct history *history = &walk->histories[leg->track];
    size_t count = count_before(history, leg->until);
    if (!count) {
        step_before_first_state(walk, leg);
        return;
    }
    struct state *state = &history->states.items[count - 1];
    const struct state *next = count < history->states.count ? state + 1 : NULL;
    uint64_t start = GREATER(state->time, leg->from);
    if (state->state == PATH_WAITING && next && next->cause && next->time == leg->until &&
        !state->is_followed && !waits_for_outside(walk, state)) {
        state->is_followed = true;
        leg->end_stack = state->stack;
        hand_over(walk, leg, start, next);
        return;
    }
    struct path_segment segment = {.state = state->state, .stack = state->stack};
    if (state->reason)
        segment.reason = string_table_text(&walk->timeline->strings, state->reason);
    if (state->state == PATH_RUNNING) {
        segment.stack =
            next && next->time == leg->until && !leg->end_stack ? next->stack : leg->end_stack;
        segment.is_stack_later = true;
    } else if (state->state == PATH_RUNNABLE && (state->cause || !state->stack)) {
        segment.stack = count > 1 ? state[-1].stack : 0; /* its own is the waker's */
    }
    emit(walk, leg, start, segment);
    leg->end_stack = 0;
    /* If this resume was a guess, so is it that the earlier states are this goroutine's. */
    if (state->state == PATH_RUNNING && state->certainty == CERTAINTY_GUESSED)
        leg->link = CERTAINTY_GUESSED;
}

static void walk_back(struct walk *walk, const struct call *call)
{
    vector_push(&walk->legs, (struct leg){.track = call->track,
                                          .from = call->time,
                                          .until = call->time + call->duration});
    while (walk->legs.count) {
        struct leg *leg = vector_last(&walk->legs);
        if (leg->until > leg->from)
            step_back(walk, leg);
        else
            walk->legs.count--;
    }
    vector_free(&walk->legs);
}

bool critical_path_find(struct critical_path *path, const struct store *store,
                        const struct call *call, struct error *error)
{
    const struct timeline *timeline = store->timeline;
    *path = (struct critical_path){.timeline = *timeline, .call = *call};
    path->timeline.stacks = (struct stack_table){0};
    struct view view = {.from = call->time,
                        .until = GREATER(call->time + call->duration, 1),
                        .joins_samples = true,
                        .min_duration = call->duration / PATH_FRAMES_PER_CALL};
    struct query query;
    bool succeeded = query_open(&query, store, &view, error);
    if (succeeded) {
        struct walk walk = {.sink = {add_states},
                            .timeline = timeline,
                            .histories = xcalloc(timeline->tracks.count, sizeof *walk.histories),
                            .path = path};
        query_play_states(&query, &walk.sink);
        walk_back(&walk, call);
        for (size_t i = 0; i < timeline->tracks.count; i++)
            vector_free(&walk.histories[i].states);
        free(walk.histories);
        path_details_add(path, &query);
    }
    query_close(&query);
    return succeeded;
}

void critical_path_free(struct critical_path *path)
{
    stack_table_free(&path->timeline.stacks);
    string_table_free(&path->names);
    vector_free(&path->segments);
}
