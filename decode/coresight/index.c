/* Cuts buffers into pieces, at syncs from which a fresh decoder loses nothing. */
#include "base/memory.h"
#include "decode/coresight/frames.h"
#include "decode/coresight/opencsd.h"

#define BLOCK_SIZE ((size_t)16 * 1024)
#define PIECE_SIZE ((uint64_t)96 * 1024)
/* Holds a sync, the packets that restate the position, and the first packet of flow. */
#define OVERLAP 160
#define ETM4_IGNORE 0x70

/* One unit's progress through one buffer. */
struct scan {
    struct buffer bytes; /* the end of the last block, where a sync may begin; then this block */
    size_t kept;
    size_t unsynced_offset; /* of the last block that was searched for a first sync */
    struct piece piece;
    bool has_sync, has_junk, has_earlier_piece, lost_trace;
    uint64_t since, collected; /* perf's time for its last two buffers with trace, or losses */
};

struct indexer {
    struct coresight *trace;
    struct scan *scans; /* by unit */
    struct piece block; /* where the block at hand starts */
};

struct sync_check {
    bool needs_info, has_address, has_context, is_clean;
};

static bool check_packet(void *context, const struct etm_packet *packet)
{
    struct sync_check *check = context;
    switch (packet->kind) {
    case PACKET_TRACE_INFO:
        check->needs_info = false;
        return true;
    case PACKET_SYNC:
    case PACKET_TIMESTAMP:
    case PACKET_OTHER:
        return packet->offset < OVERLAP / 2;
    case PACKET_POSITION:
    case PACKET_TRACE_ON:
        check->has_address |= packet->has_address;
        check->has_context |= packet->has_context;
        return !check->needs_info && packet->offset < OVERLAP / 2;
    case PACKET_ATOMS:
        check->is_clean = check->has_address && check->has_context;
        return false;
    default:
        return false;
    }
}

/* Whether the whole state is restated between this sync and the next instruction. */
static bool is_clean_sync(const struct trace_unit *unit, const uint8_t *sync)
{
    struct sync_check check = {.needs_info = unit_is_v4(unit)};
    struct opencsd_client client = {.context = &check, .packet = check_packet};
    opencsd_decode_bytes(unit, &client, cursor_of(sync, OVERLAP));
    return check.is_clean;
}

static void add_piece(struct indexer *indexer, struct scan *scan, uint64_t end)
{
    scan->piece.end = end;
    scan->piece.since = scan->since;
    vector_push(&indexer->trace->pieces, scan->piece);
    scan->has_earlier_piece = true;
}

static void look_for_first_sync(const struct coresight *trace, struct scan *scan,
                                const struct trace_unit *unit)
{
    size_t size;
    const uint8_t *sync = unit_sync(unit, &size), *bytes = scan->bytes.bytes;
    const uint8_t *found = memmem(bytes, scan->bytes.size, sync, size);
    const uint8_t *end = found ? found : bytes + scan->bytes.size;
    for (; bytes < end && !scan->has_junk; bytes++)
        scan->has_junk = *bytes && *bytes != ETM4_IGNORE;
    scan->has_sync = found;
    /* A thread's earlier trace can be another unit's. */
    bool has_earlier =
        scan->has_earlier_piece || (trace->input == CORESIGHT_PERF && trace->pieces.count);
    scan->piece.follows_loss = scan->lost_trace || scan->has_junk;
    scan->piece.after_hole = has_earlier && scan->piece.follows_loss;
}

static void look_for_cut(struct indexer *indexer, struct scan *scan, const struct trace_unit *unit)
{
    size_t size;
    const uint8_t *sync = unit_sync(unit, &size), *block = scan->bytes.bytes + scan->kept;
    const uint8_t *at = block, *end = scan->bytes.bytes + scan->bytes.size;
    /* Only a few syncs in each block are tried, so that trace which is full of them stays quick to
     * index. */
    for (unsigned tries = 0; tries < 4; tries++, at += size) {
        at = memmem(at, (size_t)(end - at), sync, size);
        if (!at || end - at < OVERLAP)
            return;
        if (!is_clean_sync(unit, at))
            continue;
        uint32_t number = scan->piece.unit, skip = (uint32_t)(at - block);
        scan->piece.overlap = OVERLAP;
        add_piece(indexer, scan, unit->size + skip);
        scan->piece = indexer->block;
        scan->piece.unit = number;
        scan->piece.start = unit->size + skip;
        scan->piece.skip = skip;
        return;
    }
}

static void scan_block(struct indexer *indexer, uint32_t number)
{
    struct scan *scan = &indexer->scans[number];
    struct trace_unit *unit = &indexer->trace->units.items[number];
    size_t added = scan->bytes.size - scan->kept;
    if (!added)
        return;
    if (scan->piece.start == unit->size) {
        scan->piece.offset = indexer->block.offset;
        scan->piece.id = indexer->block.id;
    }
    /* Flow that is speculative at a sync must be resolved by the first atom after it. */
    if (!scan->has_sync) {
        scan->unsynced_offset = indexer->block.offset;
        look_for_first_sync(indexer->trace, scan, unit);
    } else if (unit->size - scan->piece.start >= PIECE_SIZE && unit->registers[TRCIDR8] <= 1) {
        look_for_cut(indexer, scan, unit);
    }
    unit->size += added;
    scan->kept = LESSER(scan->bytes.size, 11);
    memmove(scan->bytes.bytes, scan->bytes.bytes + scan->bytes.size - scan->kept, scan->kept);
    scan->bytes.size = scan->kept;
}

