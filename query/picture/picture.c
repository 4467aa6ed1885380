#include "query/picture/picture.h"

#include "base/memory.h"
#include "base/sorted.h"

enum {
    SLICE_PIXELS = 2,
    RUN_PIXELS = 3, /* a dense run takes on another function's color after this many */
    MAX_RANGE_DEPTH = 8,
    /* A span's worth of events, for a recording that has no spans. */
    INTERVALS_IN_SPAN = 2000,
    /* Of the instants in one pixel, this many are looked at. */
    MAX_LOOKED_AT = 16,
};

struct painter {
    struct timeline_sink sink;
    const struct picture_request *request;
    struct picture *picture;
    uint32_t *places; /* by track: its row, plus 1 */
    double scale;     /* pixels in a unit of time */
    uint64_t min_duration;
};

static uint32_t pixel_at(const struct painter *painter, uint64_t time)
{
    double pixel = (double)(time - LESSER(time, painter->request->from)) * painter->scale;
    return (uint32_t)LESSER(pixel, painter->request->width - 1);
}

static uint64_t time_at(const struct painter *painter, uint32_t pixel)
{
    return painter->request->from + (uint64_t)((double)pixel / painter->scale);
}

static struct picture_row *row_of(const struct painter *painter, uint32_t track)
{
    return painter->places[track] ? &painter->picture->rows.items[painter->places[track] - 1]
                                  : NULL;
}

static void add_dense(const struct painter *painter, struct picture_row *row,
                      const struct timeline_event *event)
{
    uint32_t first = pixel_at(painter, event->time), *place = &row->last_run[row->depth];
    struct dense_run *last = *place ? &row->dense.items[*place - 1] : NULL;
    if (last && first < last->end && event->time + event->duration < time_at(painter, last->end))
        return;
    uint32_t end = pixel_at(painter, event->time + event->duration) + 1;
    if (last && first <= last->end &&
        (last->function == event->function || end - last->first <= RUN_PIXELS)) {
        last->end = GREATER(last->end, end);
    } else if (!last || end > last->end) {
        vector_push(&row->dense, (struct dense_run){last ? GREATER(first, last->end) : first, end,
                                                    event->function, row->depth});
        *place = (uint32_t)row->dense.count;
    }
}

static void add_slice(const struct painter *painter, struct picture_row *row,
                      const struct timeline_event *event, struct slice slice)
{
    slice.time = event->time;
    slice.duration = event->duration;
    slice.flags = event->flags;
    slice.is_guessed = event->certainty == CERTAINTY_GUESSED;
    if (row && event->duration >= painter->min_duration)
        vector_push(&row->slices, slice);
}

static void take_state(const struct painter *painter, const struct timeline_event *event)
{
    enum activity activity =
        is_goroutine_state(event) ? activity_after(event) : thread_activity(event->detail);
    bool has_reason = event->kind == TIMELINE_GO_BLOCK || event->kind == TIMELINE_GO_STOP;
    /* With no records of the kernel's, a thread only counts as running. */
    if (activity && (is_goroutine_state(event) || activity != ACTIVITY_RUNNING))
        add_slice(painter, row_of(painter, event->track), event,
                  (struct slice){.kind = SLICE_STATE,
                                 .detail = activity,
                                 .what = has_reason ? event->name : 0});
    if (is_goroutine_state(event) && activity_has_thread(activity))
        add_slice(painter, row_of(painter, event->thread), event,
                  (struct slice){.kind = SLICE_GUEST, .what = event->track});
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    const struct painter *painter = (struct painter *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct picture_row *row =
            event->kind == TIMELINE_SPAN_END ? NULL : row_of(painter, event->track);
        if (is_goroutine_state(event) || event->kind == TIMELINE_THREAD_STATE) {
            take_state(painter, event);
        } else if (!row) {
            continue;
        } else if (event->kind == TIMELINE_ENTER) {
            row->is_too_deep |= row->depth >= PICTURE_MAX_DEPTH;
            if (row->depth < PICTURE_MAX_DEPTH && event->duration < painter->min_duration)
                add_dense(painter, row, event);
            else if (row->depth < PICTURE_MAX_DEPTH)
                add_slice(painter, row, event,
                          (struct slice){.kind = SLICE_CALL,
                                         .depth = (uint16_t)row->depth,
                                         .what = event->function});
            row->depth++;
        } else if (event->kind == TIMELINE_LEAVE) {
            row->depth -= row->depth > 0;
        } else if (event->kind == TIMELINE_RANGE_BEGIN) {
            add_slice(
                painter, row, event,
                (struct slice){.kind = SLICE_RANGE,
                               .detail = event->detail,
                               .what = event->name,
                               .depth = (uint16_t)LESSER(row->range_depth, MAX_RANGE_DEPTH - 1)});
            row->range_depth++;
        } else if (event->kind == TIMELINE_RANGE_END) {
            row->range_depth -= row->range_depth > 0;
        }
    }
}

