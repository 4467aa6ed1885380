/* A model of one CPU's trace hardware, which turns steps into packets. */
#ifndef CAPTURE_EMULATE_UNIT_H
#define CAPTURE_EMULATE_UNIT_H

#include "capture/emulate/block.h"
#include "capture/emulate/variants.h"
#include "capture/perfdata/writer.h"

/* Both kinds of hardware count twice a nanosecond, from a second before CLOCK_MONOTONIC began. */
enum {
    COUNTER_PER_NANOSECOND = 2,
    COUNTER_LEAD = 1000000000,
};

static inline uint64_t counter_from_time(uint64_t time)
{
    return (time + COUNTER_LEAD) * COUNTER_PER_NANOSECOND;
}

/* Each model defines its own. One that is disabled is released with free. */
struct unit;

/* A unit's times never step back. */
struct unit_model {
    const char *pmu_name, *event_name, *arch, *cpu_id;
    uint32_t pmu_type;
    /* The event's attr.config. */
    uint64_t (*config)(const struct variant *variant);
    /* Writes the AUXTRACE_INFO record. */
    void (*describe)(struct perf_writer *writer, const struct variant *variant, uint32_t cpus,
                     const struct time_conversion *conversion);

    /* The unit appends to `out`, from which the caller may take bytes between calls. */
    struct unit *(*create)(const struct variant *variant, struct buffer *out, uint64_t seed);
    /* Starts tracing, in the kernel. */
    void (*enable)(struct unit *unit, uint64_t time, uint32_t cpu, bool must_sync);
    /* The kernel has switched to this thread. */
    void (*set_thread)(struct unit *unit, int32_t tid);
    /* Stops wherever flow is, and leaves whole packets in `out`. */
    void (*disable)(struct unit *unit);
    void (*branch)(struct unit *unit, uint64_t time, const struct block *block, uint64_t next);
    void (*enter)(struct unit *unit, uint64_t time, uint64_t address);
    void (*syscall)(struct unit *unit, uint64_t time, const struct block *block);
    void (*interrupt)(struct unit *unit, uint64_t time, uint64_t address, bool is_fault);
    /* Says that steps were dropped. Flow is now at `address`, or in the kernel if that is 0. */
    void (*overflow)(struct unit *unit, uint64_t time, uint64_t address);
};

extern const struct unit_model pt_model, etm_model;

#endif
