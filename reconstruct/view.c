#include "reconstruct/view.h"

#include "base/memory.h"
#include "reconstruct/id_list.h"
#include "reconstruct/store/timeline_log.h"

enum {
    BATCH_EVENTS = 1024,
    BATCH_CALLS = 4096, /* of bundles, unless one has more */
};

/* What became of a frame or a range, to be repeated at its end. */
enum fate {
    FATE_DROPPED = 1,
    FATE_SHOWN,
    FATE_THINNED,
};

struct open_frames {
    VECTOR(uint8_t) fates;
    size_t uncounted; /* how many of the outermost are at depth 0 */
};

struct player {
    struct timeline *timeline;
    const struct view *view;
    struct view_plan plan;
    bool has_ids;
    bool is_whole;              /* nothing but the least duration limits the view */
    struct open_frames *frames; /* by track */
    struct map range_depths, range_fates;
    struct timeline_sink *const *sinks;
    size_t sink_count, count;
    struct timeline_event batch[BATCH_EVENTS];
    VECTOR(struct bundled_call) calls; /* of the batch's bundles */
    struct bundle_scratch scratch;
};

bool view_selects_track(const struct view *view, const struct track *track)
{
    if (!id_list_selects(&view->pids, (uint32_t)track->pid))
        return false;
    if (track_is_scheduled(track))
        return id_list_selects(&view->goroutines, track->id);
    return track->kind == TRACK_RUNTIME ||
           (!view->goroutines.ids.count && view_selects_place(view, track, -1));
}

bool view_selects_place(const struct view *view, const struct track *thread, int32_t cpu)
{
    if (thread->kind == TRACK_CORE)
        return !view->tids.ids.count && id_list_selects(&view->cpus, thread->id);
    return id_list_selects(&view->tids, thread->id) &&
           (cpu < 0 || id_list_selects(&view->cpus, (uint64_t)cpu));
}

static void flush(struct player *player)
{
    for (size_t i = 0; player->count && i < player->sink_count; i++)
        player->sinks[i]->events(player->sinks[i], player->batch, player->count);
    player->count = player->calls.count = 0;
}

static bool overlaps(const struct player *player, const struct timeline_event *event)
{
    return view_overlaps(player->plan.from, player->plan.until, event->time,
                         event->time + event->duration);
}

/* Copies the event to the batch, cut to the window. It only counts once it is sent. */
static struct timeline_event *cut(struct player *player, const struct timeline_event *event)
{
    if (player->count == BATCH_EVENTS)
        flush(player);
    struct timeline_event *copy = &player->batch[player->count];
    *copy = *event;
    copy->time = LESSER(GREATER(event->time, player->plan.from), player->plan.until);
    copy->duration = LESSER(event->time + event->duration, player->plan.until);
    copy->duration -= LESSER(copy->duration, copy->time);
    return copy;
}

static bool selects_frame(const struct player *player, const struct timeline_event *event)
{
    const struct track *tracks = player->timeline->tracks.items;
    return view_selects_track(player->view, &tracks[event->track]) &&
           (!event->thread ||
            view_selects_place(player->view, &tracks[event->thread], (int32_t)event->other - 1));
}

static bool is_at_depth_0(const struct view_origin *origin, const struct timeline_event *event)
{
    return origin->is_set && (event->time < origin->time ||
                              (event->time == origin->time && event->duration >= origin->duration));
}

static void play_enter(struct player *player, const struct timeline_event *event)
{
    struct open_frames *open = &player->frames[event->track];
    struct timeline_event *copy = cut(player, event);
    uint64_t max_depth = player->view->max_depth;
    open->uncounted = LESSER(open->uncounted, open->fates.count);
    open->uncounted +=
        open->uncounted == open->fates.count && is_at_depth_0(&player->view->depth_origin, event);
    bool fits = copy->duration >= player->plan.min_duration &&
                (!max_depth || open->fates.count + 1 - open->uncounted <= max_depth);
    bool is_shown = (fits || event->flags & TIMELINE_FAULT) && overlaps(player, event) &&
                    (!player->has_ids || selects_frame(player, event));
    vector_push(&open->fates, is_shown ? FATE_SHOWN : FATE_DROPPED);
    if (event->time < player->plan.from)
        copy->flags |= TIMELINE_UNSEEN_ENTRY;
    player->count += is_shown;
}

