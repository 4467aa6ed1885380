/* Each piece is a span, whose stream is its unit. The stale part of a piece is a span too, in a
 * stream numbered after all the units. So is each hole, in one stream after those. */
#include "decode/coresight/protocol.h"

#include "base/memory.h"
#include "decode/coresight/tracker.h"

struct etm_decoder {
    struct tracker tracker;
    struct piece_reader reader;
    bool reference, needed_reference;
};

static void *decoder_new(const struct decoder_options *options)
{
    struct etm_decoder *decoder = xcalloc(1, sizeof *decoder);
    tracker_init(&decoder->tracker, options);
    decoder->reference = options->reference;
    return decoder;
}

static void decoder_free(void *opaque)
{
    struct etm_decoder *decoder = opaque;
    tracker_release(&decoder->tracker);
    piece_reader_free(&decoder->reader);
    free(decoder);
}

static void decode_piece(struct etm_decoder *decoder, const struct piece *piece,
                         enum piece_part part, uint64_t time, struct flow_buffer *out)
{
    struct tracker *tracker = &decoder->tracker;
    const struct coresight *trace = tracker->recording->coresight;
    bool try_tuned = !decoder->reference && etm4_can_decode(&trace->units.items[piece->unit]) &&
                     !trace_has_stale(trace, piece->unit, piece->start, piece->end);
    tracker_begin(tracker, piece, time, out, 0);
    piece_reader_start(&decoder->reader, trace, piece, true);
    decoder->needed_reference = !try_tuned || !etm4_decode_tuned(tracker, &decoder->reader);
    if (decoder->needed_reference) {
        tracker_begin(tracker, piece, time, out, tracker->interpolator.released);
        piece_reader_start(&decoder->reader, trace, piece, true);
        etm_decode_reference(tracker, &decoder->reader, part);
    }
    tracker_end(tracker);
}

static const struct piece *piece_at(const struct coresight *trace, uint32_t unit, uint64_t start)
{
    size_t low = 0, high = trace->pieces.count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct piece *piece = &trace->pieces.items[middle];
        if (piece->unit != unit ? piece->unit < unit : piece->start < start)
            low = middle + 1;
        else
            high = middle;
    }
    return &trace->pieces.items[low];
}

static uint64_t decode(void *opaque, const struct span *span, struct flow_buffer *out)
{
    struct etm_decoder *decoder = opaque;
    const struct coresight *trace = decoder->tracker.recording->coresight;
    if (span->stream == 2 * trace->units.count) {
        tracker_report_hole(&decoder->tracker, &trace->holes.items[span->start], out);
        return 0;
    }
    const struct piece *piece = piece_at(trace, span->stream % trace->units.count, span->start);
    decode_piece(decoder, piece, span->stream < trace->units.count ? PART_LIVE : PART_STALE,
                 span->start_time, out);
    return decoder->tracker.interpolator.clamped;
}

struct trial_decoder {
    struct flow_buffer sink;
    struct flow_event events[256];
    struct trial trial;
    struct decoder_options options;
    struct etm_decoder *decoder;
    struct trial_follower *follower; /* or NULL */
};

static void tally(struct flow_buffer *sink)
{
    struct trial *trial = &((struct trial_decoder *)sink)->trial;
    struct trial_follower *follower = ((struct trial_decoder *)sink)->follower;
    for (const struct flow_event *event = sink->start; event < sink->next; event++) {
        if (follower)
            follower->pass(follower, event);
        if (event->kind == FLOW_GAP)
            trial->gaps[event->detail]++;
        trial->instructions = event->instructions;
    }
    sink->next = sink->start;
}

static void watch_nothing(void *context, const struct image *image, struct watch_list *list)
{
    (void)context, (void)image, (void)list;
}

struct watches *trial_watches_new(void)
{
    return watches_new(watch_nothing, NULL);
}

struct trial_decoder *trial_decoder_new(const struct recording *recording)
{
    struct trial_decoder *decoder = xcalloc(1, sizeof *decoder);
    struct flow_event *events = decoder->events;
    decoder->sink = (struct flow_buffer){events, events, events + COUNT_OF(decoder->events), tally};
    decoder->options = (struct decoder_options){
        .recording = recording, .functions = functions_new(), .watches = trial_watches_new()};
    decoder->decoder = decoder_new(&decoder->options);
    return decoder;
}

void trial_decoder_free(struct trial_decoder *decoder)
{
    decoder_free(decoder->decoder);
    watches_free(decoder->options.watches);
    functions_free(decoder->options.functions);
    free(decoder);
}

struct trial trial_decoder_run(struct trial_decoder *decoder, const struct piece *piece,
                               uint64_t limit)
{
    struct piece part = *piece;
    if (limit < part.end - part.start) {
        part.end = part.start + limit;
        part.overlap = 0;
    }
    decoder->trial = (struct trial){0};
    decode_piece(decoder->decoder, &part, PART_LIVE, 0, &decoder->sink);
    tally(&decoder->sink);
    decoder->trial.needed_reference = decoder->decoder->needed_reference;
    return decoder->trial;
}

static void tell_follower(void *context, const uint8_t *at)
{
    struct trial_decoder *decoder = context;
    const struct tracker *tracker = &decoder->decoder->tracker;
    decoder->follower->reach(decoder->follower, at, tracker->walker.instructions + tracker->done);
}

