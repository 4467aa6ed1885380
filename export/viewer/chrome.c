/* Chrome's Trace Event JSON. Slices are B and E events in program order: with timestamps that tie
 * as often as hardware's do, X events nest wrongly. */
#include "base/json.h"
#include "base/memory.h"
#include "export/names.h"
#include "export/viewer/drawing.h"

#include <inttypes.h>

/* Text that is made once and copied into many events. */
struct piece {
    size_t start, size;
};

struct chrome {
    struct exporter exporter;
    struct painter painter;
    struct stream *stream;
    struct drawing *drawing;
    struct buffer pieces;
    VECTOR(struct piece) labels; /* quoted */
    VECTOR(struct piece) rows;   /* from "pid" to "ts": */
    size_t longest_label;
    uint8_t event_ends[1000][4]; /* three digits and a brace */
};

enum {
    COPY_STEP = 32,
    EVENT_ROOM = 160, /* for all of an event but its labels, and a copy's overshoot */
    PLACE_ROOM = 64,  /* for a row's piece, the microseconds and their point */
};

static struct chrome *chrome_of(struct painter *painter)
{
    return (struct chrome *)((char *)painter - offsetof(struct chrome, painter));
}

static struct piece end_piece(struct chrome *chrome, size_t start)
{
    buffer_room(&chrome->pieces, COPY_STEP);
    return (struct piece){start, chrome->pieces.size - start};
}

/* Copying in fixed-size steps is faster than an exact copy, and both buffers have room for the
 * excess. */
static inline uint8_t *put_piece(uint8_t *at, const struct chrome *chrome, struct piece piece)
{
    for (size_t done = 0; done < piece.size; done += COPY_STEP)
        memcpy(at + done, chrome->pieces.bytes + piece.start + done, COPY_STEP);
    return at + piece.size;
}

#define BEFORE_PHASE ",\n{\"ph\":\""
#define AFTER_PHASE "\",\"name\":"
#define EVENT_START(phase) BEFORE_PHASE phase AFTER_PHASE
#define PUT_LITERAL(at, text) ((uint8_t *)mempcpy(at, text, sizeof(text) - 1))

static inline uint8_t *put_three_digits(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)('0' + value / 100);
    at[1] = (uint8_t)('0' + value / 10 % 10);
    at[2] = (uint8_t)('0' + value % 10);
    return at + 3;
}

static uint8_t *put_number(uint8_t *at, uint64_t value)
{
    if (value >= 1000)
        return put_three_digits(put_number(at, value / 1000), (uint32_t)(value % 1000));
    if (value >= 100)
        return put_three_digits(at, (uint32_t)value);
    if (value >= 10)
        *at++ = (uint8_t)('0' + value / 10);
    *at++ = (uint8_t)('0' + value % 10);
    return at;
}

static uint8_t *put_signed(uint8_t *at, int64_t value)
{
    return value < 0 ? put_number(PUT_LITERAL(at, "-"), -(uint64_t)value)
                     : put_number(at, (uint64_t)value);
}

static inline void stop_at(struct chrome *chrome, const uint8_t *at)
{
    chrome->stream->chunk.size = (size_t)(at - chrome->stream->chunk.bytes);
}

/* Writes an event as far as its time. Returns where to go on, with EVENT_ROOM to do so. */
static inline uint8_t *put_event(struct chrome *chrome, uint8_t phase, const struct row *row,
                                 struct piece name)
{
    stream_flush_if_full(chrome->stream);
    struct piece place = chrome->rows.items[row->number - 1];
    uint8_t *at = buffer_room(&chrome->stream->chunk, name.size + place.size + 2 * EVENT_ROOM);
    at = PUT_LITERAL(at, BEFORE_PHASE);
    *at++ = phase;
    at = put_piece(PUT_LITERAL(at, AFTER_PHASE), chrome, name);
    at = put_number(put_piece(at, chrome, place), row->time / 1000);
    *at++ = '.';
    return put_three_digits(at, (uint32_t)(row->time % 1000));
}

