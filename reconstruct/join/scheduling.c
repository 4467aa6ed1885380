/* The timeline of a Go trace: its threads, its Ps and the states of its goroutines. A state that
 * the trace only declares, with no event that led to it, has TIMELINE_UNSEEN_ENTRY. */
#include "base/fatal.h"
#include "base/files/file.h"
#include "base/memory.h"
#include "reconstruct/join/annotations.h"
#include "reconstruct/join/go_trace.h"

enum {
    PID = 1, /* the trace names none */
    /* The runtime cuts a stack short before it takes out its own frames and wrappers. */
    DEEPEST_WHOLE_STACK = GO_TRACE_MAX_FRAMES * 3 / 4,
};

struct traced_thread {
    uint32_t track;
    uint64_t time;
    struct unfinished proc;
    struct unfinished stolen; /* the P that was taken from it since its last event */
    uint64_t stop_position;
};

static uint32_t add_track(struct translation *translation, struct track track)
{
    struct timeline *timeline = translation->timeline;
    track.pid = PID;
    track.process_name =
        translation->runtime
            ? timeline->tracks.items[translation->runtime].process_name
            : string_table_intern(&timeline->strings, file_base_name(timeline->recording->name));
    return timeline_add_track(timeline, track);
}

static struct traced_thread *thread_of(struct translation *translation, uint64_t id)
{
    struct traced_thread *thread = map_get_pointer(&translation->threads, id, 0);
    if (!thread && id != GO_TRACE_NO_THREAD) {
        thread = xcalloc(1, sizeof *thread);
        thread->track = add_track(translation, (struct track){.kind = TRACK_THREAD, .id = id});
        thread->time = translation->timeline->start;
        map_set_pointer(&translation->threads, id, 0, thread);
    }
    return thread;
}

static struct timeline_event proc_stop(const struct traced_thread *thread, uint64_t time)
{
    return (struct timeline_event){.kind = TIMELINE_PROC_STOP,
                                   .time = time,
                                   .track = thread->track,
                                   .thread = thread->track,
                                   .value = thread->proc.value};
}

static void release_proc(struct translation *translation, struct traced_thread *thread)
{
    if (!thread || !translation_finish(translation, &thread->proc))
        return;
    struct timeline_event stop = proc_stop(thread, translation->now);
    thread->stop_position = timeline_log_append(translation->log, &stop);
}

static void steal_proc(struct translation *translation, uint64_t proc, uint64_t victim)
{
    struct traced_thread *thread = map_get_pointer(&translation->threads, victim, 0);
    if (!thread || !thread->proc.position || thread->proc.value != proc)
        return;
    thread->stolen = thread->proc;
    release_proc(translation, thread);
}

/* A thread that takes a P reads the clock afterwards, and the thread that lost it may have later
 * events by then. */
static void backdate_theft(struct translation *translation, struct traced_thread *thread)
{
    if (!thread || !thread->stolen.position)
        return;
    vector_cover(&translation->track_times, thread->track);
    uint64_t *time = &translation->track_times.items[thread->track];
    if (translation->now < *time) {
        *time = GREATER(translation->now, thread->stolen.time);
        struct timeline_event stop = proc_stop(thread, *time);
        timeline_log_replace(translation->log, thread->stop_position, &stop);
        timeline_log_set_duration(translation->log, thread->stolen.position,
                                  *time - thread->stolen.time);
    }
    thread->stolen.position = 0;
}

static void acquire_proc(struct translation *translation, struct traced_thread *thread,
                         uint64_t proc)
{
    if (thread && !thread->proc.position)
        thread->proc = translation_log(translation, (struct timeline_event){
                                                        .kind = TIMELINE_PROC_START,
                                                        .track = thread->track,
                                                        .value = proc,
                                                    });
}

/* A goroutine goes by the outermost function of the first whole stack that it shows. */
static void name_goroutine(struct timeline *timeline, uint32_t track, uint32_t stack)
{
    if (!stack || timeline->tracks.items[track].name)
        return;
    const struct stack_node *node = stack_table_node(&timeline->stacks, stack);
    size_t depth = 1;
    for (; node->caller; depth++)
        node = stack_table_node(&timeline->stacks, node->caller);
    if (depth < DEEPEST_WHOLE_STACK)
        timeline->tracks.items[track].name = string_table_intern(
            &timeline->strings, functions_get(timeline->functions, node->function)->name);
}

static void change(struct translation *translation, struct traced_goroutine *goroutine,
                   struct timeline_event state)
{
    translation_finish(translation, &goroutine->state);
    state.track = goroutine->track;
    goroutine->state = translation_log(translation, state);
    if (state.kind != TIMELINE_GO_CREATE && state.kind != TIMELINE_GO_WAKE)
        name_goroutine(translation->timeline, goroutine->track, state.stack);
}

