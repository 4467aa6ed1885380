/* What CoreSight's elements mean for flow. OpenCSD and the tuned loop both drive it. */
#ifndef DECODE_CORESIGHT_TRACKER_H
#define DECODE_CORESIGHT_TRACKER_H

#include "decode/attribution.h"
#include "decode/coresight/interpolate_time.h"
#include "decode/coresight/occupants.h"

/* A longer run of instructions with no branch means that flow has strayed into data. */
#define RANGE_LIMIT 65536

struct tracker {
    struct walker walker;
    struct interpolator interpolator;
    const struct recording *recording;
    struct functions *functions;
    const struct piece *piece;
    const struct trace_unit *unit;

    /* Flow is `done` instructions into the walker's block, at `address`. */
    uint32_t done;
    uint64_t address;
    bool wants_target;     /* the block has ended in an indirect branch */
    bool leaves_exception; /* and that, on an M-profile core, was an exception return */
    bool has_begun, is_announced, is_on;
    enum isa isa;

    int32_t pid, tid;
    bool has_id;      /* the trace has named the thread since its last sync */
    bool is_chosen;   /* if not: `slices` are those of the present run */
    bool is_in_doubt; /* they are of several threads, so flow is not followed */
    struct time_slices slices;
    uint64_t stamp; /* the latest, or 0 */
    struct attribution attribution;
    struct occupants occupants;

    const struct address_space *space;
    uint64_t code_time, code_until;
    uint64_t cycles;
    bool is_entering;     /* an exception has come, and flow has yet to arrive at its vector */
    uint64_t past_vector; /* the instruction count once that vector has run, or 0 */
};

void tracker_init(struct tracker *tracker, const struct decoder_options *options);
void tracker_release(struct tracker *tracker);
/* Starts a piece at `time`. `skip` is as for interpolator_begin. */
void tracker_begin(struct tracker *tracker, const struct piece *piece, uint64_t time,
                   struct flow_buffer *out, uint64_t skip);
void tracker_end(struct tracker *tracker);
/* Writes a span that only has a gap for each thread that ran in the hole. */
void tracker_report_hole(struct tracker *tracker, const struct trace_hole *hole,
                         struct flow_buffer *out);

/* The code of the present process, from `address` on. */
struct cursor tracker_code(const struct tracker *tracker, uint64_t address);

/* Gives an indirect branch its target, if one is waiting. */
void tracker_land(struct tracker *tracker, uint64_t address, enum isa isa);
/* Flow is at `address`. If it should be elsewhere, that is a gap. */
void tracker_arrive(struct tracker *tracker, uint64_t address, enum isa isa);
/* `count` instructions ran from there, up to `end`. `taken` is for the last one. */
void tracker_run(struct tracker *tracker, uint64_t count, uint64_t end, bool taken);
/* Flow reached `address`, and cannot be followed from there. */
void tracker_stray(struct tracker *tracker, uint64_t address);
/* An exception, at the point that flow has reached; if that is unknown, at `resume` or 0. A tail
 * chain is an exception return to 0, and an exception from 0. */
void tracker_exception(struct tracker *tracker, unsigned number, uint64_t resume);
/* Tracing has been off. */
void tracker_restart(struct tracker *tracker);
void tracker_lose(struct tracker *tracker, enum gap_cause cause);
/* Writes an event that no move explains. */
void tracker_note(struct tracker *tracker, struct flow_event event);
/* Either ID is -1 if the trace does not give it. */
void tracker_context(struct tracker *tracker, int64_t context_id, int64_t vmid);
void tracker_timestamp(struct tracker *tracker, uint64_t stamp);
void tracker_cycles(struct tracker *tracker, uint64_t cycles);

/* Whether an M-profile core uses that address to ask for an exception return. */
static inline bool tracker_is_return_code(const struct tracker *tracker, uint64_t address)
{
    return tracker->unit->profile == PROFILE_M && address >= 0xffffff00;
}

/* Which part of a piece to decode. Stale trace is counted, but it shows no flow. */
enum piece_part {
    PART_LIVE,
    PART_STALE,
};

/* Each decodes all that `reader` has. The tuned loop returns false where it meets what it does not
 * know; all the events that it wrote until then are also the reference's first. */
void etm_decode_reference(struct tracker *tracker, struct piece_reader *reader,
                          enum piece_part part);
bool etm4_can_decode(const struct trace_unit *unit);
bool etm4_decode_tuned(struct tracker *tracker, struct piece_reader *reader);

#endif
