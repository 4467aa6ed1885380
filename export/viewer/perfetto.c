/* Perfetto's protobuf trace: track events with interned names on an incremental clock. */
#include "base/memory.h"
#include "export/names.h"
#include "export/protobuf.h"
#include "export/viewer/drawing.h"

/* Field numbers and values of perfetto.protos, by message. */
enum {
    TRACE_PACKET = 1,

    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_CLOCK = 58,
    PACKET_DEFAULTS = 59,
    PACKET_TRACK_DESCRIPTOR = 60,
    SEQUENCE_CLEARS_STATE = 1,

    SNAPSHOT_CLOCK = 1,
    CLOCK_ID = 1,
    CLOCK_TIMESTAMP = 2,
    CLOCK_IS_INCREMENTAL = 3,
    CLOCK_OF_WALL = 1,
    CLOCK_OF_TRACE = 6,
    CLOCK_OF_SEQUENCE = 64,

    DESCRIPTOR_UUID = 1,
    DESCRIPTOR_NAME = 2,
    DESCRIPTOR_PROCESS = 3,
    DESCRIPTOR_THREAD = 4,
    DESCRIPTOR_PARENT = 5,
    DESCRIPTOR_COUNTER = 8,
    DESCRIPTOR_CHILD_ORDER = 19,
    DESCRIPTOR_RANK = 20,
    ORDER_BY_RANK = 3,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,

    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_ID = 10,
    EVENT_TRACK = 11,
    EVENT_COUNTER_VALUE = 30,
    EVENT_SOURCE_ID = 34,
    EVENT_FLOW = 47,
    EVENT_TERMINATING_FLOW = 48,
    TYPE_BEGIN = 1,
    TYPE_END = 2,
    TYPE_COUNTER = 4,

    ANNOTATION_NAME_ID = 1,
    ANNOTATION_NUMBER = 4,
    ANNOTATION_TEXT_ID = 17,

    INTERNED_EVENT_NAME = 2,
    INTERNED_ANNOTATION_NAME = 3,
    INTERNED_SOURCE = 4,
    INTERNED_ANNOTATION_TEXT = 29,
    ENTRY_ID = 1,
    ENTRY_TEXT = 2, /* a source position's file */
    ENTRY_FUNCTION = 3,
    ENTRY_LINE = 4,
};

enum {
    MAX_SEQUENCES = 16,
    NEAR = 16383, /* a step forward that takes two bytes, and is not worth a change of sequence */
    MAX_PLAIN_EVENT = 64,
    PREFETCH_BYTES = 512, /* a compressor on another core had the chunk last */
};

/* How a sequence has used a label so far. */
enum label_use {
    USED_AS_NAME = 1,
    USED_AS_KEY = 2,
    USED_AS_TEXT = 4,
};

/* An incremental clock cannot step back, and events come only roughly in time order. So there are
 * several sequences, each with a clock and interned labels of its own. */
struct sequence {
    uint64_t time;
    VECTOR(uint8_t) uses; /* by label */
};

struct placed_label {
    const char *text;
    const char *whole_name;     /* NULL unless `text` lacks an import path */
    struct source_frame source; /* no line if it has none */
};

/* The fields that end a plain event: its type, and its name and source if it is a begin. */
struct event_tail {
    uint8_t bytes[15];
    uint8_t size;
};

struct perfetto {
    struct exporter exporter;
    struct painter painter;
    struct stream *stream;
    uint64_t date; /* of time 0, or 0 */
    struct drawing *drawing;
    VECTOR(struct placed_label) labels;
    VECTOR(struct event_tail) tails; /* by label; label 0 has that of an end */
    struct sequence sequences[MAX_SEQUENCES];
    unsigned sequence_count, current;
    struct buffer interned; /* for the packet that is being made */
};

static struct perfetto *perfetto_of(struct painter *painter)
{
    return (struct perfetto *)((char *)painter - offsetof(struct perfetto, painter));
}

static uint64_t process_uuid(int32_t pid)
{
    return UINT64_C(1) << 32 | (uint32_t)pid;
}

