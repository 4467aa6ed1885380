/* Every instruction that ran in a span, as blocks. The last few spans that were asked for are kept.
 */
#ifndef QUERY_REPLAY_SPAN_CODE_H
#define QUERY_REPLAY_SPAN_CODE_H

#include "reconstruct/store/store.h"

/* Instructions that ran in a row. */
struct ran_block {
    uint64_t first; /* the span's count before it */
    uint64_t address;
    uint64_t time; /* at its start, on the recording's clock */
    uint32_t count;
    uint16_t size;  /* up to its last instruction, or to its end; UINT16_MAX if unknown */
    bool is_branch; /* so it is the former */
};

/* A gap; or an instruction that did not run, since it faulted, or an interrupt ended its thread's
 * run. A trace of user code shows a crash only as such an interrupt that never returns. */
struct flow_mark {
    uint64_t count;  /* the span's */
    uint64_t thread; /* as flow_thread_key gives it */
    uint64_t address, time;
    uint32_t gap; /* its description, or 0 */
    bool is_fault;
};

struct span_code {
    size_t span;
    uint64_t last_use;
    uint32_t fragment;
    VECTOR(struct ran_block) blocks;
    VECTOR(struct flow_mark) marks;
};

struct span_codes *span_codes_new(const struct store *store);
void span_codes_free(struct span_codes *codes);
/* The result lasts until several other spans have been asked for. */
const struct span_code *span_codes_get(struct span_codes *codes, size_t span);

/* Fills `addresses` with those of its instructions, and says which instruction set they are of. */
enum isa ran_block_list(const struct ran_block *block, const struct address_space *space,
                        uint64_t code_time, enum machine machine, uint64_t *addresses);

#endif
