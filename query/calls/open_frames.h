/* The stack of one track at one moment. */
#ifndef QUERY_CALLS_OPEN_FRAMES_H
#define QUERY_CALLS_OPEN_FRAMES_H

#include "image/source.h"
#include "query/calls/call_finder.h"

struct open_frames {
    struct timeline_sink sink;
    const struct timeline *timeline;
    VECTOR(struct timeline_event) frames; /* their ENTERs, outermost first; the caller frees them */
    struct call call;
    bool is_call, is_found;
};

/* `whole` and `store` are as for query_open_part. */

/* The calls that had begun by `time`, and had not ended by then. */
void open_frames_at(struct open_frames *open, const struct query *whole, const struct store *store,
                    uint32_t track, uint64_t time);
/* A call and its callers. Returns false, with no frames, if there is no such call. */
bool open_frames_of(struct open_frames *open, const struct query *whole, const struct store *store,
                    const struct call *call);

struct call_site {
    uint64_t address;          /* as linked; 0 if unknown */
    struct source_frame place; /* its file is "" if unknown */
};

/* Where a frame called the next, or was interrupted. */
struct call_site open_frames_call_site(const struct open_frames *open, size_t index);

#endif
