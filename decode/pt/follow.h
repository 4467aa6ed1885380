/* What Intel PT's packets mean for flow. The tuned loop and the reference both drive it. The walk
 * is lazy: code is only passed once a packet proves that it ran. */
#ifndef DECODE_PT_FOLLOW_H
#define DECODE_PT_FOLLOW_H

#include "decode/attribution.h"
#include "decode/pt/time_bound.h"

struct follower {
    struct walker walker;
    struct pt_clock clock;
    struct packet_reader reader; /* of the span; it is past the packet at hand */
    enum isa isa;                /* of the next address */
    bool compresses_returns;

    /* A ring of return addresses, with 0 in every entry that is not in use but the one at
     * `call_top`. It is deeper than the processor's, which only compresses what it remembers. Like
     * perf, and unlike libipt, every return pops one. */
    uint64_t calls[UINT8_MAX + 1];
    uint8_t call_top;
    uint32_t calls_lost_to; /* the gap that emptied the stack, or 0 */
    enum gap_cause calls_lost_cause;

    const struct recording *recording;
    const struct trace_stream *stream;
    struct trace_stream no_trace; /* the stream of a CPU that has none */
    struct {
        int32_t pid, tid;
    } thread;

    /* For follow_threads.c. */
    struct attribution attribution;
    struct time_slices slices;      /* of the stream's CPU */
    const struct time_slice *slice; /* NULL if there are none */
    bool is_in_doubt;               /* flow is of no known thread, and is not followed */
    struct time_bound bound;
    uint64_t end_time, end_offset; /* of the span */
    uint64_t next_change;          /* from this time, an arrival can be another thread's */
    uint64_t next_look;            /* and from this, code that is running can be */

    uint64_t time_limit; /* a later time is damaged */
    uint64_t clamped_times;
    uint32_t interrupt; /* the name of its frame */
};

enum follow_need {
    NEED_BIT,
    NEED_TARGET,
    NEED_BIT_OR_TARGET, /* a return that may be compressed */
    NEED_NOTHING,       /* flow is unknown, or about to become so */
};

void follow_init(struct follower *follower, const struct decoder_options *options);
/* Returns whether the blocks of earlier spans are gone. */
bool follow_begin(struct follower *follower, const struct span *span, struct flow_buffer *out);
void follow_end(struct follower *follower, const struct span *span);

/* What the next branch that the trace must decide will ask of it. */
enum follow_need follow_need(struct follower *follower);

void follow_bit(struct follower *follower, bool taken);
void follow_target(struct follower *follower, uint64_t address);
/* Tracing began, or resumed after an overflow. */
void follow_enable(struct follower *follower, uint64_t address);
/* A branch turned tracing off. In these two, an unknown `target` is 0. */
void follow_disable(struct follower *follower, uint64_t target);
/* An interrupt or a fault, before the instruction at `address`. */
void follow_interrupt(struct follower *follower, uint64_t address, uint64_t target, bool disables);
void follow_transaction(struct follower *follower, uint64_t address, enum flow_transaction what);
/* Flow has reached `address`, where a PSB was written. */
void follow_checkpoint(struct follower *follower, uint64_t address);
/* The packets contradict the code. */
void follow_mismatch(struct follower *follower);
void follow_lose(struct follower *follower, enum gap_cause cause);

/* Takes any packet, and heeds those of time and MODE.Exec. */
void follow_mode_or_time(struct follower *follower, const struct packet *packet);

enum arrival {
    ARRIVAL_ENABLE,     /* tracing came on, at some time since the last packet that gave one */
    ARRIVAL_CHECKPOINT, /* at the very time of a PSB */
    ARRIVAL_BRANCH,     /* in flow that was on already */
};

/* These four are follow_threads.c's, for follow.c. */
void follow_begin_threads(struct follower *follower, const struct span *span);
/* Begins the run of the thread that arrives at `address`. Returns false if that is unknown. */
bool follow_choose_thread(struct follower *follower, uint64_t address, enum arrival arrival);
/* Time has reached `next_look`. */
void follow_changes(struct follower *follower);
/* Gives a gap to every thread that the CPU ran from now until its next span. */
void follow_report_hole(struct follower *follower, const struct span *span);

/* Where a compressed return goes, or 0 if that is unknown. */
static inline uint64_t follow_return_address(const struct follower *follower)
{
    return follower->calls[(uint8_t)(follower->call_top - 1)];
}

void follow_forget_calls(struct follower *follower);
/* What an event did to the depth of the return stack. */
int8_t follow_call_change(const struct flow_event *event);

/* Removes the oldest of the bits under a leading 1, and returns it. */
static inline bool follow_take_first_bit(unsigned *bits)
{
    unsigned first = 1u << (30 - __builtin_clz(*bits));
    bool bit = *bits & first;
    *bits = first | (*bits & (first - 1));
    return bit;
}

#endif
