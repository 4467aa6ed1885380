#include "query/replay/replay.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "query/replay/replay_stack.h"
#include "query/replay/span_code.h"

/* Positions of a stretch, both inclusive. */
struct positions {
    uint64_t low, high;
};

void replay_open(struct replay *replay, const struct store *store, int32_t pid)
{
    *replay = (struct replay){store, pid, stretch_index_new(store, pid), span_codes_new(store),
                              .listed_span = UINT64_MAX};
}

void replay_close(struct replay *replay)
{
    stretch_frames_free(replay->frames);
    stretch_index_free(replay->index);
    span_codes_free(replay->codes);
    vector_free(&replay->addresses);
}

int replay_compare(const struct replay_point *a, const struct replay_point *b)
{
    int order = a->time != b->time ? COMPARE(a->time, b->time)
                                   : placed_stretch_compare(&a->stretch, &b->stretch);
    return order ? order : COMPARE(a->position, b->position);
}

/* What happens at the count where two stretches of a run meet belongs to the first. */
static struct positions positions_of(const struct placed_stretch *stretch)
{
    return (struct positions){2 * stretch->of.first + !stretch->of.begins_run,
                              2 * stretch->of.last};
}

static struct replay_point point_at(const struct replay *replay,
                                    const struct placed_stretch *stretch,
                                    const struct span_code *code, uint64_t position, uint64_t time)
{
    time = LESSER(GREATER(time, stretch->of.start), stretch->end);
    return (struct replay_point){
        *stretch, position, .time = time,
        .code_time = recording_code_time(replay->store->timeline->recording, code->fragment, time),
        .isa = replay->listed_isa};
}

static struct replay_point point_in_block(struct replay *replay,
                                          const struct placed_stretch *stretch,
                                          const struct span_code *code,
                                          const struct ran_block *block, uint64_t count)
{
    const struct recording *recording = replay->store->timeline->recording;
    uint64_t index = count - block->first;
    struct replay_point point =
        point_at(replay, stretch, code, 2 * count + 1,
                 block->time + (recording->clock == TRACE_CLOCK_INSTRUCTIONS ? index : 0));
    if (replay->listed_span != code->span || replay->listed_first != block->first) {
        vector_reserve(&replay->addresses, block->count);
        replay->listed_isa =
            ran_block_list(block, recording_space(recording, replay->pid, point.code_time),
                           point.code_time, recording->machine, replay->addresses.items);
        replay->listed_span = code->span;
        replay->listed_first = block->first;
    }
    point.address = replay->addresses.items[index];
    point.isa = replay->listed_isa;
    return point;
}

static struct replay_point point_at_mark(const struct replay *replay,
                                         const struct placed_stretch *stretch,
                                         const struct span_code *code, const struct flow_mark *mark)
{
    struct replay_point point = point_at(replay, stretch, code, 2 * mark->count, mark->time);
    point.address = mark->address;
    point.is_fault = mark->is_fault;
    return point;
}

/* The first gap, or the first other mark, that a move through these positions meets. */
static const struct flow_mark *find_mark(const struct span_code *code,
                                         const struct placed_stretch *stretch,
                                         struct positions range, int direction, bool is_gap)
{
    size_t low = range.low ? COUNT_UP_TO(&code->marks, count, (range.low - 1) / 2) : 0;
    size_t high = COUNT_UP_TO(&code->marks, count, range.high / 2);
    for (size_t i = direction > 0 ? low : high - 1; i >= low && i < high; i += (size_t)direction) {
        const struct flow_mark *mark = &code->marks.items[i];
        bool is_point =
            mark->is_fault || (!mark->gap && stretch->is_last && mark->count == stretch->of.last);
        if (mark->thread == stretch->of.thread && (is_gap ? mark->gap : is_point))
            return mark;
    }
    return NULL;
}

/* The counts of the instructions among some positions. */
struct counts {
    uint64_t first, end;
};

