/* The AUX rings of an emulated recording: when Linux starts and stops their trace, what it says of
 * that in AUX records, and when perf copies their bytes to the file. */
#ifndef CAPTURE_EMULATE_RINGS_H
#define CAPTURE_EMULATE_RINGS_H

#include "base/vector.h"
#include "capture/emulate/unit.h"

/* The AUX ring of a CPU or of a thread, and the unit that fills it. */
struct ring {
    struct perf_event_id event;
    struct unit *unit;
    struct buffer bytes; /* not yet in the file */
    uint64_t offset;     /* of those */
    size_t announced;    /* how many of them AUX records have reported */
    bool is_waiting;     /* it is in `waiting` */
    bool has_started, is_enabled;
    uint64_t time;           /* as the unit last read it */
    struct perf_origin left; /* the last switch out */
    bool may_swap;           /* with the thread that left then */
};

/* Start with the first three fields. */
struct rings {
    const struct unit_model *model;
    const struct variant *variant;
    struct perf_writer *writer;
    VECTOR(struct ring) all;
    VECTOR(struct ring *) waiting; /* those with announced bytes */
    VECTOR(struct ring *) vacated; /* those whose thread has left, and whose trace is still on */

    /* A CoreSight sink that all CPUs share. The last of its users to stop takes its bytes. */
    struct buffer sink;
    uint32_t sink_users;
    struct ring *last_user;
    struct perf_origin last_stop;
    bool has_wrapped;

    uint64_t random, round_time, trace_bytes;
};

void rings_add(struct rings *rings, int32_t cpu, int32_t tid);
/* Makes their units, once all are added. */
void rings_open(struct rings *rings);
/* Stops what is still on, writes out all trace, and frees the rings. */
void rings_close(struct rings *rings, uint64_t time);

void rings_start(struct rings *rings, struct ring *ring, struct perf_origin origin);
/* Stops the trace of a thread that runs on. `flags` are for the AUX record. */
void rings_stop(struct rings *rings, struct ring *ring, struct perf_origin origin, uint64_t flags);
/* Whether the ring holds enough to interrupt its CPU and wake perf. */
bool rings_is_at_watermark(const struct rings *rings, const struct ring *ring);

/* The thread leaves the CPU. Whether its trace stops depends on what runs next. */
void rings_leave(struct rings *rings, struct ring *ring, struct perf_origin origin, bool may_swap);
/* A thread takes the CPU. The trace is on afterwards only if it took over from another thread. */
void rings_arrive(struct rings *rings, struct ring *ring, struct perf_origin origin);

#endif
