/* Finds the ITM's bytes in a capture. Nothing in one says whether it has frames, where they start
 * or which ID is the ITM's, so each reading of its beginning is scored by how well it parses. */
#include "base/memory.h"
#include "decode/coresight/input/alignment.h"
#include "decode/coresight/input/capture.h"
#include "decode/coresight/itm/packet.h"
#include "decode/coresight/opencsd.h"
#include "decode/itm.h"

enum {
    SAMPLE_SIZE = 256 * 1024,
    /* Without --protocol, this many more good packets than bad ones outweigh. */
    CONVINCING_SCORE = 32,
    MAX_FLAWS = 2,
};

struct reading {
    int64_t score;
    size_t offset;    /* of the first frame */
    uint8_t id;       /* 0 for no frames */
    bool has_company; /* another source has synchronisation */
};

static struct cursor sample_of(struct cursor bytes)
{
    return cursor_take(&bytes, LESSER(bytes.left, SAMPLE_SIZE));
}

/* `taken` is NULL, or says by ID which belong to an ETM. */
static struct reading read_as_frames(struct cursor frames, const bool *taken)
{
    struct buffer buffers[TRACE_IDS] = {0}, *sources[TRACE_IDS] = {0};
    for (uint8_t id = 0; id < TRACE_IDS; id++)
        sources[id] = OCSD_IS_VALID_CS_SRC_ID(id) && !(taken && taken[id]) ? &buffers[id] : NULL;
    frames_split(frames, &(uint8_t){0}, sources);
    struct reading best = {0};
    for (uint8_t id = 0; id < TRACE_IDS; id++) {
        struct cursor bytes = cursor_of(buffers[id].bytes, buffers[id].size);
        int64_t score = itm_packet_score(bytes);
        best.has_company |= score <= 0 && itm_packet_find_sync(bytes);
        if (score > best.score) {
            best.score = score;
            best.id = id;
        }
        buffer_free(&buffers[id]);
    }
    return best;
}

static struct reading choose_reading(struct cursor bytes)
{
    struct cursor sample = sample_of(bytes);
    struct reading best = {.score = itm_packet_score(sample)};
    for (size_t offset = 0; offset < FRAME_SIZE && offset < sample.left; offset++) {
        struct cursor frames = cursor_from(sample, offset);
        if (alignment_count_flaws(frames) > MAX_FLAWS)
            continue;
        struct reading reading = read_as_frames(frames, NULL);
        reading.offset = offset;
        if (reading.id && reading.score > best.score)
            best = reading;
    }
    return best;
}

/* Lost bytes become a packet that is always bad, and a sync to start afresh from. */
static void add_frames(struct itm_trace *trace, struct cursor frames, bool notes_frames)
{
    static const uint8_t loss[] = {0, 0, 0, 0, 4, 4, 0, 0, 0, 0, 0, 0x80};
    struct buffer *sources[TRACE_IDS] = {0};
    sources[trace->trace_id] = &trace->unframed;
    if (trace->unframed.size)
        buffer_append(&trace->unframed, loss, sizeof loss);
    for (uint8_t id = 0; frames.left >= FRAME_SIZE;) {
        size_t before = trace->unframed.size;
        struct cursor frame = cursor_take(&frames, FRAME_SIZE);
        frames_split(frame, &id, sources);
        if (notes_frames && trace->unframed.size > before)
            vector_push(&trace->frames, (struct itm_frame){trace->unframed.size, frame.at});
    }
    trace->bytes = cursor_of(trace->unframed.bytes, trace->unframed.size);
}

static double judge_frames(void *context, struct cursor frames)
{
    (void)context;
    return (double)read_as_frames(frames, NULL).score;
}

/* A UART can drop a byte, and the frames then go on at another alignment. */
static void add_capture(struct itm_trace *trace, struct cursor bytes, size_t offset)
{
    struct alignment_clues clues = {.judge = judge_frames};
    struct stretch_list list = {0};
    alignment_know_neighbours(&clues, cursor_from(bytes, offset), trace->trace_id);
    alignment_follow(bytes, offset, &clues, &list);
    VECTOR_EACH (stretch, &list.stretches)
        for (struct cursor rest = *stretch; rest.left; cursor_bytes(&rest, FRAME_SIZE))
            add_frames(trace, cursor_take(&rest, frames_find_barrier(rest)), false);
    vector_free(&list.stretches);
}