static struct counts counts_in(const struct ran_block *block, struct positions range)
{
    return (struct counts){GREATER(block->first, range.low / 2),
                           LESSER(block->first + block->count, (range.high + 1) / 2)};
}

/* The blocks that may have instructions among some positions. */
static struct counts blocks_in(const struct span_code *code, struct positions range)
{
    return (struct counts){GREATER(COUNT_UP_TO(&code->blocks, first, range.low / 2), 1) - 1,
                           COUNT_UP_TO(&code->blocks, first, range.high / 2)};
}

/* The first point that a move through these positions meets. */
static bool find_point(struct replay *replay, const struct placed_stretch *stretch,
                       struct positions range, int direction, struct replay_point *point)
{
    if (range.low > range.high)
        return false;
    const struct span_code *code = span_codes_get(replay->codes, stretch->of.span);
    struct counts blocks = blocks_in(code, range);
    bool is_found = false;
    for (uint64_t i = direction > 0 ? blocks.first : blocks.end - 1;
         !is_found && i >= blocks.first && i < blocks.end; i += (uint64_t)direction) {
        struct counts counts = counts_in(&code->blocks.items[i], range);
        is_found = counts.first < counts.end;
        if (is_found)
            *point = point_in_block(replay, stretch, code, &code->blocks.items[i],
                                    direction > 0 ? counts.first : counts.end - 1);
    }
    if (is_found)
        *(direction > 0 ? &range.high : &range.low) = point->position;
    const struct flow_mark *mark = find_mark(code, stretch, range, direction, false);
    if (mark)
        *point = point_at_mark(replay, stretch, code, mark);
    return is_found || mark;
}

/* The positions of its stretch that lie beyond a point. */
static struct positions beyond(const struct replay_point *point, int direction)
{
    struct positions range = positions_of(&point->stretch);
    if (direction > 0)
        range.low = point->position + 1;
    else if (point->position)
        range.high = point->position - 1;
    else
        range = (struct positions){1, 0};
    return range;
}

bool replay_step(struct replay *replay, struct replay_point *point, int direction, uint32_t *gap)
{
    struct placed_stretch stretch = point->stretch;
    struct positions range = beyond(point, direction);
    *gap = 0;
    for (;; range = positions_of(&stretch)) {
        struct replay_point found;
        bool is_found = find_point(replay, &stretch, range, direction, &found);
        if (is_found)
            *(direction > 0 ? &range.high : &range.low) = found.position;
        const struct flow_mark *mark =
            range.low > range.high ? NULL
                                   : find_mark(span_codes_get(replay->codes, stretch.of.span),
                                               &stretch, range, direction, true);
        *gap = mark && !*gap ? mark->gap : *gap;
        if (is_found)
            *point = found;
        if (is_found || !stretch_index_find(replay->index, stretch.of.track, direction, &stretch))
            return is_found;
    }
}

/* Comes after every stretch that starts by `time`. */
static struct placed_stretch stretch_after(uint64_t time)
{
    return (struct placed_stretch){.of = {.start = time, .span = UINT32_MAX}};
}

static bool find_from(struct replay *replay, uint32_t track, struct placed_stretch stretch,
                      int direction, struct replay_point *point)
{
    while (stretch_index_find(replay->index, track, direction, &stretch))
        if (find_point(replay, &stretch, positions_of(&stretch), direction, point))
            return true;
    return false;
}

bool replay_find_count(struct replay *replay, uint32_t track, uint64_t time, uint64_t count,
                       struct replay_point *point)
{
    struct placed_stretch stretch = stretch_after(time);
    bool is_found;
    while ((is_found = stretch_index_find(replay->index, track, -1, &stretch)) &&
           2 * count + stretch.of.begins_run <= 2 * stretch.before)
        continue;
    struct positions range = positions_of(&stretch);
    range.low = 2 * (stretch.of.first + count - stretch.before);
    if (is_found && find_point(replay, &stretch, range, 1, point))
        return true;
    return find_from(replay, track, is_found ? stretch : (struct placed_stretch){0}, 1, point);
}

