/* The cs_etm side of a perf.data. */
#include "base/map.h"
#include "base/memory.h"
#include "base/sorted.h"
#include "decode/coresight.h"
#include "decode/coresight/trace.h"
#include "decode/perfdata/perfdata.h"

#include <inttypes.h>

#define MAGIC_OF(byte) (UINT64_C(0x0101010101010101) * (byte))
#define HEADER_VERSION_LIMIT 2
#define VIRTUAL_COUNTER 1
#define AUX_FORMAT_MASK 0xff00
#define AUX_FORMAT_RAW 0x0100
/* Linux turns the event off after TRUNCATED, until perf turns it on again. An ETR or ETF that has
 * wrapped sets it too, and starts its fragment with a barrier. A TRBE sets COLLISION when it wraps,
 * since trace is dropped until its interrupt is taken. */
#define AUX_LOSSES (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_COLLISION)

/* ETM_REGISTERS stands for a parameter that decoding does not need. */
static const struct block_layout {
    uint64_t magic;
    enum etm_protocol protocol;
    unsigned count;
    enum etm_register order[8];
} layouts[] = {
    {MAGIC_OF(0x30), ETM_UNKNOWN, 4, {ETMCR, ETMTRACEIDR, ETMCCER, ETMIDR}},
    {MAGIC_OF(0x40),
     ETM_V4,
     7,
     {TRCCONFIGR, TRCTRACEIDR, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8, ETM_REGISTERS}},
    {MAGIC_OF(0x50),
     ETM_ETE,
     8,
     {TRCCONFIGR, TRCTRACEIDR, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8, ETM_REGISTERS, TRCDEVARCH}},
};

static bool read_block(struct recording *recording, struct cursor *words, uint64_t version,
                       struct error *error)
{
    uint64_t magic = cursor_u64(words);
    struct trace_unit unit = {.profile = PROFILE_A, .core = (int32_t)cursor_u64(words)};
    const struct block_layout *layout = NULL;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].magic == magic)
            layout = &layouts[i];
    uint64_t count = version ? cursor_u64(words) : layout ? layout->count : 0;
    if (!layout || words->overrun || count > words->left / 8 || unit.core < 0) {
        error_format(error, "%s: the description of trace unit %zu is damaged or of a new kind",
                     recording->name, recording->coresight->units.count);
        return error_hint(error, "'perf report -D' shows the AUXTRACE_INFO record");
    }
    unit.protocol = layout->protocol;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t value = cursor_u64(words);
        if (i < layout->count && layout->order[i] != ETM_REGISTERS)
            unit_set(&unit, layout->order[i], (uint32_t)value);
        else if (i == layout->count)
            unit.has_virtual_time = value == VIRTUAL_COUNTER;
    }
    if (!unit_complete(&unit, recording->name, error))
        return false;
    vector_push(&recording->coresight->units, unit);
    return true;
}

static bool read_info(struct recording *recording, struct cursor body, struct error *error)
{
    if ((uint32_t)cursor_u64(&body) != PERF_AUXTRACE_KIND_CORESIGHT || recording->coresight)
        return true;
    struct coresight *trace = trace_new(recording, CORESIGHT_PERF);
    uint64_t version = cursor_u64(&body);
    uint32_t cpus = cursor_u32(&body);
    trace->pmu_type = cursor_u32(&body);
    trace->is_snapshot = cursor_u64(&body);
    if (version > HEADER_VERSION_LIMIT) {
        error_format(error, "%s: cs_etm header version %" PRIu64 " is newer than this program",
                     recording->name, version);
        return error_hint(error, "versions 0 to %d are known", HEADER_VERSION_LIMIT);
    }
    if (body.overrun || !cpus || cpus > UNIT_LIMIT) {
        error_format(error, "%s: the cs_etm header is damaged: it describes %u CPUs, not 1 to %d",
                     recording->name, cpus, UNIT_LIMIT);
        return error_hint(error, "'perf report -D' shows the AUXTRACE_INFO record");
    }
    for (uint32_t i = 0; i < cpus; i++)
        if (!read_block(recording, &body, version, error))
            return false;
    return true;
}

static struct trace_unit *unit_of_cpu(const struct coresight *trace, int32_t cpu)
{
    if ((size_t)cpu < trace->units.count && trace->units.items[cpu].core == cpu)
        return &trace->units.items[cpu];
    VECTOR_EACH (unit, &trace->units)
        if (unit->core == cpu)
            return unit;
    return NULL;
}