static void play_leave(struct player *player, const struct timeline_event *event)
{
    struct open_frames *open = &player->frames[event->track];
    if (open->fates.count && open->fates.items[--open->fates.count] == FATE_SHOWN) {
        cut(player, event)->duration = 0;
        player->count++;
    }
}

static void play_bundle(struct player *player, const struct timeline_event *event)
{
    uint64_t max_depth = player->view->max_depth, depth = player->frames[event->track].fates.count;
    if ((player->has_ids && !selects_frame(player, event)) || (max_depth && depth >= max_depth))
        return;
    const struct bundled_call *calls = bundle_store_read(player->timeline->bundles, event->value);
    if (!calls)
        return;
    if (player->count == BATCH_EVENTS || player->calls.count + event->name > BATCH_CALLS)
        flush(player);
    vector_reserve(&player->calls, GREATER(event->name, BATCH_CALLS));
    /* An end that no call reaches lets the filter skip its cutting. */
    bool is_open_ended = player->plan.until >= player->timeline->end;
    struct bundle_filter filter = {.time = event->time,
                                   .floor = event->time,
                                   .from = player->plan.from,
                                   .until = is_open_ended ? UINT64_MAX : player->plan.until,
                                   .min_duration = player->plan.min_duration,
                                   .max_depth = max_depth ? max_depth - depth : UINT64_MAX};
    struct bundled_call *kept = player->calls.items + player->calls.count;
    struct timeline_event *copy = &player->batch[player->count];
    *copy = *event;
    copy->calls = kept;
    copy->name = (uint32_t)bundle_filter(calls, event->name, &filter, kept, &player->scratch);
    player->calls.count += copy->name;
    player->count += copy->name != 0;
}

static void play_range(struct player *player, const struct timeline_event *event)
{
    uint64_t key = (uint64_t)event->track << 8 | event->detail;
    uint64_t task = event->detail == RANGE_TASK ? event->value : 0;
    uint64_t depth = map_get(&player->range_depths, key, task);
    struct timeline_event *copy = cut(player, event);
    enum fate fate;
    if (event->kind == TIMELINE_RANGE_BEGIN) {
        fate = copy->duration < player->plan.min_duration ? FATE_THINNED : FATE_SHOWN;
        if (!overlaps(player, event))
            fate = FATE_DROPPED;
        map_set(&player->range_fates, key << 24 ^ depth, task, fate);
        map_set(&player->range_depths, key, task, depth + 1);
    } else if (depth) {
        fate = (enum fate)map_get(&player->range_fates, key << 24 ^ (depth - 1), task);
        map_set(&player->range_fates, key << 24 ^ (depth - 1), task, 0);
        map_set(&player->range_depths, key, task, depth - 1);
    } else {
        fate = FATE_DROPPED;
    }
    if (fate == FATE_THINNED)
        copy->flags |= TIMELINE_THINNED;
    player->count += fate != FATE_DROPPED;
}

/* A state that holds as the window opens, without the event that caused it. */
static void forget_cause(struct timeline_event *event)
{
    bool lost_proc = event->kind == TIMELINE_GO_SYSCALL_END && event->flags & TIMELINE_LOST_PROC;
    if (event->kind == TIMELINE_GO_CREATE || event->kind == TIMELINE_GO_WAKE || lost_proc) {
        event->kind = TIMELINE_GO_STOP;
        event->thread = event->stack = event->name = event->flags = 0;
    } else if (event->kind == TIMELINE_GO_SYSCALL_END) {
        event->kind = TIMELINE_GO_START;
    }
    event->other = 0;
}

static void play_state(struct player *player, const struct timeline_event *event)
{
    bool is_early = event->time < player->plan.from;
    if (is_early && (event->kind == TIMELINE_GO_CREATE || event->kind == TIMELINE_GO_EXIT))
        player->timeline->tracks.items[event->track].preexisting =
            event->kind == TIMELINE_GO_CREATE;
    if (!overlaps(player, event) || (is_early && event->kind == TIMELINE_GO_EXIT))
        return;
    struct timeline_event *copy = cut(player, event);
    if (is_early)
        forget_cause(copy);
    if (copy->duration < player->plan.min_duration)
        copy->flags |= TIMELINE_THINNED;
    player->count++;
}

