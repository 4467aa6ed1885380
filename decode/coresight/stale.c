/* A halted core writes no trace, and announces it when it resumes. So flow that follows a halt
 * unannounced was left in the buffer by an earlier pass. */
#include "decode/coresight/exceptions.h"
#include "decode/coresight/opencsd.h"

/* Reading every packet is slow, and larger dumps are not on-chip rings. */
#define DUMP_SIZE_LIMIT ((uint64_t)8 << 20)

enum halt_state {
    RUNNING,
    HALTED,
    STALE,
};

struct search {
    struct coresight *trace;
    const struct piece *piece;
    enum halt_state state;
    bool wants_halt_address;
    uint64_t halt_address;
    uint64_t stale_start, restart; /* offsets; `restart` is 0 unless trace has just come on */
};

/* ETMv3 gives the address after an instruction that the halt cancelled. */
static bool resumes(const struct search *search, uint64_t address)
{
    return search->halt_address - address <= 4;
}

static void end_stale(struct search *search, uint64_t end)
{
    vector_push(&search->trace->stale,
                (struct stale_range){search->piece->unit, search->stale_start, end});
    search->state = RUNNING;
}

static bool follow_halts(void *context, const struct etm_packet *packet)
{
    struct search *search = context;
    const struct trace_unit *unit = &search->trace->units.items[search->piece->unit];
    uint64_t offset = search->piece->start + packet->offset;
    bool is_flow = packet->kind > PACKET_TRACE_ON;
    if (search->state == RUNNING && packet->kind == PACKET_EXCEPTION &&
        exception_is_halt(unit, (unsigned)packet->value)) {
        search->state = HALTED;
        search->wants_halt_address = true;
        is_flow = false;
    }
    if (search->wants_halt_address && packet->has_address) {
        search->wants_halt_address = false;
        search->halt_address = packet->address;
        search->stale_start = offset + 1;
    } else if (search->state == HALTED && !search->wants_halt_address) {
        if (packet->kind == PACKET_TRACE_ON)
            search->state = RUNNING;
        else if (is_flow)
            search->state = STALE;
    } else if (search->state == STALE) {
        if (packet->kind == PACKET_TRACE_ON)
            search->restart = offset;
        if (search->restart && packet->has_address && resumes(search, packet->address))
            end_stale(search, search->restart);
        if (packet->has_address || is_flow)
            search->restart = 0;
    }
    return true;
}

void trace_find_stale(struct coresight *trace)
{
    struct search search = {.trace = trace};
    struct piece_reader reader = {0};
    struct opencsd_client client = {.context = &search, .packet = follow_halts};
    VECTOR_EACH (piece, &trace->pieces) {
        const struct trace_unit *unit = &trace->units.items[piece->unit];
        if (unit->size > DUMP_SIZE_LIMIT)
            continue;
        search.piece = piece;
        piece_reader_start(&reader, trace, piece, false);
        opencsd_decode(unit, &client, &reader);
        if (piece->overlap)
            continue;
        if (search.state == STALE)
            end_stale(&search, piece->end);
        search = (struct search){.trace = trace};
    }
    piece_reader_free(&reader);
}

bool trace_has_stale(const struct coresight *trace, uint32_t unit, uint64_t start, uint64_t end)
{
    const struct stale_range *ranges = trace->stale.items;
    size_t low = 0, high = trace->stale.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].unit != unit ? ranges[middle].unit < unit : ranges[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < trace->stale.count && ranges[low].unit == unit && ranges[low].start < end;
}
