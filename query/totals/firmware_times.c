#include "query/totals/firmware_times.h"

#include "base/memory.h"

#include <stdio.h>

struct open_interrupt {
    size_t row;
    uint64_t duration, nested;
};

/* Of a core, or of a task. */
struct track_state {
    VECTOR(struct open_interrupt) open;
    uint32_t task; /* the last that ran on a core */
    uint64_t run_start, last_gap;
    bool is_preempted;
};

struct firmware_counter {
    struct timeline_sink sink;
    const struct query *query;
    struct firmware_times *times;
    struct track_state *tracks;
    struct map rows;         /* by function */
    struct map last_entries; /* by function and core: a time, plus 1 */
};

static bool is_interrupt(const struct function *function)
{
    return function_is_exception(function) && strcmp(function->name, "[debug halt]") != 0 &&
           strcmp(function->name, "[unknown]") != 0;
}

static void count_interval(struct firmware_counter *counter, struct interrupt_time *row,
                           const struct timeline_event *event)
{
    uint64_t last = map_get(&counter->last_entries, event->function, event->thread);
    map_set(&counter->last_entries, event->function, event->thread, event->time + 1);
    if (last <= counter->tracks[event->thread].last_gap || event->time + 1 < last)
        return;
    uint64_t interval = event->time + 1 - last;
    row->least_interval = row->intervals++ ? LESSER(row->least_interval, interval) : interval;
    row->most_interval = GREATER(row->most_interval, interval);
    row->interval_sum += interval;
}

static void enter(struct firmware_counter *counter, const struct timeline_event *event,
                  const char *name)
{
    size_t place = map_get(&counter->rows, event->function, 0);
    if (!place) {
        struct interrupt_time row = {0};
        snprintf(row.name.text, sizeof row.name.text, "%.*s", (int)strlen(name) - 2, name + 1);
        vector_push(&counter->times->interrupts, row);
        map_set(&counter->rows, event->function, 0, place = counter->times->interrupts.count);
    }
    struct interrupt_time *row = &counter->times->interrupts.items[place - 1];
    struct track_state *track = &counter->tracks[event->track];
    bool is_whole = !(event->flags & TIMELINE_UNSEEN_ENTRY);
    row->count += is_whole;
    if (is_whole)
        count_interval(counter, row, event);
    if (track->open.count)
        vector_last(&track->open)->nested += event->duration;
    vector_push(&track->open, (struct open_interrupt){place - 1, event->duration, 0});
}

static void leave(struct firmware_counter *counter, struct track_state *track)
{
    const struct open_interrupt *open = &track->open.items[--track->open.count];
    struct interrupt_time *row = &counter->times->interrupts.items[open->row];
    uint64_t self = open->duration - LESSER(open->nested, open->duration);
    row->self += self;
    row->nested += open->duration - self;
    row->max = GREATER(row->max, open->duration);
    row->max_self = GREATER(row->max_self, self);
}

static void count_preemption(struct task_time *task, uint32_t by)
{
    VECTOR_EACH (known, &task->preemptors) {
        if (known->track == by) {
            known->count++;
            return;
        }
    }
    vector_push(&task->preemptors, (struct preemptor){by, 1});
}

/* A scheduler that picks the same task again does not end its run. */
static void follow_task(struct firmware_counter *counter, const struct timeline_event *event)
{
    struct track_state *core = &counter->tracks[event->thread];
    struct task_time *tasks = counter->times->tasks.items;
    if (!activity_has_thread(activity_after(event))) {
        if (core->task == event->track)
            core->is_preempted = event->kind == TIMELINE_GO_STOP && event->name;
        if (event->kind == TIMELINE_GO_UNSEEN)
            core->task = 0;
        return;
    }
    if (core->task != event->track) {
        if (core->task && core->is_preempted)
            count_preemption(&tasks[core->task], event->track);
        core->task = event->track;
        core->run_start = event->time;
    }
    tasks[event->track].longest_run =
        GREATER(tasks[event->track].longest_run, event->time + event->duration - core->run_start);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct firmware_counter *counter = (struct firmware_counter *)sink;
    const struct timeline *timeline = counter->query->timeline;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind <= TIMELINE_LEAVE) {
            const struct function *function = functions_get(timeline->functions, event->function);
            if (is_interrupt(function) && event->kind == TIMELINE_ENTER)
                enter(counter, event, function->name);
            else if (is_interrupt(function) && counter->tracks[event->track].open.count)
                leave(counter, &counter->tracks[event->track]);
        } else if (event->kind == TIMELINE_GAP) {
            counter->tracks[event->thread].last_gap = event->time + event->duration + 1;
        } else if (is_goroutine_state(event)) {
            follow_task(counter, event);
        }
    }
}

static int compare_interrupts(const void *a, const void *b)
{
    const struct interrupt_time *left = a, *right = b;
    return left->self != right->self ? COMPARE(right->self, left->self)
                                     : strverscmp(left->name.text, right->name.text);
}

static int compare_preemptors(const void *a, const void *b)
{
    const struct preemptor *left = a, *right = b;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : COMPARE(left->track, right->track);
}

void firmware_times_make(struct firmware_times *times, const struct query *asked)
{
    const struct timeline *timeline = asked->timeline;
    *times = (struct firmware_times){0};
    if (timeline->recording->perfdata || !timeline->recording->coresight)
        return;
    struct view view = asked->view;
    view.calls = asked->store->totals.exceptions ? VIEW_ALL_CALLS : VIEW_NO_CALLS;
    view.folding = FOLDED_AS_THEY_ARE;
    struct query query;
    struct error never; /* only drawing samples can fail */
    query_open(&query, asked->store, &view, &never);
    struct firmware_counter counter = {{take_events},
                                       &query,
                                       times,
                                       .tracks =
                                           xcalloc(timeline->tracks.count, sizeof *counter.tracks)};
    vector_cover(&times->tasks, timeline->tracks.count);
    query_play(&query, &counter.sink);
    query_close(&query);
    vector_sort(&times->interrupts, compare_interrupts);
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        vector_sort(&times->tasks.items[i].preemptors, compare_preemptors);
        vector_free(&counter.tracks[i].open);
    }
    free(counter.tracks);
    map_free(&counter.rows);
    map_free(&counter.last_entries);
}

void firmware_times_free(struct firmware_times *times)
{
    VECTOR_EACH (task, &times->tasks)
        vector_free(&task->preemptors);
    vector_free(&times->tasks);
    vector_free(&times->interrupts);
}
