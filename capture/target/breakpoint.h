/* A hardware breakpoint, as a perf event. Unlike a uprobe, it changes no code and no stack. */
#ifndef CAPTURE_TARGET_BREAKPOINT_H
#define CAPTURE_TARGET_BREAKPOINT_H

#include "base/formats/perf_format.h"

#include <linux/hw_breakpoint.h>

/* It makes a sample, and wakes the reader, whenever the instruction at `address` is reached. */
static inline struct perf_event_attr breakpoint_attr(uint64_t address)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
#ifdef __aarch64__
        .bp_len = HW_BREAKPOINT_LEN_4,
#else
        .bp_len = sizeof(long),
#endif
        .sample_period = 1,
        .wakeup_events = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
}

#endif
