/* The Go trace writer must notice a history that Go's reader would reject. */
#include "base/memory.h"
#include "export/gotrace/wire.h"
#include "tests/support/unit.h"

/* Goroutine 1 runs on P 0; goroutine 2 waits; P 1 is idle. */
static const struct go_record opening[] = {
    {GO_EVENT_PROC_STATUS, {0, GO_PROC_RUNNING}},
    {GO_EVENT_PROC_STATUS, {1, GO_PROC_IDLE}},
    {GO_EVENT_STATUS, {1, 7, GO_STATUS_RUNNING}},
    {GO_EVENT_STATUS, {2, GO_TRACE_NO_THREAD, GO_STATUS_WAITING}},
};

/* An event of type 0 ends a history; a batch begins the next generation. */
static const struct {
    const char *breach; /* NULL for none */
    struct go_record history[5];
} cases[] = {
    {NULL, {{GO_EVENT_UNBLOCK, {2, 1}}, {GO_EVENT_BLOCK, {0}}, {GO_EVENT_START, {2, 2}}}},
    {"state that the event leaves", {{GO_EVENT_BLOCK, {0}}, {GO_EVENT_START, {2, 1}}}},
    {"rise by one", {{GO_EVENT_UNBLOCK, {2, 2}}}},
    {"one goroutine at a time", {{GO_EVENT_UNBLOCK, {2, 1}}, {GO_EVENT_START, {2, 2}}}},
    {"one P at a time", {{GO_EVENT_PROC_START, {1, 1}}}},
    {"needs a P", {{GO_EVENT_PROC_STOP, {0}}, {GO_EVENT_BLOCK, {0}}}},
    {"needs a goroutine", {{GO_EVENT_BLOCK, {0}}, {GO_EVENT_LOG, {0}}}},
    {"created once", {{GO_EVENT_CREATE, {2}}}},
    {"lost its P", {{GO_EVENT_SYSCALL_BEGIN, {1}}, {GO_EVENT_SYSCALL_END_BLOCKED, {0}}}},
    {"must nest", {{GO_EVENT_REGION_BEGIN, {1}}, {GO_EVENT_REGION_END, {2}}}},
    {"in turn", {{GO_EVENT_ASSIST_END, {0}}}},
    {"status in each generation", {{GO_EVENT_BATCH, {0}}, {GO_EVENT_UNBLOCK, {2, 1}}}},
    {"first generation", {{GO_EVENT_BATCH, {0}}, {GO_EVENT_STATUS, {3, 7, GO_STATUS_WAITING}}}},
    {"must agree", {{GO_EVENT_BATCH, {0}}, {GO_EVENT_STATUS, {2, 7, GO_STATUS_RUNNABLE}}}},
};

static bool write_history(const struct go_record *history, struct error *error)
{
    struct output *output = output_open("/dev/null", 0, error);
    assert_non_null(output);
    struct stream stream;
    stream_open(&stream, output, STREAM_PLAIN, NULL);
    struct go_wire *wire = go_wire_new(&stream);
    struct go_batch batch = {.thread = 7};
    for (size_t i = 0; i < COUNT_OF(opening); i++)
        go_wire_event(wire, &batch, 1, &opening[i]);
    for (; history->event; history++)
        if (history->event == GO_EVENT_BATCH)
            go_wire_next_generation(wire);
        else
            go_wire_event(wire, &batch, 2, history);
    bool is_whole = go_wire_close(wire, error);
    stream_close(&stream);
    output_discard(output);
    return is_whole;
}

static void a_breach_is_reported_as_our_bug(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = {0};
        assert_int_equal(write_history(cases[i].history, &error), !cases[i].breach);
        if (cases[i].breach &&
            (!strstr(error.message, cases[i].breach) || !strstr(error.hint, "bug in backtrail")))
            fail_msg("wanted '%s', got '%s'", cases[i].breach, error.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_breach_is_reported_as_our_bug)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
