/* 1. Each side's log is played, to add up each goroutine's time in each state.
 * 2. Goroutines pair by exact id, or if they are certain by their first matched event.
 * 3. The rest pair by start function, which only says whether the sets agree. Guesses trade time
 *    among them, but cannot change how long threads ran them, so they are timed as one pool.
 * 4. Each pair gets an allowance, for the distance between the two timestamps of its events and for
 *    what gaps hide. What the recording has in a state beyond that is misplaced. */
#include "query/compare/goroutines.h"

#include "base/memory.h"
#include "reconstruct/join/start_names.h"
#include "reconstruct/store/timeline_log.h"

/* The two sides note an event at different points of the runtime's code. Now and then a thread
 * loses its processor between them. Times are in nanoseconds. */
enum {
    USUAL_DISTANCE = 100000,
    LONGEST_STALL = 100000000,
    EVENTS_PER_STALL = 50,
    LEAST_STALLS = 4,
};

enum {
    POOL /* the first pair */
};

struct member {
    uint64_t times[ACTIVITIES];
    uint64_t first_time;
    uint64_t blind_since; /* 0 unless a gap hides its last event */
    uint32_t pair;
    uint32_t start; /* in `starts`; 0 if unknown */
    bool has_events;
    bool is_covered;  /* it lives in the time that both sides cover */
    bool is_selected; /* and in the view */
    bool has_twin;    /* it is in the pool, and so is one like it on the other side */
};

struct pair {
    uint32_t tracks[SIDES];
    uint64_t times[SIDES][ACTIVITIES];
    uint64_t allowance;
    uint64_t hidden; /* the part of that which is for gaps */
    bool is_selected;
};

struct judging {
    struct timeline_sink sink;
    struct goroutine_comparison *comparison;
    const struct join *join;
    const struct view *view;
    uint64_t from, until;
    const struct steps *sides[SIDES];
    struct member *members[SIDES]; /* by track */
    enum side playing;
    struct string_table starts;
    VECTOR(struct pair) pairs;
    uint64_t first_gap;
    bool has_all; /* the recording saw the program start, and has no gap */
};

static const struct track *track_of(const struct judging *judging, enum side side, uint32_t track)
{
    return steps_track(judging->sides[side], track);
}

static uint64_t overlap(const struct judging *judging, uint64_t start, uint64_t end)
{
    start = GREATER(start, judging->from);
    end = LESSER(end, judging->until);
    return end - LESSER(start, end);
}

static void add_state(struct judging *judging, const struct timeline_event *event)
{
    const struct join *join = judging->join;
    struct member *member = &judging->members[judging->playing][event->track];
    uint64_t start = event->time, end = event->time + event->duration;
    if (judging->playing == SIDE_SOFTWARE) {
        start = join_time(join, start);
        end = join_time(join, end);
    } else if (track_of(judging, SIDE_HARDWARE, event->track)->pid != join->pid) {
        return;
    }
    member->first_time = member->has_events ? member->first_time : start;
    member->has_events = true;
    if (event->kind == TIMELINE_GO_EXIT)
        return;
    member->is_covered |= start <= join->until && end >= join->from;
    member->is_selected |= start <= judging->until && end >= judging->from;
    member->times[activity_after(event)] += overlap(judging, start, end);
}

static void add_states(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (is_goroutine_state(event))
            add_state((struct judging *)sink, event);
}

static void read_side(struct judging *judging, enum side side)
{
    const struct steps *steps = judging->sides[side];
    judging->members[side] = xcalloc(steps->track_count, sizeof(struct member));
    judging->playing = side;
    log_play(steps->timeline->logs.items[0], log_all(LOG_STATES), &judging->sink);
    for (uint32_t track = 1; track < steps->track_count; track++) {
        char *name = start_name_of(judging->join, steps, track);
        judging->members[side][track].start = string_table_intern(&judging->starts, name);
        free(name);
    }
}

static void survey_recording(struct judging *judging)
{
    const struct steps *hardware = judging->sides[SIDE_HARDWARE];
    uint32_t main_start = string_table_intern(&judging->starts, "runtime.main");
    judging->first_gap = UINT64_MAX;
    for (uint32_t track = 1; track < hardware->track_count; track++) {
        if (steps_track(hardware, track)->pid != judging->join->pid)
            continue;
        if (hardware->threads[track].gaps.count)
            judging->first_gap =
                LESSER(judging->first_gap, hardware->threads[track].gaps.items[0].from);
        judging->has_all |= judging->members[SIDE_HARDWARE][track].start == main_start &&
                            !steps_track(hardware, track)->preexisting;
    }
    judging->has_all &= judging->first_gap == UINT64_MAX;
}