static void play(struct player *player, const struct timeline_event *event)
{
    switch (event->kind) {
    case TIMELINE_ENTER:
        play_enter(player, event);
        break;
    case TIMELINE_LEAVE:
        play_leave(player, event);
        break;
    case TIMELINE_BUNDLE:
        play_bundle(player, event);
        break;
    case TIMELINE_RANGE_BEGIN:
    case TIMELINE_RANGE_END:
        play_range(player, event);
        break;
    case TIMELINE_GAP:
    case TIMELINE_NOTE:
    case TIMELINE_COUNTER:
        cut(player, event);
        player->count += overlaps(player, event);
        break;
    default:
        play_state(player, event);
        break;
    }
}

/* The same as `play` for frames in a whole view, which are nearly all of its events. */
static inline void play_whole(struct player *player, const struct timeline_event *event)
{
    struct open_frames *open = &player->frames[event->track];
    if (event->kind > TIMELINE_LEAVE || !open->fates.count ||
        open->fates.count == open->fates.capacity) {
        play(player, event);
        return;
    }
    if (player->count == BATCH_EVENTS)
        flush(player);
    bool is_enter = event->kind == TIMELINE_ENTER;
    bool fits = event->duration >= player->plan.min_duration || event->flags & TIMELINE_FAULT;
    uint8_t *top = &open->fates.items[open->fates.count - 1];
    top[1] = fits ? FATE_SHOWN : FATE_DROPPED;
    open->fates.count += is_enter ? 1 : (size_t)-1;
    player->batch[player->count] = *event;
    player->count += top[is_enter] == FATE_SHOWN;
}

struct log_head {
    struct timeline_reader *reader;
    const struct timeline_event *events;
    size_t count;
};

/* Plays the earliest log up to the next one's time. Returns false when all have ended. */
static bool play_some(struct player *player, struct log_head *heads, size_t count)
{
    struct log_head *first = NULL;
    uint64_t until = UINT64_MAX;
    for (struct log_head *head = heads; head < heads + count; head++) {
        if (!head->count && !(head->count = timeline_reader_next(head->reader, &head->events)))
            continue;
        if (first && head->events->time >= first->events->time) {
            until = LESSER(until, head->events->time);
            continue;
        }
        until = first ? first->events->time - 1 : until;
        first = head;
    }
    if (!first)
        return false;
    size_t ready = until == UINT64_MAX ? first->count : 0;
    while (ready < first->count && first->events[ready].time <= until)
        ready++;
    if (player->is_whole)
        for (size_t i = 0; i < ready; i++)
            play_whole(player, &first->events[i]);
    else
        for (size_t i = 0; i < ready; i++)
            play(player, &first->events[i]);
    first->events += ready;
    first->count -= ready;
    return true;
}

bool view_play(struct timeline *timeline, const struct view *view, const struct view_plan *plan,
               struct timeline_sink *const *sinks, size_t sink_count, struct error *error)
{
    struct player *player = xcalloc(1, sizeof *player);
    player->timeline = timeline;
    player->view = view;
    player->plan = *plan;
    player->has_ids = view_has_ids(view);
    player->frames = xcalloc(timeline->tracks.count, sizeof *player->frames);
    player->is_whole = !player->has_ids && !view->max_depth && plan->from <= timeline->start &&
                       plan->until >= timeline->end;
    player->sinks = sinks;
    player->sink_count = sink_count;

    size_t log_count = timeline->logs.count;
    struct log_head *heads = xcalloc(log_count, sizeof *heads);
    for (size_t i = 0; i < log_count; i++)
        heads[i].reader = timeline_reader_new(timeline->logs.items[i]);
    while (play_some(player, heads, log_count))
        continue;
    flush(player);

    bool succeeded = bundle_store_check(timeline->bundles, error);
    for (size_t i = 0; i < log_count; i++)
        succeeded &= timeline_reader_close(heads[i].reader, error);
    for (size_t i = 0; i < timeline->tracks.count; i++)
        vector_free(&player->frames[i].fates);
    vector_free(&player->calls);
    vector_free(&player->scratch.by_depth);
    map_free(&player->range_depths);
    map_free(&player->range_fates);
    free(player->frames);
    free(player);
    free(heads);
    return succeeded;
}
