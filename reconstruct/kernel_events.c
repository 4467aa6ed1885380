#include "reconstruct/kernel_events.h"

#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "decode/schedule.h"
#include "decode/sideband.h"
#include "reconstruct/store/timeline_log.h"

/* An event that lasts until another ends it. */
struct lasting {
    bool is_open;
    struct timeline_event event;
    uint64_t position; /* 0 until the timeline has started */
};

struct thread {
    struct lasting state, call;
};

struct kernel_events {
    struct timeline *timeline;
    struct timeline_log *log; /* NULL until it is needed */
    bool adds_tracks, has_started, has_inferred;
    VECTOR(struct thread) threads; /* by track */
};

static uint64_t append(struct kernel_events *events, const struct timeline_event *event)
{
    if (!events->log)
        events->log = timeline_log_new(events->timeline);
    return timeline_log_append(events->log, event);
}

static void begin(struct kernel_events *events, struct lasting *lasting,
                  struct timeline_event event)
{
    *lasting = (struct lasting){true, event, events->has_started ? append(events, &event) : 0};
}

static void end(struct kernel_events *events, struct lasting *lasting, uint64_t time)
{
    if (lasting->is_open && lasting->position)
        timeline_log_set_duration(events->log, lasting->position, time - lasting->event.time);
    lasting->is_open = false;
}

/* `result` is NULL if the call was not seen to return. Its beginning gets the result too, for sinks
 * that describe a range as they open it. */
static void end_call(struct kernel_events *events, struct lasting *call, uint64_t time,
                     const int64_t *result)
{
    bool is_logged = call->is_open && call->position;
    call->is_open = false;
    if (!is_logged)
        return;
    struct timeline_event event = call->event;
    event.duration = time - event.time;
    event.value = result ? (uint64_t)*result : 0;
    event.certainty = result ? CERTAINTY_EXACT : CERTAINTY_GUESSED;
    timeline_log_replace(events->log, call->position, &event);
    event.kind = TIMELINE_RANGE_END;
    event.time = time;
    append(events, &event);
}

/* A snapshot's sideband can reach back much further than its trace. Only the outcome is kept. */
static void start(struct kernel_events *events)
{
    events->has_started = true;
    VECTOR_EACH (thread, &events->threads) {
        if (thread->state.event.detail == THREAD_EXITED)
            continue;
        thread->state.event.time = thread->call.event.time = events->timeline->start;
        thread->state.event.other = 0;
        if (thread->state.is_open)
            begin(events, &thread->state, thread->state.event);
        if (thread->call.is_open)
            begin(events, &thread->call, thread->call.event);
    }
}

/* 0 for the idle task, and for a thread that only shared a CPU with the traced ones. */
static uint32_t track_of(struct kernel_events *events, int32_t tid)
{
    struct timeline *timeline = events->timeline;
    if (tid <= 0)
        return 0;
    uint32_t track = (uint32_t)map_get(&timeline->thread_tracks, (uint32_t)tid, 0);
    if (!track && events->adds_tracks && recording_has_thread(timeline->recording, tid))
        track =
            timeline_thread_track(timeline, recording_thread_pid(timeline->recording, tid), tid);
    vector_cover(&events->threads, track);
    return track;
}

static bool is_in_state(const struct kernel_events *events, uint32_t track, enum thread_state state)
{
    const struct lasting *now = &events->threads.items[track].state;
    return now->is_open && now->event.detail == state;
}

static void set_state(struct kernel_events *events, uint32_t track, enum thread_state state,
                      uint64_t time, uint32_t waker)
{
    if (is_in_state(events, track, state))
        return;
    struct lasting *now = &events->threads.items[track].state;
    end(events, now, time);
    begin(events, now,
          (struct timeline_event){.time = time,
                                  .kind = TIMELINE_THREAD_STATE,
                                  .detail = state,
                                  .track = track,
                                  .thread = track,
                                  .other = waker});
}

