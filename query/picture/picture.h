/* What some tracks look like in a window that is so many pixels wide. The work follows the pixels,
 * and not the length of the window:
 *
 * - Whatever lasts two pixels is a slice. The log's pages are sorted by duration, so these are read
 *   without the rest.
 * - If the window has few spans, they are decoded. Their short calls then mark the pixels that they
 *   touch, at their own depths.
 * - Otherwise the outline says how busy each pixel was, and the picture is rough. */
#ifndef QUERY_PICTURE_PICTURE_H
#define QUERY_PICTURE_PICTURE_H

#include "query/picture/outline.h"

enum {
    PICTURE_MAX_DEPTH = 96,
    PICTURE_BUSY_LEVELS = 4,
};

struct picture_request {
    uint64_t from, until;
    uint32_t width;
    size_t max_spans; /* to decode */
    VECTOR(uint32_t) tracks;
    VECTOR(bool) shows_calls; /* for each of those */
};

enum slice_kind {
    SLICE_CALL,  /* `what` is a function */
    SLICE_STATE, /* `detail` is an enum activity, and `what` its reason */
    SLICE_GUEST, /* the track `what` runs on this thread */
    SLICE_RANGE, /* `detail` is an enum range_kind, and `what` its name */
};

struct slice {
    uint64_t time, duration;
    uint32_t what;
    uint16_t depth;
    uint8_t kind, detail, flags;
    bool is_guessed;
};

/* Pixels at one depth that have calls too short to show. */
struct dense_run {
    uint32_t first, end;
    uint32_t function; /* of the first of them */
    uint32_t depth;
};

/* The first instant of its kind in a pixel, and how many that pixel has. */
struct mark {
    const struct instant *instant;
    uint64_t count;
};

struct picture_row {
    uint32_t track;
    VECTOR(struct slice) slices;
    VECTOR(struct dense_run) dense;
    VECTOR(struct mark) marks;
    uint8_t *busy; /* for each pixel, up to PICTURE_BUSY_LEVELS; only 0 means not at all */
    bool is_too_deep;

    /* While it is made. */
    uint32_t depth, range_depth;
    uint32_t last_run[PICTURE_MAX_DEPTH]; /* its place, plus 1 */
};

struct picture {
    VECTOR(struct picture_row) rows;
    bool is_rough;
    size_t spans; /* in its window */
};

/* `store` is as for query_open_part. */
void picture_make(struct picture *picture, const struct query *whole, const struct store *store,
                  const struct outline *outline, const struct picture_request *request);
void picture_free(struct picture *picture);

#endif