static void put_clock(struct buffer *out, unsigned id, uint64_t time)
{
    size_t clock = protobuf_begin(out, SNAPSHOT_CLOCK);
    protobuf_number(out, CLOCK_ID, id);
    protobuf_number(out, CLOCK_TIMESTAMP, time);
    protobuf_number(out, CLOCK_IS_INCREMENTAL, id == CLOCK_OF_SEQUENCE);
    protobuf_end(out, clock);
}

static void add_sequence(struct perfetto *perfetto)
{
    struct buffer *out = &perfetto->stream->chunk;
    perfetto->current = perfetto->sequence_count++;
    size_t packet = protobuf_begin(out, TRACE_PACKET);
    protobuf_number(out, PACKET_SEQUENCE, perfetto->current + 1);
    protobuf_number(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_CLEARS_STATE);
    size_t defaults = protobuf_begin(out, PACKET_DEFAULTS);
    protobuf_number(out, PACKET_CLOCK, CLOCK_OF_SEQUENCE);
    protobuf_end(out, defaults);
    size_t snapshot = protobuf_begin(out, PACKET_CLOCK_SNAPSHOT);
    put_clock(out, CLOCK_OF_TRACE, 0);
    put_clock(out, CLOCK_OF_SEQUENCE, 0);
    if (perfetto->date)
        put_clock(out, CLOCK_OF_WALL, perfetto->date);
    protobuf_end(out, snapshot);
    protobuf_end(out, packet);
}

/* Moves to the sequence that is least behind `time`, if there is or can be one. */
static void choose_sequence(struct perfetto *perfetto, uint64_t time)
{
    const struct sequence *best = NULL;
    for (unsigned i = 0; i < perfetto->sequence_count; i++) {
        const struct sequence *sequence = &perfetto->sequences[i];
        if (sequence->time <= time && (!best || sequence->time > best->time))
            best = sequence;
    }
    if (best)
        perfetto->current = (unsigned)(best - perfetto->sequences);
    else if (perfetto->sequence_count < MAX_SEQUENCES)
        add_sequence(perfetto);
}

/* An event packet that is being written. */
struct event {
    size_t packet, start;
};

static inline struct event begin_event(struct perfetto *perfetto, const struct row *row,
                                       unsigned type)
{
    struct buffer *out = &perfetto->stream->chunk;
    stream_flush_if_full(perfetto->stream);
    if (row->time - perfetto->sequences[perfetto->current].time > NEAR)
        choose_sequence(perfetto, row->time);
    struct sequence *sequence = &perfetto->sequences[perfetto->current];

    struct event event = {.packet = protobuf_begin(out, TRACE_PACKET)};
    if (row->time >= sequence->time) {
        protobuf_number(out, PACKET_TIMESTAMP, row->time - sequence->time);
        sequence->time = row->time;
    } else {
        protobuf_number(out, PACKET_TIMESTAMP, row->time);
        protobuf_number(out, PACKET_CLOCK, CLOCK_OF_TRACE);
    }
    protobuf_number(out, PACKET_SEQUENCE, perfetto->current + 1);
    event.start = protobuf_begin(out, PACKET_TRACK_EVENT);
    protobuf_number(out, EVENT_TRACK, row->number);
    protobuf_number(out, EVENT_TYPE, type);
    return event;
}

static inline void end_event(struct perfetto *perfetto, struct event event)
{
    struct buffer *out = &perfetto->stream->chunk, *interned = &perfetto->interned;
    protobuf_end(out, event.start);
    if (interned->size)
        protobuf_bytes(out, PACKET_INTERNED_DATA, interned->bytes, interned->size);
    interned->size = 0;
    protobuf_end(out, event.packet);
}