static void put_arguments(struct chrome *chrome, const struct extras *extras)
{
    for (size_t i = 0; i < extras->argument_count; i++) {
        const struct argument *argument = &extras->arguments[i];
        struct piece key = chrome->labels.items[argument->key];
        struct piece text = chrome->labels.items[argument->text];
        uint8_t *at = buffer_room(&chrome->stream->chunk, key.size + text.size + EVENT_ROOM);
        at = i ? PUT_LITERAL(at, ",") : PUT_LITERAL(at, ",\"args\":{");
        at = PUT_LITERAL(put_piece(at, chrome, key), ":");
        at = argument->text ? put_piece(at, chrome, text) : put_signed(at, argument->number);
        stop_at(chrome, i + 1 == extras->argument_count ? PUT_LITERAL(at, "}") : at);
    }
}

/* An end of an arrow, which belongs to the slice that has just begun. */
static void put_arrow(struct chrome *chrome, uint8_t phase, const struct row *row, uint64_t arrow)
{
    uint8_t *at = put_event(chrome, phase, row, chrome->labels.items[0]);
    at = put_number(PUT_LITERAL(at, ",\"cat\":\"wake\",\"bp\":\"e\",\"id\":"), arrow);
    stop_at(chrome, PUT_LITERAL(at, "}"));
}

static void begin_slice(struct painter *painter, const struct row *row, uint32_t label,
                        const struct extras *extras)
{
    struct chrome *chrome = chrome_of(painter);
    uint8_t *at = put_event(chrome, 'B', row, chrome->labels.items[label]);
    if (!extras) {
        stop_at(chrome, PUT_LITERAL(at, "}"));
        return;
    }
    stop_at(chrome, at);
    put_arguments(chrome, extras);
    buffer_u8(&chrome->stream->chunk, '}');
    if (extras->arrow_out)
        put_arrow(chrome, 's', row, extras->arrow_out);
    if (extras->arrow_in)
        put_arrow(chrome, 'f', row, extras->arrow_in);
}

/* Chrome DevTools needs the name here too. */
static void end_slice(struct painter *painter, const struct row *row, uint32_t label)
{
    struct chrome *chrome = chrome_of(painter);
    stop_at(chrome, PUT_LITERAL(put_event(chrome, 'E', row, chrome->labels.items[label]), "}"));
}

/* The text from "pid" to the decimal point changes only once a microsecond. */
static void put_strokes(struct painter *painter, const struct row *row,
                        const struct stroke *strokes, size_t stroke_count)
{
    struct chrome *chrome = chrome_of(painter);
    stream_flush_if_full(chrome->stream);
    uint8_t *at =
        buffer_room(&chrome->stream->chunk, stroke_count * (chrome->longest_label + EVENT_ROOM));
    uint8_t place[PLACE_ROOM + COPY_STEP];
    uint8_t *digits = put_piece(place, chrome, chrome->rows.items[row->number - 1]);
    size_t place_size = 0;
    uint64_t microsecond = strokes->time - 1000; /* in ns; at first, any other */
    const struct piece *labels = chrome->labels.items;
    for (const struct stroke *stroke = strokes; stroke < strokes + stroke_count; stroke++) {
        if (stroke->time - microsecond >= 1000) {
            microsecond = stroke->time - stroke->time % 1000;
            uint8_t *point = put_number(digits, microsecond / 1000);
            *point = '.';
            place_size = (size_t)(point + 1 - place);
        }
        static const char starts[2][COPY_STEP] = {EVENT_START("E"), EVENT_START("B")};
        memcpy(at, starts[stroke->begins], COPY_STEP);
        at = put_piece(at + sizeof EVENT_START("B") - 1, chrome, labels[stroke->label]);
        memcpy(at, place, PLACE_ROOM);
        at = mempcpy(at + place_size, chrome->event_ends[stroke->time - microsecond], 4);
    }
    stop_at(chrome, at);
}

static void count(struct painter *painter, const struct row *row, uint32_t label, uint64_t value)
{
    struct chrome *chrome = chrome_of(painter);
    uint8_t *at = put_event(chrome, 'C', row, chrome->labels.items[label]);
    at = put_number(PUT_LITERAL(at, ",\"args\":{\"value\":"), value);
    stop_at(chrome, PUT_LITERAL(at, "}}"));
}

