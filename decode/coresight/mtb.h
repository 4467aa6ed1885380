/* The Micro Trace Buffer of a Cortex-M0+, M23 or M33 (Arm DDI 0486). It writes a record of two
 * words, source and destination, whenever flow does not go straight on. */
#ifndef DECODE_CORESIGHT_MTB_H
#define DECODE_CORESIGHT_MTB_H

#include "decode/recording.h"
#include "image/cortex_m.h"

enum mtb_kind {
    MTB_BRANCH,
    MTB_EXCEPTION,  /* the source is where flow will resume */
    MTB_LEAVE,      /* a handler branches to EXC_RETURN; one of the next two follows */
    MTB_RESUME,     /* from EXC_RETURN to the interrupted code */
    MTB_TAIL_CHAIN, /* from EXC_RETURN to another handler */
    MTB_HALT,       /* a debugger let the core go on */
};

struct mtb_record {
    uint32_t from, to;
    enum mtb_kind kind;
    bool is_first; /* since tracing was started */
};

struct mtb_trace {
    struct cursor records; /* oldest first */
    size_t count;
    uint8_t *kinds;
    struct vector_table vectors;
};

/* `bytes` must last as long as the recording, whose images must be placed. */
bool mtb_open(struct recording *recording, struct cursor bytes, const struct input_options *options,
              struct warnings *warnings, struct error *error);
/* Takes NULL. */
void mtb_free(struct mtb_trace *trace);

struct mtb_record mtb_record_at(const struct mtb_trace *trace, size_t index);
/* The exception that enters `handler`; 0 if the vector table has none, or several. */
unsigned mtb_exception_of(const struct mtb_trace *trace, uint32_t handler);

#endif
