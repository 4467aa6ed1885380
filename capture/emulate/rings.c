#include "capture/emulate/rings.h"

#include "base/memory.h"
#include "capture/emulate/random.h"
#include "capture/emulate/replay.h"

enum {
    FRAME_SIZE = 16,
    AUX_FORMAT_RAW = 0x0100,
};

void rings_add(struct rings *rings, int32_t cpu, int32_t tid)
{
    enum {
        FIRST_ID = 100
    };
    size_t index = rings->all.count;
    vector_push(&rings->all,
                (struct ring){.event = {FIRST_ID + 2 * index, (int32_t)index, cpu, tid}});
}

static bool has_sink(const struct rings *rings, enum sink sink)
{
    return rings->model == &etm_model && rings->variant->sink == sink;
}

void rings_open(struct rings *rings)
{
    rings->random = rings->variant->seed;
    VECTOR_EACH (ring, &rings->all)
        ring->unit = rings->model->create(
            rings->variant, has_sink(rings, SINK_SHARED) ? &rings->sink : &ring->bytes,
            random_below(&rings->random, UINT64_MAX));
}

/* Copies a ring's announced bytes to the file. A piece that ends inside a packet cannot be padded,
 * so it is a multiple of 8 bytes. */
static void copy_out(struct rings *rings, struct ring *ring, uint64_t time)
{
    for (size_t done = 0, size; done < ring->announced; done += size) {
        size = ring->announced - done;
        if (rings->variant->cut_packets && rings->model == &pt_model) {
            size_t piece = 8 + 8 * random_below(&rings->random, rings->variant->chunk_size / 8);
            size = LESSER(size, piece);
        }
        struct perf_auxtrace trace = {
            .parts = {ring->bytes.bytes + done},
            .sizes = {size},
            .offset = ring->offset + done,
            .reference = counter_from_time(time + 2 * (uint64_t)REPLAY_SLACK),
            .index = ring->event.index,
            .cpu = ring->event.cpu,
            .tid = ring->event.tid,
        };
        perf_writer_auxtrace(rings->writer, &trace);
    }
    ring->bytes.size -= ring->announced;
    if (ring->bytes.size)
        memmove(ring->bytes.bytes, ring->bytes.bytes + ring->announced, ring->bytes.size);
    else if (rings->variant->layout == LAYOUT_THREAD && !ring->is_enabled)
        buffer_free(&ring->bytes);
    ring->offset += ring->announced;
    rings->trace_bytes += ring->announced;
    ring->announced = 0;
    ring->is_waiting = false;
}

/* What perf does each time that it wakes. It sorts records within two rounds, so a round must be
 * longer than they can be out of order. */
static void finish_round(struct rings *rings, uint64_t time)
{
    VECTOR_EACH (ring, &rings->waiting)
        copy_out(rings, *ring, time);
    rings->waiting.count = 0;
    if (time > rings->round_time + 20 * (uint64_t)REPLAY_SLACK) {
        perf_writer_user_record(rings->writer, PERF_USER_FINISHED_ROUND, NULL, 0);
        rings->round_time = time;
    }
}

static void announce(struct rings *rings, struct ring *ring, struct perf_origin origin,
                     uint64_t flags)
{
    origin.id = ring->event.id;
    perf_writer_aux(rings->writer, &origin, ring->offset + ring->announced,
                    ring->bytes.size - ring->announced,
                    flags | (has_sink(rings, SINK_TRBE) ? AUX_FORMAT_RAW : 0));
    ring->announced = ring->bytes.size;
    if (!ring->is_waiting)
        vector_push(&rings->waiting, ring);
    ring->is_waiting = true;
    if (flags || ring->announced >= rings->variant->chunk_size)
        finish_round(rings, origin.time);
}

/* Keeps only the newest bytes of the sink, as its hardware does. */
static void wrap_sink(struct rings *rings)
{
    struct buffer *sink = &rings->sink;
    size_t capacity = rings->variant->sink_size / FRAME_SIZE * FRAME_SIZE;
    if (sink->size <= capacity)
        return;
    memmove(sink->bytes, sink->bytes + sink->size - capacity, capacity);
    sink->size = capacity;
    rings->has_wrapped = true;
}

