#include "reconstruct/join/reassign_goroutines.h"

#include "base/list.h"
#include "base/memory.h"
#include "reconstruct/join/import.h"
#include "reconstruct/join/start_names.h"

#include <inttypes.h>

struct opened {
    uint64_t position, time;
    uint32_t name;
    uint8_t flags;
};

/* A goroutine's track in the new log. Each old track is copied to one new track at a time, at first
 * its own. Two old tracks trade places when the Go trace shows that a guess was wrong. */
struct new_track {
    uint32_t track, old_track;
    enum activity state;
    bool is_named, has_guess;
    uint64_t now;
    uint32_t counted_for; /* the old track whose instructions `bias` continues */
    uint64_t instructions, bias;
    struct opened last_state, assist;
    VECTOR(struct opened) frames;
    size_t guessed_frames;     /* how many of the outermost span a guessed resume */
    uint32_t stack;            /* where it last stopped */
    struct link in_same_stack; /* while it is stopped and has no name */
};

struct reassignment {
    struct timeline_sink sink;
    const struct join *join;
    struct timeline *timeline;
    struct timeline_log *log;
    uint32_t *tracks;
    uint32_t step;
    VECTOR(struct new_track *) new_tracks; /* by track; NULL for other kinds and processes */
    VECTOR(struct new_track *) by_old_track;
    struct map stopped; /* by stack: a list of new tracks */
};

static struct new_track *add_new_track(struct reassignment *reassignment, uint32_t track)
{
    struct new_track *target = xcalloc(1, sizeof *target);
    target->state = ACTIVITY_UNSEEN;
    struct track *own = &reassignment->timeline->tracks.items[track];
    own->created = own->exited = 0; /* until the new log is sealed */
    target->track = target->old_track = target->counted_for = track;
    vector_cover(&reassignment->new_tracks, track);
    vector_cover(&reassignment->by_old_track, track);
    return reassignment->new_tracks.items[track] = reassignment->by_old_track.items[track] = target;
}

static struct list *stopped_at(struct reassignment *reassignment, uint32_t stack)
{
    struct list *stopped = map_get_pointer(&reassignment->stopped, stack, 0);
    if (!stopped) {
        stopped = xcalloc(1, sizeof *stopped);
        map_set_pointer(&reassignment->stopped, stack, 0, stopped);
    }
    return stopped;
}

/* The track for one of the Go trace's goroutines. A new one takes `own`, or if that is another's,
 * one that stopped at the same place. */
static struct new_track *new_track_of(struct reassignment *reassignment, uint32_t goroutine,
                                      struct new_track *own)
{
    if (reassignment->tracks[goroutine])
        return reassignment->new_tracks.items[reassignment->tracks[goroutine]];
    struct timeline *timeline = reassignment->timeline;
    struct new_track *target = own;
    if (own->is_named)
        target = LIST_OWNER(stopped_at(reassignment, own->stack)->first, struct new_track,
                            in_same_stack);
    if (!target) {
        struct track track = timeline->tracks.items[own->track];
        track.preexisting = true;
        target = add_new_track(reassignment, timeline_add_track(timeline, track));
    }
    const struct track *real = steps_track(&reassignment->join->software, goroutine);
    struct track *track = &timeline->tracks.items[target->track];
    track->id = real->id;
    char *ours = start_name_of(reassignment->join, &reassignment->join->hardware, target->track);
    char *theirs = start_name_of(reassignment->join, &reassignment->join->software, goroutine);
    if (*theirs && strcmp(ours, theirs) != 0)
        track->name = string_table_intern(&timeline->strings, theirs);
    else if (!track->name)
        track->name = import_string(reassignment->join, real->name);
    free(ours);
    free(theirs);
    target->is_named = true;
    list_remove(&target->in_same_stack);
    reassignment->tracks[goroutine] = target->track;
    return target;
}

