#include "decode/pt/stream.h"

#include "base/map.h"
#include "base/memory.h"
#include "config.h"
#include "decode/pt/clock.h"
#include "decode/schedule.h"

enum {
    SPAN_SIZE = 64 * 1024,
    /* Far above any PSB period that a processor offers. What lies beyond it is a hole. */
    MAX_SPAN_SIZE = 8 * 1024 * 1024,
};

static uint64_t position_of(size_t chunk, size_t offset)
{
    return (uint64_t)chunk << POSITION_OFFSET_BITS | offset;
}

static size_t chunk_at(uint64_t position)
{
    return position >> POSITION_OFFSET_BITS;
}

static size_t offset_at(uint64_t position)
{
    return position & ((UINT64_C(1) << POSITION_OFFSET_BITS) - 1);
}

/* Appends up to `limit` bytes from `start`, stopping at `end` or at a hole. */
static void copy_bytes(const struct trace_stream *stream, uint64_t start, uint64_t end,
                       size_t limit, struct buffer *copy)
{
    size_t offset = offset_at(start);
    for (size_t index = chunk_at(start);
         limit && index < stream->chunks.count && index <= chunk_at(end); index++, offset = 0) {
        const struct trace_chunk *chunk = &stream->chunks.items[index];
        if (chunk->after_hole && index > chunk_at(start))
            break;
        size_t size =
            LESSER((index == chunk_at(end) ? offset_at(end) : chunk->size) - offset, limit);
        if (size)
            buffer_append(copy, chunk->bytes + offset, size);
        limit -= size;
    }
}

struct cursor pt_stream_bytes(const struct trace_stream *stream, const struct span *span,
                              struct buffer *copy, struct cursor *next)
{
    copy->size = 0;
    copy_bytes(stream, span->start, span->end, MAX_SPAN_SIZE, copy);
    size_t size = copy->size;
    if (!span->before_hole)
        copy_bytes(stream, span->end, UINT64_MAX, PSB_GROUP_LIMIT, copy);
    *next = cursor_of(copy->bytes, copy->size);
    return cursor_take(next, size);
}

uint64_t pt_stream_reference(const struct trace_stream *stream, const struct span *span)
{
    return stream->chunks.count ? stream->chunks.items[chunk_at(span->start)].reference : 0;
}

const struct trace_stream *pt_stream_of(const struct recording *recording, const struct span *span,
                                        struct trace_stream *no_trace)
{
    if (span->stream < recording->streams.count)
        return &recording->streams.items[span->stream];
    size_t place = span->stream - recording->streams.count;
    *no_trace = (struct trace_stream){.cpu = recording->schedule->cpus.items[place].cpu};
    return no_trace;
}

uint64_t pt_stream_offset(const struct trace_stream *stream, uint64_t position)
{
    if (chunk_at(position) < stream->chunks.count)
        return stream->chunks.items[chunk_at(position)].aux_offset + offset_at(position);
    const struct trace_chunk *last = stream->chunks.count ? vector_last(&stream->chunks) : NULL;
    return last ? last->aux_offset + last->size : 0;
}

uint64_t pt_stream_next_sync(const struct trace_stream *stream, uint64_t position)
{
    size_t offset = offset_at(position);
    for (size_t index = chunk_at(position); index < stream->chunks.count; index++, offset = 0) {
        const struct trace_chunk *chunk = &stream->chunks.items[index];
        const uint8_t *psb =
            packet_find_psb(cursor_from(cursor_of(chunk->bytes, chunk->size), offset));
        if (psb)
            return chunk->aux_offset + (uint64_t)(psb - chunk->bytes);
    }
    return UINT64_MAX;
}

struct planner {
    const struct recording *recording;
    const struct trace_stream *stream;
    struct span_list *list;
    size_t first; /* this stream's first span */
    bool is_open; /* the last span has no end yet */
    size_t open_size;
    struct buffer group;
};