static void add_busy(const struct painter *painter, struct picture_row *row,
                     const struct track_outline *track)
{
    row->busy = xmalloc(painter->request->width);
    size_t hint = 0;
    uint64_t time = painter->request->from, before = outline_busy_by(track, time, &hint);
    for (uint32_t pixel = 0; pixel < painter->request->width; pixel++) {
        uint64_t next = time_at(painter, pixel + 1), busy = outline_busy_by(track, next, &hint);
        uint64_t level =
            next > time ? ((busy - before) * PICTURE_BUSY_LEVELS + next - time - 1) / (next - time)
            : pixel     ? row->busy[pixel - 1]
                        : 0;
        row->busy[pixel] = (uint8_t)LESSER(level, PICTURE_BUSY_LEVELS);
        time = next;
        before = busy;
    }
}

static bool is_like(const struct instant *a, const struct instant *b)
{
    return a->kind == b->kind && a->flags == b->flags &&
           (a->kind != TIMELINE_COUNTER || a->name == b->name);
}

static void add_mark(struct picture_row *row, size_t first_of_pixel, const struct instant *instant,
                     uint64_t count)
{
    for (size_t i = first_of_pixel; i < row->marks.count; i++)
        if (is_like(row->marks.items[i].instant, instant))
            return;
    vector_push(&row->marks, (struct mark){instant, count});
}

/* What came just before the window can reach into it: a gap, or the value of a counter. */
static void add_marks(const struct painter *painter, struct picture_row *row,
                      const struct track_outline *track)
{
    const struct picture_request *request = painter->request;
    const struct instant *instants = track->instants.items;
    size_t next = request->from ? COUNT_UP_TO(&track->instants, time, request->from - 1) : 0;
    for (size_t i = next; i-- && next - i <= MAX_LOOKED_AT;)
        if (instants[i].kind != TIMELINE_NOTE)
            add_mark(row, 0, &instants[i], 1);
    while (next < track->instants.count && instants[next].time <= request->until) {
        uint64_t until = GREATER(time_at(painter, pixel_at(painter, instants[next].time) + 1),
                                 instants[next].time);
        size_t end = COUNT_UP_TO(&track->instants, time, until), first = row->marks.count;
        for (size_t i = next; i < end; i++)
            if (i - next < MAX_LOOKED_AT || i + 1 == end)
                add_mark(row, first, &instants[i], end - next);
            else
                i = end - 2;
        next = end;
    }
}

static size_t count_spans(const struct store *store, const struct outline *outline,
                          const struct picture_request *request)
{
    size_t count = 0;
    if (store->spans) {
        VECTOR_EACH (span, &store->spans->list.spans)
            count += span_first_time(span) <= request->until && span->end_time >= request->from;
        return count;
    }
    double share = (double)(request->until - request->from) /
                   (double)GREATER(store->timeline->end - store->timeline->start, 1);
    return (size_t)(share * (double)outline->interval_count / INTERVALS_IN_SPAN);
}

void picture_make(struct picture *picture, const struct query *whole, const struct store *store,
                  const struct outline *outline, const struct picture_request *request)
{
    size_t track_count = store->timeline->tracks.count;
    uint64_t length = GREATER(request->until - request->from, 1);
    *picture = (struct picture){.spans = count_spans(store, outline, request)};
    picture->is_rough = picture->spans > request->max_spans;
    struct painter painter = {{take_events},
                              request,
                              picture,
                              xcalloc(track_count, sizeof *painter.places),
                              (double)request->width / (double)length,
                              GREATER(SLICE_PIXELS * length / request->width, 1)};
    bool has_calls = false;
    struct cast cast = {.has = xcalloc(track_count, sizeof *cast.has)};
    for (size_t i = 0; i < request->tracks.count; i++) {
        uint32_t track = request->tracks.items[i];
        if (painter.places[track])
            continue;
        vector_push(&picture->rows, (struct picture_row){.track = track});
        painter.places[track] = (uint32_t)picture->rows.count;
        cast.has[track] = request->shows_calls.items[i];
        has_calls |= cast.has[track];
        add_busy(&painter, vector_last(&picture->rows), &outline->tracks[track]);
        add_marks(&painter, vector_last(&picture->rows), &outline->tracks[track]);
    }
    struct view view = {request->from,
                        GREATER(request->until, 1),
                        .calls = has_calls ? VIEW_ALL_CALLS : VIEW_NO_CALLS,
                        .cast = &cast,
                        .is_uncut = true,
                        .folding = picture->is_rough ? FOLDED_AS_THEY_ARE : FOLDED_AS_FRAMES,
                        .min_duration = picture->is_rough ? painter.min_duration : 0};
    struct query part;
    query_open_part(&part, whole, store, &view);
    part.plan.min_state = painter.min_duration;
    query_play(&part, &painter.sink);
    query_close_part(&part);
    free(cast.has);
    free(painter.places);
}

void picture_free(struct picture *picture)
{
    VECTOR_EACH (row, &picture->rows) {
        vector_free(&row->slices);
        vector_free(&row->dense);
        vector_free(&row->marks);
        free(row->busy);
    }
    vector_free(&picture->rows);
}
