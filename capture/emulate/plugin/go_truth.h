/* Logs what Go's scheduler really did, from data that no branch trace has. For tests only. */
#ifndef CAPTURE_EMULATE_PLUGIN_GO_TRUTH_H
#define CAPTURE_EMULATE_PLUGIN_GO_TRUTH_H

#include <stdbool.h>
#include <stdint.h>

enum go_probe {
    PROBE_NONE,
    PROBE_GOGO_JUMP,
    PROBE_CASGSTATUS,
    PROBE_NEWPROC1,
};

/* Whether this thread waits for a block that has no probe of its own. */
extern _Thread_local bool go_truth_is_waiting;

/* Asks the recorder where the scheduler is. Call it once, before the first block runs. */
void go_truth_prepare(uint64_t code_start, int program);
/* The probe for a block, given its address and that of its last instruction. */
enum go_probe go_truth_probe(uint64_t address, uint64_t last);
/* Call it after logging a block that has a probe, or any block while the thread is waiting. */
void go_truth_at_block(uint64_t address, enum go_probe probe, const uint64_t *registers);
/* Call it after logging a signal. */
void go_truth_at_signal(const uint64_t *frame);

#endif