/* The time in the PSB group at the span's start, or 0. */
static uint64_t read_start_time(struct planner *planner, const struct span *span)
{
    planner->group.size = 0;
    copy_bytes(planner->stream, span->start, UINT64_MAX, PSB_GROUP_LIMIT, &planner->group);
    struct packet_reader reader = {.bytes = cursor_of(planner->group.bytes, planner->group.size)};
    struct pt_clock clock = {.recording = planner->recording,
                             .reference = pt_stream_reference(planner->stream, span)};
    struct packet packet;
    while (!clock.tsc && packet_read(&reader, &packet) && packet.kind != PACKET_PSBEND)
        if (packet.kind == PACKET_TSC)
            pt_clock_update(&clock, &packet);
    return clock.estimate;
}

static void close_span(struct planner *planner, uint64_t end, bool at_hole)
{
    if (planner->is_open) {
        vector_last(&planner->list->spans)->end = end;
        vector_last(&planner->list->spans)->before_hole =
            at_hole || planner->open_size > MAX_SPAN_SIZE;
    }
    planner->is_open = false;
}

static void open_span(struct planner *planner, uint64_t start)
{
    close_span(planner, start, false);
    struct span span = {.stream = (uint32_t)(planner->stream - planner->recording->streams.items),
                        .start = start};
    span.start_time = read_start_time(planner, &span);
    if (planner->list->spans.count > planner->first)
        span.after_hole = vector_last(&planner->list->spans)->before_hole;
    vector_push(&planner->list->spans, span);
    planner->is_open = true;
    planner->open_size = 0;
}

/* A PSB can straddle two chunks. Returns the position of one that starts in this chunk's last
 * bytes, or 0. */
static uint64_t find_straddling_psb(struct planner *planner, size_t index)
{
    size_t size = planner->stream->chunks.items[index].size;
    size_t tail = LESSER(size, PSB_SIZE - 1);
    planner->group.size = 0;
    copy_bytes(planner->stream, position_of(index, size - tail), UINT64_MAX, tail + PSB_SIZE,
               &planner->group);
    const uint8_t *psb = packet_find_psb(cursor_of(planner->group.bytes, planner->group.size));
    size_t offset = psb ? (size_t)(psb - planner->group.bytes) : tail;
    return offset < tail ? position_of(index, size - tail + offset) + 1 : 0;
}

static void cut_chunk(struct planner *planner, size_t index)
{
    const struct trace_chunk *chunk = &planner->stream->chunks.items[index];
    /* Untimed spans are laid end to end, so cutting at each chunk keeps threads in step. */
    bool cut_now = planner->recording->clock == TRACE_CLOCK_INSTRUCTIONS;
    size_t offset = 0;
    for (;; cut_now = false) {
        size_t skip = planner->is_open && !cut_now && planner->open_size < SPAN_SIZE
                          ? SPAN_SIZE - planner->open_size
                          : 0;
        const uint8_t *psb =
            packet_find_psb(cursor_from(cursor_of(chunk->bytes, chunk->size), offset + skip));
        size_t end = psb ? (size_t)(psb - chunk->bytes) : chunk->size;
        planner->open_size += end - offset;
        if (!psb)
            break;
        open_span(planner, position_of(index, end));
        offset = end;
    }
    uint64_t straddling = planner->is_open ? 0 : find_straddling_psb(planner, index);
    if (straddling)
        open_span(planner, straddling - 1);
}

/* Makes the start times rise. One that is ahead of the next two is damaged, and would otherwise
 * drag every later span along. */
static void settle_times(struct span *spans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t floor = i ? spans[i - 1].start_time : 0;
        bool is_ahead =
            i + 2 < count && spans[i + 1].start_time > floor &&
            spans[i].start_time > GREATER(spans[i + 1].start_time, spans[i + 2].start_time);
        if (is_ahead || spans[i].start_time < floor)
            spans[i].start_time = i ? floor : spans[1].start_time;
        if (i)
            spans[i - 1].next_start_time = spans[i].start_time;
    }
}

static void cut_stream(struct planner *planner)
{
    const struct trace_stream *stream = planner->stream;
    planner->first = planner->list->spans.count;
    for (size_t index = 0; index < stream->chunks.count; index++) {
        if (stream->chunks.items[index].after_hole && index)
            close_span(planner, position_of(index - 1, stream->chunks.items[index - 1].size), true);
        cut_chunk(planner, index);
    }
    close_span(planner, position_of(stream->chunks.count, 0), stream->ends_in_hole);
    if (planner->list->spans.count > planner->first)
        settle_times(planner->list->spans.items + planner->first,
                     planner->list->spans.count - planner->first);
}

