#include "capture/system/clock.h"

#include "capture/system/events.h"
#include "capture/system/kernel_record.h"

#include <errno.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

uint64_t clock_nanoseconds(int id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool record_clock_use_perf(struct record_clock *clock, struct error *error)
{
    struct perf_event_attr attr = event_dummy_attr();
    attr.sample_type = COMMON_SAMPLE_FIELDS;
    attr.sample_id_all = attr.comm = true;
    clock->descriptor = event_open_one(&attr, 0, -1);
    if (clock->descriptor < 0)
        return event_explain_failure(errno, "perf events", &attr, 0, error);
    clock->is_perf = true;
    return ring_map(&clock->ring, clock->descriptor, (size_t)sysconf(_SC_PAGESIZE)) ||
           event_explain_map_failure(errno, (size_t)sysconf(_SC_PAGESIZE), error);
}

void record_clock_close(struct record_clock *clock)
{
    ring_unmap(&clock->ring);
    if (clock->is_perf)
        close(clock->descriptor);
    clock->is_perf = false;
}

uint64_t record_clock_now(struct record_clock *clock)
{
    if (!clock->is_perf)
        return clock_nanoseconds(CLOCK_MONOTONIC);
    /* No call reads perf's clock, but taking our own name again makes a record that it stamps. */
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, name);
    struct buffer bytes = {0};
    ring_take_records(&clock->ring, &bytes);
    struct cursor records = cursor_of(bytes.bytes, bytes.size);
    uint64_t now = 0;
    for (struct kernel_record record; kernel_record_next(&records, &record);)
        now = record.origin.time;
    buffer_free(&bytes);
    return now;
}

uint64_t record_clock_offset(struct record_clock *clock)
{
    uint64_t now = record_clock_now(clock);
    return clock->is_perf ? now - clock_nanoseconds(CLOCK_MONOTONIC) : 0;
}

struct time_conversion record_clock_conversion(const struct record_clock *clock)
{
    const volatile struct perf_event_mmap_page *page = clock->ring.control;
    while (page) {
        uint32_t sequence = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
        struct time_conversion conversion = {page->time_shift, page->time_mult, page->time_zero,
                                             page->time_cycles,
                                             page->cap_user_time_short ? page->time_mask : 0};
        bool is_offered = page->cap_user_time_zero;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (page->lock != sequence || sequence & 1)
            continue;
        if (!is_offered)
            break;
        return conversion;
    }
    return (struct time_conversion){0};
}
