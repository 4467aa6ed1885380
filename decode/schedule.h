/* Which thread had which CPU, and when, by the kernel's records. */
#ifndef DECODE_SCHEDULE_H
#define DECODE_SCHEDULE_H

#include "base/map.h"
#include "decode/recording.h"

enum cpu_event_kind {
    CPU_SWITCH_IN,
    CPU_SWITCH_OUT,   /* the record does not say who comes next */
    CPU_THREAD_EXIT,  /* a thread's own events see no switch out after this */
    CPU_TRACE_STOP,   /* an AUX record */
    CPU_RECORDS_LOST, /* since the CPU's last event; `tid` runs now */
};

struct cpu_event {
    enum cpu_event_kind kind;
    uint64_t time;
    int32_t cpu, tid;
    int32_t previous_tid; /* of a switch in that a CPU's event saw; otherwise -1 */
    uint64_t aux_offset;  /* at which the trace stopped; 0 if unknown */
};

enum {
    TID_IDLE = 0,
    TID_UNKNOWN = -1,
};

/* One stay of a thread on a CPU. Linux starts the trace just before `start` and stops it just after
 * `end`. It does neither between two threads that inherited the same events, or for a CPU's own. */
struct time_slice {
    uint64_t start, end; /* 0 and UINT64_MAX where no record gives them */
    int32_t pid, tid;
    bool stops_trace; /* it is known to have been stopped before the next slice */
    bool migrates;    /* its thread runs on other CPUs too */
    bool is_foreign;  /* of a process that is not traced, though the CPU's own events saw it */
};

/* Consecutive slices of one CPU. */
struct time_slices {
    const struct time_slice *first, *end;
};

struct cpu_schedule {
    int32_t cpu;
    VECTOR(struct time_slice) slices;
    size_t switches; /* slices whose thread and start are known */
};

struct schedule {
    VECTOR(struct cpu_schedule) cpus; /* by number */
    VECTOR(struct cpu_notes) notes;   /* until it is sealed */
    struct map note_places;           /* by CPU, from 1 */
    bool has_switches;                /* and not only starts and stops of trace */
    /* For a trace that has no time in common with the kernel. Slices then start and end at the
     * nearest known offsets in their CPU's AUX buffer, and overlap where there is none between. */
    bool counts_bytes;
};

/* Takes events in any order. */
void schedule_add(struct schedule *schedule, struct cpu_event event);
/* Makes the slices. The recording's threads must be known. */
void schedule_seal(struct schedule *schedule, const struct recording *recording, bool counts_bytes);
/* Takes NULL. */
void schedule_free(struct schedule *schedule);

/* These two take NULL, and a CPU that the schedule does not know. */
struct time_slices schedule_of_cpu(const struct schedule *schedule, int32_t cpu);
size_t schedule_count_switches(const struct schedule *schedule, int32_t cpu);

/* Those that end after `from`, and start no later than `until`. */
struct time_slices slices_between(struct time_slices slices, uint64_t from, uint64_t until);

#endif
