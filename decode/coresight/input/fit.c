#include "decode/coresight/input/fit.h"

#include "base/memory.h"
#include "decode/coresight/input/alignment.h"
#include "decode/coresight/itm/packet.h"
#include "decode/coresight/opencsd.h"
#include "decode/coresight/protocol.h"

#define SAMPLE_SIZE ((size_t)4096)
#define SEARCH_SIZE ((size_t)1 << 20)
#define BLOCK_SIZE ((size_t)16 * 1024)
/* A layout is the offset of the first whole frame, or this. */
#define NO_FRAMES FRAME_SIZE
/* A guess that decodes this many instructions between breaks of flow is taken to be right. */
#define CONVINCING_SCORE 2000

/* The first bytes of each source, from its first sync on. */
struct samples {
    struct buffer of_id[TRACE_IDS];
    bool has_sync[TRACE_IDS];
};

struct guess {
    struct trace_unit unit;
    double score;
    bool ran_code;
    bool is_itm; /* its bytes parse as that */
};

struct fitter {
    const struct fit_request *request;
    /* A recording of one sample. */
    struct recording recording;
    struct coresight trace;
    struct trace_unit unit;
    struct trace_buffer buffer;
    struct trial_decoder *decoder;
};

static const struct trace_unit *unit_for(const struct fit_request *request, uint8_t id)
{
    for (size_t i = 0; i < request->unit_count; i++)
        if (request->units[i].trace_id == id)
            return &request->units[i];
    return request->units;
}

static void trim_to_sync(struct samples *samples, uint8_t id, const struct trace_unit *unit)
{
    struct buffer *sample = &samples->of_id[id];
    if (samples->has_sync[id] || !sample->size)
        return;
    size_t size;
    const uint8_t *sync = unit_sync(unit, &size);
    const uint8_t *found = memmem(sample->bytes, sample->size, sync, size);
    size_t keep =
        found ? (size_t)(sample->bytes + sample->size - found) : LESSER(size, sample->size);
    memmove(sample->bytes, sample->bytes + sample->size - keep, keep);
    sample->size = keep;
    samples->has_sync[id] = found;
}

/* A dump with no frames is sampled as ID 0. */
static void take_samples(struct samples *samples, const struct fit_request *request,
                         struct cursor bytes, bool is_framed)
{
    uint8_t current = 0;
    while (bytes.left) {
        struct buffer *sources[TRACE_IDS] = {0};
        for (uint8_t id = 0; id < TRACE_IDS; id++)
            if ((is_framed ? OCSD_IS_VALID_CS_SRC_ID(id) : !id) &&
                samples->of_id[id].size < SAMPLE_SIZE)
                sources[id] = &samples->of_id[id];
        struct cursor block = cursor_take(&bytes, LESSER(bytes.left, BLOCK_SIZE));
        if (is_framed)
            frames_split(block, &current, sources);
        else if (sources[0])
            buffer_append(sources[0], block.at, block.left);
        for (uint8_t id = 0; id < TRACE_IDS; id++)
            trim_to_sync(samples, id, unit_for(request, id));
    }
}

static void free_samples(struct samples *samples)
{
    for (size_t id = 0; id < TRACE_IDS; id++)
        buffer_free(&samples->of_id[id]);
}

struct packets_seen {
    bool timestamps, cycles;
    uint64_t bad;
};

static bool note_packet(void *context, const struct etm_packet *packet)
{
    struct packets_seen *seen = context;
    seen->timestamps |= packet->kind == PACKET_TIMESTAMP;
    seen->cycles |= packet->kind == PACKET_TRACE_INFO && packet->counts_cycles;
    seen->bad += packet->kind == PACKET_BAD;
    return true;
}

static struct packets_seen read_packets(const struct trace_unit *unit, struct cursor sample)
{
    struct packets_seen seen = {0};
    opencsd_decode_bytes(unit, &(struct opencsd_client){.context = &seen, .packet = note_packet},
                         sample);
    return seen;
}

