/* A DWT comparator that watches the kernel's pointer to the current task. Each value that it sends
 * names a task exactly. */
#ifndef RECONSTRUCT_RTOS_TASK_WATCH_H
#define RECONSTRUCT_RTOS_TASK_WATCH_H

#include "decode/itm.h"

/* The one that --task-watch names; or else one whose writes come from a kernel's scheduler; or -1.
 */
int task_watch_find(const struct recording *recording);

static inline bool task_watch_saw(int comparator, const struct itm_event *event)
{
    return event->kind == ITM_DATA && event->port == comparator && event->is_write;
}

struct task_write {
    uint64_t point; /* its span in the upper half, and its instruction in the lower */
    uint32_t task;  /* 0 where packets were lost */
};

/* The writes, placed in the flow of an ETM. */
struct task_writes {
    VECTOR(struct task_write) list;
};

/* The caller frees the list. */
struct task_writes task_writes_read(const struct recording *recording,
                                    const struct span_list *spans);
/* The task that a switch at this point of the flow resumes. Places are rough, so it is 0 unless one
 * write is far nearer than any other. */
uint32_t task_writes_nearest(const struct task_writes *writes, size_t span, uint64_t instructions);

#endif
