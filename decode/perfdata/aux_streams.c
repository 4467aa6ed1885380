#include "decode/perfdata/aux_streams.h"

#include "base/memory.h"

enum {
    MAX_PADDING = 7,
    OVERLAP_PROBE = 32, /* bytes that are compared before a whole overlap is */
    MAX_OVERLAP_TRIES = 64,
};

static const char psb[16] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";

void aux_streams_add_trace(struct aux_streams *streams, const struct perf_record *record)
{
    struct recording *recording = streams->recording;
    struct cursor body = cursor_from(record->body, 8);
    struct trace_chunk chunk = {.bytes = record->payload.at, .size = record->payload.left};
    chunk.aux_offset = cursor_u64(&body);
    chunk.reference = cursor_u64(&body);
    uint32_t ring = cursor_u32(&body);
    int32_t tid = (int32_t)cursor_u32(&body);
    int32_t cpu = (int32_t)cursor_u32(&body);
    if (body.overrun || !chunk.size)
        return;
    uint64_t owner = cpu < 0 ? (uint32_t)tid | UINT64_C(1) << 32 : (uint32_t)cpu;
    uint64_t number = map_get(&streams->by_ring, ring, owner);
    if (!number) {
        vector_push(&recording->streams,
                    (struct trace_stream){.cpu = GREATER(cpu, -1), .pid = -1, .tid = tid});
        map_set(&streams->by_ring, ring, owner, number = recording->streams.count);
    }
    struct trace_stream *stream = &recording->streams.items[number - 1];
    chunk.sequence = streams->chunk_count++;
    vector_push(&stream->chunks, chunk);
    stream->ends_in_hole = record->payload.overrun;
}

/* How many bytes at the start of `next` repeat the end of `old`, or 0. The offsets of snapshots
 * wrap, so only the bytes can tell. `padding` gets the zeros that `old` has beyond them. */
static size_t find_overlap(const struct trace_chunk *old, const struct trace_chunk *next,
                           size_t *padding)
{
    const uint8_t *sync = memmem(next->bytes, next->size, psb, sizeof psb);
    if (!sync)
        return 0;
    size_t lead = (size_t)(sync - next->bytes), room = next->size - lead, zeros = 0;
    while (zeros < LESSER(old->size, MAX_PADDING) && !old->bytes[old->size - 1 - zeros])
        zeros++;
    const uint8_t *end = old->bytes + old->size - zeros;
    unsigned tries = 0;
    for (const uint8_t *at = old->bytes;
         tries < MAX_OVERLAP_TRIES && (at = memmem(at, (size_t)(end - at), psb, sizeof psb));
         at += 2) {
        size_t size = (size_t)(end - at), probe = LESSER(size, OVERLAP_PROBE);
        /* Every PSB has the same bytes, so an overlap must be longer than one. */
        if (size > room || size < OVERLAP_PROBE || memcmp(at, sync, probe) != 0 ||
            memcmp(end - probe, sync + size - probe, probe) != 0)
            continue;
        if (memcmp(at, sync, size) == 0) {
            *padding = zeros;
            return lead + size;
        }
        tries++;
    }
    return 0;
}

/* Whether `next` starts where `old` ends, but for the padding of its record. */
static bool follows(const struct trace_chunk *old, const struct trace_chunk *next, size_t *padding)
{
    uint64_t excess = old->aux_offset + old->size - next->aux_offset;
    /* A file that no recorder wrote may leave every offset at 0. */
    if (!old->aux_offset && !next->aux_offset)
        return true;
    if (excess > MAX_PADDING)
        return false;
    *padding = excess;
    return true;
}

static void drop_front(struct trace_chunk *chunk, size_t size)
{
    chunk->bytes += size;
    chunk->size -= size;
    chunk->aux_offset += size;
}

