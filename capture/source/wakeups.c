#include "capture/source/wakeups.h"

#include "capture/target/procfs.h"

/* Nothing says when an outsider exits, so a flight recorder would gather their names for ever. */
enum {
    MAX_NAMED_WAKERS = 4096
};

void wakeup_filter_follow(struct wakeup_filter *filter, const struct process_change *change)
{
    if (change->type == PERF_RECORD_EXIT)
        vector_push(&filter->exited, change->origin.tid);
    else if (change->type != PERF_RECORD_MMAP2)
        map_set(&filter->threads, (uint32_t)change->origin.tid, 0, true);
}

bool wakeup_filter_keeps(struct wakeup_filter *filter, const struct kernel_record *sample,
                         change_visitor *visit, void *context)
{
    struct cursor data = cursor_from(sample->body, sizeof(uint32_t) + filter->woken_offset);
    if (!map_get(&filter->threads, cursor_u32(&data), 0))
        return false;
    const struct perf_origin *waker = &sample->origin;
    uint64_t key = (uint32_t)waker->tid;
    if (!map_get(&filter->threads, key, 0) && !map_get(&filter->named_wakers, key, 0) &&
        filter->named_wakers.count < MAX_NAMED_WAKERS) {
        map_set(&filter->named_wakers, key, 0, true);
        procfs_visit_name(waker->pid, waker->tid, visit, context);
    }
    return true;
}

void wakeup_filter_end_round(struct wakeup_filter *filter)
{
    VECTOR_EACH (tid, &filter->exited)
        map_set(&filter->threads, (uint32_t)*tid, 0, false);
    filter->exited.count = 0;
}

void wakeup_filter_free(struct wakeup_filter *filter)
{
    map_free(&filter->threads);
    map_free(&filter->named_wakers);
    vector_free(&filter->exited);
}