static bool read_hw_id(struct recording *recording, const struct coresight_record *record,
                       struct error *error)
{
    struct cursor body = record->body;
    uint64_t word = cursor_u64(&body);
    if (word >> 60)
        return error_set(error, "%s: AUX_OUTPUT_HW_ID version %u is newer than this program",
                         recording->name, (unsigned)(word >> 60));
    struct coresight *trace = recording->coresight;
    struct trace_unit *unit = unit_of_cpu(trace, record->cpu);
    if (!unit || body.overrun)
        return true;
    unit->trace_id = word % TRACE_IDS;
    unit->sink = word >> 56 ? (uint32_t)(word >> 8) : 0;
    unit->has_hw_id = true;
    return true;
}

bool coresight_add_record(struct recording *recording, const struct coresight_record *record,
                          struct error *error)
{
    if (record->type == PERF_USER_AUXTRACE_INFO)
        return read_info(recording, record->body, error);
    struct coresight *trace = recording->coresight;
    if (!trace)
        return true;
    if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID)
        return read_hw_id(recording, record, error);
    struct cursor body = record->body;
    struct aux_record aux = {.time = record->time,
                             .pid = record->pid,
                             .tid = record->tid,
                             .cpu = record->cpu,
                             .sequence = trace->aux.count};
    aux.offset = cursor_u64(&body);
    aux.size = cursor_u64(&body);
    aux.flags = cursor_u64(&body);
    if (aux.flags & PERF_AUX_FLAG_OVERWRITE)
        aux.offset -= LESSER(aux.offset, aux.size);
    if (!body.overrun && (aux.size || aux.flags & AUX_LOSSES) &&
        aux.offset + aux.size >= aux.offset)
        vector_push(&trace->aux, aux);
    return true;
}

/* Where the kernel hands out trace IDs, the header's are left over and may clash with them. */
static void drop_unassigned_ids(struct coresight *trace)
{
    bool any = false;
    VECTOR_EACH (unit, &trace->units)
        any |= unit->has_hw_id;
    VECTOR_EACH (unit, &trace->units)
        if (any && !unit->has_hw_id)
            unit->trace_id = 0;
}

/* What is known of a record's fragment, without its bytes. */
static struct trace_buffer buffer_of(const struct coresight *trace, const struct aux_record *aux)
{
    const struct trace_unit *own = unit_of_cpu(trace, aux->cpu);
    const struct trace_unit *unit = own ? own : trace->units.items;
    return (struct trace_buffer){
        .is_framed = (aux->flags & AUX_FORMAT_MASK) != AUX_FORMAT_RAW,
        .sink = unit->sink,
        .unit = (uint32_t)(unit - trace->units.items),
        .pid = aux->pid,
        .tid = aux->tid,
        .time = aux->time,
        .is_of_cpu = own != NULL,
        .before_hole = aux->flags & AUX_LOSSES,
        .stops_unit = aux->flags & (aux->size ? PERF_AUX_FLAG_TRUNCATED : AUX_LOSSES),
    };
}

/* The chunk that holds `offset`, or else the first after it. The padding of a chunk can overlap the
 * next, so the later of two is taken. */
static size_t chunk_reaching(const struct trace_stream *stream, uint64_t offset)
{
    size_t count = COUNT_UP_TO(&stream->chunks, aux_offset, offset);
    const struct trace_chunk *last = count ? &stream->chunks.items[count - 1] : NULL;
    return count - (last && offset - last->aux_offset < last->size);
}

struct stream_state {
    bool has_aux, lost_trace;
    uint64_t end;       /* of its last fragment */
    size_t last_buffer; /* its index, plus 1 */
};

/* Adds what the stream holds of the record's bytes, and returns how many that is. */
static uint64_t add_fragments(struct coresight *trace, const struct trace_stream *stream,
                              struct stream_state *state, const struct aux_record *aux)
{
    uint64_t at = aux->offset, end = aux->offset + aux->size, found = 0;
    /* Elsewhere, offsets also jump where a TRBE skips to a page's edge. */
    state->lost_trace |= aux->flags & PERF_AUX_FLAG_OVERWRITE && aux->offset != state->end;
    for (size_t i = chunk_reaching(stream, at); i < stream->chunks.count && at < end; i++) {
        const struct trace_chunk *chunk = &stream->chunks.items[i];
        uint64_t from = GREATER(at, chunk->aux_offset);
        uint64_t until = LESSER(end, chunk->aux_offset + chunk->size);
        if (from >= until)
            break;
        struct trace_buffer buffer = buffer_of(trace, aux);
        buffer.bytes = cursor_slice(cursor_of(chunk->bytes, chunk->size), from - chunk->aux_offset,
                                    until - from);
        buffer.after_hole = state->lost_trace || from != aux->offset;
        trace_add_buffer(trace, buffer);
        state->last_buffer = trace->buffers.count;
        state->lost_trace = false;
        found += until - from;
        at = until;
    }
    state->has_aux = true;
    state->end = at;
    return found;
}

