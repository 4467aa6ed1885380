/* Dates flow events. A timestamp follows the code that it dates, so events are held until the next
 * one, and then spread between the two by their instruction counts. On perf's clock, a stretch with
 * a watched branch keeps the earlier time, as with Intel PT. */
#ifndef DECODE_CORESIGHT_INTERPOLATE_TIME_H
#define DECODE_CORESIGHT_INTERPOLATE_TIME_H

#include "decode/coresight/trace.h"
#include "decode/flow.h"

struct interpolator {
    struct flow_buffer held; /* where a decoder writes */
    struct flow_buffer *out;
    const struct coresight *trace;
    double nominal_pace; /* time for one instruction, where nothing is measured; 0 if unknown */
    double pace;         /* as last measured, or 0 */
    uint64_t start, limit;
    uint64_t time, instructions; /* at the last stamp */
    uint64_t latest;             /* of the events so far */
    uint64_t released, skip;     /* events that `out` has had, and those that it had before */
    bool is_provisional;         /* dated events wait for interpolator_confirm */
    VECTOR(struct flow_event) provisional;
    uint64_t clamped; /* stamps that stepped back */
};

void interpolator_init(struct interpolator *interpolator, const struct recording *recording);
void interpolator_release(struct interpolator *interpolator);
/* No event will be before `start`, or after `limit`. The first `skip` events are dropped, as `out`
 * has had them from a decoder that then gave up. */
void interpolator_begin(struct interpolator *interpolator, struct flow_buffer *out, uint64_t start,
                        uint64_t limit, uint64_t skip);
/* It was `time` when `instructions` had run. */
void interpolator_stamp(struct interpolator *interpolator, uint64_t instructions, uint64_t time);
/* Writes out the provisional events. */
void interpolator_confirm(struct interpolator *interpolator);
/* Writes out the events that no stamp followed. */
void interpolator_end(struct interpolator *interpolator, uint64_t instructions);

#endif
