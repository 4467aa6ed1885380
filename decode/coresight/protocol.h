/* Decoding that is not for a timeline, but to see whether the trace fits its code. */
#ifndef DECODE_CORESIGHT_PROTOCOL_H
#define DECODE_CORESIGHT_PROTOCOL_H

#include "decode/coresight/trace.h"
#include "decode/flow.h"

struct trial {
    uint64_t instructions;
    uint64_t gaps[GAP_CAUSES];
    bool needed_reference; /* the tuned loop did not decode it all */
};

/* Watches nothing. */
struct watches *trial_watches_new(void);

/* It reads `recording` anew at each run, so its units and pieces may change between runs. */
struct trial_decoder *trial_decoder_new(const struct recording *recording);
void trial_decoder_free(struct trial_decoder *decoder);
/* Decodes the first `limit` bytes of a piece. */
struct trial trial_decoder_run(struct trial_decoder *decoder, const struct piece *piece,
                               uint64_t limit);

struct trial_follower {
    /* That many instructions have run by the frames before `at`. */
    void (*reach)(struct trial_follower *follower, const uint8_t *at, uint64_t instructions);
    /* Events come later, once they have their times. */
    void (*pass)(struct trial_follower *follower, const struct flow_event *event);
};

/* Decodes a whole piece from `time`, a frame at a time. */
void trial_decoder_follow(struct trial_decoder *decoder, const struct piece *piece, uint64_t time,
                          struct trial_follower *follower);

#endif
