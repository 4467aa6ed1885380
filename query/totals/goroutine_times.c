#include "query/totals/goroutine_times.h"

#include "base/memory.h"
#include "reconstruct/store/label_set.h"

struct timed_track {
    struct timeline_event state;
    uint64_t labels_end;
    VECTOR(uint32_t) labels; /* the places of those that it has */
};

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

/* Adds the part of a state from `start` to `end`. */
static void add_part(const struct timeline *timeline, struct goroutine_time *sum,
                     const struct timeline_event *state, uint64_t start, uint64_t end)
{
    uint64_t duration = end - LESSER(start, end);
    sum->times[activity_after(state)] += duration;
    if (state->kind == TIMELINE_GO_START) {
        sum->slices++;
        sum->links[state->certainty]++;
    } else if (state->kind == TIMELINE_GO_BLOCK) {
        const char *reason = string_table_text(&timeline->strings, state->name);
        add_reason(sum, (struct reason_time){state->name ? reason : "unknown", 1, duration});
    }
}

/* Books the track's present state from `start` on, as far as its present labels last. */
static void add_labelled(struct goroutine_times *times, uint32_t id, uint64_t start)
{
    const struct timeline *timeline = times->query->timeline;
    const struct timed_track *track = &times->tracks[id];
    uint64_t end = LESSER(track->state.time + track->state.duration, track->labels_end);
    VECTOR_EACH (place, &track->labels)
        add_part(timeline, &times->labels.items[*place], &track->state, start, end);
    if (track->labels.count && times->query->plan.wanted_labels)
        add_part(timeline, &times->goroutines.items[id], &track->state, start, end);
}

static uint32_t place_of_label(struct goroutine_times *times, uint32_t id,
                               struct pprof_label *label)
{
    struct string_table *texts = &times->label_texts;
    const struct track *track = &times->query->timeline->tracks.items[id];
    uint32_t key = string_table_intern(texts, buffer_string(&label->key));
    uint32_t value = string_table_intern(texts, buffer_string(&label->value));
    if (!map_get(&times->label_places, key, value)) {
        vector_push(&times->labels,
                    (struct goroutine_time){track, "", string_table_text(texts, key),
                                            .value = string_table_text(texts, value)});
        map_set(&times->label_places, key, value, times->labels.count);
    }
    uint32_t place = (uint32_t)map_get(&times->label_places, key, value) - 1;
    times->labels.items[place].goroutines += !map_get(&times->label_members, place, id);
    map_set(&times->label_members, place, id, true);
    return place;
}

static void change_labels(struct goroutine_times *times, const struct timeline_event *event)
{
    struct timed_track *track = &times->tracks[event->track];
    const char *set = string_table_text(&times->query->timeline->strings, labels_after(event));
    track->labels.count = 0;
    track->labels_end = event->time + event->duration;
    for (struct pprof_label label = {0}; label_set_next(&set, &label);)
        vector_push(&track->labels, place_of_label(times, event->track, &label));
    if (is_goroutine_state(&track->state))
        add_labelled(times, event->track, GREATER(event->time, track->state.time));
}

static void add_state(struct goroutine_times *times, const struct timeline_event *event)
{
    const struct query *query = times->query;
    struct goroutine_time *sum = &times->goroutines.items[event->track];
    sum->goroutines = 1;
    if (!query->plan.wanted_labels)
        add_part(query->timeline, sum, event, event->time, event->time + event->duration);
    if (!query->timeline->has_labels)
        return;
    times->tracks[event->track].state = *event;
    add_labelled(times, event->track, event->time);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct goroutine_times *times = (struct goroutine_times *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (!times->query->plan.selected[event->track])
            continue;
        if (is_goroutine_state(event))
            add_state(times, event);
        else if (is_label_change(event))
            change_labels(times, event);
    }
}

void goroutine_times_begin(struct goroutine_times *times, const struct query *query)
{
    const struct timeline *timeline = query->timeline;
    *times = (struct goroutine_times){
        .sink = {take_events},
        .query = query,
        .tracks = xcalloc(timeline->tracks.count, sizeof *times->tracks),
    };
    VECTOR_EACH (track, &timeline->tracks) {
        struct goroutine_time sum = {
            .track = track, .start = string_table_text(&timeline->strings, track_title(track))};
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

static int compare_labels(const void *a, const void *b)
{
    const struct goroutine_time *left = a, *right = b;
    int order = COMPARE(right->times[ACTIVITY_RUNNING], left->times[ACTIVITY_RUNNING]);
    order = order ? order : strcmp(left->key, right->key);
    return order ? order : strcmp(left->value, right->value);
}

void goroutine_times_finish(struct goroutine_times *times)
{
    struct map places = {0};
    size_t kept = 0;
    for (uint32_t track = 0; track < times->goroutines.count; track++) {
        struct goroutine_time goroutine = times->goroutines.items[track];
        vector_free(&times->tracks[track].labels);
        if (!goroutine.goroutines)
            continue;
        vector_sort(&goroutine.waits, compare_reasons);
        times->goroutines.items[kept++] = goroutine;
        size_t place = map_get(&places, track_title(goroutine.track), 0);
        if (!place) {
            vector_push(&times->starts, (struct goroutine_time){.track = goroutine.track,
                                                                .start = goroutine.start});
            place = times->starts.count;
            map_set(&places, track_title(goroutine.track), 0, place);
        }
        add_goroutine(&times->starts.items[place - 1], &goroutine);
    }
    map_free(&places);
    times->goroutines.count = kept;
    VECTOR_EACH (start, &times->starts)
        vector_sort(&start->waits, compare_reasons);
    vector_sort(&times->goroutines, compare_goroutines);
    vector_sort(&times->starts, compare_goroutines);
    VECTOR_EACH (label, &times->labels)
        vector_sort(&label->waits, compare_reasons);
    vector_sort(&times->labels, compare_labels);
}

void goroutine_times_free(struct goroutine_times *times)
{
    VECTOR_EACH (goroutine, &times->goroutines)
        vector_free(&goroutine->waits);
    VECTOR_EACH (start, &times->starts)
        vector_free(&start->waits);
    vector_free(&times->goroutines);
    vector_free(&times->starts);
    VECTOR_EACH (label, &times->labels)
        vector_free(&label->waits);
    vector_free(&times->labels);
    string_table_free(&times->label_texts);
    map_free(&times->label_places);
    map_free(&times->label_members);
    free(times->tracks);
}