static void join_chunks(struct trace_stream *stream, bool is_snapshot)
{
    struct trace_chunk *chunks = stream->chunks.items, old = chunks[0];
    /* Until a ring wraps, each snapshot of it holds only what is new, and its offset is true. */
    bool never_wrapped = old.size >= sizeof psb && memcmp(old.bytes, psb, sizeof psb) == 0;
    for (struct trace_chunk *next = chunks + 1; next < chunks + stream->chunks.count; next++) {
        size_t padding = 0, overlap = is_snapshot ? find_overlap(&old, next, &padding) : 0;
        never_wrapped &= !overlap && next->aux_offset;
        if (!overlap && (!is_snapshot || never_wrapped))
            next->after_hole = !follows(&old, next, &padding);
        else
            next->after_hole = !overlap;
        never_wrapped &= !next->after_hole;
        next[-1].size -= LESSER(padding, next[-1].size);
        old = *next;
        drop_front(next, overlap);
    }
}

static int compare_holes(const void *left, const void *right)
{
    const struct aux_hole *a = left, *b = right;
    if (a->cpu != b->cpu)
        return COMPARE(a->cpu, b->cpu);
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->offset, b->offset);
}

/* Rebuilds the chunks, cut at each hole and without the empty ones. */
static void split_chunks(struct trace_stream *stream, const struct aux_hole *holes, size_t count)
{
    struct trace_chunk *chunks = stream->chunks.items;
    size_t chunk_count = stream->chunks.count, hole = 0;
    memset(&stream->chunks, 0, sizeof stream->chunks);
    bool is_pending = false;
    for (struct trace_chunk *rest = chunks; rest < chunks + chunk_count; rest++) {
        is_pending |= rest->after_hole;
        while (rest->size) {
            for (; hole < count && holes[hole].offset <= rest->aux_offset; hole++)
                is_pending = true;
            struct trace_chunk piece = *rest;
            if (hole < count)
                piece.size = LESSER(piece.size, holes[hole].offset - piece.aux_offset);
            piece.after_hole = is_pending && stream->chunks.count;
            is_pending = false;
            vector_push(&stream->chunks, piece);
            drop_front(rest, piece.size);
        }
    }
    stream->ends_in_hole |= hole < count;
    free(chunks);
}

void aux_streams_join_pt(struct aux_streams *streams, bool is_snapshot)
{
    /* A hole belongs to its CPU's stream, or in a recording by thread to its thread's. */
    struct recording *recording = streams->recording;
    bool by_cpu = recording->streams.count && recording->streams.items->cpu >= 0;
    if (is_snapshot)
        streams->holes.count = 0;
    VECTOR_EACH (hole, &streams->holes)
        *(by_cpu ? &hole->tid : &hole->cpu) = -1;
    vector_sort(&streams->holes, compare_holes);
    struct map firsts = {0}, ends = {0};
    for (size_t i = streams->holes.count; i--;) {
        const struct aux_hole *hole = &streams->holes.items[i];
        uint32_t owner = (uint32_t)(by_cpu ? hole->cpu : hole->tid);
        map_set(&firsts, owner, 0, i);
        if (!map_get(&ends, owner, 0))
            map_set(&ends, owner, 0, i + 1);
    }
    VECTOR_EACH (stream, &recording->streams) {
        uint32_t owner = (uint32_t)(by_cpu ? stream->cpu : stream->tid);
        size_t first = map_get(&firsts, owner, 0), end = map_get(&ends, owner, 0);
        join_chunks(stream, is_snapshot);
        split_chunks(stream, end ? streams->holes.items + first : NULL, end ? end - first : 0);
        map_set(&ends, owner, 0, 0);
    }
    map_free(&firsts);
    map_free(&ends);
}

void aux_streams_find_processes(struct aux_streams *streams)
{
    VECTOR_EACH (stream, &streams->recording->streams)
        stream->pid = stream->tid < 0 ? -1 : recording_thread_pid(streams->recording, stream->tid);
}

void aux_streams_free(struct aux_streams *streams)
{
    map_free(&streams->by_ring);
    vector_free(&streams->holes);
}
