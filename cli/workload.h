/* What the self-test records: a few functions that call each other, and note each call. */
#ifndef CLI_WORKLOAD_H
#define CLI_WORKLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum workload_step {
    STEP_ROOT,
    STEP_LEFT,
    STEP_RIGHT,
    STEP_LEAF,
    STEPS
};

struct workload_call {
    uint8_t step, depth;
};

/* Runs "calls" or "phases" in this process, the same way each time. False for another name. */
bool workload_run(const char *name);
/* The calls of the last run, in order. */
const struct workload_call *workload_calls(size_t *count);
/* Where a step's function was linked, since an installed program has no symbols. */
uint64_t workload_address(enum workload_step step);

#endif
