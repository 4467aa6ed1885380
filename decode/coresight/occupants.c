#include "decode/coresight/occupants.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "decode/coresight/opencsd.h"

struct entry_stamp {
    uint64_t value;   /* UINT64_MAX for the end of the piece */
    uint64_t entries; /* stretches of flow that began since the stamp before */
};

static struct time_slices slices_of_unit(const struct recording *recording,
                                         const struct piece *piece)
{
    return schedule_of_cpu(recording->schedule,
                           recording->coresight->units.items[piece->unit].core);
}

struct time_slices occupants_of_piece(const struct recording *recording, const struct piece *piece)
{
    uint64_t collected = recording->coresight->buffers.items[piece->buffer].time;
    return slices_between(slices_of_unit(recording, piece), piece->since,
                          collected ? collected : UINT64_MAX);
}

static bool note_packet(void *context, const struct etm_packet *packet)
{
    struct occupants *occupants = context;
    struct entry_stamp *last = vector_last(&occupants->stamps);
    bool is_first = occupants->stamps.count == 1;
    if (packet->kind == PACKET_TRACE_ON ||
        (packet->kind == PACKET_ATOMS && is_first && !last->entries)) {
        last->entries++;
    } else if (packet->kind == PACKET_TIMESTAMP && packet->value < UINT64_MAX &&
               packet->value > (is_first ? 0 : last[-1].value)) {
        last->value = packet->value;
        vector_push(&occupants->stamps, (struct entry_stamp){.value = UINT64_MAX});
    }
    return true;
}

static void list_stamps(struct occupants *occupants, const struct coresight *trace,
                        const struct piece *piece)
{
    occupants->piece = piece;
    occupants->stamps.count = 0;
    vector_push(&occupants->stamps, (struct entry_stamp){.value = UINT64_MAX});
    struct opencsd_client client = {.context = occupants, .packet = note_packet};
    piece_reader_start(&occupants->reader, trace, piece, true);
    opencsd_decode(&trace->units.items[piece->unit], &client, &occupants->reader);
}

/* A timestamp dates the flow before it. So it settles whose the last entry was, but no earlier
 * one. */
struct time_slices occupants_after(struct occupants *occupants, const struct recording *recording,
                                   const struct piece *piece, uint64_t stamp)
{
    const struct coresight *trace = recording->coresight;
    struct time_slices slices = occupants_of_piece(recording, piece);
    if (!trace->conversion.mult)
        return slices;
    if (occupants->piece != piece)
        list_stamps(occupants, trace, piece);
    const struct entry_stamp *next =
        &occupants->stamps
             .items[COUNT_UP_TO(&occupants->stamps, value, LESSER(stamp, UINT64_MAX - 1))];
    bool is_end = next->value == UINT64_MAX;
    slices = slices_between(slices, stamp ? trace_time(trace, stamp) : 0,
                            is_end ? UINT64_MAX : trace_time(trace, next->value));
    if (is_end || next->entries > 1 || slices.first == slices.end)
        return slices;
    while (trace->is_user_only && slices.end - slices.first > 1 && slices.end[-1].tid == TID_IDLE)
        slices.end--;
    slices.first = slices.end - 1;
    return slices;
}

void occupants_free(struct occupants *occupants)
{
    vector_free(&occupants->stamps);
    piece_reader_free(&occupants->reader);
}
