#include "query/path/path_details.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>

/* A value that holds from a time until the next change. */
struct change {
    uint64_t time;
    uint32_t value;
};

struct changes {
    VECTOR(struct change) list;
};

struct open_frame {
    uint32_t caller, function;
};

struct track_details {
    bool is_on_path;
    VECTOR(struct open_frame) frames;
    struct changes stacks;
    struct changes collector; /* the name of a goroutine's assist, or of a process's pause */
};

struct details {
    struct timeline_sink sink;
    const struct timeline *timeline; /* the store's */
    struct critical_path *path;
    struct track_details *tracks;
    struct map runtime_tracks; /* by pid */
    struct map copied_stacks;
};

static uint32_t intern(struct details *details, struct open_frame frame, uint64_t address)
{
    return stack_table_intern(
        &details->path->timeline.stacks,
        (struct stack_node){frame.caller, frame.function, .address = address});
}

static void take_frame(struct details *details, const struct timeline_event *event)
{
    struct track_details *track = &details->tracks[event->track];
    if (event->kind == TIMELINE_LEAVE) {
        track->frames.count--;
    } else {
        struct open_frame frame = {.function = event->function};
        if (track->frames.count) {
            struct open_frame caller = *vector_last(&track->frames);
            frame.caller =
                intern(details, caller,
                       timeline_link_address(details->timeline, event->track, event->time,
                                             caller.function, event->return_address));
        }
        vector_push(&track->frames, frame);
    }
    uint32_t stack = track->frames.count ? intern(details, *vector_last(&track->frames), 0) : 0;
    vector_push(&track->stacks.list, (struct change){event->time, stack});
}

static void take_range(struct details *details, const struct timeline_event *event)
{
    if (event->detail == RANGE_STOP_THE_WORLD)
        map_set(&details->runtime_tracks,
                (uint32_t)details->timeline->tracks.items[event->track].pid, 0, event->track);
    else if (event->detail != RANGE_ASSIST)
        return;
    vector_push(
        &details->tracks[event->track].collector.list,
        (struct change){event->time, event->kind == TIMELINE_RANGE_BEGIN ? event->name : 0});
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct details *details = (struct details *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END)
            take_range(details, event);
        else if (event->kind <= TIMELINE_LEAVE && details->tracks[event->track].is_on_path)
            take_frame(details, event);
    }
}