/* The tuned loop reads ahead, so this takes the reference. */
void trial_decoder_follow(struct trial_decoder *decoder, const struct piece *piece, uint64_t time,
                          struct trial_follower *follower)
{
    struct piece_reader *reader = &decoder->decoder->reader;
    decoder->follower = follower;
    decoder->decoder->reference = true;
    reader->before_frame = tell_follower;
    reader->context = decoder;
    decode_piece(decoder->decoder, piece, PART_LIVE, time, &decoder->sink);
    tally(&decoder->sink);
}

/* OpenCSD decodes nonsense in silence, so an empty result has to be caught here. */
static bool check_decodes(const struct recording *recording, struct error *error)
{
    static const uint64_t limits[] = {8192, UINT64_MAX};
    struct trial_decoder *decoder = trial_decoder_new(recording);
    uint64_t instructions = 0, missing = 0;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        VECTOR_EACH (piece, &recording->coresight->pieces) {
            if (instructions)
                break;
            struct trial trial = trial_decoder_run(decoder, piece, limits[i]);
            instructions = trial.instructions;
            missing += trial.gaps[GAP_NO_CODE];
        }
    }
    trial_decoder_free(decoder);
    if (instructions)
        return true;
    error_format(error, "%s decodes to no instructions: %s", recording->name,
                 missing ? "there is no code at any address in it" : "it never gives an address");
    error_add_hint(error, "the code may be missing, or elsewhere: pass --image FILE[@ADDRESS]");
    error_add_hint(error, "the registers may be wrong: check --core, --etm or the snapshot's");
    return error_hint(error, "the core may not have run while tracing: see 'dump --packets'");
}

static bool refuse_empty(const struct recording *recording, struct error *error)
{
    if (!recording->coresight->buffers.count) {
        error_format(error, "%s holds no trace data", recording->name);
        if (recording->coresight->input == CORESIGHT_SNAPSHOT)
            return error_hint(error, "its buffers are empty, or none belongs to a source");
        return error_hint(error, "its recorder lost the trace, or nothing ran: record again");
    }
    error_format(error, "%s decodes to no instructions: no trace unit's synchronisation is in it",
                 recording->name);
    error_add_hint(error, "the buffer may be smaller than the period of synchronisation");
    return error_hint(error, "the trace IDs, the protocol or the format may be wrong: see 'info'");
}

struct ordered_span {
    struct span span;
    uint32_t buffer;
    bool is_live, is_piece;
};

/* Stale trace is older than all the rest, and must not be taken for the ending. */
static int compare_spans(const void *left, const void *right)
{
    const struct ordered_span *a = left, *b = right;
    if (a->is_live != b->is_live)
        return COMPARE(a->is_live, b->is_live);
    if (a->span.start_time != b->span.start_time)
        return COMPARE(a->span.start_time, b->span.start_time);
    if (a->buffer != b->buffer)
        return COMPARE(a->buffer, b->buffer);
    if (a->is_piece != b->is_piece)
        return COMPARE(a->is_piece, b->is_piece);
    return a->span.stream != b->span.stream ? COMPARE(a->span.stream, b->span.stream)
                                            : COMPARE(a->span.start, b->span.start);
}

static void list_spans(const struct coresight *trace, struct span_list *list)
{
    VECTOR(struct ordered_span) ordered = {0};
    uint64_t earliest = UINT64_MAX;
    VECTOR_EACH (piece, &trace->pieces)
        earliest = LESSER(earliest, piece->start_time);
    VECTOR_EACH (piece, &trace->pieces) {
        struct span span = {.stream = piece->unit,
                            .trace_id = trace->units.items[piece->unit].trace_id,
                            .start = piece->start,
                            .end = piece->end,
                            .start_time = piece->start_time,
                            .after_hole = piece->after_hole,
                            .before_hole = piece->before_hole,
                            .next_start_time = piece->next_time};
        vector_push(&ordered, (struct ordered_span){span, piece->buffer, true, true});
        if (!trace_has_stale(trace, piece->unit, piece->start, piece->end))
            continue;
        span.stream += (uint32_t)trace->units.count;
        span.start_time = earliest;
        vector_push(&ordered, (struct ordered_span){span, piece->buffer, false, true});
    }
    for (size_t i = 0; i < trace->holes.count; i++) {
        const struct trace_hole *hole = &trace->holes.items[i];
        struct span span = {.stream = 2 * (uint32_t)trace->units.count,
                            .start = i,
                            .end = i,
                            .start_time = hole->start_time};
        vector_push(&ordered, (struct ordered_span){span, hole->buffer, true, false});
    }
    vector_sort(&ordered, compare_spans);
    VECTOR_EACH (entry, &ordered)
        vector_push(&list->spans, entry->span);
    vector_free(&ordered);
}

static bool plan(const struct decoder_options *options, struct span_list *list,
                 struct warnings *warnings, struct error *error)
{
    (void)warnings;
    const struct recording *recording = options->recording;
    const struct coresight *trace = recording->coresight;
    if (!trace->pieces.count)
        return refuse_empty(recording, error);
    /* A perf.data says what code it needs, so its gaps can name that. */
    if (trace->input != CORESIGHT_PERF && !check_decodes(recording, error))
        return false;
    list_spans(trace, list);
    list->is_counted = trace->time_source != TIME_FROM_STAMPS;
    return true;
}

const struct protocol coresight_protocol = {plan, decoder_new, decode, decoder_free};
