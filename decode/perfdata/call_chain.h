/* What a sample says of its stack: the kernel's chain, an LBR call stack, or registers and a copy
 * of the stack to unwind. Zeroed memory is ready for use. */
#ifndef DECODE_PERFDATA_CALL_CHAIN_H
#define DECODE_PERFDATA_CALL_CHAIN_H

#include "decode/perfdata/perfdata.h"
#include "decode/sideband.h"

struct call_chain {
    VECTOR(uint64_t) addresses;
    struct user_state user;
};

enum call_graph call_graph_of(const struct perf_event_attr *attr, enum machine machine);

/* Fills in the chain and the user state of `event`, which then points into `chain`. `machine` is
 * the kernel's, and `misc` the record's. */
void call_chain_read(struct call_chain *chain, enum machine machine, uint16_t misc,
                     const struct perf_sample *sample, struct sideband_event *event);
void call_chain_free(struct call_chain *chain);

#endif
