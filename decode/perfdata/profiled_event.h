/* Chooses which of a perf.data's sampled events makes the profile. */
#ifndef DECODE_PERFDATA_PROFILED_EVENT_H
#define DECODE_PERFDATA_PROFILED_EVENT_H

#include "decode/perfdata/perfdata.h"
#include "decode/recording.h"

/* Sets `is_profiled` on the event that `name` means or, if that is NULL, on the best one: a timer
 * or cycles, then another counter, then a tracepoint with call chains. It takes any recording, and
 * fails if `name` is set and no such samples are there. */
bool profiled_event_choose(struct recording *recording, const char *name, struct error *error);

/* How much of its event a sample stands for. */
uint64_t profiled_event_period(const struct perf_sample *sample);

#endif