static void begin_buffer(struct indexer *indexer, uint32_t number)
{
    struct scan *scan = &indexer->scans[number];
    scan->piece = (struct piece){.unit = number,
                                 .buffer = indexer->block.buffer,
                                 .start = indexer->trace->units.items[number].size};
    scan->bytes.size = scan->kept = 0;
    scan->has_sync = scan->has_junk = false;
    const struct trace_buffer *buffer = &indexer->trace->buffers.items[indexer->block.buffer];
    scan->lost_trace |= buffer->after_hole;
    if (buffer->time != scan->collected)
        scan->since = scan->collected;
}

static void end_buffer(struct indexer *indexer, uint32_t number)
{
    struct scan *scan = &indexer->scans[number];
    const struct trace_buffer *buffer = &indexer->trace->buffers.items[indexer->block.buffer];
    bool is_own = buffer->is_of_cpu && buffer->unit == number;
    scan->piece.before_hole = buffer->before_hole && (is_own || !buffer->is_of_cpu);
    if (scan->has_junk && buffer->is_framed && buffer->time)
        vector_push(&indexer->trace->unsynced,
                    (struct unsynced_bytes){indexer->block.buffer, number, scan->unsynced_offset,
                                            scan->since, UINT64_MAX});
    if (scan->has_sync)
        add_piece(indexer, scan, indexer->trace->units.items[number].size);
    scan->lost_trace = !scan->has_sync && (scan->lost_trace || scan->has_junk);
    bool stops = is_own && buffer->stops_unit;
    if (scan->has_sync || (stops && !scan->lost_trace))
        scan->collected = buffer->time;
    scan->lost_trace |= stops;
}

/* Lists the units that may have written to `buffer`. Returns how many. */
static size_t find_writers(const struct indexer *indexer, const struct trace_buffer *buffer,
                           uint32_t writers[TRACE_IDS], struct buffer *sources[TRACE_IDS])
{
    if (!buffer->is_framed) {
        writers[0] = buffer->unit;
        return 1;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < indexer->trace->units.count; i++) {
        const struct trace_unit *unit = &indexer->trace->units.items[i];
        if (unit->sink == buffer->sink && OCSD_IS_VALID_CS_SRC_ID(unit->trace_id) &&
            !sources[unit->trace_id]) {
            sources[unit->trace_id] = &indexer->scans[i].bytes;
            writers[count++] = i;
        }
    }
    return count;
}

static void scan_buffer(struct indexer *indexer, uint32_t number)
{
    const struct trace_buffer *buffer = &indexer->trace->buffers.items[number];
    uint32_t writers[TRACE_IDS];
    struct buffer *sources[TRACE_IDS] = {0};
    size_t count = find_writers(indexer, buffer, writers, sources);
    indexer->block = (struct piece){.buffer = number};
    for (size_t i = 0; i < count; i++)
        begin_buffer(indexer, writers[i]);
    size_t first_piece = indexer->trace->pieces.count;
    uint8_t id = 0;
    for (struct cursor rest = buffer->bytes; rest.left;) {
        indexer->block.offset = buffer->bytes.left - rest.left;
        indexer->block.id = id;
        struct cursor block = cursor_take(&rest, LESSER(rest.left, BLOCK_SIZE));
        if (buffer->is_framed)
            frames_split(block, &id, sources);
        else
            buffer_append(&indexer->scans[buffer->unit].bytes, block.at, block.left);
        for (size_t i = 0; i < count; i++)
            scan_block(indexer, writers[i]);
    }
    for (size_t i = 0; i < count; i++)
        end_buffer(indexer, writers[i]);
    size_t synced = 0;
    for (size_t i = 0; i < count; i++)
        synced += indexer->scans[writers[i]].has_sync;
    for (size_t i = first_piece; i < indexer->trace->pieces.count; i++)
        indexer->trace->pieces.items[i].shares_buffer = synced > 1;
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return a->unit != b->unit ? COMPARE(a->unit, b->unit) : COMPARE(a->start, b->start);
}

void trace_index(struct coresight *trace)
{
    struct indexer indexer = {.trace = trace,
                              .scans = xcalloc(trace->units.count + 1, sizeof *indexer.scans)};
    for (uint32_t i = 0; i < trace->buffers.count; i++)
        scan_buffer(&indexer, i);
    for (size_t i = 0; i < trace->units.count; i++) {
        struct scan *scan = &indexer.scans[i];
        if (scan->lost_trace && scan->has_earlier_piece && trace->input == CORESIGHT_PERF)
            vector_push(&trace->holes, (struct trace_hole){.cpu = trace->units.items[i].core,
                                                           .from = scan->collected,
                                                           .until = UINT64_MAX});
        buffer_free(&scan->bytes);
    }
    free(indexer.scans);
    vector_sort(&trace->pieces, compare_pieces);
}
