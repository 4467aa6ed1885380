/* Follows the frames of a timeline as a viewer would. It checks that they nest, and works out the
 * functions' totals from them alone. */
#ifndef TESTS_SUPPORT_SLICES_H
#define TESTS_SUPPORT_SLICES_H

#include "query/query.h"

struct open_slice {
    struct timeline_event enter;
    uint64_t in_children;
};

struct slice_track {
    VECTOR(struct open_slice) open;
    uint64_t now;
};

/* Start zeroed, but for `observe`. */
struct slices {
    struct timeline_sink sink;
    /* Unless NULL, sees each ENTER, LEAVE and GAP, after the track has taken it in. */
    void (*observe)(struct slices *slices, const struct slice_track *track,
                    const struct timeline_event *event);
    const struct timeline *timeline;
    VECTOR(struct slice_track) tracks;
    struct totals totals;
    const char *problem; /* the first, or NULL */
};

/* Plays all of the store, with Go's runtime. */
void slices_read(struct slices *slices, const struct store *store);
void slices_release(struct slices *slices);

/* Returns NULL if each function has the same calls, total, self and max in both. Otherwise it
 * describes one that has not, and the caller frees that. */
char *slices_compare_totals(const struct functions *functions, const struct totals *got,
                            const struct totals *wanted);

#endif
