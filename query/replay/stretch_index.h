/* Finds the stretches of one process by time and by track. A long recording has millions, so they
 * are read a slice of time at once, and only a summary of the slices is kept. */
#ifndef QUERY_REPLAY_STRETCH_INDEX_H
#define QUERY_REPLAY_STRETCH_INDEX_H

#include "query/stretches.h"

struct placed_stretch {
    struct stretch of;
    uint64_t end;    /* its time */
    uint64_t before; /* instructions that its track had run */
    bool is_last;    /* its track runs none after it */
};

/* By time, and as they ran. */
int placed_stretch_compare(const struct placed_stretch *a, const struct placed_stretch *b);

struct stretch_slice {
    size_t number;
    VECTOR(struct placed_stretch) stretches; /* those that start in it, in that order */
};

struct stretch_index *stretch_index_new(const struct store *store, int32_t pid);
void stretch_index_free(struct stretch_index *index);

size_t stretch_index_slice_count(const struct stretch_index *index);
size_t stretch_index_slice_at(const struct stretch_index *index, uint64_t time);
/* The first slice with a stretch that lasts into this one. */
size_t stretch_index_reach(const struct stretch_index *index, size_t slice);
/* The result lasts until the next call of this or of stretch_index_find. */
const struct stretch_slice *stretch_index_read(struct stretch_index *index, size_t number);

/* When the track first ran; UINT64_MAX if it never did, or is of another process. */
uint64_t stretch_index_first_time(const struct stretch_index *index, uint32_t track);
/* Replaces `stretch` with the next one of `track` after it; or with `direction` -1, the last
 * before. A zeroed one comes before all. */
bool stretch_index_find(struct stretch_index *index, uint32_t track, int direction,
                        struct placed_stretch *stretch);

#endif