static void add_label(struct painter *painter, struct label label)
{
    struct chrome *chrome = chrome_of(painter);
    size_t start = chrome->pieces.size;
    json_append_quoted(&chrome->pieces, label.text);
    vector_push(&chrome->labels, end_piece(chrome, start));
    chrome->longest_label = GREATER(chrome->longest_label, chrome->pieces.size - start);
}

static void put_name(struct chrome *chrome, const char *kind, int32_t pid, uint32_t tid,
                     const char *name)
{
    struct buffer *out = &chrome->stream->chunk;
    buffer_printf(out, ",\n{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%d,\"tid\":%u,\"args\":{\"name\":",
                  kind, pid, tid);
    json_append_quoted(out, name);
    buffer_text(out, "}}");
}

static void add_process(struct painter *painter, int32_t pid, const char *name)
{
    put_name(chrome_of(painter), "process_name", pid, (uint32_t)pid, name);
}

static void add_row(struct painter *painter, const struct row *row, const char *name)
{
    struct chrome *chrome = chrome_of(painter);
    size_t start = chrome->pieces.size;
    buffer_printf(&chrome->pieces, ",\"pid\":%d,\"tid\":%u,\"ts\":", row->pid, row->tid);
    vector_push(&chrome->rows, end_piece(chrome, start));
    if (!row->is_counter)
        put_name(chrome, "thread_name", row->pid, row->tid, name);
}

static void put_description(struct buffer *out, const struct export_settings *settings)
{
    const struct timeline *timeline = settings->timeline;
    buffer_printf(out,
                  "\"otherData\":{\"producer\":\"backtrail\",\"version\":1,\"clock\":\"%s\","
                  "\"origin\":\"%" PRIu64 "\",",
                  clock_name(timeline->recording->clock), timeline->start);
    uint64_t date = recording_date(timeline->recording, timeline->start);
    if (date)
        buffer_printf(out, "\"date\":\"%s\",", text_date(date).text);
    buffer_text(out, "\"caveats\":[");
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(settings, i)); i++) {
        buffer_text(out, i ? "," : "");
        json_append_quoted(out, caveat);
    }
    buffer_text(out, "]}");
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t event_count)
{
    drawing_add(((struct chrome *)sink)->drawing, events, event_count);
}

static bool finish(struct exporter *exporter, struct buffer *summary, struct error *error)
{
    (void)error;
    struct chrome *chrome = (struct chrome *)exporter;
    drawing_finish(chrome->drawing, summary);
    buffer_text(&chrome->stream->chunk, "\n]}\n");
    buffer_free(&chrome->pieces);
    vector_free(&chrome->labels);
    vector_free(&chrome->rows);
    free(chrome);
    return true;
}

struct exporter *chrome_exporter(const struct export_settings *settings, struct stream *stream)
{
    struct chrome *chrome = xcalloc(1, sizeof *chrome);
    chrome->exporter = (struct exporter){{take_events}, finish};
    chrome->painter = (struct painter){add_label, add_process, add_row,    begin_slice,
                                       end_slice, count,       put_strokes};
    chrome->stream = stream;
    for (uint32_t i = 0; i < COUNT_OF(chrome->event_ends); i++)
        *put_three_digits(chrome->event_ends[i], i) = '}';
    add_label(&chrome->painter, (struct label){"wake", NULL}); /* label 0 names arrows */

    buffer_text(&stream->chunk, "{\"displayTimeUnit\":\"ns\",");
    put_description(&stream->chunk, settings);
    /* A first event that is always there lets each of the others begin with its comma. */
    buffer_text(&stream->chunk, ",\n\"traceEvents\":[\n"
                                "{\"ph\":\"M\",\"name\":\"producer\",\"pid\":0,\"tid\":0,"
                                "\"args\":{\"name\":\"backtrail\"}}");
    chrome->drawing = drawing_new(settings, &chrome->painter);
    return &chrome->exporter;
}
