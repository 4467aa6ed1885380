/* The cs_etm side of a perf.data. */
#include "base/map.h"
#include "base/memory.h"
#include "decode/coresight/coresight.h"
#include "decode/coresight/trace.h"

#include <inttypes.h>

#define MAGIC_OF(byte) (UINT64_C(0x0101010101010101) * (byte))
#define HEADER_VERSION_LIMIT 2
#define VIRTUAL_COUNTER 1
#define AUX_FORMAT_MASK 0xff00
#define AUX_FORMAT_RAW 0x0100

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
    trace_new(recording, CORESIGHT_PERF);
    uint64_t version = cursor_u64(&body);
    uint32_t cpus = (uint32_t)cursor_u64(&body);
    cursor_u64(&body); /* snapshot mode, which the AUX records show too */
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
    if (!body.overrun && aux.size && aux.offset + aux.size > aux.offset)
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

static void add_fragment(struct coresight *trace, const struct aux_record *aux, struct cursor bytes,
                         bool after_hole)
{
    const struct trace_unit *unit = unit_of_cpu(trace, aux->cpu);
    if (!unit)
        unit = trace->units.items;
    trace_add_buffer(trace, (struct trace_buffer){
                                .bytes = bytes,
                                .is_framed = (aux->flags & AUX_FORMAT_MASK) != AUX_FORMAT_RAW,
                                .sink = unit->sink,
                                .unit = (uint32_t)(unit - trace->units.items),
                                .pid = aux->pid,
                                .tid = aux->tid,
                                .time = aux->time,
                                .after_hole = after_hole || aux->flags & PERF_AUX_FLAG_OVERWRITE,
                                .before_hole = aux->flags & PERF_AUX_FLAG_TRUNCATED,
                            });
}

/* The first chunk that ends after `offset`. */
static size_t chunk_reaching(const struct trace_stream *stream, uint64_t offset)
{
    size_t low = 0, high = stream->chunks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct trace_chunk *chunk = &stream->chunks.items[middle];
        if (chunk->aux_offset + chunk->size <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds what the stream holds of the record's bytes. Returns how many it lacks. */
static uint64_t add_fragments(struct coresight *trace, const struct trace_stream *stream,
                              const struct aux_record *aux, bool after_hole)
{
    uint64_t at = aux->offset, end = aux->offset + aux->size, found = 0;
    for (size_t i = chunk_reaching(stream, at); i < stream->chunks.count && at < end; i++) {
        const struct trace_chunk *chunk = &stream->chunks.items[i];
        uint64_t from = GREATER(at, chunk->aux_offset);
        uint64_t until = LESSER(end, chunk->aux_offset + chunk->size);
        if (from >= until)
            break;
        struct cursor bytes = cursor_of(chunk->bytes, chunk->size);
        add_fragment(trace, aux, cursor_slice(bytes, from - chunk->aux_offset, until - from),
                     after_hole || from != aux->offset);
        found += until - from;
        at = until;
    }
    return aux->size - found;
}

static int compare_aux(const void *left, const void *right)
{
    const struct aux_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->sequence, b->sequence);
}

struct stream_state {
    bool has_aux, lost_trace;
};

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
        uint64_t lacking = aux->size;
        if (stream) {
            struct stream_state *state = &states[stream - recording->streams.items];
            aux->cpu = aux->cpu < 0 ? stream->cpu : aux->cpu;
            lacking = add_fragments(trace, stream, aux, state->lost_trace);
            *state = (struct stream_state){.has_aux = true, .lost_trace = lacking > 0};
        }
        missing += lacking;
    }
    /* With no AUX record to say otherwise, each payload is one fragment, in frames. */
    VECTOR_EACH (stream, &recording->streams) {
        struct aux_record aux = {.pid = stream->pid, .tid = stream->tid, .cpu = stream->cpu};
        if (!states[stream - recording->streams.items].has_aux)
            VECTOR_EACH (chunk, &stream->chunks)
                add_fragment(trace, &aux, cursor_of(chunk->bytes, chunk->size), chunk->after_hole);
    }
    map_free(&streams);
    free(states);
    return missing;
}

bool coresight_open_perf(struct recording *recording, const struct input_options *options,
                         struct warnings *warnings, struct error *error)
{
    struct coresight *trace = recording->coresight;
    if (!trace_check_options(recording, options, error))
        return false;
    drop_unassigned_ids(trace);
    uint64_t missing = add_buffers(recording);
    if (missing)
        warnings_add(warnings, NULL,
                     "%s lacks %" PRIu64 " bytes of trace that the kernel collected",
                     recording->name, missing);
    vector_free(&trace->aux);
    trace_finish(recording, options, warnings);
    return true;
}
