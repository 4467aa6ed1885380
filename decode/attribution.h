/* Gives a CPU's trace to the thread that ran, where the trace itself does not name it. A decoder
 * says in which time slices a stretch of flow can lie. If they are of several threads, the flow is
 * dropped, and each of those threads gets a gap. */
#ifndef DECODE_ATTRIBUTION_H
#define DECODE_ATTRIBUTION_H

#include "decode/schedule.h"
#include "decode/walker.h"

struct attribution {
    struct walker *walker;
    int32_t cpu;
    bool is_dated;                    /* the slices' times are on the walker's clock */
    uint32_t doubt_gap, disorder_gap; /* descriptions */

    /* A decoder can ask about the same long row of slices many times. */
    struct time_slices last_asked;
    VECTOR(const struct time_slice *) threads; /* the first slice of each thread among those */
};

void attribution_init(struct attribution *attribution, struct walker *walker,
                      struct functions *functions);
/* Frees what it remembers. It can still be used. */
void attribution_forget(struct attribution *attribution);

/* The first of `slices` that is not idle, if all such are of one known thread; otherwise NULL. */
const struct time_slice *attribution_choose(struct attribution *attribution,
                                            struct time_slices slices);
/* Gives each thread of `slices` a run that is only a gap. The walker is left in the last of them,
 * and no earlier than that slice's start. Returns false if there was no such thread. */
bool attribution_report(struct attribution *attribution, struct time_slices slices,
                        enum gap_cause cause, uint32_t description);
/* Begins a gap in the present run. */
void attribution_gap(struct attribution *attribution, enum gap_cause cause, uint32_t description);

#endif
