/* What the interrupts and the tasks of bare-metal cores took. */
#ifndef QUERY_TOTALS_FIRMWARE_TIMES_H
#define QUERY_TOTALS_FIRMWARE_TIMES_H

#include "base/text.h"
#include "query/query.h"

struct interrupt_time {
    struct short_text name; /* "IRQ 8" */
    uint64_t count;         /* of entries */
    uint64_t self, nested;  /* in its handler, and in others that interrupted that */
    uint64_t max, max_self; /* from an entry to its return */
    /* From one entry to the next on the same core, with no gap between them. */
    uint64_t intervals, interval_sum, least_interval, most_interval;
};

struct preemptor {
    uint32_t track;
    uint64_t count;
};

struct task_time {
    uint64_t longest_run; /* before another task ran; interrupts count as part of it */
    VECTOR(struct preemptor) preemptors; /* the most frequent first */
};

struct firmware_times {
    VECTOR(struct interrupt_time) interrupts; /* the most own time first */
    VECTOR(struct task_time) tasks;           /* by track */
};

/* Leaves it empty if the recording is not of firmware. */
void firmware_times_make(struct firmware_times *times, const struct query *asked);
void firmware_times_free(struct firmware_times *times);

#endif
