/* What a thread did, the same for PT and CoreSight. Events travel in arrays, in program order. */
#ifndef DECODE_FLOW_H
#define DECODE_FLOW_H

#include <stddef.h>
#include <stdint.h>

enum flow_kind {
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_JUMP,             /* into another function */
    FLOW_BRANCH,           /* any other end of a block; only in watched code */
    FLOW_EXCEPTION,        /* flow will resume at `from`; `to_function` names it: "[syscall]" */
    FLOW_EXCEPTION_RETURN, /* to `to` */
    FLOW_ON,               /* flow is at `to`, and no branch led there: a handler, or trace on */
    FLOW_OFF,              /* tracing stopped; `from` would have run next, if it is not 0 */
    FLOW_GAP,              /* flow is unknown until FLOW_ON; `to_function` describes why */
    FLOW_TRANSACTION,      /* `detail` is an enum flow_transaction */
    FLOW_THREAD,           /* a run of thread `to` of process `from` begins; starts every span */
    FLOW_END,              /* carries the span's last time and instruction count */
};

enum flow_flag {
    FLOW_TO_ENTRY = 1,  /* `to` is the first instruction of `to_function` */
    FLOW_PINNED = 2,    /* a consumer asked to see this event (decode/watch.h) */
    FLOW_NOT_TAKEN = 4, /* a conditional branch fell through */
    FLOW_NO_BRANCH = 8, /* the block ended at a watch's edge, not at a branch */
    FLOW_NO_FRAME = 16, /* a call to the next instruction, which only reads its own address */
    FLOW_INDIRECT = 32, /* the target came from the trace */
    FLOW_IMPLIED = 64,  /* no call or return instruction ran: it stands for a tail call */
    FLOW_SYSCALL = 128, /* an exception that an instruction asked for */
};

enum gap_cause {
    GAP_OVERFLOW, /* the trace unit dropped packets */
    GAP_LOST,     /* the recording lacks a stretch, or it is damaged */
    GAP_NO_CODE,  /* flow entered code that we do not have */
    GAP_MISMATCH, /* the packets do not fit the code */
    GAP_CAUSES,
};

enum flow_transaction {
    TRANSACTION_BEGIN,
    TRANSACTION_COMMIT,
    TRANSACTION_ABORT,
};

/* The thread of a bare-metal core: add the core's number. */
#define FLOW_CORE_THREAD (UINT64_C(1) << 32)

struct flow_event {
    uint64_t time;         /* on the recording's clock; from the span's start if that counts */
    uint64_t instructions; /* executed since the span's start, this branch included */
    uint64_t from, to;     /* the branch, and its target or 0 if that is unknown */
    uint32_t from_function, to_function; /* image/functions.h; 0 where no symbol says */
    uint32_t folded;                     /* for reconstruct/survey/fold.h; decoders write 0 */
    uint8_t kind, flags;
    uint8_t size;   /* of the branch, so that a call returns to `from + size` */
    uint8_t detail; /* a watch's tag, or a gap's cause */
};
/* FLOW_THREAD has the CPU in `to_function`, and in `from_function` the fragment to pass to
 * recording_code_time. */

/* Where a decoder writes. It calls `drain`, which resets `next`, when `next` reaches `end`. */
struct flow_buffer {
    struct flow_event *start, *next, *end;
    void (*drain)(struct flow_buffer *buffer);
};

static inline struct flow_event *flow_buffer_claim(struct flow_buffer *buffer)
{
    if (buffer->next == buffer->end)
        buffer->drain(buffer);
    return buffer->next++;
}

#endif
