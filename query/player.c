/* Plays a query's view:
 *
 * 1. Each log is read for the window alone. The first has the calls, and leads. Before each of its
 *    events come the earlier ones of the other logs.
 * 2. A frame's fate is decided at its ENTER, and kept on a stack for its LEAVE.
 * 3. A FOLDED event gives way to the calls that it stands for. */
#include "base/memory.h"
#include "query/folded/bundle_filter.h"
#include "query/folded/folded_frames.h"
#include "query/label_cutter.h"

enum {
    BATCH_EVENTS = 1024,
    BATCH_CALLS = 4096, /* of bundles, unless one has more */
};

/* What became of a frame or a range, to be repeated at its end. */
enum fate {
    FATE_DROPPED = 1,
    FATE_SHOWN,
    FATE_THINNED,
    FATE_HIDDEN, /* a frame that does not count towards the depth */
};

struct open_frame {
    uint64_t return_address;
    enum fate fate;
};

struct open_frames {
    VECTOR(struct open_frame) frames;
    size_t depth;     /* of those that are not hidden */
    size_t uncounted; /* how many of the outermost are at depth 0 */
};

struct log_head {
    struct log_reader *reader;
    const struct timeline_event *events;
    size_t count;
};

struct player {
    struct timeline_sink first_log;
    const struct query *query;
    struct view_plan plan;
    bool filters_flow;
    uint8_t hidden_flags;
    struct open_frames *frames; /* by track */
    struct map range_depths, range_fates;
    VECTOR(struct log_head) others;
    struct log_head *next_other; /* the one with the earliest event; NULL when all have ended */

    struct timeline_sink *const *sinks;
    size_t sink_count, count;
    struct timeline_event batch[BATCH_EVENTS];
    VECTOR(struct bundled_call) calls; /* of the batch's bundles */
    struct bundle_scratch scratch;
    struct folded_frames folded_frames;
};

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

/* Copies the event to the batch. It only counts once it is sent. */
static inline struct timeline_event *copy_of(struct player *player,
                                             const struct timeline_event *event)
{
    if (player->count == BATCH_EVENTS)
        flush(player);
    player->batch[player->count] = *event;
    return &player->batch[player->count];
}

/* The same, cut to the window. */
static inline struct timeline_event *cut(struct player *player, const struct timeline_event *event)
{
    struct timeline_event *copy = copy_of(player, event);
    uint64_t duration = timeline_event_looks_back(event) ? 0 : event->duration;
    if (player->query->view.is_uncut) {
        copy->duration = duration;
        return copy;
    }
    copy->time = LESSER(GREATER(event->time, player->plan.from), player->plan.until);
    copy->duration = LESSER(event->time + duration, player->plan.until);
    copy->duration -= LESSER(copy->duration, copy->time);
    return copy;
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
    if (!overlaps(player, event) || (is_early && event->kind == TIMELINE_GO_EXIT))
        return;
    struct timeline_event *copy = cut(player, event);
    if (is_early)
        forget_cause(copy);
    if (copy->duration < player->plan.min_duration)
        copy->flags |= TIMELINE_THINNED;
    player->count++;
}

/* Takes any event of LOG_STATES. */
static void play_other(struct player *player, const struct timeline_event *event)
{
    if (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END) {
        play_range(player, event);
    } else if (event->kind == TIMELINE_GAP || event->kind == TIMELINE_NOTE ||
               event->kind == TIMELINE_COUNTER) {
        cut(player, event);
        player->count += overlaps(player, event);
    } else {
        play_state(player, event);
    }
}

static void find_next_other(struct player *player)
{
    player->next_other = NULL;
    VECTOR_EACH (head, &player->others) {
        if (!head->count && !(head->count = log_reader_next(head->reader, &head->events)))
            continue;
        if (!player->next_other || head->events->time < player->next_other->events->time)
            player->next_other = head;
    }
}

static void play_next_other(struct player *player)
{
    player->next_other->count--;
    play_other(player, player->next_other->events++);
    find_next_other(player);
}

