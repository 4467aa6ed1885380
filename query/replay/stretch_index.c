#include "query/replay/stretch_index.h"

#include "base/memory.h"
#include "base/sorted.h"

enum {
    SPANS_IN_SLICE = 4,
    KEPT_SLICES = 8,
};

struct slice_summary {
    uint64_t from;
    size_t reach;
};

/* A slice in which a track has stretches. */
struct appearance {
    uint64_t slice;
    uint64_t before; /* instructions that it had run */
};

struct track_summary {
    VECTOR(struct appearance) appearances;
    uint64_t first_time, instructions;
};

struct stretch_index {
    struct timeline_sink sink;
    const struct store *store;
    int32_t pid;
    VECTOR(struct slice_summary) slices;
    struct track_summary *tracks;
    struct stretch_slice kept[KEPT_SLICES], *filling;
    struct map counts; /* by track: its instructions in that slice so far */
    size_t present;    /* the slice of the last stretch, while it is made */
};

int placed_stretch_compare(const struct placed_stretch *a, const struct placed_stretch *b)
{
    if (a->of.start != b->of.start)
        return COMPARE(a->of.start, b->of.start);
    if (a->of.span != b->of.span)
        return COMPARE(a->of.span, b->of.span);
    return a->of.first != b->of.first ? COMPARE(a->of.first, b->of.first)
                                      : COMPARE(a->of.last, b->of.last);
}

size_t stretch_index_slice_count(const struct stretch_index *index)
{
    return index->slices.count;
}

size_t stretch_index_slice_at(const struct stretch_index *index, uint64_t time)
{
    return COUNT_UP_TO(&index->slices, from, time) - 1;
}

size_t stretch_index_reach(const struct stretch_index *index, size_t slice)
{
    return index->slices.items[slice].reach;
}

static bool is_wanted(const struct stretch_index *index, const struct timeline_event *event)
{
    return event->kind == TIMELINE_STRETCH &&
           index->store->timeline->tracks.items[event->track].pid == index->pid;
}

static bool slice_holds(const struct stretch_index *index, size_t slice, uint64_t time)
{
    return time >= index->slices.items[slice].from &&
           (slice + 1 == index->slices.count || time < index->slices.items[slice + 1].from);
}

static void summarize(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct stretch_index *index = (struct stretch_index *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (!is_wanted(index, event))
            continue;
        if (!slice_holds(index, index->present, event->time))
            index->present = stretch_index_slice_at(index, event->time);
        struct track_summary *track = &index->tracks[event->track];
        if (!track->appearances.count)
            track->first_time = event->time;
        if (!track->appearances.count || vector_last(&track->appearances)->slice < index->present)
            vector_push(&track->appearances,
                        (struct appearance){index->present, track->instructions});
        track->instructions += event->instruction_count;
        uint64_t end = event->time + event->duration;
        if (!slice_holds(index, index->present, end)) {
            struct slice_summary *last = &index->slices.items[stretch_index_slice_at(index, end)];
            last->reach = LESSER(last->reach, index->present);
        }
    }
}

struct stretch_index *stretch_index_new(const struct store *store, int32_t pid)
{
    struct stretch_index *index = xcalloc(1, sizeof *index);
    *index = (struct stretch_index){
        {summarize},
        store,
        pid,
        .tracks = xcalloc(store->timeline->tracks.count, sizeof *index->tracks)};
    vector_push(&index->slices, (struct slice_summary){0});
    const struct span_list *list = &store->spans->list;
    for (size_t i = SPANS_IN_SLICE; i < list->spans.count; i += SPANS_IN_SLICE)
        if (span_first_time(&list->spans.items[i]) > vector_last(&index->slices)->from)
            vector_push(&index->slices,
                        (struct slice_summary){span_first_time(&list->spans.items[i]),
                                               index->slices.count});
    log_play(store->timeline->logs.items[0], log_all(LOG_FLOW), &index->sink);
    for (struct slice_summary *slice = vector_last(&index->slices); slice > index->slices.items;
         slice--)
        slice[-1].reach = LESSER(slice[-1].reach, slice->reach);
    for (size_t i = 0; i < KEPT_SLICES; i++)
        index->kept[i].number = SIZE_MAX;
    return index;
}

void stretch_index_free(struct stretch_index *index)
{
    for (size_t i = 0; i < index->store->timeline->tracks.count; i++)
        vector_free(&index->tracks[i].appearances);
    for (size_t i = 0; i < KEPT_SLICES; i++)
        vector_free(&index->kept[i].stretches);
    vector_free(&index->slices);
    free(index->tracks);
    free(index);
}

static void fill(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct stretch_index *index = (struct stretch_index *)sink;
    struct stretch_slice *slice = index->filling;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (!is_wanted(index, event) || !slice_holds(index, slice->number, event->time))
            continue;
        const struct track_summary *track = &index->tracks[event->track];
        size_t appearance = GREATER(COUNT_UP_TO(&track->appearances, slice, slice->number), 1) - 1;
        uint64_t before =
            track->appearances.items[appearance].before + map_get(&index->counts, event->track, 0);
        vector_push(&slice->stretches,
                    (struct placed_stretch){
                        stretch_of(index->store->timeline, event), event->time + event->duration,
                        before, before + event->instruction_count == track->instructions});
        map_add(&index->counts, event->track, 0, event->instruction_count);
    }
}

static int compare_placed(const void *a, const void *b)
{
    return placed_stretch_compare(a, b);
}

const struct stretch_slice *stretch_index_read(struct stretch_index *index, size_t number)
{
    struct stretch_slice *slice = index->filling = &index->kept[number % KEPT_SLICES];
    if (slice->number == number)
        return slice;
    slice->number = number;
    slice->stretches.count = 0;
    const struct slice_summary *summary = &index->slices.items[number];
    index->sink.events = fill;
    log_play(index->store->timeline->logs.items[0],
             (struct log_selection){LOG_FLOW, summary->from,
                                    .until = number + 1 < index->slices.count ? summary[1].from - 1
                                                                              : UINT64_MAX},
             &index->sink);
    map_free(&index->counts);
    vector_sort(&slice->stretches, compare_placed);
    return slice;
}

uint64_t stretch_index_first_time(const struct stretch_index *index, uint32_t track)
{
    return index->tracks[track].appearances.count ? index->tracks[track].first_time : UINT64_MAX;
}

bool stretch_index_find(struct stretch_index *index, uint32_t track, int direction,
                        struct placed_stretch *stretch)
{
    const struct track_summary *summary = &index->tracks[track];
    size_t step = (size_t)direction;
    size_t at =
        COUNT_UP_TO(&summary->appearances, slice, stretch_index_slice_at(index, stretch->of.start));
    for (at -= at || direction < 0; at < summary->appearances.count; at += step) {
        const struct stretch_slice *slice =
            stretch_index_read(index, summary->appearances.items[at].slice);
        for (size_t i = direction > 0 ? 0 : slice->stretches.count - 1; i < slice->stretches.count;
             i += step) {
            const struct placed_stretch *each = &slice->stretches.items[i];
            if (each->of.track == track &&
                (placed_stretch_compare(each, stretch) == direction ||
                 (direction > 0 && !stretch->of.track && !stretch->of.start))) {
                *stretch = *each;
                return true;
            }
        }
    }
    return false;
}