static void intern(struct perfetto *perfetto, uint32_t id, enum label_use use)
{
    struct buffer *out = &perfetto->interned;
    const struct placed_label *label = &perfetto->labels.items[id];
    size_t entry = protobuf_begin(out, use == USED_AS_NAME  ? INTERNED_EVENT_NAME
                                       : use == USED_AS_KEY ? INTERNED_ANNOTATION_NAME
                                                            : INTERNED_ANNOTATION_TEXT);
    protobuf_number(out, ENTRY_ID, id);
    protobuf_text(out, ENTRY_TEXT, label->text);
    protobuf_end(out, entry);
    if (!label->source.line)
        return;
    entry = protobuf_begin(out, INTERNED_SOURCE);
    protobuf_number(out, ENTRY_ID, id);
    size_t file = protobuf_begin(out, ENTRY_TEXT);
    name_append(out, label->source.file, NAME_LIMIT);
    protobuf_end(out, file);
    if (label->whole_name)
        protobuf_text(out, ENTRY_FUNCTION, label->whole_name);
    protobuf_number(out, ENTRY_LINE, label->source.line);
    protobuf_end(out, entry);
}

static inline uint32_t use_label(struct perfetto *perfetto, uint32_t label, enum label_use use)
{
    struct sequence *sequence = &perfetto->sequences[perfetto->current];
    vector_cover(&sequence->uses, label);
    if (!(sequence->uses.items[label] & use)) {
        sequence->uses.items[label] |= use;
        intern(perfetto, label, use);
    }
    return label;
}

static void put_extras(struct perfetto *perfetto, const struct extras *extras)
{
    struct buffer *out = &perfetto->stream->chunk;
    for (size_t i = 0; i < extras->argument_count; i++) {
        const struct argument *argument = &extras->arguments[i];
        size_t annotation = protobuf_begin(out, EVENT_ANNOTATION);
        protobuf_number(out, ANNOTATION_NAME_ID, use_label(perfetto, argument->key, USED_AS_KEY));
        if (argument->text)
            protobuf_number(out, ANNOTATION_TEXT_ID,
                            use_label(perfetto, argument->text, USED_AS_TEXT));
        else
            protobuf_number(out, ANNOTATION_NUMBER, (uint64_t)argument->number);
        protobuf_end(out, annotation);
    }
    if (extras->arrow_out)
        protobuf_fixed64(out, EVENT_FLOW, extras->arrow_out);
    if (extras->arrow_in)
        protobuf_fixed64(out, EVENT_TERMINATING_FLOW, extras->arrow_in);
}

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* For a field numbered below 16. */
static inline uint8_t *put_small_field(uint8_t *at, unsigned field, uint64_t value)
{
    *at++ = (uint8_t)(field << 3 | PROTOBUF_VARINT);
    return put_varint(at, value);
}

static void put_slice_event(struct perfetto *perfetto, const struct row *row, uint32_t label,
                            const struct extras *extras)
{
    struct buffer *out = &perfetto->stream->chunk;
    struct event event = begin_event(perfetto, row, label ? TYPE_BEGIN : TYPE_END);
    if (label)
        protobuf_number(out, EVENT_NAME_ID, use_label(perfetto, label, USED_AS_NAME));
    if (perfetto->labels.items[label].source.line)
        protobuf_number(out, EVENT_SOURCE_ID, label);
    if (extras)
        put_extras(perfetto, extras);
    end_event(perfetto, event);
}

/* The one or two bytes of a value up to NEAR. */
static inline uint64_t short_varint(uint64_t value)
{
    return (value & 0x7f) | (uint64_t)(value > 0x7f) << 7 | value >> 7 << 8;
}

static inline void put_word(uint8_t *at, uint64_t word)
{
    memcpy(at, &word, sizeof word);
}

/* Nearly every stroke is near the last on its sequence, and needs nothing interned. This writes
 * those up to the first that is not so, and returns that one. All lengths fit a byte. */
