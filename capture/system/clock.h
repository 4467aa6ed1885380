/* The clock that stamps a recording: CLOCK_MONOTONIC, or perf's own, which trace hardware needs. */
#ifndef CAPTURE_SYSTEM_CLOCK_H
#define CAPTURE_SYSTEM_CLOCK_H

#include "capture/system/ring.h"

/* Zeroed memory is CLOCK_MONOTONIC. */
struct record_clock {
    bool is_perf;
    int descriptor;
    struct ring ring;
};

/* Changes to perf's clock. It can then be read only on the thread that called this. */
bool record_clock_use_perf(struct record_clock *clock, struct error *error);
void record_clock_close(struct record_clock *clock);

uint64_t record_clock_now(struct record_clock *clock);
/* What to add to CLOCK_MONOTONIC for this clock, as of now. */
uint64_t record_clock_offset(struct record_clock *clock);
/* From the hardware's counter to this clock, as of now. */
struct time_conversion record_clock_conversion(const struct record_clock *clock);
/* Any clock of clock_gettime, in nanoseconds. */
uint64_t clock_nanoseconds(int id);

#endif