/* Points grow with their positions, so the last one by `now` is found by halving. */
static bool find_last_by(struct replay *replay, const struct placed_stretch *stretch,
                         const struct replay_point *now, struct replay_point *point)
{
    bool is_found = false;
    for (struct positions range = positions_of(stretch); range.low <= range.high;) {
        uint64_t middle = range.low + (range.high - range.low) / 2;
        struct replay_point probe;
        if (find_point(replay, stretch, (struct positions){middle, range.high}, 1, &probe) &&
            replay_compare(&probe, now) <= 0) {
            *point = probe;
            is_found = true;
            range.low = probe.position + 1;
        } else if (middle) {
            range.high = middle - 1;
        } else {
            break;
        }
    }
    return is_found;
}

bool replay_find_track(struct replay *replay, uint32_t track, const struct replay_point *now,
                       struct replay_point *point)
{
    for (struct placed_stretch stretch = stretch_after(now->time);
         stretch_index_find(replay->index, track, -1, &stretch);)
        if (find_last_by(replay, &stretch, now, point))
            return true;
    return find_from(replay, track, (struct placed_stretch){0}, 1, point);
}

bool replay_find_time(struct replay *replay, uint32_t track, uint64_t time,
                      struct replay_point *point)
{
    uint32_t earliest = 0;
    for (size_t number = stretch_index_slice_at(replay->index, time) + 1; !track && number--;) {
        VECTOR_EACH (stretch, &stretch_index_read(replay->index, number)->stretches) {
            bool has_run = stretch->of.last > stretch->of.first;
            track = has_run && stretch->of.start <= time ? stretch->of.track : track;
            earliest = has_run && !earliest ? stretch->of.track : earliest;
        }
    }
    track = track ? track : earliest;
    struct replay_point now = {.stretch = stretch_after(UINT64_MAX), .time = time};
    return track && replay_find_track(replay, track, &now, point);
}

/* A search under way. */
struct runner {
    struct replay *replay;
    struct replay_search *search;
    struct replay_point origin, best;
    enum replay_stop stop;
};

static bool is_beyond(const struct runner *runner, const struct replay_point *point,
                      const struct replay_point *other)
{
    return replay_compare(point, other) == runner->search->direction;
}

/* Returns whether the point lies ahead. */
static bool offer(struct runner *runner, const struct replay_point *point, enum replay_stop stop,
                  uint32_t gap)
{
    if (!is_beyond(runner, point, &runner->origin))
        return false;
    if (runner->stop == REPLAY_AT_END || is_beyond(runner, &runner->best, point)) {
        runner->best = *point;
        runner->stop = stop;
        runner->search->gap = gap;
    }
    return true;
}

static bool has_breakpoint(const struct replay_search *search, uint64_t low, uint64_t high)
{
    size_t count =
        sorted_count(search->breakpoints, search->breakpoint_count, sizeof high, 0, high);
    return count && search->breakpoints[count - 1] >= low;
}

static void search_blocks(struct runner *runner, const struct placed_stretch *stretch,
                          const struct span_code *code, struct positions range)
{
    const struct replay_search *search = runner->search;
    uint64_t step = (uint64_t)search->direction;
    struct counts blocks = blocks_in(code, range);
    for (uint64_t i = step == 1 ? blocks.first : blocks.end - 1;
         i >= blocks.first && i < blocks.end; i += step) {
        const struct ran_block *block = &code->blocks.items[i];
        if (!has_breakpoint(search, block->address, block->address + block->size))
            continue;
        struct counts counts = counts_in(block, range);
        for (uint64_t count = step == 1 ? counts.first : counts.end - 1;
             count >= counts.first && count < counts.end; count += step) {
            struct replay_point point = point_in_block(runner->replay, stretch, code, block, count);
            if (has_breakpoint(search, point.address, point.address) &&
                offer(runner, &point, REPLAY_AT_BREAKPOINT, 0))
                return;
        }
    }
}