static const struct stroke *put_plain_strokes(struct perfetto *perfetto, const struct row *row,
                                              const struct stroke *stroke, const struct stroke *end)
{
    struct sequence *sequence = &perfetto->sequences[perfetto->current];
    vector_cover(&sequence->uses, perfetto->labels.count);
    sequence->uses.items[0] = USED_AS_NAME;
    if (row->number > NEAR)
        return stroke;
    /* From the sequence to the track, with the event's size left out. */
    size_t middle_size = 6 + (row->number > 0x7f);
    uint64_t middle = (PACKET_SEQUENCE << 3 | PROTOBUF_VARINT) | (perfetto->current + 1) << 8 |
                      (PACKET_TRACK_EVENT << 3 | PROTOBUF_BYTES) << 16 |
                      (uint64_t)(EVENT_TRACK << 3 | PROTOBUF_VARINT) << 32 |
                      short_varint(row->number) << 40;

    struct buffer *out = &perfetto->stream->chunk;
    uint8_t *packet = buffer_room(out, (size_t)(end - stroke) * MAX_PLAIN_EVENT + PREFETCH_BYTES);
    const uint8_t *uses = sequence->uses.items;
    const struct event_tail *tails = perfetto->tails.items;
    uint64_t time = sequence->time;
    for (; stroke < end; stroke++) {
        uint32_t label = stroke->label & -stroke->begins;
        uint64_t step = stroke->time - time;
        if (step > NEAR || !(uses[label] & USED_AS_NAME))
            break;
        time = stroke->time;
        size_t head_size = 4 + (step > 0x7f), tail_size = tails[label].size;
        size_t size = head_size + middle_size + tail_size;
        put_word(packet, (TRACE_PACKET << 3 | PROTOBUF_BYTES) | (size - 2) << 8 |
                             (PACKET_TIMESTAMP << 3 | PROTOBUF_VARINT) << 16 |
                             short_varint(step) << 24);
        put_word(packet + head_size, middle | (middle_size - 4 + tail_size) << 24);
        memcpy(packet + head_size + middle_size, &tails[label], sizeof *tails);
        __builtin_prefetch(packet + PREFETCH_BYTES, 1);
        packet += size;
    }
    sequence->time = time;
    out->size = (size_t)(packet - out->bytes);
    return stroke;
}

static void put_strokes(struct painter *painter, const struct row *row,
                        const struct stroke *strokes, size_t stroke_count)
{
    struct perfetto *perfetto = perfetto_of(painter);
    stream_flush_if_full(perfetto->stream);
    const struct stroke *end = strokes + stroke_count;
    while ((strokes = put_plain_strokes(perfetto, row, strokes, end)) < end) {
        struct row at_stroke = {.number = row->number, .time = strokes->time};
        put_slice_event(perfetto, &at_stroke, strokes->begins ? strokes->label : 0, NULL);
        strokes++;
    }
}

static void begin_slice(struct painter *painter, const struct row *row, uint32_t label,
                        const struct extras *extras)
{
    if (extras)
        put_slice_event(perfetto_of(painter), row, label, extras);
    else
        put_strokes(painter, row, &(struct stroke){row->time, label, true}, 1);
}

static void end_slice(struct painter *painter, const struct row *row, uint32_t label)
{
    put_strokes(painter, row, &(struct stroke){row->time, label, false}, 1);
}

static void count(struct painter *painter, const struct row *row, uint32_t label, uint64_t value)
{
    (void)label;
    struct perfetto *perfetto = perfetto_of(painter);
    struct event event = begin_event(perfetto, row, TYPE_COUNTER);
    protobuf_number(&perfetto->stream->chunk, EVENT_COUNTER_VALUE, value);
    end_event(perfetto, event);
}

static void add_label(struct painter *painter, struct label label)
{
    struct perfetto *perfetto = perfetto_of(painter);
    size_t id = perfetto->labels.count;
    struct placed_label placed = {.text = label.text};
    if (label.function)
        placed.source = function_source(label.function);
    if (placed.source.line && (placed.text = name_in_brief(label.text)) != label.text)
        placed.whole_name = label.text;
    vector_push(&perfetto->labels, placed);

    struct event_tail tail = {0};
    uint8_t *at = put_small_field(tail.bytes, EVENT_TYPE, id ? TYPE_BEGIN : TYPE_END);
    if (id)
        at = put_small_field(at, EVENT_NAME_ID, id);
    if (placed.source.line)
        at = put_varint(put_varint(at, EVENT_SOURCE_ID << 3 | PROTOBUF_VARINT), id);
    tail.size = (uint8_t)(at - tail.bytes);
    vector_push(&perfetto->tails, tail);
}