static void declare(struct translation *translation, struct traced_goroutine *goroutine,
                    enum timeline_kind kind, uint32_t stack)
{
    change(translation, goroutine,
           (struct timeline_event){.kind = kind, .stack = stack, .flags = TIMELINE_UNSEEN_ENTRY});
}

static struct traced_goroutine *add_goroutine(struct translation *translation, uint64_t id,
                                              bool preexisting)
{
    struct traced_goroutine *goroutine = xcalloc(1, sizeof *goroutine);
    goroutine->track = add_track(
        translation, (struct track){.kind = TRACK_GOROUTINE, .id = id, .preexisting = preexisting});
    goroutine->first_seen = translation->now;
    map_set_pointer(&translation->goroutines, id, 0, goroutine);
    return goroutine;
}

static void take_status(struct translation *translation, const struct gotrace_event *event)
{
    static const enum timeline_kind kinds[] = {
        [GO_STATUS_RUNNABLE] = TIMELINE_GO_STOP,
        [GO_STATUS_RUNNING] = TIMELINE_GO_START,
        [GO_STATUS_SYSCALL] = TIMELINE_GO_SYSCALL,
        [GO_STATUS_WAITING] = TIMELINE_GO_BLOCK,
    };
    if (map_get(&translation->goroutines, event->args[0], 0))
        return;
    /* This state has held since the start, though the runtime may not declare it until the
     * generation ends. */
    if (event->args[2] != GO_STATUS_RUNNING)
        translation->now = translation->timeline->start;
    struct traced_goroutine *goroutine = add_goroutine(translation, event->args[0], true);
    if (event->args[2] == GO_STATUS_RUNNABLE || event->args[2] == GO_STATUS_WAITING)
        translation->thread = 0;
    declare(translation, goroutine, kinds[event->args[2]],
            translation_stack(translation, gotrace_event_stack(event)));
    goroutine->past = timeline_log_slot(translation->log);
}

static void take_creation(struct translation *translation, const struct gotrace_event *event,
                          struct timeline_event state)
{
    struct traced_goroutine *goroutine = add_goroutine(translation, event->args[0], false);
    name_goroutine(translation->timeline, goroutine->track,
                   translation_stack(translation, event->args[1]));
    state.kind = TIMELINE_GO_CREATE;
    change(translation, goroutine, state);
    if (event->kind == GO_EVENT_CREATE_BLOCKED)
        declare(translation, goroutine, TIMELINE_GO_BLOCK, 0);
    if (event->kind == GO_EVENT_CREATE_SYSCALL) {
        change(translation, goroutine, (struct timeline_event){.kind = TIMELINE_GO_START});
        change(translation, goroutine, (struct timeline_event){.kind = TIMELINE_GO_SYSCALL});
    }
}

static void take_exit(struct translation *translation, const struct gotrace_event *event)
{
    annotations_finish_goroutine(translation, translation->actor);
    change(translation, translation->actor, (struct timeline_event){.kind = TIMELINE_GO_EXIT});
    map_set(&translation->goroutines, event->goroutine, 0, 0);
    free(translation->actor);
    translation->actor = NULL;
}

static void take_state(struct translation *translation, const struct gotrace_event *event)
{
    struct traced_goroutine *goroutine = translation->actor;
    uint32_t actor = goroutine ? goroutine->track : 0;
    struct timeline_event state = {.stack =
                                       translation_stack(translation, gotrace_event_stack(event))};
    switch (event->kind) {
    case GO_EVENT_CREATE:
    case GO_EVENT_CREATE_BLOCKED:
    case GO_EVENT_CREATE_SYSCALL:
        state.other = actor;
        take_creation(translation, event, state);
        return;
    case GO_EVENT_START:
        state.kind = TIMELINE_GO_START;
        goroutine = map_get_pointer(&translation->goroutines, event->args[0], 0);
        break;
    case GO_EVENT_UNBLOCK:
    case GO_EVENT_SWITCH:
    case GO_EVENT_SWITCH_DESTROY:
        state.kind = TIMELINE_GO_WAKE;
        state.other = actor;
        goroutine = map_get_pointer(&translation->goroutines, event->args[0], 0);
        break;
    case GO_EVENT_STOP:
    case GO_EVENT_BLOCK:
        state.kind = event->kind == GO_EVENT_STOP ? TIMELINE_GO_STOP : TIMELINE_GO_BLOCK;
        state.name = translation_string(translation, event->args[0]);
        break;
    case GO_EVENT_SYSCALL_BEGIN:
        state.kind = TIMELINE_GO_SYSCALL;
        break;
    case GO_EVENT_SYSCALL_END:
    case GO_EVENT_SYSCALL_END_BLOCKED:
        state.kind = TIMELINE_GO_SYSCALL_END;
        state.flags = event->kind == GO_EVENT_SYSCALL_END ? 0 : TIMELINE_LOST_PROC;
        break;
    default:
        annotations_take(translation, event);
        return;
    }
    if (!goroutine)
        BUG("the reader let through an event of no goroutine");
    change(translation, goroutine, state);
}

