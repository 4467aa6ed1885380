#include "reconstruct/gotrace/rethread.h"

#include "base/list.h"
#include "base/memory.h"
#include "reconstruct/gotrace/import.h"
#include "reconstruct/gotrace/start_names.h"
#include "reconstruct/timeline_log.h"

#include <inttypes.h>

enum seat_state {
    SEAT_UNSEEN,
    SEAT_RUNNABLE,
    SEAT_WAITING,
    SEAT_ON_THREAD,
    SEAT_EXITED,
};

struct opened {
    uint64_t position, time;
    uint32_t name;
};

/* A goroutine's track in the new log. Each track of the old log sits in one seat at a time, at
 * first its own, and two trade seats when the Go trace shows that a guess was wrong. */
struct seat {
    uint32_t track, sitter;
    enum seat_state state;
    bool is_named, has_guess;
    uint64_t now;
    uint32_t counted_for; /* the sitter whose instructions `bias` continues */
    uint64_t instructions, bias;
    struct opened last_state, assist;
    VECTOR(struct opened) frames;
    size_t guessed_frames; /* how many of the outermost span a guessed resume */
    uint32_t stack;        /* where it last stopped */
    struct link in_kin;    /* while it is stopped and has no name */
};

struct rethreading {
    struct timeline_sink sink;
    const struct join *join;
    struct timeline *timeline;
    struct timeline_log *log;
    uint32_t *tracks;
    uint32_t step;
    VECTOR(struct seat *) seats;  /* by track; NULL for other kinds and processes */
    VECTOR(struct seat *) sat_in; /* by sitter */
    struct map kin;               /* by stack: a list of seats */
};

static struct seat *add_seat(struct rethreading *rethreading, uint32_t track)
{
    struct seat *seat = xcalloc(1, sizeof *seat);
    seat->track = seat->sitter = seat->counted_for = track;
    vector_cover(&rethreading->seats, track);
    vector_cover(&rethreading->sat_in, track);
    return rethreading->seats.items[track] = rethreading->sat_in.items[track] = seat;
}

static struct list *kin_at(struct rethreading *rethreading, uint32_t stack)
{
    struct list *kin = map_get_pointer(&rethreading->kin, stack, 0);
    if (!kin) {
        kin = xcalloc(1, sizeof *kin);
        map_set_pointer(&rethreading->kin, stack, 0, kin);
    }
    return kin;
}

/* The seat of one of the Go trace's goroutines. A new one takes `own`, or if that is another's, one
 * that stopped at the same place. */
static struct seat *seat_of(struct rethreading *rethreading, uint32_t goroutine, struct seat *own)
{
    if (rethreading->tracks[goroutine])
        return rethreading->seats.items[rethreading->tracks[goroutine]];
    struct timeline *timeline = rethreading->timeline;
    struct seat *seat = own;
    if (own->is_named)
        seat = LIST_OWNER(kin_at(rethreading, own->stack)->first, struct seat, in_kin);
    if (!seat) {
        struct track track = timeline->tracks.items[own->track];
        track.preexisting = true;
        seat = add_seat(rethreading, timeline_add_track(timeline, track));
    }
    const struct track *real = steps_track(&rethreading->join->software, goroutine);
    struct track *track = &timeline->tracks.items[seat->track];
    track->id = real->id;
    char *ours = start_name_of(rethreading->join, &rethreading->join->hardware, seat->track);
    char *theirs = start_name_of(rethreading->join, &rethreading->join->software, goroutine);
    if (*theirs && strcmp(ours, theirs) != 0)
        track->name = string_table_intern(&timeline->strings, theirs);
    else if (!track->name)
        track->name = import_string(rethreading->join, real->name);
    free(ours);
    free(theirs);
    seat->is_named = true;
    list_remove(&seat->in_kin);
    rethreading->tracks[goroutine] = seat->track;
    return seat;
}

static void trade(struct rethreading *rethreading, struct seat *own, struct seat *other)
{
    uint32_t sitter = own->sitter;
    own->sitter = other->sitter;
    other->sitter = sitter;
    rethreading->sat_in.items[own->sitter] = own;
    rethreading->sat_in.items[other->sitter] = other;
}

static struct opened put(struct rethreading *rethreading, struct seat *seat,
                         struct timeline_event event)
{
    event.track = seat->track;
    event.time = seat->now = GREATER(seat->now, event.time);
    return (struct opened){timeline_log_append(rethreading->log, &event), event.time, event.name};
}

static void settle(struct rethreading *rethreading, struct opened *opened, uint64_t time)
{
    if (opened->position)
        timeline_log_set_duration(rethreading->log, opened->position,
                                  time - LESSER(time, opened->time));
    opened->position = 0;
}

static void leave_frames(struct rethreading *rethreading, struct seat *seat, size_t depth,
                         struct timeline_event leave)
{
    leave.kind = TIMELINE_LEAVE;
    leave.time = GREATER(leave.time, seat->now);
    leave.value = seat->instructions;
    while (seat->frames.count > depth) {
        struct opened *frame = &seat->frames.items[--seat->frames.count];
        leave.name = frame->name;
        leave.duration = leave.time - frame->time;
        settle(rethreading, frame, leave.time);
        put(rethreading, seat, leave);
    }
    seat->guessed_frames = LESSER(seat->guessed_frames, depth);
}

