/* Watches CoreSight's sinks while they record, and drains the shared ones in time.
 *
 * An ETR or ETF has no interrupt. Linux copies it to an AUX ring only when the last of its trace
 * units stops, which on a busy machine may be never, and until then it wraps. So the recorder stops
 * them all for a moment, whenever a third of the sink should be full. The program runs on, and the
 * pause is a gap. A TRBE belongs to one CPU, has an interrupt, and needs none of this. */
#ifndef CAPTURE_SOURCE_SINKS_H
#define CAPTURE_SOURCE_SINKS_H

#include "capture/source/source.h"
#include "capture/system/events.h"
#include "capture/system/kernel_record.h"

/* Times are on perf's clock. Zeroed memory watches nothing. */
struct sinks {
    VECTOR(struct sink_user) users; /* by the index of the ring */
    bool drains;
    uint64_t capacity, interval;
    uint64_t pause_start, pause_end; /* of the last pause */
    bool wants_retry;                /* a trace unit did not start */
    uint64_t pauses, paused_time, wraps, wrapped_time, refusals;
};

/* A flight recorder wants only the last of the trace, so it passes false for `drains`. */
void sinks_watch(struct sinks *sinks, const struct source *source, const struct event_set *events,
                 bool drains);
void sinks_free(struct sinks *sinks);

enum sink_news {
    SINK_NO_NEWS,
    SINK_WRAPPED,       /* and the kernel has disabled the trace */
    SINK_REFUSED,       /* the trace did not start, and starting it at once would only fail again */
    SINK_MISSED_THREAD, /* the record's thread ran during the last pause */
};

/* Takes each record from a ring of ROLE_TRACE. */
enum sink_news sinks_note(struct sinks *sinks, const struct cpu_ring *ring,
                          const struct kernel_record *record);
/* How long until the sinks must be looked at again: 0 to drain them now. */
uint64_t sinks_time_left(const struct sinks *sinks, uint64_t now);
/* All trace units were stopped, and started again, between `start` and `end`. Read the rings next,
 * and then call sinks_end_pause. */
void sinks_note_pause(struct sinks *sinks, uint64_t start, uint64_t end);
void sinks_end_pause(struct sinks *sinks);
/* Whether all trace is known to pass through one sink. */
bool sinks_are_one(const struct sinks *sinks);
/* Adds a warning for each kind of loss in a recording of this length, and starts the counts again.
 */
void sinks_report(struct sinks *sinks, uint64_t length, struct warnings *warnings);

#endif