static void try_unit(struct fitter *fitter, const struct trace_unit *unit, struct guess *best)
{
    fitter->unit = *unit;
    struct piece piece = {.end = fitter->buffer.bytes.left};
    struct trial trial = trial_decoder_run(fitter->decoder, &piece, UINT64_MAX);
    /* With no code at all, only the bytes between bad packets tell guesses apart. */
    uint64_t breaks = trial.gaps[GAP_MISMATCH] + trial.gaps[GAP_LOST] +
                      (trial.instructions ? trial.gaps[GAP_NO_CODE]
                                          : read_packets(unit, fitter->buffer.bytes).bad);
    double size = (double)piece.end / SAMPLE_SIZE;
    double score = ((double)trial.instructions + size) / (double)(breaks + 1);
    if (score > best->score)
        *best = (struct guess){*unit, score, .ran_code = trial.instructions > 0};
}

/* Timing packets announce themselves, so the bits that ask for them need no trial. */
static void correct_timing(struct trace_unit *unit, struct cursor sample)
{
    struct packets_seen seen = read_packets(unit, sample);
    if (unit_is_v4(unit))
        unit->registers[TRCCONFIGR] |=
            (seen.timestamps ? TRCCONFIGR_TIMESTAMPS : 0) | (seen.cycles ? TRCCONFIGR_CYCLES : 0);
    else if (!seen.timestamps)
        unit->registers[ETMCR] &= ~(uint32_t)ETMCR_TIMESTAMPS;
}

/* The bits of the control register that change how packets read, and that the core can have. */
static uint32_t doubtful_bits(const struct trace_unit *unit)
{
    if (unit_is_v4(unit))
        return TRCCONFIGR_RETURN_STACK;
    if (unit->profile == PROFILE_M)
        return 0;
    return ETMCR_CYCLES | ETMCR_CONTEXT_ID | (unit->protocol == ETM_PTM ? ETMCR_RETURN_STACK : 0);
}

static struct guess guess_source(struct fitter *fitter, const struct buffer *sample, uint8_t id)
{
    struct trace_unit unit = *unit_for(fitter->request, id);
    struct guess best = {.score = -1};
    unit.trace_id = id;
    fitter->buffer.bytes = cursor_of(sample->bytes, LESSER(sample->size, SAMPLE_SIZE));
    if (!fitter->request->guess_control) {
        try_unit(fitter, &unit, &best);
        return best;
    }
    enum etm_register control = unit_is_v4(&unit) ? TRCCONFIGR : ETMCR;
    uint32_t base = unit.registers[control] | (unit_is_v4(&unit) ? 0 : ETMCR_TIMESTAMPS);
    uint32_t doubtful = doubtful_bits(&unit), bits = 0;
    do { /* every subset, the plainest first */
        unit.registers[control] = base | bits;
        uint32_t context_size = bits & ETMCR_CONTEXT_ID;
        if (!context_size || context_size == ETMCR_CONTEXT_ID)
            try_unit(fitter, &unit, &best);
        bits = (bits - doubtful) & doubtful;
    } while (bits);
    correct_timing(&best.unit, fitter->buffer.bytes);
    return best;
}

/* Returns the ID of the source that fits best. Its score is 0 if no source has a sync. */
static uint8_t guess_sources(struct fitter *fitter, const struct cursor *stretches, size_t count,
                             bool is_framed, struct guess guesses[TRACE_IDS])
{
    struct samples samples = {0};
    for (size_t i = 0; i < count; i++)
        take_samples(&samples, fitter->request, stretches[i], is_framed);
    uint8_t best = 0;
    for (uint8_t id = 0; id < TRACE_IDS; id++) {
        guesses[id] =
            samples.has_sync[id] ? guess_source(fitter, &samples.of_id[id], id) : (struct guess){0};
        guesses[id].is_itm =
            samples.has_sync[id] && guesses[id].unit.profile == PROFILE_M &&
            itm_packet_score(cursor_of(samples.of_id[id].bytes, samples.of_id[id].size)) > 0;
        best = guesses[id].score > guesses[best].score ? id : best;
    }
    free_samples(&samples);
    return best;
}

static double judge_frames(void *fitter, struct cursor frames)
{
    struct guess guesses[TRACE_IDS];
    return guesses[guess_sources(fitter, &frames, 1, true, guesses)].score;
}

/* The frames from the one in which the first sync of source `id` ends. */
static struct cursor frames_at_sync(const struct fit_request *request, struct cursor frames,
                                    uint8_t id)
{
    struct samples samples = {0};
    struct buffer *sources[TRACE_IDS] = {0};
    sources[id] = &samples.of_id[id];
    struct cursor rest = frames;
    for (uint8_t current = 0; rest.left && !samples.has_sync[id];) {
        frames = rest;
        frames_split(cursor_take(&rest, FRAME_SIZE), &current, sources);
        trim_to_sync(&samples, id, unit_for(request, id));
    }
    free_samples(&samples);
    return frames;
}

