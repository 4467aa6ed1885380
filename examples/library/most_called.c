/* most_called INPUT [OPTION VALUE]...: which functions of a branch trace were called most?
 *
 *     cc most_called.c $(pkg-config --cflags --libs backtrail) */
#include <backtrail.h>
#include <inttypes.h>
#include <stdio.h>

static uint64_t calls[1 << 20]; /* by function */

static enum bt_status count_calls(struct bt_trace *trace)
{
    struct bt_cursor *cursor;
    struct bt_flow_event event = {.size = sizeof event};
    uint64_t instructions = 0, gaps = 0;
    enum bt_status status = bt_flow_open(trace, BT_FLOW_CALLS, &cursor);
    while (status == BT_OK && (status = bt_flow_next(cursor, &event)) == BT_OK) {
        instructions += event.instructions;
        gaps += event.kind == BT_FLOW_GAP;
        if (event.kind == BT_FLOW_CALL && event.to_function < sizeof calls / sizeof *calls)
            calls[event.to_function]++;
    }
    bt_cursor_free(cursor);
    if (status == BT_END)
        printf("%" PRIu64 " instructions, %" PRIu64 " gaps\n", instructions, gaps);
    return status;
}

int main(int argc, char **argv)
{
    struct bt_trace *trace = bt_trace_new();
    if (!trace)
        return 1;
    enum bt_status status = BT_OK;
    for (int i = 2; i + 1 < argc && status == BT_OK; i += 2)
        status = bt_trace_set(trace, argv[i], argv[i + 1]);
    if (status == BT_OK)
        status = bt_trace_open(trace, argc > 1 ? argv[1] : "perf.data");
    if (status == BT_OK)
        status = count_calls(trace);

    for (int rank = 0; status == BT_END && rank < 10; rank++) {
        uint32_t most = 0;
        for (uint32_t function = 1; *bt_function_name(trace, function); function++)
            if (function < sizeof calls / sizeof *calls && calls[function] > calls[most])
                most = function;
        if (calls[most])
            printf("%12" PRIu64 "  %s\n", calls[most], bt_function_name(trace, most));
        calls[most] = 0;
    }
    for (size_t i = 0; bt_trace_caveat(trace, i); i++)
        fprintf(stderr, "note: %s\n", bt_trace_caveat(trace, i));
    if (status != BT_END)
        fprintf(stderr, "%s\n", bt_trace_error(trace));
    bt_trace_free(trace);
    return status != BT_END;
}
