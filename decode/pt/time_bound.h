/* Reads ahead to the next packet of time. A packet is dated by the last one before it, which with
 * no CYC packets can be from before a thread switch; the next one says how late it can be. */
#ifndef DECODE_PT_TIME_BOUND_H
#define DECODE_PT_TIME_BOUND_H

#include "decode/pt/clock.h"

/* Start each span with it zeroed. */
struct time_bound {
    uint64_t time;
    const uint8_t *end;       /* of the packet that gives it */
    const uint8_t *last_exit; /* the end of the last packet before that to stop flow, or NULL */
};

/* Makes `bound` hold for the reader's position, and returns whether it had to move. `end_time` is
 * that of the reader's end, or UINT64_MAX if that is unknown. */
bool time_bound_update(struct time_bound *bound, const struct packet_reader *reader,
                       const struct pt_clock *clock, uint64_t end_time);

/* Whether flow goes on, unbroken, from the reader's position to the bound. */
static inline bool time_bound_is_reached(const struct time_bound *bound,
                                         const struct packet_reader *reader)
{
    return !bound->last_exit || bound->last_exit < reader->bytes.at;
}

#endif
