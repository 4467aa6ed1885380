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
    FLOW_THREAD,           /* a run of `thread` begins; starts every span */
    FLOW_END,              /* carries the span's last time and instruction count */
    FLOW_INLINED, /* no decoder writes it: the open inlined calls are now those in `inlined` */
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

/* An exception's `detail`. */
enum exception_class {
    EXCEPTION_PLAIN,
    EXCEPTION_FAULT, /* the processor says that the code did something wrong */
};

struct flow_thread_id {
    int64_t pid;
    uint64_t id;       /* a tid, or FLOW_CORE_THREAD plus a core */
    uint32_t fragment; /* to pass to recording_code_time */
    int32_t cpu;
};

/* Tells threads apart. Each CPU has an idle task, and they all have tid 0, so each counts as its
 * core. */
static inline uint64_t flow_thread_key(const struct flow_thread_id *thread)
{
    if (thread->id >= FLOW_CORE_THREAD || (int32_t)thread->id > 0)
        return thread->id;
    return thread->cpu >= 0 ? FLOW_CORE_THREAD + (uint64_t)thread->cpu : 0;
}

struct inlined_call {
    uint32_t function, line; /* the line is that of the call */
};

struct flow_inlined {
    const struct inlined_call *calls; /* outermost first */
    uint64_t depth;
    uint32_t host;      /* the function that they are part of */
    uint32_t innermost; /* the function of the last, or 0 */
};

struct flow_event {
    uint64_t time;         /* on the recording's clock; from the span's start if that counts */
    uint64_t instructions; /* executed since the span's start, this branch included */
    union {
        struct {
            uint64_t from, to; /* the branch, and its target or 0 if that is unknown */
            uint32_t from_function, to_function; /* image/functions.h; 0 where no symbol says */
        };
        struct flow_thread_id thread; /* FLOW_THREAD */
        struct flow_inlined inlined;  /* FLOW_INLINED */
    };
    uint32_t folded; /* for reconstruct/survey/fold.h; decoders write 0 */
    uint8_t kind, flags;
    uint8_t size;   /* of the branch, so that a call returns to `from + size` */
    uint8_t detail; /* a watch's tag, a gap's cause, or an exception's class */
};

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