static void trade(struct reassignment *reassignment, struct new_track *own, struct new_track *other)
{
    uint32_t old_track = own->old_track;
    own->old_track = other->old_track;
    other->old_track = old_track;
    reassignment->by_old_track.items[own->old_track] = own;
    reassignment->by_old_track.items[other->old_track] = other;
}

static struct opened put(struct reassignment *reassignment, struct new_track *target,
                         struct timeline_event event)
{
    event.track = target->track;
    event.time = target->now = GREATER(target->now, event.time);
    return (struct opened){timeline_log_append(reassignment->log, &event), event.time, event.name,
                           event.flags};
}

static void settle(struct reassignment *reassignment, struct opened *opened, uint64_t time)
{
    if (opened->position)
        timeline_log_set_duration(reassignment->log, opened->position,
                                  time - LESSER(time, opened->time));
    opened->position = 0;
}

static void leave_frames(struct reassignment *reassignment, struct new_track *target, size_t depth,
                         struct timeline_event leave)
{
    leave.kind = TIMELINE_LEAVE;
    leave.time = GREATER(leave.time, target->now);
    leave.value = target->instructions;
    while (target->frames.count > depth) {
        struct opened *frame = &target->frames.items[--target->frames.count];
        leave.function = frame->name;
        leave.flags = frame->flags & (TIMELINE_FAULT | TIMELINE_SCHEDULER | TIMELINE_INLINED);
        leave.duration = leave.time - frame->time;
        settle(reassignment, frame, leave.time);
        put(reassignment, target, leave);
    }
    target->guessed_frames = LESSER(target->guessed_frames, depth);
}

static void end_assist(struct reassignment *reassignment, struct new_track *target, uint64_t time,
                       uint32_t thread)
{
    if (!target->assist.position)
        return;
    put(reassignment, target,
        (struct timeline_event){.kind = TIMELINE_RANGE_END,
                                .detail = RANGE_ASSIST,
                                .time = time,
                                .duration = GREATER(time, target->now) - target->assist.time,
                                .thread = thread,
                                .name = target->assist.name});
    settle(reassignment, &target->assist, target->now);
}

static void change(struct reassignment *reassignment, struct new_track *target,
                   struct timeline_event event)
{
    if (event.kind == TIMELINE_GO_EXIT) {
        leave_frames(reassignment, target, 0,
                     (struct timeline_event){.time = event.time, .thread = event.thread});
        end_assist(reassignment, target, event.time, event.thread);
    }
    if (event.kind == TIMELINE_GO_START && event.certainty == CERTAINTY_GUESSED)
        while (target->guessed_frames < target->frames.count)
            timeline_log_set_certainty(reassignment->log,
                                       target->frames.items[target->guessed_frames++].position,
                                       CERTAINTY_GUESSED);
    event.value = target->instructions;
    event.duration = 0;
    settle(reassignment, &target->last_state, GREATER(event.time, target->now));
    target->last_state = put(reassignment, target, event);
    target->state = activity_after(&event);
    if (event.kind == TIMELINE_GO_WAKE)
        return;
    list_remove(&target->in_same_stack);
    target->stack = event.stack;
    if (!target->is_named &&
        (target->state == ACTIVITY_RUNNABLE || target->state == ACTIVITY_WAITING))
        list_append(stopped_at(reassignment, target->stack), &target->in_same_stack);
}

static bool is_stopped(const struct new_track *target)
{
    return !activity_has_thread(target->state) && target->state != ACTIVITY_NONE;
}

