#include "reconstruct/join/join.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "decode/gotrace/reader.h"
#include "reconstruct/join/alignment.h"
#include "reconstruct/join/clock_search.h"
#include "reconstruct/join/go_trace.h"
#include "reconstruct/join/pairing.h"

/* How far, in nanoseconds, a timestamp may stray beyond the events around its partner. */
enum {
    SHARED_CLOCK_SLACK = 2000,
    FITTED_CLOCK_SLACK = 10000,
    WINDOW_MARGIN = 10000000,
};

/* With no cycle counts, times are only estimates between two timing packets. These are the errors
 * that are tried. The last is too lax to tell two runs apart, so it has no part in that. */
static const uint64_t blurs[] = {0, 4000, 32000, 256000};

/* The shares of events that must match for two traces to be of one run. A search tries many offsets
 * and so can match by chance, which is why it needs more. */
enum {
    SHARED_CLOCK_PERCENT = 50,
    FITTED_CLOCK_PERCENT = 85,
    FITTED_CLOCK_MATCHES = 20,
};

struct score {
    uint64_t matched, alone; /* steps of both sides */
};

static bool predates_recording(const struct join *join, uint32_t thread)
{
    uint64_t birth;
    return !recording_thread_birth(join->hardware.timeline->recording,
                                   (int32_t)steps_track(&join->hardware, thread)->id, &birth);
}

enum step_fate join_fate(const struct join *join, const struct steps *side, const struct step *step)
{
    if (step->partner)
        return STEP_MATCHED;
    const struct steps *hardware = &join->hardware;
    uint64_t time = side == hardware ? step->time : join_time(join, step->time);
    uint32_t thread = side == hardware ? step->thread : side->threads[step->thread].partner;
    if (time < join->from || time > join->until ||
        (side == hardware && steps_track(side, thread)->pid != join->pid))
        return STEP_OUTSIDE;
    if (!thread)
        return STEP_ALONE;
    /* Each CPU's ring reaches back to a time of its own. */
    uint32_t first = hardware->threads[thread].strands[STRAND_RUNNING].first;
    bool is_before_sight =
        first && time < hardware->items[first].time && predates_recording(join, thread);
    return step->is_presumed || is_before_sight || steps_are_blind(hardware, thread, time)
               ? STEP_UNSEEN
               : STEP_ALONE;
}

static void add_score(struct score *score, const struct join *join, const struct steps *side)
{
    for (struct step *step = side->items + 1; step < steps_end(side); step++) {
        enum step_fate fate = join_fate(join, side, step);
        score->matched += fate == STEP_MATCHED && !step->is_inferred;
        score->alone += fate == STEP_ALONE;
    }
}

static void match(struct join *join, uint64_t slack)
{
    const struct timeline *recorded = join->hardware.timeline;
    join->has_same_tids = false;
    join->from = GREATER(recorded->start, join_time(join, join->software.first_time));
    join->until = LESSER(recorded->end, join_time(join, join->software.last_time));
    pair_threads(join, slack);
    align_steps(join, slack);
}

static struct score try_blur(struct join *join, uint64_t blur)
{
    join->blur = blur;
    match(join, join->clock.is_fitted ? FITTED_CLOCK_SLACK : SHARED_CLOCK_SLACK);
    struct score score = {0};
    add_score(&score, join, &join->hardware);
    add_score(&score, join, &join->software);
    return score;
}

/* Tries the first `count` blurs, and matches with the smallest that leaves the fewest steps
 * unmatched. */
static struct score try_clock(struct join *join, struct clock_fit clock, size_t count)
{
    join->clock = clock;
    struct score best = try_blur(join, 0);
    uint64_t best_blur = 0;
    for (size_t i = 1; i < count && best.alone; i++) {
        struct score score = try_blur(join, blurs[i]);
        if (score.alone < best.alone) {
            best = score;
            best_blur = blurs[i];
        }
    }
    return join->blur == best_blur ? best : try_blur(join, best_blur);
}

static unsigned percent_of(struct score score)
{
    return score.matched ? (unsigned)(100 * score.matched / (score.matched + score.alone)) : 0;
}

static struct clock_fit refine(struct join *join, int64_t offset)
{
    static const uint64_t slacks[] = {500000, 50000};
    join->clock = (struct clock_fit){.is_fitted = true, .offset = offset};
    join->blur = 0;
    for (size_t i = 0; i < COUNT_OF(slacks); i++) {
        match(join, slacks[i]);
        clock_search_refit(join, slacks[i]);
    }
    return join->clock;
}

