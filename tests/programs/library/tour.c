/* tour JOB INPUT [OPTION VALUE]...: uses libbacktrail as another program would. An option's value
 * is "-" for a flag. It exits 1 if the library gives an error, and aborts if it breaks a promise.
 */
#include <assert.h>
#include <backtrail.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 4096
};

static char **arguments;

static int check(struct bt_trace *trace, enum bt_status status)
{
    if (status >= BT_OK)
        return status == BT_OK;
    printf("status %d: %s\n", status, bt_trace_error(trace));
    exit(1);
}

static struct bt_trace *open_trace(void)
{
    struct bt_trace *trace = bt_trace_new();
    assert(trace);
    for (char **word = arguments + 3; word[0] && word[1]; word += 2)
        check(trace, bt_trace_set(trace, word[0], strcmp(word[1], "-") != 0 ? word[1] : NULL));
    check(trace, bt_trace_open(trace, arguments[2]));
    return trace;
}

static struct bt_totals totals_of(struct bt_trace *trace)
{
    struct bt_totals totals = {.size = sizeof totals};
    check(trace, bt_trace_totals(trace, &totals));
    return totals;
}

/* The columns of `dump --branches` that need no symbols. */
static void list_branches(struct bt_trace *trace)
{
    struct bt_cursor *cursor;
    struct bt_flow_event event = {.size = sizeof event};
    check(trace, bt_flow_open(trace, BT_FLOW_BRANCHES, &cursor));
    while (check(trace, bt_flow_next(cursor, &event)))
        if (event.kind <= BT_FLOW_JUMP || event.kind == BT_FLOW_ON)
            printf("%s %" PRIx64 " %" PRIx64 "\n",
                   (const char *[]){"call", "return", "jump", [BT_FLOW_ON] = "on"}[event.kind],
                   event.from, event.to);
    bt_cursor_free(cursor);
}

static void list_totals(struct bt_trace *trace)
{
    struct bt_totals all = totals_of(trace);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", all.end - all.start, all.instructions,
           all.calls);
    for (uint32_t id = 0; id < all.functions; id++) {
        struct bt_function_totals totals = {.size = sizeof totals};
        struct bt_function function = {.size = sizeof function};
        check(trace, bt_function_totals(trace, id, &totals));
        check(trace, bt_function_get(trace, id, &function));
        printf("%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRId64 "\n", function.name, totals.calls,
               totals.self, totals.total, (int64_t)totals.max);
    }
}

/* A sum over the events from `time` on, which does not depend on how threads take turns. */
static uint64_t sum_flow(struct bt_trace *trace, struct bt_cursor *cursor, uint64_t time,
                         uint64_t *instructions)
{
    struct bt_flow_event event = {.size = sizeof event};
    uint64_t sum = 0;
    while (check(trace, bt_flow_next(cursor, &event))) {
        *instructions += event.instructions;
        sum += event.time >= time ? (event.time * 31 + event.to) * (event.to_function + 1) : 0;
    }
    return sum;
}

static void walk_flow(struct bt_trace *trace, struct bt_totals totals)
{
    struct bt_cursor *cursor;
    uint64_t middle = totals.start + (totals.end - totals.start) / 2, instructions = 0;
    check(trace, bt_flow_open(trace, BT_FLOW_CALLS, &cursor));
    uint64_t later = sum_flow(trace, cursor, middle, &instructions);
    assert(instructions == totals.instructions);
    check(trace, bt_cursor_seek(cursor, middle));
    assert(sum_flow(trace, cursor, 0, &instructions) == later);
    bt_cursor_free(cursor);
}

static void check_stack(struct bt_trace *trace, uint32_t track, uint64_t time,
                        const uint32_t *stack, size_t depth)
{
    struct bt_frame frames[8] = {{.size = sizeof *frames}};
    size_t found;
    check(trace, bt_stack_at(trace, track, time, frames, 8, &found));
    assert(found == depth);
    for (size_t i = 0; i < depth && i < 8; i++)
        assert(frames[i].function == stack[depth - 1 - i] && frames[i].time <= time);
}

