#include "query/totals/range_times.h"

#include "base/memory.h"

static bool is_selected(const struct range_times *times, const struct timeline_event *event)
{
    const struct view_plan *plan = &times->query->plan;
    bool is_of_process = times->query->timeline->tracks.items[event->track].kind == TRACK_RUNTIME;
    return event->detail != RANGE_SYSCALL && plan->selected[event->track] &&
           (is_of_process || !plan->wanted_labels || times->is_labelled[event->track]);
}

static void add_range(struct range_times *times, const struct timeline_event *event)
{
    size_t place = map_get(&times->places, event->detail, event->name);
    if (!place) {
        vector_push(&times->rows,
                    (struct range_time){
                        event->detail,
                        .name = string_table_text(&times->query->timeline->strings, event->name)});
        map_set(&times->places, event->detail, event->name, place = times->rows.count);
    }
    times->rows.items[place - 1].time += event->duration;
    histogram_add(&times->rows.items[place - 1].durations, event->duration);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct range_times *times = (struct range_times *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (is_label_change(event))
            times->is_labelled[event->track] = labels_after(event);
        else if (event->kind == TIMELINE_RANGE_BEGIN && is_selected(times, event))
            add_range(times, event);
    }
}

void range_times_begin(struct range_times *times, const struct query *query)
{
    *times =
        (struct range_times){.sink = {take_events},
                             .query = query,
                             .is_labelled = xcalloc(query->timeline->tracks.count, sizeof(bool))};
}

static int compare_rows(const void *a, const void *b)
{
    const struct range_time *left = a, *right = b;
    int order = COMPARE(range_is_users(left->kind), range_is_users(right->kind));
    if (!order && !range_is_users(left->kind))
        order = COMPARE(left->kind, right->kind);
    order = order ? order : COMPARE(right->time, left->time);
    order = order ? order : COMPARE(left->kind, right->kind);
    return order ? order : strcmp(left->name, right->name);
}

void range_times_finish(struct range_times *times)
{
    vector_sort(&times->rows, compare_rows);
}

void range_times_free(struct range_times *times)
{
    VECTOR_EACH (row, &times->rows)
        histogram_free(&row->durations);
    vector_free(&times->rows);
    map_free(&times->places);
    free(times->is_labelled);
}
