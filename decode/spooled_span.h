/* A span's events as they are, for a reader of a flow cursor that wants every one. */
#ifndef DECODE_SPOOLED_SPAN_H
#define DECODE_SPOOLED_SPAN_H

#include "base/files/spool.h"
#include "decode/flow_cursor.h"

struct spooled_span {
    struct span_flow flow;
    struct spool spool; /* a long span has millions of events */
    VECTOR(uint32_t) run_ends;
    bool has_failed; /* then it has no runs */
    struct error failure;
};

/* `span` is zeroed, and at the start of a block from malloc. */
void spooled_span_decode(struct spooled_span *span, struct spans *spans, unsigned worker,
                         size_t index);
/* Frees that block too. */
void spooled_span_free(struct span_flow *flow);

#endif