static void take(struct translation *translation, const struct gotrace_event *event)
{
    struct traced_thread *thread = thread_of(translation, event->thread);
    translation->now = GREATER(event->time, thread ? thread->time : translation->timeline->start);
    translation->thread = thread ? thread->track : 0;
    translation->actor = map_get_pointer(&translation->goroutines, event->goroutine, 0);
    if (event->kind != GO_EVENT_STATUS && event->kind != GO_EVENT_STATUS_STACK)
        backdate_theft(translation, thread);
    switch (event->kind) {
    case GO_EVENT_PROC_STATUS:
        if (event->args[1] == GO_PROC_RUNNING ||
            (event->args[1] == GO_PROC_SYSCALL && event->proc == GO_TRACE_NO_PROC))
            acquire_proc(translation, thread, event->args[0]);
        break;
    case GO_EVENT_PROC_START:
        acquire_proc(translation, thread, event->args[0]);
        break;
    case GO_EVENT_PROC_STOP:
        release_proc(translation, thread);
        break;
    case GO_EVENT_PROC_STEAL:
        steal_proc(translation, event->args[0], event->args[2]);
        break;
    case GO_EVENT_DESTROY_SYSCALL:
        take_exit(translation, event);
        release_proc(translation, thread);
        break;
    case GO_EVENT_DESTROY:
        take_exit(translation, event);
        break;
    case GO_EVENT_STATUS:
    case GO_EVENT_STATUS_STACK:
        take_status(translation, event);
        return; /* another thread may have written it, at a time of its own */
    default:
        take_state(translation, event);
        break;
    }
    if (thread)
        thread->time = translation->now;
}

static void finish(struct translation *translation)
{
    translation->actor = NULL;
    translation->thread = 0;
    for (size_t i = 0; i < translation->goroutines.capacity; i++) {
        struct traced_goroutine *goroutine =
            (void *)(uintptr_t)translation->goroutines.entries[i].value;
        if (goroutine) {
            annotations_finish_goroutine(translation, goroutine);
            translation_finish(translation, &goroutine->state);
        }
        free(goroutine);
    }
    for (size_t i = 0; i < translation->threads.capacity; i++) {
        struct traced_thread *thread = (void *)(uintptr_t)translation->threads.entries[i].value;
        if (thread)
            translation_finish(translation, &thread->proc);
        free(thread);
    }
    annotations_finish(translation);
    vector_free(&translation->track_times);
    map_free(&translation->goroutines);
    map_free(&translation->threads);
    map_free(&translation->strings);
    map_free(&translation->stacks);
}

static void enter_generation(struct translation *translation, struct progress_listener progress)
{
    map_free(&translation->strings);
    map_free(&translation->stacks);
    struct cursor file = recording_bytes(translation->timeline->recording);
    if (progress.update)
        progress.update(progress.context, (uint64_t)(translation->generation->bytes.at - file.at),
                        file.left);
}

bool go_trace_translate(struct timeline *timeline, struct progress_listener progress,
                        struct warnings *warnings, struct error *error)
{
    struct gotrace_reader *reader = gotrace_open(timeline->recording, error);
    if (!reader)
        return false;
    struct translation translation = {.timeline = timeline,
                                      .log = timeline_log_new(timeline),
                                      .generation = gotrace_generation(reader)};
    translation.runtime = add_track(&translation, (struct track){.kind = TRACK_RUNTIME});
    translation.past = timeline_log_slot(translation.log);
    uint64_t generation = 0;
    for (struct gotrace_event event; gotrace_next(reader, &event);) {
        if (!generation)
            timeline->start = event.time;
        if (generation != translation.generation->number)
            enter_generation(&translation, progress);
        generation = translation.generation->number;
        take(&translation, &event);
        timeline->end = GREATER(GREATER(timeline->end, event.time), translation.now);
    }
    translation.now = timeline->end;
    finish(&translation);
    return gotrace_close(reader, warnings, error) && timeline_log_seal(translation.log, error);
}