/* Damage can pass for a timestamp, so a few among many events do not count. */
static void survey(struct itm_trace *trace)
{
    enum {
        MAX_EVENTS_FOR_A_STAMP = 16
    };
    uint64_t stamps = 0, events = 0;
    for (struct cursor bytes = trace->bytes; bytes.left;) {
        enum itm_packet_kind kind = itm_packet_read(&bytes).kind;
        stamps += kind == ITM_PACKET_TIMESTAMP;
        events += kind >= ITM_PACKET_SOFTWARE && kind < ITM_PACKET_BAD;
        trace->has_samples |= kind == ITM_PACKET_PC;
    }
    trace->has_timestamps = stamps && stamps >= events / MAX_EVENTS_FOR_A_STAMP;
}

static void adopt(struct recording *recording, struct cursor bytes, struct reading reading,
                  uint64_t clock_hz)
{
    struct itm_trace *trace = recording->itm = xcalloc(1, sizeof *trace);
    trace->trace_id = reading.id;
    if (reading.id)
        add_capture(trace, bytes, reading.offset);
    else
        trace->bytes = bytes;
    survey(trace);
    trace->frequency = trace->has_timestamps ? clock_hz : 0;
    recording->source = SOURCE_ITM;
    recording->machine = MACHINE_ARM;
    recording->clock = trace->frequency ? TRACE_CLOCK_NS : TRACE_CLOCK_TICKS;
}

bool itm_open(struct recording *recording, struct cursor bytes, const struct input_options *options,
              bool is_asked_for, struct warnings *warnings, struct error *error)
{
    struct coresight *holder =
        recording->coresight ? recording->coresight : trace_new(recording, CORESIGHT_DUMP);
    if (!capture_read_text(holder, &bytes, recording->name, warnings, error) ||
        !capture_unwrap_at(recording, &bytes, options->write_pointer, error))
        return false;
    struct reading reading = choose_reading(bytes);
    /* Trace with no frames can hold any bytes, a port's syncs among them. */
    struct cursor stripped = bytes;
    if (capture_has_port_syncs(bytes)) {
        if (!capture_strip_port_syncs(holder, &stripped, error))
            return false;
        struct reading port = read_as_frames(sample_of(stripped), NULL);
        if (port.id && port.score >= reading.score) {
            reading = port;
            bytes = stripped;
        }
    }
    if (!is_asked_for && (reading.score < CONVINCING_SCORE || reading.has_company))
        return true;
    if (reading.score <= 0)
        warnings_add(warnings, "if it is an SWO capture, check the baud rate",
                     "%s does not look like ITM: many of its packets are bad", recording->name);
    adopt(recording, bytes, reading, options->clock_hz);
    return true;
}

void itm_open_beside(struct recording *recording)
{
    const struct coresight *trace = recording->coresight;
    bool taken[TRACE_IDS] = {0};
    VECTOR_EACH (unit, &trace->units) {
        if (unit->profile != PROFILE_M)
            return;
        taken[unit->trace_id] = true;
    }
    uint8_t id = 0;
    VECTOR_EACH (buffer, &trace->buffers)
        if (buffer->is_framed && !id)
            id = read_as_frames(buffer->bytes, taken).id;
    if (!id)
        return;
    recording->itm = xcalloc(1, sizeof *recording->itm);
    recording->itm->trace_id = id;
    VECTOR_EACH (buffer, &trace->buffers)
        if (buffer->is_framed)
            add_frames(recording->itm, buffer->bytes, true);
    survey(recording->itm);
}

void itm_free(struct itm_trace *trace)
{
    if (!trace)
        return;
    buffer_free(&trace->unframed);
    vector_free(&trace->frames);
    free(trace);
}