static void join_pair(struct judging *judging, enum side side, uint32_t track, uint32_t pair)
{
    judging->members[side][track].pair = pair;
    if (!judging->pairs.items[pair].tracks[side])
        judging->pairs.items[pair].tracks[side] = track;
}

static uint32_t add_pair(struct judging *judging)
{
    vector_push(&judging->pairs, (struct pair){0});
    return (uint32_t)judging->pairs.count - 1;
}

/* One id can have several tracks: a C thread's callbacks borrow a goroutine again and again. */
static void pair_by_id(struct judging *judging)
{
    struct map pairs = {0};
    for (enum side side = 0; side < SIDES; side++) {
        for (uint32_t i = 1; i < judging->sides[side]->track_count; i++) {
            const struct track *track = track_of(judging, side, i);
            if (!judging->members[side][i].has_events || track->identity != CERTAINTY_EXACT)
                continue;
            if (side == SIDE_HARDWARE && !map_get(&pairs, track->id, 0))
                map_set(&pairs, track->id, 0, add_pair(judging));
            if (map_get(&pairs, track->id, 0))
                join_pair(judging, side, i, (uint32_t)map_get(&pairs, track->id, 0));
        }
    }
    map_free(&pairs);
}

static void pair_by_event(struct judging *judging)
{
    const struct steps *hardware = judging->sides[SIDE_HARDWARE];
    for (const struct step *step = hardware->items + 1; step < steps_end(hardware); step++) {
        uint32_t theirs = judging->sides[SIDE_SOFTWARE]->items[step->partner].goroutine;
        if (!step->goroutine || !theirs || step->kind == STEP_WAKE ||
            steps_track(hardware, step->goroutine)->identity != CERTAINTY_CERTAIN ||
            judging->members[SIDE_HARDWARE][step->goroutine].pair != POOL ||
            judging->members[SIDE_SOFTWARE][theirs].pair != POOL)
            continue;
        uint32_t pair = add_pair(judging);
        join_pair(judging, SIDE_HARDWARE, step->goroutine, pair);
        join_pair(judging, SIDE_SOFTWARE, theirs, pair);
    }
}

static bool is_lone(const struct member *member)
{
    return member->pair == POOL && member->is_covered && !member->has_twin;
}

/* Finds twins in the pool. With `ignored` below SIDES, that side's start functions do not count, so
 * its goroutines pair with the other's whose start is unknown. */
static void find_twins(struct judging *judging, enum side ignored)
{
    uint64_t(*counts)[SIDES] = xcalloc(judging->starts.texts.count + 1, sizeof *counts);
    for (int pass = 0; pass < 2; pass++) {
        for (enum side side = 0; side < SIDES; side++) {
            struct member *members = judging->members[side];
            for (size_t i = 1; i < judging->sides[side]->track_count; i++) {
                uint64_t *count = counts[side == ignored ? 0 : members[i].start];
                if (!is_lone(&members[i]))
                    continue;
                if (!pass) {
                    count[side]++;
                } else if (count[!side]) {
                    count[!side]--;
                    members[i].has_twin = true;
                }
            }
        }
    }
    free(counts);
}

static void allow(struct judging *judging, uint32_t software_track, uint64_t time)
{
    judging->pairs.items[judging->members[SIDE_SOFTWARE][software_track].pair].allowance += time;
}

static void allow_hidden(struct judging *judging, uint32_t software_track, uint64_t until)
{
    const struct member *member = &judging->members[SIDE_SOFTWARE][software_track];
    uint64_t time = member->blind_since ? overlap(judging, member->blind_since, until) : 0;
    judging->pairs.items[member->pair].hidden += time;
    allow(judging, software_track, time);
}

static uint64_t allowed_distance(const struct judging *judging, const struct step *ours,
                                 uint64_t time, uint64_t least_stall)
{
    uint64_t distance = time > ours->time ? time - ours->time : ours->time - time;
    if (ours->kind == STEP_WAKE && ours->certainty == CERTAINTY_GUESSED)
        return judging->members[SIDE_HARDWARE][ours->goroutine].pair == POOL ? 0 : distance;
    return LESSER(distance,
                  judging->join->blur + (distance >= least_stall ? LONGEST_STALL : USUAL_DISTANCE));
}