/* The record tells of a loss, or the file lacks the end of its bytes. `state` is NULL if its CPU or
 * thread has no trace in the file. */
static void add_loss(struct coresight *trace, struct stream_state *state,
                     const struct aux_record *aux)
{
    struct trace_buffer loss = buffer_of(trace, aux);
    loss.after_hole = aux->size; /* the bytes can be those of any unit on the sink */
    if (loss.is_of_cpu && trace->buffers.count)
        vector_push(&trace->buffers, loss);
    else if (state && state->last_buffer)
        trace->buffers.items[state->last_buffer - 1].before_hole = true;
    else if (state)
        state->lost_trace = true;
}

static int compare_aux(const void *left, const void *right)
{
    const struct aux_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->sequence, b->sequence);
}

/* A stream is a CPU's or a thread's; a thread's also takes the threads that it starts. */
static const struct trace_stream *stream_of(const struct recording *recording,
                                            const struct map *streams, const struct aux_record *aux)
{
    const struct trace_stream *stream = map_get_pointer(streams, (uint32_t)aux->cpu, 0);
    if (!stream)
        stream = map_get_pointer(streams, (uint32_t)aux->tid, 1);
    if (!stream && recording->streams.count == 1 &&
        (aux->cpu < 0 || recording->streams.items[0].cpu < 0))
        stream = recording->streams.items;
    return stream;
}

/* Returns how many bytes the AUX records announce and the file lacks. */
static uint64_t add_buffers(const struct recording *recording)
{
    struct coresight *trace = recording->coresight;
    struct stream_state *states = xcalloc(recording->streams.count + 1, sizeof *states);
    struct map streams = {0};
    VECTOR_EACH (stream, &recording->streams)
        map_set_pointer(&streams, (uint32_t)(stream->cpu < 0 ? stream->tid : stream->cpu),
                        stream->cpu < 0, stream);
    uint64_t missing = 0;
    vector_sort(&trace->aux, compare_aux);
    VECTOR_EACH (aux, &trace->aux) {
        const struct trace_stream *stream = stream_of(recording, &streams, aux);
        struct stream_state *state = stream ? &states[stream - recording->streams.items] : NULL;
        missing += aux->size;
        if (stream)
            aux->cpu = aux->cpu < 0 ? stream->cpu : aux->cpu;
        if (stream && aux->size)
            missing -= add_fragments(trace, stream, state, aux);
        if (!aux->size || !stream || state->end != aux->offset + aux->size)
            add_loss(trace, state, aux);
    }
    /* With no AUX record to say otherwise, each payload is one fragment, in frames. */
    VECTOR_EACH (stream, &recording->streams) {
        if (states[stream - recording->streams.items].has_aux)
            continue;
        struct aux_record aux = {.pid = stream->pid, .tid = stream->tid, .cpu = stream->cpu};
        struct trace_buffer buffer = buffer_of(trace, &aux);
        VECTOR_EACH (chunk, &stream->chunks) {
            buffer.bytes = cursor_of(chunk->bytes, chunk->size);
            buffer.after_hole = chunk->after_hole;
            trace_add_buffer(trace, buffer);
        }
    }
    map_free(&streams);
    free(states);
    return missing;
}

uint64_t coresight_collection_time(const struct recording *recording, uint32_t buffer)
{
    return recording->coresight->buffers.items[buffer].time;
}

bool coresight_open_perf(struct recording *recording, const struct input_options *options,
                         struct warnings *warnings, struct error *error)
{
    struct coresight *trace = recording->coresight;
    if (!trace_check_options(recording, options, error))
        return false;
    drop_unassigned_ids(trace);
    for (size_t i = 0; recording->perfdata && i < recording->perfdata->events.count; i++) {
        const struct perf_event_attr *attr = &recording->perfdata->events.items[i].attr;
        trace->is_user_only |= attr->type == trace->pmu_type && attr->exclude_kernel;
    }
    uint64_t missing = add_buffers(recording);
    if (missing)
        warnings_add(warnings, NULL,
                     "%s lacks %" PRIu64 " bytes of trace that the kernel collected",
                     recording->name, missing);
    vector_free(&trace->aux);
    trace_finish(recording, options, warnings);
    return true;
}
