#include "decode/pt/time_bound.h"

bool time_bound_update(struct time_bound *bound, const struct packet_reader *reader,
                       const struct pt_clock *clock, uint64_t end_time)
{
    if (bound->end && reader->bytes.at < bound->end)
        return false;
    struct packet_reader ahead = *reader;
    struct pt_clock later = *clock;
    *bound = (struct time_bound){0};
    for (struct packet packet; !bound->time && packet_read_unpadded(&ahead, &packet);) {
        if (packet.kind == PACKET_TIP_PGD || packet.kind == PACKET_OVF)
            bound->last_exit = ahead.bytes.at;
        if (packet.kind < PACKET_TSC || packet.kind > PACKET_CBR)
            continue;
        pt_clock_update(&later, &packet);
        if (later.estimate != clock->estimate)
            bound->time = later.estimate;
    }
    bound->end = ahead.bytes.at;
    if (bound->time)
        return true;
    bound->time = end_time;
    /* Damage or a hole can hide an exit. */
    if (ahead.bytes.left || end_time == UINT64_MAX)
        bound->last_exit = bound->end;
    return true;
}
