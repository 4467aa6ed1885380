#include "query/totals/goroutine_times.h"

#include "base/memory.h"

static int compare_waits(const void *a, const void *b)
{
    const struct wait *left = a, *right = b;
    if (left->duration != right->duration)
        return COMPARE(right->duration, left->duration);
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->track, right->track);
}

static void trim_waits(struct goroutine_times *times)
{
    vector_sort(&times->longest_waits, compare_waits);
    if (times->longest_waits.count <= times->wait_limit)
        return;
    times->longest_waits.count = times->wait_limit;
    times->least_wait = vector_last(&times->longest_waits)->duration;
}

static void close_wait(struct goroutine_times *times, uint32_t track)
{
    struct wait *wait = &times->open_waits[track];
    if (wait->track && wait->duration >= times->least_wait)
        vector_push(&times->longest_waits, *wait);
    wait->track = 0;
    if (times->longest_waits.count / 2 > times->wait_limit)
        trim_waits(times);
}

/* Equal reasons are one string of the timeline, and there are few. */
static void add_reason(struct goroutine_time *sum, struct reason_time more)
{
    VECTOR_EACH (known, &sum->waits)
        if (known->reason == more.reason) {
            known->count += more.count;
            known->time += more.time;
            return;
        }
    vector_push(&sum->waits, more);
}

static void add_state(struct goroutine_times *times, const struct timeline_event *event)
{
    struct goroutine_time *sum = &times->goroutines.items[event->track];
    struct wait *wait = &times->open_waits[event->track];
    if (event->kind == TIMELINE_GO_WAKE) {
        wait->was_woken = true;
        wait->waker = event->other;
        wait->waker_stack = event->stack;
        wait->certainty = event->certainty;
    }
    close_wait(times, event->track);

    sum->goroutines = 1;
    sum->times[activity_after(event)] += event->duration;
    if (event->kind == TIMELINE_GO_START) {
        sum->slices++;
        sum->links[event->certainty]++;
    } else if (event->kind == TIMELINE_GO_BLOCK) {
        const char *reason = string_table_text(&times->timeline->strings, event->name);
        add_reason(sum, (struct reason_time){event->name ? reason : "unknown", 1, event->duration});
        if (times->has_runtime_waits || !track_belongs_to_runtime(times->timeline, sum->track))
            *wait = (struct wait){event->track, event->name, event->stack, event->time,
                                  .duration = event->duration};
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct goroutine_times *times = (struct goroutine_times *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (is_goroutine_state(event) && times->selected[event->track])
            add_state(times, event);
}

static void begin(struct goroutine_times *times, const struct query *query, size_t wait_limit)
{
    const struct timeline *timeline = query->timeline;
    *times = (struct goroutine_times){
        .sink = {take_events},
        .timeline = timeline,
        .wait_limit = wait_limit,
        .selected = query->plan.selected,
        .has_runtime_waits = query->view.shows_runtime,
        .open_waits = xcalloc(timeline->tracks.count, sizeof *times->open_waits),
    };
    VECTOR_EACH (track, &timeline->tracks) {
        struct goroutine_time sum = {.track = track,
                                     .start = string_table_text(&timeline->strings, track->name)};
        sum.identities[track->identity] = 1;
        vector_push(&times->goroutines, sum);
    }
}

static void add_goroutine(struct goroutine_time *sum, const struct goroutine_time *more)
{
    sum->goroutines++;
    sum->slices += more->slices;
    for (size_t i = 0; i < COUNT_OF(sum->links); i++) {
        sum->identities[i] += more->identities[i];
        sum->links[i] += more->links[i];
    }
    for (size_t i = 0; i < ACTIVITIES; i++)
        sum->times[i] += more->times[i];
    VECTOR_EACH (reason, &more->waits)
        add_reason(sum, *reason);
}

static int compare_reasons(const void *a, const void *b)
{
    const struct reason_time *left = a, *right = b;
    return left->time != right->time ? COMPARE(right->time, left->time)
                                     : strcmp(left->reason, right->reason);
}

static int compare_goroutines(const void *a, const void *b)
{
    const struct goroutine_time *left = a, *right = b;
    int order = COMPARE(right->times[ACTIVITY_RUNNING], left->times[ACTIVITY_RUNNING]);
    return order ? order : COMPARE(left->track, right->track);
}

void goroutine_times_make(struct goroutine_times *times, const struct query *query,
                          size_t wait_limit)
{
    begin(times, query, wait_limit);
    query_play_states(query, &times->sink);
    struct map places = {0};
    size_t kept = 0;
    for (uint32_t track = 0; track < times->goroutines.count; track++) {
        struct goroutine_time goroutine = times->goroutines.items[track];
        if (!goroutine.goroutines)
            continue;
        close_wait(times, track);
        vector_sort(&goroutine.waits, compare_reasons);
        times->goroutines.items[kept++] = goroutine;
        size_t place = map_get(&places, goroutine.track->name, 0);
        if (!place) {
            vector_push(&times->starts, (struct goroutine_time){.track = goroutine.track,
                                                                .start = goroutine.start});
            place = times->starts.count;
            map_set(&places, goroutine.track->name, 0, place);
        }
        add_goroutine(&times->starts.items[place - 1], &goroutine);
    }
    map_free(&places);
    times->goroutines.count = kept;
    VECTOR_EACH (start, &times->starts)
        vector_sort(&start->waits, compare_reasons);
    vector_sort(&times->goroutines, compare_goroutines);
    vector_sort(&times->starts, compare_goroutines);
    trim_waits(times);
}

void goroutine_times_free(struct goroutine_times *times)
{
    VECTOR_EACH (goroutine, &times->goroutines)
        vector_free(&goroutine->waits);
    VECTOR_EACH (start, &times->starts)
        vector_free(&start->waits);
    vector_free(&times->goroutines);
    vector_free(&times->starts);
    vector_free(&times->longest_waits);
    free(times->open_waits);
}
