/* Trace inside samples (`perf record --aux-sample`): each sample holds the last bytes of its ring.
 */
#ifndef DECODE_PERFDATA_AUX_SAMPLES_H
#define DECODE_PERFDATA_AUX_SAMPLES_H

#include "decode/perfdata/aux_streams.h"

/* Whether any event asked for trace in its samples. */
bool aux_samples_are_recorded(const struct perfdata *perfdata);
/* Adds each sample's window to its ring's stream, to be joined as snapshots are. The recording's
 * time conversion must be known. */
void aux_samples_add(struct aux_streams *streams, struct warnings *warnings);

#endif