static void give_allowances(struct judging *judging, const struct histogram *distances)
{
    const struct join *join = judging->join;
    const struct steps *software = &join->software;
    struct member *members = judging->members[SIDE_SOFTWARE];
    for (uint32_t i = 1; i < software->track_count; i++) {
        members[i].blind_since = judging->first_gap < join->from ? members[i].first_time : 0;
        /* One that was running as the Go trace began is only declared with its thread's first
         * event. */
        if (steps_track(software, i)->preexisting)
            allow(judging, i, overlap(judging, 0, members[i].first_time));
    }
    uint64_t least_stall = histogram_threshold(
        distances, LEAST_STALLS + histogram_count(distances) / EVENTS_PER_STALL);
    for (const struct step *step = software->items + 1; step < steps_end(software); step++) {
        struct member *member = &members[step->goroutine];
        uint64_t time = join_time(join, step->time);
        enum step_fate fate =
            step->kind <= STEP_EXIT ? join_fate(join, software, step) : STEP_OUTSIDE;
        if (fate == STEP_UNSEEN && !member->blind_since)
            member->blind_since = time;
        if (fate != STEP_MATCHED)
            continue;
        allow_hidden(judging, step->goroutine, time);
        member->blind_since = 0;
        const struct step *ours = &join->hardware.items[step->partner];
        if (GREATER(time, ours->time) >= judging->from &&
            LESSER(time, ours->time) <= judging->until)
            allow(judging, step->goroutine, allowed_distance(judging, ours, time, least_stall));
    }
    for (uint32_t i = 1; i < software->track_count; i++)
        allow_hidden(judging, i, UINT64_MAX);
}

/* A goroutine whose resume a gap hides runs with no id, in the pool. So the pool is allowed the
 * time on a thread that such goroutines lack. */
static void allow_for_stand_ins(struct judging *judging)
{
    struct pair *pool = &judging->pairs.items[POOL];
    for (const struct pair *pair = pool + 1; pair < pool + judging->pairs.count; pair++) {
        uint64_t on_thread[SIDES];
        for (enum side side = 0; side < SIDES; side++)
            on_thread[side] =
                pair->times[side][ACTIVITY_RUNNING] + pair->times[side][ACTIVITY_SYSCALL];
        uint64_t lack =
            on_thread[SIDE_SOFTWARE] - LESSER(on_thread[SIDE_SOFTWARE], on_thread[SIDE_HARDWARE]);
        pool->allowance += LESSER(lack, pair->hidden);
    }
}

static void differ(struct judging *judging, enum goroutine_difference_kind kind,
                   const struct pair *pair, uint64_t misplaced)
{
    struct goroutine_difference difference = {.kind = kind, .misplaced = misplaced};
    memcpy(difference.tracks, pair->tracks, sizeof difference.tracks);
    memcpy(difference.times, pair->times, sizeof difference.times);
    vector_push(&judging->comparison->differences, difference);
}

/* A recording that lacks a part of the run can miss a goroutine, or meet one again as a stranger.
 */
static void judge_lone(struct judging *judging, enum side side, const struct pair *lone)
{
    struct goroutine_comparison *comparison = judging->comparison;
    const struct track *track = track_of(judging, side, lone->tracks[side]);
    if (!judging->has_all && (side == SIDE_SOFTWARE || track->identity == CERTAINTY_GUESSED)) {
        comparison->unseen++;
        return;
    }
    ++*(side == SIDE_HARDWARE ? &comparison->only_hardware : &comparison->only_software);
    differ(judging, side == SIDE_HARDWARE ? GOROUTINE_ONLY_HARDWARE : GOROUTINE_ONLY_SOFTWARE, lone,
           0);
}

/* The pool has no ids to select by. */
static bool selects(const struct judging *judging, enum side side, uint32_t track)
{
    const struct member *member = &judging->members[side][track];
    const struct id_list *ids = &judging->view->goroutines;
    if (member->pair == POOL)
        return member->is_selected && !ids->ids.count;
    uint32_t theirs = judging->pairs.items[member->pair].tracks[SIDE_SOFTWARE];
    return member->is_selected &&
           id_list_selects(
               ids, track_of(judging, theirs ? SIDE_SOFTWARE : side, theirs ? theirs : track)->id);
}

static void add_member(struct judging *judging, enum side side, uint32_t track)
{
    const struct member *member = &judging->members[side][track];
    struct pair *pair = &judging->pairs.items[member->pair];
    pair->is_selected = true;
    for (size_t i = 0; i < ACTIVITIES; i++) {
        pair->times[side][i] += member->times[i];
        judging->comparison->times[side][i] += member->times[i];
    }
    judging->comparison->matched += member->has_twin && side == SIDE_HARDWARE;
    if (!is_lone(member))
        return;
    struct pair lone = {0};
    lone.tracks[side] = track;
    memcpy(lone.times[side], member->times, sizeof member->times);
    judge_lone(judging, side, &lone);
}

static void judge_times(struct judging *judging, const struct pair *pair)
{
    enum activity last = pair == &judging->pairs.items[POOL] ? ACTIVITY_SYSCALL : ACTIVITY_WAITING;
    const uint64_t *ours = pair->times[SIDE_HARDWARE], *theirs = pair->times[SIDE_SOFTWARE];
    uint64_t excess = 0;
    for (enum activity state = ACTIVITY_RUNNING; state <= last; state++)
        excess += ours[state] - LESSER(ours[state], theirs[state]);
    if (excess <= pair->allowance)
        return;
    judging->comparison->misplaced += excess - pair->allowance;
    differ(judging, GOROUTINE_OTHER_TIMES, pair, excess - pair->allowance);
}