/* The start of the dump, less any frames that were never written. */
static struct cursor search_area(struct cursor bytes)
{
    size_t same = 0;
    while (same + FRAME_SIZE < bytes.left && bytes.at[same] == bytes.at[same + FRAME_SIZE])
        same++;
    bytes = cursor_from(bytes, same / FRAME_SIZE * FRAME_SIZE);
    return cursor_take(&bytes, LESSER(bytes.left, SEARCH_SIZE));
}

/* Scores a layout by its best source, and by how much its frames look like a formatter's. */
static double try_layout(struct fitter *fitter, struct cursor area, unsigned layout,
                         struct alignment_clues *clues)
{
    struct guess guesses[TRACE_IDS];
    area = cursor_from(area, layout % FRAME_SIZE);
    uint8_t best = guess_sources(fitter, &area, 1, layout != NO_FRAMES, guesses);
    if (!best)
        return guesses[best].score;
    struct cursor frames = frames_at_sync(fitter->request, area, best);
    alignment_know_neighbours(clues, frames, best);
    return guesses[best].score / (1 + alignment_count_flaws(frames));
}

static unsigned choose_layout(struct fitter *fitter, struct alignment_clues *clues)
{
    struct cursor area = search_area(fitter->request->bytes);
    unsigned chosen = 0;
    double best = 0;
    for (unsigned layout = 0; layout <= NO_FRAMES && best < CONVINCING_SCORE; layout++) {
        struct alignment_clues found = {.judge = judge_frames, .context = fitter};
        /* A dump of a memory buffer starts at a frame. Prefer that, since with the wrong firmware
         * every guess decodes badly. */
        double score = try_layout(fitter, area, layout, &found) * (layout ? 1 : 2);
        if (score > best) {
            best = score;
            chosen = layout;
            *clues = found;
        }
    }
    return chosen;
}

/* Returns whether the dump has frames. */
static bool find_stretches(struct fitter *fitter, struct stretch_list *list)
{
    struct alignment_clues clues = {0};
    unsigned layout = fitter->request->is_aligned ? 0 : choose_layout(fitter, &clues);
    if (!clues.judge || layout == NO_FRAMES)
        vector_push(&list->stretches, fitter->request->bytes);
    else
        alignment_follow(fitter->request->bytes, layout, &clues, list);
    return layout != NO_FRAMES;
}

size_t fit_dump(struct recording *recording, const struct fit_request *request)
{
    struct fitter fitter = {.request = request, .recording = *recording};
    fitter.recording.coresight = &fitter.trace;
    fitter.trace.input = CORESIGHT_DUMP;
    fitter.trace.units.items = &fitter.unit;
    fitter.trace.buffers.items = &fitter.buffer;
    fitter.buffer.pid = fitter.buffer.tid = -1;
    fitter.decoder = trial_decoder_new(&fitter.recording);

    struct guess guesses[TRACE_IDS];
    struct stretch_list list = {0};
    bool is_framed = find_stretches(&fitter, &list);
    size_t count = list.stretches.count;
    guess_sources(&fitter, list.stretches.items, count, is_framed, guesses);
    trial_decoder_free(fitter.decoder);

    /* ITM and STM synchronise as ETMv3 does, but never run code. */
    bool any_ran_code = false;
    for (size_t id = 0; id < TRACE_IDS; id++)
        any_ran_code |= guesses[id].ran_code;
    struct coresight *trace = recording->coresight;
    for (uint8_t id = 0; id < TRACE_IDS; id++) {
        bool is_named = id && unit_for(request, id)->trace_id == id;
        if (guesses[id].score > 0 &&
            (guesses[id].ran_code || is_named || (!any_ran_code && !guesses[id].is_itm))) {
            guesses[id].unit.core = (int32_t)trace->units.count;
            vector_push(&trace->units, guesses[id].unit);
        }
    }
    for (size_t i = 0; i < count && trace->units.count; i++)
        trace_add_buffer(trace, (struct trace_buffer){.bytes = list.stretches.items[i],
                                                      .is_framed = is_framed,
                                                      .pid = -1,
                                                      .tid = -1,
                                                      .after_hole = i > 0,
                                                      .before_hole = i + 1 < count});
    vector_free(&list.stretches);
    return count - 1;
}
