/* flow-events auto|reference INPUT [SYMFS]: prints every field of every flow event, so that tests
 * can hold two decoders equal. */
#include "decode/spans.h"
#include "tests/support/pt_case.h"

#include <inttypes.h>
#include <stdio.h>

struct printer {
    struct flow_buffer buffer;
    struct functions *functions;
    struct flow_event events[64];
};

static void print_events(struct flow_buffer *buffer)
{
    const struct functions *functions = ((struct printer *)buffer)->functions;
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++)
        printf("%" PRIu64 " %" PRIu64 " kind=%u flags=%x size=%u detail=%u %" PRIx64 " %" PRIx64
               " %s\n",
               event->time, event->instructions, event->kind, event->flags, event->size,
               event->detail, event->from, event->to,
               event->kind == FLOW_THREAD ? ""
                                          : functions_get(functions, event->to_function)->name);
    buffer->next = buffer->start;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct error error;
    struct warnings warnings = {0};
    struct input_options input = {.path = argv[2], .symfs = argv[3]};
    struct recording *recording = recording_open(&input, &warnings, &error);
    struct printer printer = {.functions = functions_new()};
    printer.buffer =
        (struct flow_buffer){printer.events, printer.events, printer.events + 64, print_events};
    struct decoder_options options = {recording, printer.functions,
                                      watches_new(watch_nothing, NULL),
                                      strcmp(argv[1], "reference") == 0};
    struct spans *spans = recording ? spans_new(&options, NULL, NULL, &warnings, &error) : NULL;
    bool is_open = spans;
    for (size_t i = 0; is_open && i < spans->list.spans.count; i++)
        spans_decode(spans, 0, i, &printer.buffer);
    if (!is_open)
        fprintf(stderr, "%s\n", error.message);
    spans_free(spans);
    watches_free(options.watches);
    functions_free(printer.functions);
    recording_close(recording);
    warnings_free(&warnings);
    return !is_open;
}