static void judge_pair(struct judging *judging, const struct pair *pair)
{
    if (!pair->tracks[SIDE_SOFTWARE]) {
        judge_lone(judging, SIDE_HARDWARE, pair);
        return;
    }
    judging->comparison->matched++;
    uint32_t ours = judging->members[SIDE_HARDWARE][pair->tracks[SIDE_HARDWARE]].start;
    uint32_t theirs = judging->members[SIDE_SOFTWARE][pair->tracks[SIDE_SOFTWARE]].start;
    if (ours && theirs && ours != theirs) {
        judging->comparison->other_start++;
        differ(judging, GOROUTINE_OTHER_START, pair, 0);
    }
    judge_times(judging, pair);
}

static int compare_differences(const void *left, const void *right)
{
    const struct goroutine_difference *a = left, *b = right;
    int order =
        a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(b->misplaced, a->misplaced);
    for (enum side side = 0; !order && side < SIDES; side++)
        order = COMPARE(a->tracks[side], b->tracks[side]);
    return order;
}

static void judge(struct judging *judging, const struct histogram *distances)
{
    survey_recording(judging);
    add_pair(judging);
    pair_by_id(judging);
    pair_by_event(judging);
    find_twins(judging, SIDES);
    find_twins(judging, SIDE_HARDWARE);
    find_twins(judging, SIDE_SOFTWARE);
    give_allowances(judging, distances);
    for (enum side side = 0; side < SIDES; side++)
        for (uint32_t track = 1; track < judging->sides[side]->track_count; track++)
            if (selects(judging, side, track))
                add_member(judging, side, track);
    allow_for_stand_ins(judging);
    judge_times(judging, &judging->pairs.items[POOL]);
    for (size_t i = POOL + 1; i < judging->pairs.count; i++)
        if (judging->pairs.items[i].is_selected)
            judge_pair(judging, &judging->pairs.items[i]);
    vector_sort(&judging->comparison->differences, compare_differences);
}

void goroutine_comparison_make(struct goroutine_comparison *comparison, const struct join *join,
                               const struct view *view, uint64_t from, uint64_t until,
                               const struct histogram *distances)
{
    *comparison = (struct goroutine_comparison){0};
    /* A goroutine that waits is on no thread. */
    if (view->tids.ids.count)
        return;
    struct judging judging = {.sink = {add_states},
                              .comparison = comparison,
                              .join = join,
                              .view = view,
                              .from = from,
                              .until = until,
                              .sides = {&join->hardware, &join->software}};
    read_side(&judging, SIDE_HARDWARE);
    read_side(&judging, SIDE_SOFTWARE);
    judge(&judging, distances);
    for (enum side side = 0; side < SIDES; side++)
        free(judging.members[side]);
    vector_free(&judging.pairs);
    string_table_free(&judging.starts);
}

void goroutine_comparison_free(struct goroutine_comparison *comparison)
{
    vector_free(&comparison->differences);
}

static double percent_of(uint64_t part, uint64_t all)
{
    return part ? 100.0 * (double)part / (double)GREATER(all, part) : 0;
}

double goroutine_comparison_set_percent(const struct goroutine_comparison *comparison)
{
    uint64_t alone = comparison->only_hardware + comparison->only_software;
    return percent_of(alone + comparison->other_start, alone + comparison->matched);
}

double goroutine_comparison_time_percent(const struct goroutine_comparison *comparison)
{
    const uint64_t *times = comparison->times[SIDE_SOFTWARE];
    return percent_of(comparison->misplaced,
                      times[ACTIVITY_RUNNING] + times[ACTIVITY_SYSCALL] + times[ACTIVITY_RUNNABLE]);
}

const char *goroutine_difference_name(enum goroutine_difference_kind kind)
{
    static const char *const names[] = {[GOROUTINE_ONLY_HARDWARE] = "only_hardware",
                                        [GOROUTINE_ONLY_SOFTWARE] = "only_software",
                                        [GOROUTINE_OTHER_START] = "start",
                                        [GOROUTINE_OTHER_TIMES] = "times"};
    return names[kind];
}

const char *goroutine_state_name(enum activity activity)
{
    static const char *const names[ACTIVITIES] = {[ACTIVITY_RUNNING] = "running",
                                                  [ACTIVITY_SYSCALL] = "syscall",
                                                  [ACTIVITY_RUNNABLE] = "runnable",
                                                  [ACTIVITY_WAITING] = "waiting"};
    return names[activity];
}