/* Whether nothing that the CPU traced is missing before this span, which is its first. */
static bool starts_stream(const struct trace_stream *stream, const struct span *span)
{
    const struct trace_chunk *chunk = stream->chunks.items;
    if (chunk_at(span->start) || chunk->aux_offset)
        return false;
    for (size_t i = 0; i < offset_at(span->start); i++)
        if (chunk->bytes[i])
            return false;
    return true;
}

/* The rings of a snapshot reach back to different times, and one can hold nothing to decode. Such a
 * CPU gets an empty span, which reports a gap for each thread that it ran before its trace. */
static void add_leading_holes(const struct recording *recording, struct span_list *list)
{
    const struct schedule *schedule = recording->schedule;
    struct map firsts = {0}; /* a CPU -> its first span's index, plus 1 */
    uint64_t earliest = UINT64_MAX;
    for (size_t i = list->spans.count; i--;) {
        const struct span *span = &list->spans.items[i];
        earliest = LESSER(earliest, span->start_time);
        map_set(&firsts, (uint32_t)recording->streams.items[span->stream].cpu, 0, i + 1);
    }
    bool by_cpu = !map_get(&firsts, UINT32_MAX, 0);
    for (size_t i = 0; schedule && by_cpu && i < schedule->cpus.count; i++) {
        struct span hole = {.stream = (uint32_t)(recording->streams.count + i),
                            .start_time = earliest,
                            .before_hole = true};
        uint64_t number = map_get(&firsts, (uint32_t)schedule->cpus.items[i].cpu, 0);
        if (number) {
            const struct span *first = &list->spans.items[number - 1];
            if (first->start_time <= earliest ||
                starts_stream(&recording->streams.items[first->stream], first))
                continue;
            hole.stream = first->stream;
            hole.next_start_time = first->start_time;
        }
        vector_push(&list->spans, hole);
    }
    map_free(&firsts);
}

static uint64_t sequence_of(const struct recording *recording, const struct span *span)
{
    struct trace_stream no_trace;
    const struct trace_stream *stream = pt_stream_of(recording, span, &no_trace);
    return stream->chunks.count ? stream->chunks.items[chunk_at(span->start)].sequence : 0;
}

static int by_time(const void *left, const void *right, void *context)
{
    const struct span *a = left, *b = right;
    if (a->start_time != b->start_time)
        return COMPARE(a->start_time, b->start_time);
    uint64_t a_order = sequence_of(context, a), b_order = sequence_of(context, b);
    if (a->stream != b->stream)
        return a_order != b_order ? COMPARE(a_order, b_order) : COMPARE(a->stream, b->stream);
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

bool pt_stream_plan(const struct decoder_options *options, struct span_list *list,
                    struct warnings *warnings, struct error *error)
{
    const struct recording *recording = options->recording;
#ifndef HAVE_LIBIPT
    if (options->reference) {
        error_format(error, "this build has no reference decoder for Intel PT");
        return error_hint(error, "leave out --decoder=reference, or rebuild with libipt-dev");
    }
#endif
    struct planner planner = {.recording = recording, .list = list};
    VECTOR_EACH (stream, &recording->streams) {
        planner.stream = stream;
        cut_stream(&planner);
        if (stream->chunks.count && list->spans.count == planner.first)
            warnings_add(warnings, NULL, "%s: the trace of %s %d has no PSB packet to start from",
                         recording->name, stream->cpu < 0 ? "thread" : "CPU",
                         stream->cpu < 0 ? stream->tid : stream->cpu);
    }
    buffer_free(&planner.group);
    if (!list->spans.count) {
        error_format(error, "%s holds no Intel PT trace that can be decoded", recording->name);
        return error_hint(error, "the recorder may have stopped before it saved any; record again");
    }
    add_leading_holes(recording, list);
    qsort_r(list->spans.items, list->spans.count, sizeof *list->spans.items, by_time,
            (void *)recording);
    return true;
}