/* Asks for stacks while the cursor is open, and returns how many calls ended after `middle`. */
static uint64_t walk_track(struct bt_trace *trace, struct bt_cursor *cursor, uint64_t middle)
{
    struct bt_event event = {.size = sizeof event};
    uint32_t stack[MAX_DEPTH];
    uint64_t time = 0, later = 0, steps = 0;
    size_t depth = 0;
    while (check(trace, bt_timeline_next(cursor, &event))) {
        assert(event.name && event.text);
        if (event.kind > BT_LEAVE)
            continue;
        assert(event.time >= time);
        steps += event.time > time && time > middle;
        if (event.time > time && time > middle && !(steps & (steps - 1)))
            check_stack(trace, event.track, event.time - 1, stack, depth);
        time = event.time;
        later += event.kind == BT_LEAVE && time > middle;
        assert(event.kind == BT_ENTER ? depth < MAX_DEPTH : depth > 0);
        if (event.kind == BT_ENTER)
            stack[depth++] = event.function;
        else if (stack[--depth] != event.function)
            abort();
    }
    assert(depth == 0);
    return later;
}

static void *walk(void *context)
{
    struct bt_trace *trace = context;
    struct bt_totals totals = totals_of(trace);
    struct bt_info info = {.size = sizeof info};
    uint64_t middle = totals.start + (totals.end - totals.start) / 2, calls = 0;
    check(trace, bt_trace_info(trace, &info));
    assert(bt_trace_progress(trace) == 1);
    if (info.has_flow)
        walk_flow(trace, totals);
    for (uint32_t track = 1; track <= totals.tracks && track <= 40; track++) {
        struct bt_cursor *cursor;
        check(trace,
              bt_track_get(trace, track, &(struct bt_track){.size = sizeof(struct bt_track)}));
        check(trace, bt_timeline_open(trace, track, &cursor));
        uint64_t later = walk_track(trace, cursor, middle);
        check(trace, bt_cursor_seek(cursor, middle));
        assert(walk_track(trace, cursor, middle) == later);
        check(trace, bt_cursor_seek(cursor, 0));
        check(trace, bt_timeline_next(cursor, &(struct bt_event){.size = sizeof(struct bt_event)}));
        bt_cursor_free(cursor);
        calls += later;
    }
    printf("%s: %" PRIu64 " calls in the second half\n", info.source, calls);
    return NULL;
}

static void walk_twice_at_once(struct bt_trace *trace)
{
    pthread_t thread;
    struct bt_trace *other = open_trace();
    if (pthread_create(&thread, NULL, walk, other) != 0)
        abort();
    walk(trace);
    pthread_join(thread, NULL);
    bt_trace_free(other);
}

static void *cancel_once_begun(void *trace)
{
    while (bt_trace_progress(trace) == 0)
        sched_yield();
    bt_trace_cancel(trace);
    return NULL;
}

static void cancel(struct bt_trace *trace)
{
    struct bt_totals totals = {.size = sizeof totals};
    struct bt_event event = {.size = sizeof event};
    struct bt_cursor *cursor;
    pthread_t thread;
    bt_trace_cancel(trace);
    assert(bt_trace_totals(trace, &totals) == BT_CANCELLED);

    /* It may come too late for the building, and then it stops the cursor. */
    if (pthread_create(&thread, NULL, cancel_once_begun, trace) != 0)
        abort();
    enum bt_status status = bt_trace_totals(trace, &totals);
    pthread_join(thread, NULL);
    check(trace, bt_timeline_open(trace, 0, &cursor));
    assert(bt_timeline_next(cursor, &event) == (status == BT_CANCELLED ? BT_OK : BT_CANCELLED));

    check(trace, bt_cursor_seek(cursor, 0));
    assert(bt_timeline_next(cursor, &event) == BT_OK);
    bt_trace_cancel(trace);
    status = bt_timeline_next(cursor, &event);
    assert(status == BT_CANCELLED && bt_timeline_next(cursor, &event) == BT_CANCELLED);
    bt_cursor_free(cursor);
    walk(trace);
}