/* After a wrap, Linux writes a barrier over the oldest frame and says that trace was lost. */
static void leave_sink(struct rings *rings, struct ring *ring, struct perf_origin origin)
{
    static const uint32_t barrier[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff};
    if (origin.time >= rings->last_stop.time) {
        rings->last_stop = origin;
        rings->last_user = ring;
    }
    if (!--rings->sink_users || rings->sink.size > 2 * rings->variant->sink_size)
        wrap_sink(rings);
    if (rings->sink_users)
        return;
    if (rings->has_wrapped)
        memcpy(rings->sink.bytes, barrier, sizeof barrier);
    buffer_append(&rings->last_user->bytes, rings->sink.bytes, rings->sink.size);
    announce(rings, rings->last_user, rings->last_stop,
             rings->has_wrapped ? PERF_AUX_FLAG_TRUNCATED : 0);
    rings->sink.size = 0;
    rings->has_wrapped = false;
}

static void disable(struct rings *rings, struct ring *ring, struct perf_origin origin,
                    uint64_t flags)
{
    rings->model->disable(ring->unit);
    ring->is_enabled = false;
    if (has_sink(rings, SINK_SHARED)) {
        leave_sink(rings, ring, origin);
        return;
    }
    /* A TRBE stops at its limit, even inside a packet. */
    if (flags & PERF_AUX_FLAG_COLLISION)
        ring->bytes.size -=
            random_below(&rings->random, LESSER(ring->bytes.size - ring->announced, 4));
    announce(rings, ring, origin, flags);
}

/* Stops the trace of each CPU that no thread can take over at `time` or later. */
static void stop_vacated(struct rings *rings, uint64_t time)
{
    for (size_t i = 0; i < rings->vacated.count;) {
        struct ring *ring = rings->vacated.items[i];
        if (ring->left.time + (ring->may_swap ? REPLAY_SWAP_WINDOW : 0) >= time) {
            i++;
            continue;
        }
        vector_remove(&rings->vacated, i);
        disable(rings, ring, ring->left, 0);
    }
}

/* Intel PT's driver tells of its first start alone, and forces a PSB only then. */
void rings_start(struct rings *rings, struct ring *ring, struct perf_origin origin)
{
    origin.id = ring->event.id;
    if (!ring->has_started || rings->model == &etm_model)
        perf_writer_itrace_start(rings->writer, &origin);
    ring->time = GREATER(ring->time, origin.time);
    ring->is_enabled = true;
    rings->sink_users += has_sink(rings, SINK_SHARED);
    rings->model->enable(ring->unit, ring->time, (uint32_t)origin.cpu, !ring->has_started);
    rings->model->set_thread(ring->unit, origin.tid);
    ring->has_started = true;
}

void rings_stop(struct rings *rings, struct ring *ring, struct perf_origin origin, uint64_t flags)
{
    stop_vacated(rings, origin.time - REPLAY_SLACK);
    disable(rings, ring, origin, flags);
}

bool rings_is_at_watermark(const struct rings *rings, const struct ring *ring)
{
    return rings->model == &pt_model &&
           ring->bytes.size - ring->announced >= rings->variant->chunk_size;
}

void rings_leave(struct rings *rings, struct ring *ring, struct perf_origin origin, bool may_swap)
{
    ring->left = origin;
    ring->may_swap = may_swap && rings->variant->swaps;
    if (ring->is_enabled && rings->variant->layout == LAYOUT_THREAD)
        disable(rings, ring, origin, 0);
    else if (ring->is_enabled)
        vector_push(&rings->vacated, ring);
}

void rings_arrive(struct rings *rings, struct ring *ring, struct perf_origin origin)
{
    stop_vacated(rings, origin.time);
    if (!ring->is_enabled)
        return;
    for (size_t i = 0; i < rings->vacated.count; i++)
        if (rings->vacated.items[i] == ring)
            vector_remove(&rings->vacated, i);
    if (ring->may_swap && ring->left.tid != origin.tid)
        rings->model->set_thread(ring->unit, origin.tid);
    else
        disable(rings, ring, ring->left, 0);
}

void rings_close(struct rings *rings, uint64_t time)
{
    stop_vacated(rings, UINT64_MAX);
    finish_round(rings, time);
    VECTOR_EACH (ring, &rings->all) {
        free(ring->unit);
        buffer_free(&ring->bytes);
    }
    vector_free(&rings->all);
    vector_free(&rings->waiting);
    vector_free(&rings->vacated);
    buffer_free(&rings->sink);
}