static inline void catch_up(struct player *player, uint64_t time)
{
    while (player->next_other && player->next_other->events->time < time)
        play_next_other(player);
}

static bool is_at_depth_0(const struct view_origin *origin, const struct timeline_event *event)
{
    return origin->is_set && (event->time < origin->time ||
                              (event->time == origin->time && event->duration >= origin->duration));
}

static inline bool is_selected(const struct player *player, const struct timeline_event *event)
{
    const struct query *query = player->query;
    return !player->filters_flow || view_selects_flow(&query->view, query->timeline, event);
}

static inline enum fate play_counted_enter(struct player *player, struct open_frames *open,
                                           const struct timeline_event *event,
                                           uint64_t return_address)
{
    const struct view *view = &player->query->view;
    catch_up(player, event->time);
    struct timeline_event *copy = cut(player, event);
    open->uncounted = LESSER(open->uncounted, open->depth);
    open->uncounted += open->uncounted == open->depth && is_at_depth_0(&view->depth_origin, event);
    open->depth++;
    bool fits = copy->duration >= player->plan.min_duration &&
                (!view->max_depth || open->depth - open->uncounted <= view->max_depth);
    if (!(fits || event->flags & TIMELINE_FAULT) || !overlaps(player, event))
        return FATE_DROPPED;
    copy->flags |= copy->time > event->time ? TIMELINE_UNSEEN_ENTRY : 0;
    copy->return_address = return_address;
    player->count++;
    return FATE_SHOWN;
}

static inline void play_enter(struct player *player, const struct timeline_event *event)
{
    struct open_frames *open = &player->frames[event->track];
    /* What a hidden frame calls seems to be called from where that frame was. */
    const struct open_frame *outer = open->frames.count ? vector_last(&open->frames) : NULL;
    struct open_frame frame = {outer && outer->fate == FATE_HIDDEN && outer->return_address
                                   ? outer->return_address
                                   : event->return_address,
                               FATE_HIDDEN};
    bool is_wanted = !(player->query->traits[event->function] & TRAIT_UNWANTED) &&
                     !(event->flags & player->hidden_flags);
    if ((is_wanted || event->flags & TIMELINE_FAULT) && is_selected(player, event))
        frame.fate = play_counted_enter(player, open, event, frame.return_address);
    vector_push(&open->frames, frame);
}

static inline void play_leave(struct player *player, const struct timeline_event *event)
{
    struct open_frames *open = &player->frames[event->track];
    enum fate fate =
        open->frames.count ? open->frames.items[--open->frames.count].fate : FATE_HIDDEN;
    open->depth -= fate != FATE_HIDDEN;
    if (fate != FATE_SHOWN)
        return;
    catch_up(player, event->time);
    struct timeline_event *copy = cut(player, event);
    copy->flags |= copy->time < event->time ? TIMELINE_UNSEEN_ENTRY : 0;
    player->count++;
}

static void play_bundle(struct player *player, const struct timeline_event *event,
                        const struct found_calls *found, uint64_t max_depth)
{
    catch_up(player, event->time);
    if (player->count == BATCH_EVENTS || player->calls.count + found->count > BATCH_CALLS)
        flush(player);
    vector_reserve(&player->calls, GREATER(found->count, BATCH_CALLS));
    struct bundled_call *kept = player->calls.items + player->calls.count;
    struct timeline_event *bundle = copy_of(player, event);
    bundle->kind = TIMELINE_BUNDLE;
    bundle->calls = kept;
    bundle->call_count = (uint32_t)bundle_filter(player->query, event, found, max_depth, kept, NULL,
                                                 &player->scratch);
    player->calls.count += bundle->call_count;
    player->count += bundle->call_count != 0;
}

