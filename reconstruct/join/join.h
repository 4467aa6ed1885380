/* Joins the timeline of a branch trace with the Go runtime's trace of the same run. The first is
 * complete before the second is opened, so it owes nothing to it. */
#ifndef RECONSTRUCT_JOIN_JOIN_H
#define RECONSTRUCT_JOIN_JOIN_H

#include "reconstruct/join/steps.h"
#include "reconstruct/store/store.h"

struct join {
    const struct recording *go_trace;
    struct steps hardware, software;
    struct clock_fit clock;
    int32_t pid;          /* the recording's process that wrote the Go trace */
    bool has_same_tids;   /* otherwise threads were paired by what they did */
    uint64_t blur;        /* how rough the recording's times turned out to be */
    uint64_t from, until; /* what both cover, on the recording's clock */
};

/* Fails if they are not of one run. `join` needs freeing even then. */
bool join_open(struct join *join, struct timeline *timeline, const struct recording *go_trace,
               struct warnings *warnings, struct error *error);
void join_free(struct join *join);

/* A time of the Go trace, on the recording's clock. */
static inline uint64_t join_time(const struct join *join, uint64_t time)
{
    return clock_fit_apply(&join->clock, time);
}

enum step_fate {
    STEP_MATCHED,
    STEP_ALONE,
    STEP_UNSEEN,  /* a gap may hide its partner */
    STEP_OUTSIDE, /* of the time or the process that both cover */
};

/* `side` is one of the join's two. */
enum step_fate join_fate(const struct join *join, const struct steps *side,
                         const struct step *step);

#endif
