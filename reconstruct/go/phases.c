#include "reconstruct/go/phases.h"

#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/go/callers.h"
#include "reconstruct/go/procs.h"

#define MARK_TERMINATION "GC mark termination"
#define ASSIST "GC mark assist"

enum {
    MAX_CALLER_DEPTH = 12
};

/* The runtime passes the reason as a constant, so its caller tells it. */
static const char *pause_reason(const struct go_thread *thread, uint64_t address)
{
    static const struct {
        const char *caller, *reason;
    } reasons[] = {
        {"runtime.gcStart", "GC sweep termination"},
        {"runtime.gcMarkDone", MARK_TERMINATION},
        {"runtime.ReadMemStats", "read mem stats"},
        {"runtime.GOMAXPROCS", "GOMAXPROCS"},
        {"runtime.SetDefaultGOMAXPROCS", "GOMAXPROCS"},
        {"runtime.updateMaxProcsGoroutine", "GOMAXPROCS"},
        {"runtime.StartTrace", "start trace"},
        {"runtime.StopTrace", "stop trace"},
        {"runtime.Stack", "all goroutines stack trace"},
        {"runtime.goroutineProfile", "goroutine profile"},
        {"runtime/debug.WriteHeapDump", "write heap dump"},
        {"syscall.runtime_doAllThreadsSyscall", "AllThreadsSyscall"},
    };
    struct caller_walk walk = callers_walk(thread->process, thread->flow->stack, address);
    const struct caller *caller;
    for (size_t i = 0; i < MAX_CALLER_DEPTH && (caller = callers_next(&walk)); i++)
        for (size_t j = 0; j < COUNT_OF(reasons); j++)
            if (text_starts_with(caller->name, reasons[j].caller))
                return reasons[j].reason;
    return "unknown";
}

static struct timeline_event range_event(struct go_process *process, enum range_kind kind,
                                         const struct goroutine *actor)
{
    struct ledger *ledger = process->scheduler->ledger;
    if (!process->runtime_track)
        process->runtime_track = timeline_add_track(
            ledger->timeline,
            (struct track){.kind = TRACK_RUNTIME,
                           .pid = process->pid,
                           .process_name =
                               scheduler_track(process->scheduler, ledger->thread)->process_name});
    process->runtime_time = GREATER(process->runtime_time, ledger->now);
    return (struct timeline_event){.time = process->runtime_time,
                                   .track = process->runtime_track,
                                   .thread = ledger->thread,
                                   .other = actor ? actor->stack.track : 0,
                                   .detail = kind};
}

static void end_range(struct go_process *process, struct open_range *range, enum range_kind kind,
                      const struct goroutine *actor)
{
    if (!range->position)
        return;
    struct timeline_log *log = process->scheduler->ledger->log;
    struct timeline_event event = range_event(process, kind, actor);
    event.kind = TIMELINE_RANGE_END;
    event.name = range->name;
    event.duration = event.time - range->start;
    timeline_log_set_duration(log, range->position, event.duration);
    timeline_log_append(log, &event);
    range->position = 0;
}

static void begin_range(struct go_thread *thread, struct open_range *range, enum range_kind kind,
                        const char *name)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    struct goroutine *actor = go_thread_actor(thread);
    end_range(thread->process, range, kind, actor);
    struct timeline_event event = range_event(thread->process, kind, actor);
    event.kind = TIMELINE_RANGE_BEGIN;
    event.name = ledger_string(ledger, name);
    event.stack = actor ? call_stack_intern(ledger, &actor->stack, 0) : 0;
    *range = (struct open_range){event.time, timeline_log_append(ledger->log, &event), event.name};
}

void phases_begin_cycle(struct go_thread *thread)
{
    begin_range(thread, &thread->process->cycle, RANGE_GC, "GC");
}

void phases_stop_world(struct go_thread *thread, uint64_t address)
{
    begin_range(thread, &thread->process->pause, RANGE_STOP_THE_WORLD,
                pause_reason(thread, address));
    while (procs_retake(thread->process))
        continue;
}

void phases_start_world(struct go_thread *thread)
{
    struct go_process *process = thread->process;
    const struct functions *functions = process->scheduler->ledger->timeline->functions;
    /* Mark termination can also give up, restart the world, and go on marking. */
    const struct frame *top = call_stack_top(thread->flow->stack);
    if (top && strstr(functions_get(functions, top->function)->name, ".gcMarkTermination"))
        end_range(process, &process->cycle, RANGE_GC, go_thread_actor(thread));
    end_range(process, &process->pause, RANGE_STOP_THE_WORLD, go_thread_actor(thread));
}

static uint64_t log_assist(struct goroutine *goroutine, enum timeline_kind kind, uint64_t duration)
{
    struct ledger *ledger = goroutine->process->scheduler->ledger;
    return ledger_log(ledger, (struct timeline_event){.kind = kind,
                                                      .detail = RANGE_ASSIST,
                                                      .duration = duration,
                                                      .track = goroutine->stack.track,
                                                      .name = ledger_string(ledger, ASSIST)});
}

void phases_begin_assist(struct goroutine *goroutine)
{
    if (goroutine->assist_position)
        return;
    goroutine->assist_start = goroutine->process->scheduler->ledger->now;
    goroutine->assist_position = log_assist(goroutine, TIMELINE_RANGE_BEGIN, 0);
}

void phases_end_assist(struct goroutine *goroutine)
{
    struct ledger *ledger = goroutine->process->scheduler->ledger;
    if (!goroutine->assist_position)
        return;
    uint64_t duration = ledger->now - goroutine->assist_start;
    timeline_log_set_duration(ledger->log, goroutine->assist_position, duration);
    log_assist(goroutine, TIMELINE_RANGE_END, duration);
    goroutine->assist_position = 0;
}

void phases_finish(struct go_process *process)
{
    end_range(process, &process->pause, RANGE_STOP_THE_WORLD, NULL);
    end_range(process, &process->cycle, RANGE_GC, NULL);
}
