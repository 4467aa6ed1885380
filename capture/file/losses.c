#include "capture/file/losses.h"

#include "base/text.h"

bool losses_count(struct losses *losses, const struct kernel_record *record, bool is_tracking)
{
    struct cursor body = cursor_from(record->body, sizeof(uint64_t));
    *(is_tracking ? &losses->process_changes : &losses->records) += kernel_record_lost(record);
    losses->was_started |= record->type == PERF_RECORD_ITRACE_START;
    losses->throttles += record->type == PERF_RECORD_THROTTLE;
    if (record->type != PERF_RECORD_AUX)
        return false;
    cursor_u64(&body);
    uint64_t flags = cursor_u64(&body);
    losses->truncations += (flags & PERF_AUX_FLAG_TRUNCATED) != 0;
    losses->collisions += (flags & PERF_AUX_FLAG_COLLISION) != 0;
    losses->partials += (flags & PERF_AUX_FLAG_PARTIAL) != 0;
    return flags & PERF_AUX_FLAG_TRUNCATED;
}

void losses_report(struct losses *losses, bool has_trace, struct warnings *warnings)
{
    /* A unit that another session holds on whole CPUs opens with no error, and never starts. */
    if (losses->was_started && !has_trace)
        warnings_add(warnings, "end any other branch trace, such as perf's with -a",
                     "the program ran, but the trace unit gave no trace");
    if (losses->truncations)
        warnings_add(warnings,
                     "raise --buffer-size, write to a faster disk, or trace less with --filter or "
                     "--snapshot",
                     "trace was lost because its ring was full (gaps: %s)",
                     text_count(losses->truncations).text);
    if (losses->collisions)
        warnings_add(warnings, "raise --buffer-size",
                     "trace was lost while the hardware waited for the kernel (gaps: %s)",
                     text_count(losses->collisions).text);
    if (losses->partials)
        warnings_add(warnings, "stop the virtual machines on this host, which take the trace unit",
                     "the hardware was not tracing all the time (gaps: %s)",
                     text_count(losses->partials).text);
    if (losses->records)
        warnings_add(warnings, "raise --buffer-size, lower -F, or leave out --syscalls",
                     "samples or kernel events were lost because their ring was full (records: %s)",
                     text_count(losses->records).text);
    if (losses->process_changes)
        warnings_add(
            warnings, "record fewer processes",
            "mappings or thread names were lost, so some code may be missing (records: %s)",
            text_count(losses->process_changes).text);
    if (losses->throttles)
        warnings_add(warnings, "lower -F", "the kernel paused the sampling (pauses: %s)",
                     text_count(losses->throttles).text);
    *losses = (struct losses){0};
}