static void play_folded(struct player *player, const struct timeline_event *event)
{
    const struct query *query = player->query;
    const struct view *view = &query->view;
    const struct open_frames *open = &player->frames[event->track];
    if (event->flags & player->hidden_flags || !is_selected(player, event))
        return;
    /* Only calls that touch an edge of the window can be cut, or be at depth 0. */
    bool is_inside =
        event->time > player->plan.from && event->time + event->duration < player->plan.until;
    bool may_hold_origin = view->depth_origin.is_set && !is_inside;
    uint64_t depth = open->depth - LESSER(open->uncounted, open->depth);
    if (view->max_depth && depth >= view->max_depth && !may_hold_origin)
        return;
    uint32_t max_depth =
        (uint32_t)LESSER(view->max_depth ? view->max_depth - depth : UINT32_MAX, UINT32_MAX);
    /* Only as frames do they get the position of a hidden caller. */
    bool is_misplaced = view->has_positions && open->frames.count &&
                        vector_last(&open->frames)->fate == FATE_HIDDEN;
    if (view->folding == FOLDED_AS_THEY_ARE && is_inside && !is_misplaced) {
        catch_up(player, event->time);
        copy_of(player, event)->other = max_depth;
        player->count++;
        return;
    }
    struct found_calls found = folded_calls_find(query->folded, event);
    if (found.count && view->folding == FOLDED_AS_BUNDLES)
        play_bundle(player, event, &found, max_depth);
    else if (found.count)
        folded_frames_play(&player->folded_frames, query->traits, event, &found,
                           &player->first_log);
}

static void play_first_log(struct timeline_sink *sink, const struct timeline_event *events,
                           size_t count)
{
    struct player *player = (struct player *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind == TIMELINE_ENTER) {
            play_enter(player, event);
        } else if (event->kind == TIMELINE_LEAVE) {
            play_leave(player, event);
        } else if (event->kind == TIMELINE_FOLDED) {
            play_folded(player, event);
        } else if (event->kind == TIMELINE_SPAN_END) {
            folded_calls_end_span(player->query->folded, event->span);
            copy_of(player, event);
            player->count += player->query->view.folding == FOLDED_AS_THEY_ARE;
        } else {
            catch_up(player, event->time);
            play_other(player, event);
        }
    }
}

static void player_free(struct player *player)
{
    VECTOR_EACH (head, &player->others)
        log_reader_free(head->reader);
    for (size_t i = 0; i < player->query->timeline->tracks.count; i++)
        vector_free(&player->frames[i].frames);
    vector_free(&player->others);
    vector_free(&player->calls);
    vector_free(&player->scratch.by_depth);
    vector_free(&player->folded_frames.leaves);
    map_free(&player->range_depths);
    map_free(&player->range_fates);
    free(player->frames);
    free(player);
}

void query_play_to_all(const struct query *query, struct timeline_sink *const *sinks, size_t count)
{
    static const unsigned classes[] = {
        [VIEW_ALL_CALLS] = LOG_STATES | LOG_FAULTS | LOG_CALLS | LOG_SPAN_ENDS,
        [VIEW_FAULTS_ONLY] = LOG_STATES | LOG_FAULTS,
        [VIEW_NO_CALLS] = LOG_STATES,
    };
    const struct view *view = &query->view;
    const struct timeline *timeline = query->timeline;
    struct player *player = xcalloc(1, sizeof *player);
    player->first_log.events = play_first_log;
    player->query = query;
    player->plan = query->plan;
    player->filters_flow = view_has_ids(view) || view->only_track || view->cast;
    player->hidden_flags = view->shows_runtime ? 0 : TIMELINE_SCHEDULER;
    player->frames = xcalloc(timeline->tracks.count, sizeof *player->frames);
    player->sinks = sinks;
    player->sink_count = count;

    struct log_selection selection = {classes[view->calls], query->plan.from, query->plan.until,
                                      query->plan.min_duration, query->plan.min_state};
    for (size_t i = 1; i < timeline->logs.count; i++)
        vector_push(&player->others, (struct log_head){.reader = log_reader_new(
                                                           timeline->logs.items[i], selection)});
    find_next_other(player);
    if (query->folded)
        folded_calls_begin_pass(query->folded, view->folding != FOLDED_AS_THEY_ARE);
    label_cutter_play(timeline, &query->plan, query->calls, selection, &player->first_log);
    while (player->next_other)
        play_next_other(player);
    flush(player);
    if (query->folded)
        folded_calls_end_pass(query->folded);
    player_free(player);
}