static bool refuse(const struct join *join, unsigned percent, struct error *error)
{
    error_format(error,
                 "%s and %s are not of the same run: at best %u%% of their events line up in time",
                 join->hardware.timeline->recording->name, join->go_trace->name, percent);
    return error_hint(error, "record the program once, while it writes its Go trace");
}

static bool gather_software(struct join *join, uint64_t from, uint64_t until, struct error *error)
{
    struct timeline *timeline = join->software.timeline;
    steps_free(&join->software);
    return steps_gather(&join->software, timeline, from, until, error);
}

/* Threads of the same ids at the same times leave no doubt. In a container, either can differ. */
static bool shares_clock(struct join *join)
{
    if (join->software.count == 1)
        return false;
    unsigned percent = percent_of(try_clock(join, (struct clock_fit){0}, COUNT_OF(blurs)));
    if (join->has_same_tids)
        return percent >= SHARED_CLOCK_PERCENT;
    return percent >= FITTED_CLOCK_PERCENT && join->blur < blurs[COUNT_OF(blurs) - 1];
}

static bool fit_clock(struct join *join, struct error *error)
{
    int64_t offsets[CLOCK_CANDIDATES];
    struct clock_fit best = {0};
    uint64_t most = 0;
    unsigned best_percent = 0;
    for (size_t i = 0, count = clock_search_candidates(join, offsets); i < count; i++) {
        struct score score = try_clock(join, refine(join, offsets[i]), COUNT_OF(blurs) - 1);
        if (score.matched < 2 * (uint64_t)FITTED_CLOCK_MATCHES)
            continue;
        best_percent = GREATER(best_percent, percent_of(score));
        if (percent_of(score) >= FITTED_CLOCK_PERCENT && score.matched > most) {
            most = score.matched;
            best = join->clock;
        }
        if (most > (uint64_t)LESSER(join->hardware.count, join->software.count))
            break; /* it matches over half of a trace, which no other offset can */
    }
    if (!most)
        return refuse(join, best_percent, error);
    try_clock(join, best, COUNT_OF(blurs));
    return true;
}

static bool check_recording(const struct recording *recording, struct error *error)
{
    if (recording_content(recording) != CONTENT_BRANCHES) {
        error_format(error, "%s holds no branch trace to match with a Go trace", recording->name);
        return error_hint(error, "give a recording of Intel PT or CoreSight as the input");
    }
    if (recording->clock == TRACE_CLOCK_NS)
        return true;
    error_format(error, "%s has no clock in seconds to align with a Go trace", recording->name);
    return error_hint(error, recording->clock == TRACE_CLOCK_TICKS
                                 ? "give the rate of its timestamps with --clock-hz"
                                 : "record it again, with timestamps");
}

struct recording *go_trace_open(const char *path, struct warnings *warnings, struct error *error)
{
    struct mapped_file start;
    bool is_foreign =
        file_map(&start, path, error) && !gotrace_has_magic(cursor_of(start.bytes, start.size));
    file_unmap(&start);
    if (!is_foreign)
        return recording_open(&(struct input_options){.path = path}, warnings, error);
    gotrace_refuse_foreign(path, error);
    return NULL;
}

static bool read_go_trace(struct join *join, struct warnings *warnings, struct error *error)
{
    join->software.timeline = timeline_new(join->go_trace, join->hardware.timeline->workers);
    return go_trace_translate(join->software.timeline, (struct progress_listener){0}, warnings,
                              error);
}

bool join_open(struct join *join, struct timeline *timeline, const struct recording *go_trace,
               struct warnings *warnings, struct error *error)
{
    *join = (struct join){.go_trace = go_trace};
    if (!check_recording(timeline->recording, error) ||
        !steps_gather(&join->hardware, timeline, 0, UINT64_MAX, error) ||
        !read_go_trace(join, warnings, error))
        return false;
    if (join->hardware.count == 1) {
        error_format(error, "%s shows no Go scheduler at work, so it is not of the same run as %s",
                     timeline->recording->name, join->go_trace->name);
        return error_hint(error, "'backtrail info' says whether its code was found");
    }
    /* A recording is often a moment of a long Go trace. On one clock, the rest need not be held. */
    if (timeline->recording->is_monotonic) {
        if (!gather_software(join, timeline->start - LESSER(timeline->start, WINDOW_MARGIN),
                             timeline->end + WINDOW_MARGIN, error))
            return false;
        if (shares_clock(join))
            return true;
    }
    return gather_software(join, 0, UINT64_MAX, error) && fit_clock(join, error);
}

void join_free(struct join *join)
{
    steps_free(&join->hardware);
    steps_free(&join->software);
    timeline_free(join->software.timeline);
}