static void end_assist(struct rethreading *rethreading, struct seat *seat, uint64_t time,
                       uint32_t thread)
{
    if (!seat->assist.position)
        return;
    put(rethreading, seat,
        (struct timeline_event){.kind = TIMELINE_RANGE_END,
                                .detail = RANGE_ASSIST,
                                .time = time,
                                .thread = thread,
                                .name = seat->assist.name});
    settle(rethreading, &seat->assist, seat->now);
}

static enum seat_state state_after(const struct timeline_event *event)
{
    switch (event->kind) {
    case TIMELINE_GO_START:
    case TIMELINE_GO_SYSCALL:
        return SEAT_ON_THREAD;
    case TIMELINE_GO_SYSCALL_END:
        return event->flags & TIMELINE_LOST_PROC ? SEAT_RUNNABLE : SEAT_ON_THREAD;
    case TIMELINE_GO_BLOCK:
        return SEAT_WAITING;
    case TIMELINE_GO_EXIT:
        return SEAT_EXITED;
    case TIMELINE_GO_UNSEEN:
        return SEAT_UNSEEN;
    default:
        return SEAT_RUNNABLE;
    }
}

static void change(struct rethreading *rethreading, struct seat *seat, struct timeline_event event)
{
    if (event.kind == TIMELINE_GO_EXIT) {
        leave_frames(rethreading, seat, 0,
                     (struct timeline_event){.time = event.time, .thread = event.thread});
        end_assist(rethreading, seat, event.time, event.thread);
    }
    if (event.kind == TIMELINE_GO_START && event.certainty == CERTAINTY_GUESSED)
        while (seat->guessed_frames < seat->frames.count)
            timeline_log_set_certainty(rethreading->log,
                                       seat->frames.items[seat->guessed_frames++].position,
                                       CERTAINTY_GUESSED);
    event.value = seat->instructions;
    event.duration = 0;
    settle(rethreading, &seat->last_state, GREATER(event.time, seat->now));
    seat->last_state = put(rethreading, seat, event);
    seat->state = state_after(&event);
    if (event.kind == TIMELINE_GO_WAKE)
        return;
    list_remove(&seat->in_kin);
    seat->stack = event.stack;
    if (!seat->is_named && (seat->state == SEAT_RUNNABLE || seat->state == SEAT_WAITING))
        list_append(kin_at(rethreading, seat->stack), &seat->in_kin);
}

static bool is_stopped(const struct seat *seat)
{
    return seat->state != SEAT_ON_THREAD && seat->state != SEAT_EXITED;
}

/* Returns the seat that the event belongs in, or NULL if it is to be left out. */
static struct seat *place_step(struct rethreading *rethreading, const struct step *step,
                               struct seat *own, struct timeline_event *event)
{
    const struct join *join = rethreading->join;
    uint32_t goroutine = join->software.items[step->partner].goroutine;
    if (step->kind == STEP_WAKE) {
        struct seat *woken = goroutine ? seat_of(rethreading, goroutine, own) : own;
        bool is_asleep = woken->state == SEAT_WAITING || woken->state == SEAT_UNSEEN;
        if (goroutine && !step->is_inferred)
            event->certainty = CERTAINTY_EXACT;
        return is_asleep && join_fate(join, &join->hardware, step) != STEP_ALONE ? woken : NULL;
    }
    if (goroutine && step->kind == STEP_START) {
        struct seat *real = seat_of(rethreading, goroutine, own);
        if (is_stopped(real) && is_stopped(own)) {
            trade(rethreading, own, real);
            event->certainty = CERTAINTY_EXACT;
            return real;
        }
    } else if (goroutine && !own->is_named) {
        seat_of(rethreading, goroutine, own);
    }
    own->has_guess |=
        step->kind == STEP_START && step->certainty == CERTAINTY_GUESSED && !step->is_presumed;
    return own;
}

static void count_instructions(struct seat *seat, const struct timeline_event *event)
{
    if (seat->counted_for != event->track)
        seat->bias = seat->instructions - event->value;
    seat->counted_for = event->track;
    seat->instructions = event->value + seat->bias;
}

