#include "query/compare/tracer_cost.h"

#include "base/memory.h"
#include "base/text.h"
#include "query/pattern.h"
#include "query/query.h"

#define EVENT_PREFIX "runtime.traceLocker."

/* The first prefix that fits decides. NULL is not the tracer's. */
static const struct {
    const char *prefix, *kind;
} chores[] = {
    {"runtime.traceback", NULL},
    {"runtime.traceLocker.ok", "locking"},
    {"runtime.traceAcquire", "locking"},
    {"runtime.traceRelease", "locking"},
    {"runtime.ReadTrace", "reading"},
    {"runtime.traceReader", "reading"},
    {"runtime.StartTrace", "generations"},
    {"runtime.traceAdvance", "generations"},
    {"runtime.(*traceAdvancerState)", "generations"},
    {"runtime.traceCPU", "CPU samples"},
    {"runtime.traceReadCPU", "CPU samples"},
    {"runtime.traceStartReadCPU", "CPU samples"},
    {"runtime/trace.userTask", "UserTask"},
    {"runtime/trace.userRegion", "UserRegion"},
    {"runtime/trace.userLog", "UserLog"},
    {"runtime.trace", "other"},
    {"runtime.(*trace", "other"},
};

struct open_call {
    uint32_t depth; /* of logged frames within it, itself included; 0 if none is open */
    uint32_t kind;
    uint64_t instructions, since;
    bool is_off_thread;
};

struct meter {
    struct timeline_sink sink;
    struct tracer_cost *cost;
    const struct timeline *timeline;
    int32_t pid;
    struct map kinds;        /* by function: the place in `cost` plus 2, or 1 for none */
    struct open_call *calls; /* by track */
};

static const char *kind_of(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        if (!text_starts_with(function, chores[i].prefix))
            continue;
        bool is_event =
            text_starts_with(function, EVENT_PREFIX) && strcmp(chores[i].kind, "other") == 0;
        return is_event ? function + strlen(EVENT_PREFIX) : chores[i].kind;
    }
    return NULL;
}

/* Its place in the cost plus one, or 0. */
static uint32_t place_of(struct meter *meter, uint32_t function)
{
    uint32_t known = (uint32_t)map_get(&meter->kinds, function, 0);
    if (known)
        return known - 1;
    __auto_type kinds = &meter->cost->kinds;
    const char *kind = kind_of(functions_get(meter->timeline->functions, function)->name);
    uint32_t place = 0;
    while (kind && place < kinds->count && strcmp(kinds->items[place].kind, kind) != 0)
        place++;
    if (kind && place == kinds->count)
        vector_push(kinds, (struct tracer_work){.kind = kind});
    place += kind != NULL;
    map_set(&meter->kinds, function, 0, place + 1);
    return place;
}

static void charge(struct meter *meter, struct open_call *call, const struct timeline_event *event)
{
    struct tracer_work *work = &meter->cost->kinds.items[call->kind - 1];
    work->instructions += event->instructions - LESSER(event->instructions, call->instructions);
    if (!call->is_off_thread)
        work->time += event->time - LESSER(event->time, call->since);
    call->instructions = event->instructions;
    call->since = event->time;
}

static void follow(struct meter *meter, const struct timeline_event *event)
{
    struct open_call *call = &meter->calls[event->track];
    if (event->kind == TIMELINE_ENTER && call->depth) {
        call->depth++;
    } else if (event->kind == TIMELINE_ENTER) {
        uint32_t kind = place_of(meter, event->function);
        *call = (struct open_call){kind != 0, kind, event->instructions, event->time, false};
        if (kind)
            meter->cost->kinds.items[kind - 1].calls++;
    } else if (event->kind == TIMELINE_LEAVE && call->depth) {
        charge(meter, call, event);
        call->depth--;
    } else if (is_goroutine_state(event) && call->depth) {
        charge(meter, call, event);
        call->is_off_thread = activity_after(event) != ACTIVITY_RUNNING;
    }
}

static void follow_all(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct meter *meter = (struct meter *)sink;
    for (size_t i = 0; i < count; i++)
        if (meter->timeline->tracks.items[events[i].track].pid == meter->pid)
            follow(meter, &events[i]);
}

static int compare_work(const void *left, const void *right)
{
    const struct tracer_work *a = left, *b = right;
    return a->instructions != b->instructions ? COMPARE(b->instructions, a->instructions)
                                              : strcmp(a->kind, b->kind);
}

bool tracer_cost_measure(struct tracer_cost *cost, const struct store *store, int32_t pid,
                         struct error *error)
{
    const struct timeline *timeline = store->timeline;
    struct meter meter = {.sink = {follow_all},
                          .cost = cost,
                          .timeline = timeline,
                          .pid = pid,
                          .calls = xcalloc(timeline->tracks.count, sizeof *meter.calls)};
    struct pattern functions = {.functions = timeline->functions, .text = TRACER_FUNCTIONS};
    struct query query;
    bool succeeded =
        query_open(&query, store, &(struct view){.shows_runtime = true, .only = &functions}, error);
    if (succeeded)
        query_play(&query, &meter.sink);
    query_close(&query);
    pattern_free(&functions);
    map_free(&meter.kinds);
    free(meter.calls);
    vector_sort(&cost->kinds, compare_work);
    cost->all.kind = "all";
    VECTOR_EACH (work, &cost->kinds) {
        cost->all.calls += work->calls;
        cost->all.instructions += work->instructions;
        cost->all.time += work->time;
    }
    return succeeded;
}

void tracer_cost_free(struct tracer_cost *cost)
{
    vector_free(&cost->kinds);
}