static void misuse(struct bt_trace *trace)
{
    struct {
        struct bt_totals totals;
        uint64_t later_member;
    } newer = {{.size = sizeof newer}, 7};
    struct bt_totals older = {.size = offsetof(struct bt_totals, calls), .calls = 7};
    struct bt_cursor *cursor;
    struct bt_trace *closed = bt_trace_new();
    assert(bt_trace_totals(trace, &newer.totals) == BT_OK && newer.later_member == 0);
    assert(bt_trace_totals(trace, &older) == BT_OK && older.calls == 7 && older.instructions);
    assert(bt_trace_totals(trace, &(struct bt_totals){0}) == BT_BAD_ARGUMENT);
    assert(bt_trace_totals(closed, &older) == BT_BAD_ARGUMENT);
    assert(bt_trace_set(closed, "jobs", "many") == BT_BAD_ARGUMENT);
    assert(bt_trace_set(closed, "symfs", NULL) == BT_BAD_ARGUMENT);
    assert(bt_trace_open(closed, "missing") == BT_BAD_INPUT &&
           strstr(bt_trace_error(closed), "missing"));
    assert(bt_trace_set(trace, "inline", NULL) == BT_BAD_ARGUMENT);
    assert(bt_timeline_open(trace, UINT32_MAX, &cursor) == BT_BAD_ARGUMENT && !cursor);
    assert(bt_function_find(trace, "no such function", &(uint32_t){0}) == BT_END);
    assert(!*bt_function_name(trace, UINT32_MAX));
    check(trace, bt_flow_open(trace, BT_FLOW_CALLS, &cursor));
    assert(bt_timeline_next(cursor, &(struct bt_event){.size = 16}) == BT_BAD_ARGUMENT);
    check(trace, bt_cursor_seek(cursor, UINT64_MAX));
    assert(bt_flow_next(cursor, &(struct bt_flow_event){.size = 16}) == BT_END);
    bt_cursor_free(cursor);
    bt_trace_free(closed);
}

/* For inputs that may be damaged: whatever fails, nothing may be left behind. */
static void survive(void)
{
    struct bt_trace *trace = bt_trace_new();
    struct bt_cursor *flow = NULL, *timeline = NULL;
    struct bt_flow_event branch = {.size = sizeof branch};
    struct bt_event event = {.size = sizeof event};
    uint64_t events = 0;
    if (bt_trace_open(trace, arguments[2]) == BT_OK) {
        if (bt_flow_open(trace, BT_FLOW_BRANCHES, &flow) == BT_OK)
            while (bt_flow_next(flow, &branch) == BT_OK)
                events++;
        if (bt_timeline_open(trace, 0, &timeline) == BT_OK)
            while (bt_timeline_next(timeline, &event) == BT_OK)
                events++;
    }
    printf("%" PRIu64 " events\n", events);
    bt_cursor_free(flow);
    bt_cursor_free(timeline);
    bt_trace_free(trace);
}

static void walk_once(struct bt_trace *trace)
{
    walk(trace);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct bt_trace *trace);
    } jobs[] = {{"branches", list_branches},   {"totals", list_totals}, {"walk", walk_once},
                {"twice", walk_twice_at_once}, {"cancel", cancel},      {"misuse", misuse}};
    struct sigaction before[SIGSYS] = {0}, after;
    assert(argc >= 3);
    arguments = argv;
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    if (strcmp(argv[1], "survive") == 0)
        survive();
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(argv[1], jobs[i].name) == 0) {
            struct bt_trace *trace = open_trace();
            jobs[i].run(trace);
            bt_trace_free(trace);
        }
    for (int number = 1; number < SIGSYS; number++)
        if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before[number].sa_handler)
            abort();
    return 0;
}