static void move_event(struct rethreading *rethreading, struct seat *seat,
                       struct timeline_event event)
{
    if (event.kind <= TIMELINE_GO_UNSEEN && event.kind != TIMELINE_GAP &&
        event.kind != TIMELINE_GO_WAKE)
        count_instructions(seat, &event);
    if (event.kind == TIMELINE_ENTER) {
        event.value = seat->instructions;
        event.certainty = CERTAINTY_EXACT; /* until a resume turns out to be a guess still */
        vector_push(&seat->frames, put(rethreading, seat, event));
    } else if (event.kind == TIMELINE_LEAVE) {
        size_t depth = seat->frames.count;
        while (depth && seat->frames.items[depth - 1].name != event.name)
            depth--;
        if (depth)
            leave_frames(rethreading, seat, depth - 1, event);
    } else if (event.kind >= TIMELINE_GO_CREATE && event.kind <= TIMELINE_GO_UNSEEN) {
        if (event.kind == TIMELINE_GO_START && seat->state == SEAT_WAITING)
            change(rethreading, seat,
                   (struct timeline_event){.kind = TIMELINE_GO_WAKE,
                                           .time = event.time,
                                           .thread = event.thread,
                                           .certainty = CERTAINTY_GUESSED});
        change(rethreading, seat, event);
    } else if (event.kind == TIMELINE_RANGE_BEGIN || event.kind == TIMELINE_RANGE_END) {
        end_assist(rethreading, seat, event.time, event.thread);
        if (event.kind == TIMELINE_RANGE_BEGIN)
            seat->assist = put(rethreading, seat, event);
    } else {
        put(rethreading, seat, event);
    }
}

static void take(struct rethreading *rethreading, struct timeline_event event)
{
    enum step_kind kind = step_kind_of(rethreading->timeline, &event);
    rethreading->step += kind != STEP_KINDS;
    bool names_track = event.kind == TIMELINE_GO_CREATE || event.kind == TIMELINE_GO_WAKE ||
                       event.kind == TIMELINE_RANGE_BEGIN || event.kind == TIMELINE_RANGE_END;
    if (names_track && rethreading->sat_in.items[event.other])
        event.other = rethreading->sat_in.items[event.other]->track;
    struct seat *seat = rethreading->sat_in.items[event.track];
    if (!seat) {
        timeline_log_append(rethreading->log, &event);
        return;
    }
    if (kind <= STEP_EXIT)
        seat = place_step(rethreading, &rethreading->join->hardware.items[rethreading->step], seat,
                          &event);
    if (seat)
        move_event(rethreading, seat, event);
}

static void take_all(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        take((struct rethreading *)sink, events[i]);
}

static void finish_seat(struct rethreading *rethreading, struct seat *seat)
{
    uint64_t end = GREATER(rethreading->timeline->end, seat->now);
    leave_frames(rethreading, seat, 0, (struct timeline_event){.time = end});
    end_assist(rethreading, seat, end, 0);
    if (seat->state != SEAT_EXITED)
        settle(rethreading, &seat->last_state, end);
    if (seat->is_named)
        rethreading->timeline->tracks.items[seat->track].identity =
            seat->has_guess ? CERTAINTY_GUESSED : CERTAINTY_EXACT;
    vector_free(&seat->frames);
}

/* Goroutines that the Go trace does not show are numbered above all that it does. */
static void number_the_rest(struct rethreading *rethreading)
{
    struct timeline *timeline = rethreading->timeline;
    uint64_t highest = 0;
    VECTOR_EACH (track, &rethreading->join->software.timeline->tracks)
        if (track->kind == TRACK_GOROUTINE)
            highest = GREATER(highest, track->id);
    VECTOR_EACH (track, &timeline->tracks)
        if (track->kind == TRACK_GOROUTINE && track->identity == CERTAINTY_EXACT)
            highest = GREATER(highest, track->id);
    uint64_t next = highest + 1;
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        struct track *track = &timeline->tracks.items[i];
        const struct seat *seat = rethreading->seats.items[i];
        if (track->kind == TRACK_GOROUTINE && track->identity != CERTAINTY_EXACT &&
            !(seat && seat->is_named))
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

bool rethread_goroutines(const struct join *join, uint32_t *tracks, struct error *error)
{
    struct timeline *timeline = join->hardware.timeline;
    struct rethreading rethreading = {.sink = {take_all},
                                      .join = join,
                                      .timeline = timeline,
                                      .log = timeline_log_new(timeline),
                                      .tracks = tracks};
    vector_cover(&rethreading.seats, timeline->tracks.count - 1);
    vector_cover(&rethreading.sat_in, timeline->tracks.count - 1);
    for (uint32_t i = 1; i < timeline->tracks.count; i++)
        if (timeline->tracks.items[i].kind == TRACK_GOROUTINE &&
            timeline->tracks.items[i].pid == join->pid)
            add_seat(&rethreading, i);
    bool succeeded = timeline_log_play(timeline->logs.items[0], &rethreading.sink, error);
    timeline_log_free(timeline->logs.items[0]);
    timeline->logs.items[0] = timeline->logs.items[--timeline->logs.count];
    VECTOR_EACH (seat, &rethreading.seats)
        if (*seat)
            finish_seat(&rethreading, *seat);
    number_the_rest(&rethreading);
    VECTOR_EACH (seat, &rethreading.seats)
        free(*seat);
    for (size_t i = 0; i < rethreading.kin.capacity; i++)
        free((void *)(uintptr_t)rethreading.kin.entries[i].value);
    map_free(&rethreading.kin);
    vector_free(&rethreading.seats);
    vector_free(&rethreading.sat_in);
    return succeeded && timeline_log_check(rethreading.log, error);
}