static void search_stretch(struct runner *runner, const struct placed_stretch *stretch)
{
    const struct span_code *code = span_codes_get(runner->replay->codes, stretch->of.span);
    int direction = runner->search->direction;
    bool is_own = stretch->of.track == replay_track(&runner->origin);
    struct positions range = placed_stretch_compare(stretch, &runner->origin.stretch) || !is_own
                                 ? positions_of(stretch)
                                 : beyond(&runner->origin, direction);
    if (range.low > range.high)
        return;
    search_blocks(runner, stretch, code, range);
    const struct flow_mark *fault = find_mark(code, stretch, range, direction, false);
    const struct flow_mark *gap = find_mark(code, stretch, range, direction, true);
    struct replay_point point;
    if (fault && fault->is_fault && direction > 0) {
        point = point_at_mark(runner->replay, stretch, code, fault);
        offer(runner, &point, REPLAY_AT_FAULT, 0);
    }
    if (!gap)
        return;
    point = point_at_mark(runner->replay, stretch, code, gap);
    if (is_own)
        offer(runner, &point, REPLAY_AT_GAP, gap->gap);
    else if (is_beyond(runner, &point, &runner->origin) &&
             (runner->stop == REPLAY_AT_END || is_beyond(runner, &runner->best, &point)))
        runner->search->other_gaps++;
}

static bool may_hold_stop(const struct runner *runner, const struct placed_stretch *stretch)
{
    bool is_forward = runner->search->direction > 0, has_stop = runner->stop != REPLAY_AT_END;
    uint64_t from = is_forward ? runner->origin.time : has_stop ? runner->best.time : 0;
    uint64_t until = !is_forward ? runner->origin.time : has_stop ? runner->best.time : UINT64_MAX;
    return stretch->end >= from && stretch->of.start <= until &&
           (!runner->search->is_alone || stretch->of.track == replay_track(&runner->origin));
}

static bool search_slice(struct runner *runner, size_t number)
{
    const struct stretch_slice *slice = stretch_index_read(runner->replay->index, number);
    size_t count = slice->stretches.count, step = (size_t)runner->search->direction;
    /* A span at a time, so that each is decoded once however many CPUs take turns. */
    struct map done = {0};
    for (size_t i = step == 1 ? 0 : count - 1; i < count; i += step) {
        uint32_t span = slice->stretches.items[i].of.span;
        if (!may_hold_stop(runner, &slice->stretches.items[i]) || map_get(&done, span, 0))
            continue;
        map_set(&done, span, 0, 1);
        for (size_t j = i; j < count; j += step)
            if (slice->stretches.items[j].of.span == span &&
                may_hold_stop(runner, &slice->stretches.items[j]))
                search_stretch(runner, &slice->stretches.items[j]);
    }
    map_free(&done);
    return !runner->search->is_cancelled(runner->search->context);
}

enum replay_stop replay_run(struct replay *replay, struct replay_search *search,
                            struct replay_point *point)
{
    const struct stretch_index *index = replay->index;
    struct runner runner = {replay, search, *point, .stop = REPLAY_AT_END};
    bool is_forward = search->direction > 0;
    size_t number = stretch_index_slice_at(index, point->time);
    for (number = is_forward ? stretch_index_reach(index, number) : number;
         number < stretch_index_slice_count(index); number += (size_t)search->direction) {
        size_t best = stretch_index_slice_at(index, runner.best.time);
        if (runner.stop != REPLAY_AT_END &&
            (is_forward ? number > best : number < stretch_index_reach(index, best)))
            break;
        if (!search_slice(&runner, number))
            return REPLAY_CANCELLED;
    }
    uint32_t passed;
    if (runner.stop == REPLAY_AT_END)
        find_from(replay, replay_track(point),
                  is_forward ? stretch_after(UINT64_MAX) : (struct placed_stretch){0},
                  -search->direction, point);
    else if (runner.stop != REPLAY_AT_GAP ||
             replay_step(replay, &runner.best, -search->direction, &passed))
        *point = runner.best;
    return runner.stop;
}