static struct event begin_descriptor(struct perfetto *perfetto, uint64_t uuid)
{
    struct buffer *out = &perfetto->stream->chunk;
    stream_flush_if_full(perfetto->stream);
    struct event descriptor = {.packet = protobuf_begin(out, TRACE_PACKET)};
    protobuf_number(out, PACKET_SEQUENCE, MAX_SEQUENCES + 1);
    descriptor.start = protobuf_begin(out, PACKET_TRACK_DESCRIPTOR);
    protobuf_number(out, DESCRIPTOR_UUID, uuid);
    return descriptor;
}

static void add_process(struct painter *painter, int32_t pid, const char *name)
{
    struct perfetto *perfetto = perfetto_of(painter);
    struct buffer *out = &perfetto->stream->chunk;
    struct event descriptor = begin_descriptor(perfetto, process_uuid(pid));
    size_t process = protobuf_begin(out, DESCRIPTOR_PROCESS);
    protobuf_number(out, PROCESS_PID, (uint32_t)pid);
    protobuf_text(out, PROCESS_NAME, name);
    protobuf_end(out, process);
    protobuf_number(out, DESCRIPTOR_CHILD_ORDER, ORDER_BY_RANK);
    end_event(perfetto, descriptor);
}

static void add_row(struct painter *painter, const struct row *row, const char *name)
{
    struct perfetto *perfetto = perfetto_of(painter);
    struct buffer *out = &perfetto->stream->chunk;
    struct event descriptor = begin_descriptor(perfetto, row->number);
    if (row->is_counter) {
        protobuf_number(out, DESCRIPTOR_PARENT, process_uuid(row->pid));
        protobuf_text(out, DESCRIPTOR_NAME, name);
        protobuf_text(out, DESCRIPTOR_COUNTER, "");
    } else if (row->is_in_cast) {
        protobuf_number(out, DESCRIPTOR_PARENT, process_uuid(row->pid));
        protobuf_text(out, DESCRIPTOR_NAME, name);
        protobuf_number(out, DESCRIPTOR_RANK, row->tid);
    } else {
        size_t thread = protobuf_begin(out, DESCRIPTOR_THREAD);
        protobuf_number(out, THREAD_PID, (uint32_t)row->pid);
        protobuf_number(out, THREAD_TID, row->tid);
        protobuf_text(out, THREAD_NAME, name);
        protobuf_end(out, thread);
    }
    end_event(perfetto, descriptor);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t event_count)
{
    drawing_add(((struct perfetto *)sink)->drawing, events, event_count);
}

static bool finish(struct exporter *exporter, struct buffer *summary, struct error *error)
{
    (void)error;
    struct perfetto *perfetto = (struct perfetto *)exporter;
    drawing_finish(perfetto->drawing, summary);
    for (unsigned i = 0; i < perfetto->sequence_count; i++)
        vector_free(&perfetto->sequences[i].uses);
    vector_free(&perfetto->labels);
    vector_free(&perfetto->tails);
    buffer_free(&perfetto->interned);
    free(perfetto);
    return true;
}

struct exporter *perfetto_exporter(const struct export_settings *settings, struct stream *stream)
{
    struct perfetto *perfetto = xcalloc(1, sizeof *perfetto);
    perfetto->exporter = (struct exporter){{take_events}, finish};
    perfetto->painter = (struct painter){add_label, add_process, add_row,    begin_slice,
                                         end_slice, count,       put_strokes};
    perfetto->stream = stream;
    perfetto->date = recording_date(settings->timeline->recording, settings->timeline->start);
    add_label(&perfetto->painter, (struct label){0});
    add_sequence(perfetto);
    perfetto->drawing = drawing_new(settings, &perfetto->painter);
    return &perfetto->exporter;
}
