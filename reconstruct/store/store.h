/* The store: all that reconstruction found, whatever will be asked. It never changes once it is
 * built. Queries read it (query/query.h), and the index is a copy of it in a file.
 *
 * It holds every state, and the frames that the stack builder had to see. The calls that workers
 * folded are only in its totals: a query decodes their span again. */
#ifndef RECONSTRUCT_STORE_STORE_H
#define RECONSTRUCT_STORE_STORE_H

#include "base/files/file.h"
#include "decode/spans.h"
#include "reconstruct/store/log_reader.h"
#include "reconstruct/store/totals.h"
#include "reconstruct/store/traits.h"

/* With the recording and its code, these are all that a store depends on. */
struct store_options {
    const struct recording *go_trace; /* the runtime's trace of the same run, or NULL */
    bool has_inlined;                 /* inlined calls are frames */
    bool has_wrappers; /* among inlined calls and samples, those of Go's wrappers are too */
    bool reference;    /* use libipt or OpenCSD throughout */
    bool is_unfolded;  /* every call goes through the stack builder, as a check on folding */
};

/* From a Go trace's clock to the recording's. */
struct clock_fit {
    bool is_fitted; /* otherwise they are one clock */
    int64_t offset; /* at `origin` */
    uint64_t origin;
    double drift;
};

static inline uint64_t clock_fit_apply(const struct clock_fit *clock, uint64_t time)
{
    int64_t moved = (int64_t)time + clock->offset +
                    (int64_t)(clock->drift * (double)((int64_t)time - (int64_t)clock->origin));
    return moved < 0 ? 0 : (uint64_t)moved;
}

/* How a Go trace lies on the timeline. */
struct go_overlap {
    struct clock_fit clock;
    uint64_t from, until; /* what both cover */
};

struct store {
    struct store_options options;
    struct timeline *timeline;
    struct totals totals; /* of a branch trace; those of samples depend on the view */
    struct traits traits;
    struct warnings warnings;
    struct go_overlap go_overlap;
    uint64_t sample_interval; /* 0 unless it holds samples */

    /* Of a branch trace. */
    struct spans *spans;
    VECTOR(uint32_t) longest_folded; /* by span: no folded call is longer */
    struct watches *watches;
    struct inliner *inliner; /* NULL unless it has inlined calls */

    struct mapped_file index; /* that its logs are read from, if any */
};

#endif