/* Returns the new track that the event belongs in, or NULL if it is to be left out. */
static struct new_track *place_step(struct reassignment *reassignment, const struct step *step,
                                    struct new_track *own, struct timeline_event *event)
{
    const struct join *join = reassignment->join;
    uint32_t goroutine = join->software.items[step->partner].goroutine;
    if (step->kind == STEP_WAKE) {
        struct new_track *woken = goroutine ? new_track_of(reassignment, goroutine, own) : own;
        bool is_asleep = woken->state == ACTIVITY_WAITING || woken->state == ACTIVITY_UNSEEN;
        if (goroutine && !step->is_inferred)
            event->certainty = CERTAINTY_EXACT;
        return is_asleep && join_fate(join, &join->hardware, step) != STEP_ALONE ? woken : NULL;
    }
    if (goroutine && step->kind == STEP_START) {
        struct new_track *real = new_track_of(reassignment, goroutine, own);
        if (is_stopped(real) && is_stopped(own)) {
            trade(reassignment, own, real);
            event->certainty = CERTAINTY_EXACT;
            return real;
        }
    } else if (goroutine && !own->is_named) {
        new_track_of(reassignment, goroutine, own);
    }
    own->has_guess |=
        step->kind == STEP_START && step->certainty == CERTAINTY_GUESSED && !step->is_presumed;
    return own;
}

static void count_instructions(struct new_track *target, const struct timeline_event *event)
{
    if (target->counted_for != event->track)
        target->bias = target->instructions - event->value;
    target->counted_for = event->track;
    target->instructions = event->value + target->bias;
}

static void move_event(struct reassignment *reassignment, struct new_track *target,
                       struct timeline_event event)
{
    if (event.kind <= TIMELINE_GO_UNSEEN && event.kind != TIMELINE_GAP &&
        event.kind != TIMELINE_GO_WAKE)
        count_instructions(target, &event);
    if (event.kind == TIMELINE_ENTER) {
        event.value = target->instructions;
        event.flags |= TIMELINE_OPEN;
        event.certainty = CERTAINTY_EXACT; /* until a resume turns out to be a guess still */
        vector_push(&target->frames, put(reassignment, target, event));
    } else if (event.kind == TIMELINE_LEAVE) {
        size_t depth = target->frames.count;
        while (depth && target->frames.items[depth - 1].name != event.name)
            depth--;
        if (depth)
            leave_frames(reassignment, target, depth - 1, event);
    } else if (event.kind == TIMELINE_FOLDED) {
        uint64_t end = GREATER(event.time + event.duration, target->now);
        count_instructions(target, &event);
        event.instructions = target->instructions;
        event.duration = end - GREATER(event.time, target->now);
        put(reassignment, target, event);
        target->instructions += event.instruction_count;
        target->now = end;
    } else if (event.kind == TIMELINE_STRETCH) {
        event.track = target->track;
        timeline_log_append(reassignment->log, &event);
    } else if (is_goroutine_state(&event)) {
        if (event.kind == TIMELINE_GO_START && target->state == ACTIVITY_WAITING)
            change(reassignment, target,
                   (struct timeline_event){.kind = TIMELINE_GO_WAKE,
                                           .time = event.time,
                                           .thread = event.thread,
                                           .certainty = CERTAINTY_GUESSED});
        change(reassignment, target, event);
    } else if (is_label_change(&event)) {
        count_instructions(target, &event);
        event.instructions = target->instructions;
        put(reassignment, target, event);
    } else if (event.kind == TIMELINE_RANGE_BEGIN || event.kind == TIMELINE_RANGE_END) {
        end_assist(reassignment, target, event.time, event.thread);
        if (event.kind == TIMELINE_RANGE_BEGIN)
            target->assist = put(reassignment, target, event);
    } else {
        put(reassignment, target, event);
    }
}

static void take(struct reassignment *reassignment, struct timeline_event event)
{
    enum step_kind kind = step_kind_of(reassignment->timeline, &event);
    reassignment->step += kind != STEP_KINDS;
    bool names_track = event.kind == TIMELINE_GO_CREATE || event.kind == TIMELINE_GO_WAKE ||
                       event.kind == TIMELINE_RANGE_BEGIN || event.kind == TIMELINE_RANGE_END;
    if (names_track && reassignment->by_old_track.items[event.other])
        event.other = reassignment->by_old_track.items[event.other]->track;
    struct new_track *target = reassignment->by_old_track.items[event.track];
    if (!target) {
        timeline_log_append(reassignment->log, &event);
        return;
    }
    if (kind <= STEP_EXIT)
        target = place_step(reassignment, &reassignment->join->hardware.items[reassignment->step],
                            target, &event);
    if (target)
        move_event(reassignment, target, event);
}