/* Lowers `*until` to the next change. */
static uint32_t value_at(const struct changes *changes, uint64_t time, uint64_t *until)
{
    size_t low = 0, high = changes->list.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (changes->list.items[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < changes->list.count)
        *until = LESSER(*until, changes->list.items[low].time);
    return low ? changes->list.items[low - 1].value : 0;
}

/* Gives a stack of the store its number in the path. */
static uint32_t copy_stack(struct details *details, uint32_t stack)
{
    const struct stack_table *table = &details->timeline->stacks;
    VECTOR(uint32_t) missing = {0};
    uint32_t copy = 0;
    for (; stack && !(copy = (uint32_t)map_get(&details->copied_stacks, stack, 0));
         stack = stack_table_node(table, stack)->caller)
        vector_push(&missing, stack);
    while (missing.count) {
        stack = missing.items[--missing.count];
        struct stack_node node = *stack_table_node(table, stack);
        node.caller = copy;
        copy = stack_table_intern(&details->path->timeline.stacks, node);
        map_set(&details->copied_stacks, stack, 0, copy);
    }
    vector_free(&missing);
    return copy;
}

/* If the innermost frame is a system call, its name, or "" for one that has none. Otherwise NULL.
 */
static const char *system_call_at(const struct details *details, uint32_t stack)
{
    static const char prefix[] = "[syscall]";
    if (!stack)
        return NULL;
    uint32_t function = stack_table_node(&details->path->timeline.stacks, stack)->function;
    const char *name = functions_get(details->timeline->functions, function)->name;
    if (!text_starts_with(name, prefix))
        return NULL;
    name += strlen(prefix);
    return name + (*name == ' ');
}

/* Go passes a system call's number as data, but the function that asks for it has its name. */
static const char *system_call_of_go(struct details *details, uint32_t stack)
{
    struct source_frame frames[8];
    size_t count = stack_frames(&details->path->timeline, stack, frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++) {
        const char *function = frames[i].function;
        if ((!text_starts_with(function, "syscall.") &&
             !strstr(function, "golang.org/x/sys/unix.")) ||
            strstr(function, "Syscall"))
            continue;
        char *name = xstrdup(strrchr(function, '.') + 1);
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        uint32_t string = string_table_intern(&details->path->names, name);
        free(name);
        return string_table_text(&details->path->names, string);
    }
    return NULL;
}

/* Describes the start of a segment, and cuts it where that stops being true. */
static struct path_segment first_piece(struct details *details, struct path_segment piece)
{
    const struct timeline *timeline = details->timeline;
    const struct track_details *track = &details->tracks[piece.track];
    uint64_t until = piece.time + piece.duration;
    uint32_t stack = value_at(&track->stacks, piece.time, &until);
    if (stack && (piece.state == PATH_RUNNING || !piece.stack)) {
        piece.stack = stack;
        piece.is_stack_later = false;
    }
    const char *system_call = system_call_at(details, stack);
    if (system_call && piece.state == PATH_RUNNING)
        piece.state = PATH_SYSCALL;
    if (system_call && *system_call && !piece.reason && piece.state != PATH_RUNNABLE)
        piece.reason = system_call;

    if (piece.state == PATH_RUNNING || piece.state == PATH_RUNNABLE) {
        uint64_t runtime =
            map_get(&details->runtime_tracks, (uint32_t)timeline->tracks.items[piece.track].pid, 0);
        uint32_t pause = value_at(&details->tracks[runtime].collector, piece.time, &until);
        uint32_t assist = value_at(&track->collector, piece.time, &until);
        if (pause || assist) {
            piece.reason = string_table_text(&timeline->strings, pause ? pause : assist);
            piece.state = !pause || strstr(piece.reason, "GC") ? PATH_GC : PATH_PAUSED;
        }
    }
    piece.duration = until - piece.time;
    return piece;
}

static void append_piece(struct critical_path *path, struct path_segment piece)
{
    struct path_segment *last = path->segments.count ? vector_last(&path->segments) : NULL;
    if (last && last->track == piece.track && last->state == piece.state &&
        last->stack == piece.stack && last->reason == piece.reason && last->link == piece.link &&
        last->is_stack_later == piece.is_stack_later)
        last->duration += piece.duration;
    else
        vector_push(&path->segments, piece);
}

void path_details_add(struct critical_path *path, const struct query *query)
{
    size_t track_count = query->timeline->tracks.count;
    struct details details = {.sink = {take_events},
                              .timeline = query->timeline,
                              .path = path,
                              .tracks = xcalloc(track_count, sizeof *details.tracks)};
    VECTOR_EACH (segment, &path->segments)
        details.tracks[segment->track].is_on_path = true;
    query_play(query, &details.sink);

    struct path_segment *plain = path->segments.items;
    size_t count = path->segments.count;
    memset(&path->segments, 0, sizeof path->segments);
    while (count) {
        struct path_segment rest = plain[--count];
        rest.stack = copy_stack(&details, rest.stack);
        if (rest.state == PATH_SYSCALL)
            rest.reason = system_call_of_go(&details, rest.stack);
        while (rest.duration) {
            struct path_segment piece = first_piece(&details, rest);
            append_piece(path, piece);
            rest.time += piece.duration;
            rest.duration -= piece.duration;
        }
    }
    free(plain);
    for (size_t i = 0; i < track_count; i++) {
        vector_free(&details.tracks[i].frames);
        vector_free(&details.tracks[i].stacks.list);
        vector_free(&details.tracks[i].collector.list);
    }
    free(details.tracks);
    map_free(&details.runtime_tracks);
    map_free(&details.copied_stacks);
}