/* A thread can be woken before it is quite off its CPU; that changes nothing. */
static void wake(struct kernel_events *events, const struct sideband_event *event, uint32_t waker)
{
    uint32_t track = track_of(events, event->woken_tid);
    if (track && !is_in_state(events, track, THREAD_RUNNING) &&
        !is_in_state(events, track, THREAD_PREEMPTED))
        set_state(events, track, THREAD_WOKEN, event->time, waker);
}

static void enter_call(struct kernel_events *events, const struct sideband_event *event,
                       uint32_t track)
{
    struct lasting *call = &events->threads.items[track].call;
    uint32_t name = string_table_intern(&events->timeline->strings, event->syscall);
    end_call(events, call, event->time, NULL);
    begin(events, call,
          (struct timeline_event){.time = event->time,
                                  .kind = TIMELINE_RANGE_BEGIN,
                                  .detail = RANGE_SYSCALL,
                                  .track = track,
                                  .thread = track,
                                  .name = name});
}

static void visit(void *context, const struct sideband_event *event)
{
    struct kernel_events *events = context;
    if (event->time > events->timeline->end)
        return;
    if (!events->has_started && event->time >= events->timeline->start)
        start(events);
    uint32_t track = track_of(events, event->tid);
    if (event->kind == SIDEBAND_WAKEUP)
        wake(events, event, event->by_interrupt ? 0 : track);
    if (!track)
        return;
    struct thread *thread = &events->threads.items[track];
    bool has_exited = is_in_state(events, track, THREAD_EXITED);
    if (event->kind == SIDEBAND_THREAD_EXIT) {
        end_call(events, &thread->call, event->time, NULL);
        if (thread->state.is_open)
            set_state(events, track, THREAD_EXITED, event->time, 0);
    } else if (event->kind == SIDEBAND_SWITCH_OUT) {
        if (!has_exited)
            set_state(events, track, event->preempted ? THREAD_PREEMPTED : THREAD_SLEEPING,
                      event->time, 0);
    } else if (event->kind == SIDEBAND_SWITCH_IN || (thread->state.is_open && !has_exited)) {
        /* With sched_switch alone, a thread's return to a CPU shows only in what it does there. */
        events->has_inferred |=
            event->kind != SIDEBAND_SWITCH_IN && !is_in_state(events, track, THREAD_RUNNING);
        set_state(events, track, THREAD_RUNNING, event->time, 0);
    }
    if (event->kind == SIDEBAND_SYSCALL_ENTER)
        enter_call(events, event, track);
    else if (event->kind == SIDEBAND_SYSCALL_EXIT)
        end_call(events, &thread->call, event->time, &event->result);
}

bool kernel_events_cover(const struct recording *recording)
{
    bool has_switches = false;
    VECTOR_EACH (stream, &recording->streams)
        has_switches |= schedule_count_switches(recording->schedule, stream->cpu) > 1;
    return recording->shares_kernel_clock && (recording->has_kernel_events || has_switches);
}

bool kernel_events_add(struct timeline *timeline, struct error *error)
{
    const struct recording *recording = timeline->recording;
    if (!recording->shares_kernel_clock)
        return true;
    struct kernel_events events = {
        .timeline = timeline,
        .adds_tracks =
            recording->has_kernel_events || recording_content(recording) == CONTENT_SAMPLES,
    };
    (recording->has_kernel_events ? sideband_each : sideband_each_but_samples)(recording, visit,
                                                                               &events);
    if (!events.has_started)
        start(&events);
    VECTOR_EACH (thread, &events.threads) {
        end_call(&events, &thread->call, timeline->end, NULL);
        if (thread->state.event.detail != THREAD_EXITED)
            end(&events, &thread->state, timeline->end);
    }
    if (events.has_inferred && !perfdata_has_switch_records(recording->perfdata))
        timeline_add_caveat(
            timeline, "some returns to a CPU are shown late: record with perf's --switch-events");
    vector_free(&events.threads);
    return !events.log || timeline_log_seal(events.log, error);
}
