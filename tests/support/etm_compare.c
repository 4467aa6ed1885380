#include "tests/support/etm_compare.h"

#include "base/memory.h"
#include "decode/coresight/protocol.h"
#include "decode/decoder.h"
#include "decode/processes.h"
#include "decode/storage.h"

#include <inttypes.h>
#include <stdio.h>

struct collector {
    struct flow_buffer buffer;
    struct flow_event batch[256];
    VECTOR(struct flow_event) events;
    void *decoder;
};

static void collect(struct flow_buffer *buffer)
{
    struct collector *collector = (struct collector *)buffer;
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++)
        vector_push(&collector->events, *event);
    buffer->next = buffer->start;
}

static void decode_span(struct collector *collector, const struct span *span)
{
    struct flow_event *batch = collector->batch;
    collector->buffer =
        (struct flow_buffer){batch, batch, batch + COUNT_OF(collector->batch), collect};
    collector->events.count = 0;
    coresight_protocol.decode(collector->decoder, span, &collector->buffer);
    collect(&collector->buffer);
}

static void append_event(struct buffer *text, const char *label, const struct flow_event *event)
{
    buffer_printf(text,
                  "; %s: kind %u, flags %u, detail %u, %" PRIx64 " to %" PRIx64 ", count %" PRIu64
                  ", time %" PRIu64,
                  label, event->kind, event->flags, event->detail, event->from, event->to,
                  event->instructions, event->time);
}

/* Both end in FLOW_END, so a shorter one differs there. */
static void compare_events(struct etm_comparison *result, const struct span *span,
                           const struct collector *tuned, const struct collector *reference)
{
    for (size_t i = 0; i < LESSER(tuned->events.count, reference->events.count); i++) {
        if (memcmp(&tuned->events.items[i], &reference->events.items[i],
                   sizeof(struct flow_event)) == 0)
            continue;
        struct buffer text = {0};
        buffer_printf(&text, "span at %" PRIu64 ", event %zu", span->start, i);
        append_event(&text, "tuned", &tuned->events.items[i]);
        append_event(&text, "reference", &reference->events.items[i]);
        snprintf(result->difference, sizeof result->difference, "%s", buffer_string(&text));
        buffer_free(&text);
        return;
    }
    result->events += tuned->events.count;
}

static void compare_under(struct etm_comparison *result, const struct recording *recording,
                          struct watches *watches)
{
    struct decoder_options options = {recording, functions_new(), watches, false};
    struct span_list list = {0};
    struct warnings warnings = {0};
    struct error error;
    coresight_protocol.plan(&options, &list, &warnings, &error); /* a refusal leaves no spans */
    struct collector tuned = {.decoder = coresight_protocol.decoder_new(&options)};
    options.reference = true;
    struct collector reference = {.decoder = coresight_protocol.decoder_new(&options)};
    result->spans = list.spans.count - recording->coresight->holes.count;
    result->instructions = 0;
    for (size_t i = 0; i < list.spans.count && !*result->difference; i++) {
        decode_span(&tuned, &list.spans.items[i]);
        decode_span(&reference, &list.spans.items[i]);
        compare_events(result, &list.spans.items[i], &tuned, &reference);
        result->instructions += vector_last(&tuned.events)->instructions;
    }
    coresight_protocol.decoder_free(tuned.decoder);
    coresight_protocol.decoder_free(reference.decoder);
    vector_free(&tuned.events);
    vector_free(&reference.events);
    vector_free(&list.spans);
    warnings_free(&warnings);
    functions_free(options.functions);
    watches_free(watches);
}

struct etm_comparison etm_compare(const struct recording *recording)
{
    struct etm_comparison result = {0};
    compare_under(&result, recording, trial_watches_new());
    compare_under(&result, recording, watches_new_for_everything());
    struct trial_decoder *decoder = trial_decoder_new(recording);
    VECTOR_EACH (piece, &recording->coresight->pieces)
        result.tuned_spans += !trial_decoder_run(decoder, piece, UINT64_MAX).needed_reference;
    trial_decoder_free(decoder);
    return result;
}

struct recording *etm_recording_of(const struct trace_unit *unit, struct cursor trace,
                                   struct cursor code, uint64_t address)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    recording->name = xstrdup("test");
    recording->storage = storage_new(NULL);
    recording->processes = processes_new();
    processes_seal_placed(recording->processes);
    processes_adopt_image(recording->processes, image_from_bytes("code", code.at, code.left),
                          address);
    processes_seal(recording->processes);
    bool has_threads = unit->registers[TRCCONFIGR] & TRCCONFIGR_CONTEXT_ID;
    struct coresight *coresight =
        trace_new(recording, has_threads ? CORESIGHT_PERF : CORESIGHT_DUMP);
    vector_push(&coresight->units, *unit);
    trace_add_buffer(coresight, (struct trace_buffer){.bytes = trace, .pid = -1, .tid = -1});
    struct warnings warnings = {0};
    trace_finish(recording, &(struct input_options){0}, &warnings);
    warnings_free(&warnings);
    return recording;
}

struct trace_unit etm_unit_with(unsigned features)
{
    struct trace_unit unit = {.protocol = features & ETM_WITH_ETE ? ETM_ETE : ETM_V4,
                              .profile = PROFILE_A};
    unit.registers[TRCCONFIGR] = (features & ETM_WITH_RETURN_STACK ? TRCCONFIGR_RETURN_STACK : 0) |
                                 (features & ETM_WITH_TIMESTAMPS ? TRCCONFIGR_TIMESTAMPS : 0) |
                                 (features & ETM_WITH_CYCLES ? TRCCONFIGR_CYCLES : 0) |
                                 (features & ETM_WITH_CONTEXT_ID ? TRCCONFIGR_CONTEXT_ID : 0);
    unit.registers[TRCIDR0] = 0x28000ea1;
    unit.registers[TRCIDR1] = 0x4100f430;
    unit.registers[TRCIDR2] = 0x1088 | (features & ETM_WITH_WAIT_ATOMS ? 1U << 31 : 0);
    unit.registers[TRCDEVARCH] = 0x47705a13;
    return unit;
}