static void take_all(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        take((struct reassignment *)sink, events[i]);
}

static void finish_track(struct reassignment *reassignment, struct new_track *target)
{
    uint64_t end = GREATER(reassignment->timeline->end, target->now);
    leave_frames(reassignment, target, 0, (struct timeline_event){.time = end});
    end_assist(reassignment, target, end, 0);
    if (target->state != ACTIVITY_NONE)
        settle(reassignment, &target->last_state, end);
    if (target->is_named)
        reassignment->timeline->tracks.items[target->track].identity =
            target->has_guess ? CERTAINTY_GUESSED : CERTAINTY_EXACT;
    vector_free(&target->frames);
}

/* Goroutines that the Go trace does not show are numbered above all that it does. */
static void number_the_rest(struct reassignment *reassignment)
{
    struct timeline *timeline = reassignment->timeline;
    uint64_t highest = 0;
    VECTOR_EACH (track, &reassignment->join->software.timeline->tracks)
        if (track->kind == TRACK_GOROUTINE)
            highest = GREATER(highest, track->id);
    VECTOR_EACH (track, &timeline->tracks)
        if (track->kind == TRACK_GOROUTINE && track->identity == CERTAINTY_EXACT)
            highest = GREATER(highest, track->id);
    uint64_t next = highest + 1;
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        struct track *track = &timeline->tracks.items[i];
        const struct new_track *target = reassignment->new_tracks.items[i];
        if (track->kind == TRACK_GOROUTINE && track->identity != CERTAINTY_EXACT &&
            !(target && target->is_named))
            track->id = next++;
    }
    if (next == highest + 1)
        return;
    char *caveat = xasprintf("goroutine ids above %" PRIu64 " are backtrail's own numbers: the Go "
                             "trace does not show those goroutines run",
                             highest);
    timeline_add_caveat(timeline, caveat);
    free(caveat);
}

bool reassign_goroutines(const struct join *join, uint32_t *tracks, struct error *error)
{
    struct timeline *timeline = join->hardware.timeline;
    struct reassignment reassignment = {.sink = {take_all},
                                        .join = join,
                                        .timeline = timeline,
                                        .log = timeline_log_new(timeline),
                                        .tracks = tracks};
    vector_cover(&reassignment.new_tracks, timeline->tracks.count - 1);
    vector_cover(&reassignment.by_old_track, timeline->tracks.count - 1);
    for (uint32_t i = 1; i < timeline->tracks.count; i++)
        if (timeline->tracks.items[i].kind == TRACK_GOROUTINE &&
            timeline->tracks.items[i].pid == join->pid)
            add_new_track(&reassignment, i);
    log_play(timeline->logs.items[0], log_all(LOG_EVERYTHING), &reassignment.sink);
    timeline_log_free(timeline->logs.items[0]);
    timeline->logs.items[0] = timeline->logs.items[--timeline->logs.count];
    VECTOR_EACH (target, &reassignment.new_tracks)
        if (*target)
            finish_track(&reassignment, *target);
    number_the_rest(&reassignment);
    VECTOR_EACH (target, &reassignment.new_tracks)
        free(*target);
    for (size_t i = 0; i < reassignment.stopped.capacity; i++)
        free((void *)(uintptr_t)reassignment.stopped.entries[i].value);
    map_free(&reassignment.stopped);
    vector_free(&reassignment.new_tracks);
    vector_free(&reassignment.by_old_track);
    return timeline_log_seal(reassignment.log, error);
}
