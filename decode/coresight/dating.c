/* Chooses the clock of a recording, and finds when each piece starts. */
#include "base/memory.h"
#include "decode/coresight/opencsd.h"

/* A unit can have timestamps on and their counter off. Give up after this much trace. */
#define SEARCH_LIMIT ((uint64_t)256 * 1024)
#define NANOSECONDS UINT64_C(1000000000)

uint64_t trace_time(const struct coresight *trace, uint64_t count)
{
    if (trace->conversion.mult)
        return time_from_counter(&trace->conversion, count);
    if (!trace->frequency)
        return count;
    uint64_t rest = count % trace->frequency;
    return count / trace->frequency * NANOSECONDS +
           (uint64_t)((double)rest * NANOSECONDS / (double)trace->frequency);
}

static bool take_stamp(void *context, const struct etm_packet *packet)
{
    uint64_t *stamp = context;
    if (packet->kind == PACKET_TIMESTAMP)
        *stamp = packet->value;
    return !*stamp;
}

/* Leaves each piece's first stamp in `start_time`. Returns false if a unit has none. */
static bool find_stamps(struct coresight *trace)
{
    struct piece_reader reader = {0};
    bool all_have = true, unit_has = false;
    VECTOR_EACH (piece, &trace->pieces) {
        const struct trace_unit *unit = &trace->units.items[piece->unit];
        struct opencsd_client client = {.context = &piece->start_time, .packet = take_stamp};
        if (unit_has_timestamps(unit) && (unit_has || piece->start < SEARCH_LIMIT)) {
            piece_reader_start(&reader, trace, piece, false);
            reader.left = LESSER(reader.left, SEARCH_LIMIT);
            opencsd_decode(unit, &client, &reader);
            unit_has |= piece->start_time != 0;
        }
        if (piece == vector_last(&trace->pieces) || piece[1].unit != piece->unit) {
            /* A unit that wrote too little to hold a timestamp must not make the others' timestamps
             * go unused. */
            all_have &= unit_has || (unit_has_timestamps(unit) && unit->size < 4096);
            unit_has = false;
        }
    }
    piece_reader_free(&reader);
    return all_have;
}

/* A piece with no stamp of its own takes the next piece's, or else the one before. */
static void date_pieces(struct coresight *trace, uint64_t earliest)
{
    struct piece *pieces = trace->pieces.items;
    size_t count = trace->pieces.count;
    for (size_t i = count; i--;) {
        if (i + 1 < count && pieces[i + 1].unit == pieces[i].unit)
            pieces[i].next_time = pieces[i + 1].start_time;
        pieces[i].start_time =
            pieces[i].start_time ? trace_time(trace, pieces[i].start_time) : pieces[i].next_time;
    }
    for (size_t i = 0; i < count; i++) {
        bool follows = i && pieces[i - 1].unit == pieces[i].unit;
        uint64_t floor = follows ? pieces[i - 1].start_time : trace_time(trace, earliest);
        pieces[i].start_time = GREATER(pieces[i].start_time, floor);
    }
}

void trace_choose_clock(struct recording *recording, uint64_t clock_hz, struct warnings *warnings)
{
    struct coresight *trace = recording->coresight;
    bool has_stamps = find_stamps(trace), has_cycles = trace->pieces.count, is_virtual = true;
    uint64_t earliest = UINT64_MAX;
    VECTOR_EACH (piece, &trace->pieces) {
        has_cycles &= unit_has_cycles(&trace->units.items[piece->unit]);
        is_virtual &= trace->units.items[piece->unit].has_virtual_time;
        if (piece->start_time)
            earliest = LESSER(earliest, piece->start_time);
    }
    if (has_stamps && earliest != UINT64_MAX) {
        trace->time_source = TIME_FROM_STAMPS;
        trace->frequency = clock_hz ? clock_hz : trace->frequency;
        if (is_virtual && !clock_hz)
            trace->conversion = recording->conversion;
        recording->clock =
            trace->frequency || trace->conversion.mult ? TRACE_CLOCK_NS : TRACE_CLOCK_TICKS;
        date_pieces(trace, earliest);
    } else {
        VECTOR_EACH (piece, &trace->pieces)
            piece->start_time = 0;
        trace->time_source = has_cycles ? TIME_FROM_CYCLES : TIME_FROM_INSTRUCTIONS;
        trace->frequency = clock_hz;
        recording->clock = clock_hz     ? TRACE_CLOCK_NS
                           : has_cycles ? TRACE_CLOCK_CYCLES
                                        : TRACE_CLOCK_INSTRUCTIONS;
        if (clock_hz && !has_cycles)
            warnings_add(warnings, "turn on timestamps or cycle counting for measured times",
                         "%s has no timestamps or cycle counts: times are estimates, at one "
                         "instruction for each cycle of --clock-hz",
                         recording->name);
    }
    if (!trace->conversion.mult) /* the times are not perf's */
        recording->is_monotonic = recording->has_wall_clock = false;
}
