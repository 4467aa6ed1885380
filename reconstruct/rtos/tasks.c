#include "reconstruct/rtos/tasks.h"

#include "base/memory.h"
#include "reconstruct/rtos/kernels.h"

#include <inttypes.h>

#define UNSEEN_START_CAVEAT                                                                        \
    "tasks began before the trace: any that run the same function are shown as one"

enum {
    MAX_TASKS =
        256, /* that can be resumed; with the wrong firmware, there would be no end of new ones */
    MAX_RETURNS = 32,
};

/* Where flow returns to from frames that are already open, the innermost first. */
struct coming_returns {
    uint64_t to[MAX_RETURNS];
    size_t count;
};

struct fit {
    bool conflicts;
    bool is_whole;   /* every known frame is confirmed */
    bool is_shallow; /* but flow returns from the outermost, so other tasks can share them all */
    size_t confirmed;
};

static struct track *track_of(const struct tasks *tasks, const struct task *task)
{
    return &tasks->ledger->timeline->tracks.items[task->stack.track];
}

static void end_state(struct ledger *ledger, const struct task *task)
{
    if (task->state_position)
        timeline_log_set_duration(ledger->log, task->state_position,
                                  ledger->now - task->state_start);
}

static void log_state(struct ledger *ledger, struct task *task, struct timeline_event event)
{
    end_state(ledger, task);
    event.track = task->stack.track;
    event.value = task->stack.instructions;
    task->state_position = ledger_log(ledger, event);
    task->state_start = ledger->now;
}

/* By its outermost frame, which a later return can replace with one further out. */
static void note_function(const struct tasks *tasks, struct task *task)
{
    VECTOR_EACH (frame, &task->stack.frames) {
        if (task->is_named || frame->flags & FRAME_EXCEPTION)
            break;
        task->function = frame->function;
        if (!kernel_is_task_wrapper(tasks->ledger->timeline->functions, frame->function))
            break;
    }
}

static void retire(struct tasks *tasks, struct task *task)
{
    struct ledger *ledger = tasks->ledger;
    note_function(tasks, task);
    const char *function = functions_get(ledger->timeline->functions, task->function)->name;
    char *name = xasprintf("T%" PRIu64 "%s%s", track_of(tasks, task)->id, task->function ? " " : "",
                           task->function ? function : "");
    track_of(tasks, task)->name = ledger_string(ledger, name);
    free(name);
    call_stack_finish(ledger, &task->stack);
    end_state(ledger, task);
    free(task);
}

static void run(struct tasks *tasks, struct task *task, enum certainty certainty)
{
    struct track *track = track_of(tasks, task);
    track->identity = GREATER(track->identity, certainty);
    log_state(tasks->ledger, task,
              (struct timeline_event){.kind = TIMELINE_GO_START, .certainty = certainty});
    tasks->has_guessed |= certainty == CERTAINTY_GUESSED;
    if (certainty == CERTAINTY_GUESSED)
        call_stack_note_guess(tasks->ledger, &task->stack);
    task->resume = 0;
    tasks->running = task;
    tasks->core->stack = &task->stack;
}

void tasks_start(struct tasks *tasks, bool is_new, uint32_t address)
{
    if (tasks->all.count == MAX_TASKS) {
        size_t oldest = 0;
        for (size_t i = 1; i < tasks->all.count; i++)
            if (tasks->all.items[i]->left_at < tasks->all.items[oldest]->left_at)
                oldest = i;
        retire(tasks, tasks->all.items[oldest]);
        vector_remove(&tasks->all, oldest);
    }
    struct task *task = xcalloc(1, sizeof *task);
    enum certainty certainty = address ? CERTAINTY_EXACT : CERTAINTY_CERTAIN;
    task->address = address;
    task->stack.track =
        timeline_add_track(tasks->ledger->timeline, (struct track){.kind = TRACK_TASK,
                                                                   .id = ++*tasks->last_id,
                                                                   .identity = certainty,
                                                                   .preexisting = !is_new});
    vector_push(&tasks->all, task);
    if (is_new)
        log_state(tasks->ledger, task, (struct timeline_event){.kind = TIMELINE_GO_CREATE});
    run(tasks, task, certainty);
}

void tasks_suspend(struct tasks *tasks, uint64_t resume, bool was_preempted)
{
    struct ledger *ledger = tasks->ledger;
    struct task *task = tasks->running;
    note_function(tasks, task);
    if (!resume)
        call_stack_finish(ledger, &task->stack);
    task->resume = resume;
    task->is_interrupted = false;
    task->was_preempted = was_preempted;
    task->left_at = ++tasks->switches;
    log_state(ledger, task,
              (struct timeline_event){
                  .kind = was_preempted ? TIMELINE_GO_STOP : TIMELINE_GO_BLOCK,
                  .name = ledger_string(ledger, was_preempted ? "preempted" : "switched out"),
                  .stack = call_stack_intern(ledger, &task->stack, resume)});
    tasks->running = NULL;
    tasks->core->stack = &tasks->core->own;
}

/* Reads on until the next switch. Folded calls and exceptions are balanced, so they change nothing.
 */
static struct coming_returns look_ahead(struct tasks *tasks)
{
    const struct functions *functions = tasks->ledger->timeline->functions;
    struct lookahead ahead = threads_look_ahead(tasks->threads, tasks->core);
    struct coming_returns returns = {0};
    size_t calls = 0, exceptions = 0;
    uint64_t last_resume = 0;
    for (const struct flow_event *event;
         returns.count < MAX_RETURNS && (event = lookahead_next(&ahead));) {
        if (event->kind == FLOW_GAP || kernel_switch_entered(functions, event))
            break;
        if (event->kind == FLOW_EXCEPTION) {
            if (strcmp(functions_get(functions, event->to_function)->name, "[PendSV]") == 0)
                break;
            exceptions++;
            last_resume = event->from;
        } else if (event->kind == FLOW_EXCEPTION_RETURN ||
                   (event->kind == FLOW_ON && exceptions && event->to == last_resume)) {
            if (!exceptions--)
                break;
        } else if (event->kind == FLOW_CALL && !exceptions) {
            calls += !(event->flags & FLOW_NO_FRAME);
        } else if (event->kind == FLOW_RETURN && !exceptions && calls) {
            calls--;
        } else if (event->kind == FLOW_RETURN && !exceptions && event->to) {
            returns.to[returns.count++] = event->to;
        }
    }
    return returns;
}

static struct fit fit_of(const struct task *task, const struct coming_returns *returns)
{
    struct fit fit = {0};
    const struct call_stack *stack = &task->stack;
    size_t depth = stack->frames.count;
    for (; depth > call_stack_base(stack) && stack->frames.items[depth - 1].resume; depth--) {
        if (fit.confirmed == returns->count)
            return fit;
        if (stack->frames.items[depth - 1].resume != returns->to[fit.confirmed])
            return (struct fit){.conflicts = true};
        fit.confirmed++;
    }
    fit.is_whole = true;
    fit.is_shallow = returns->count > fit.confirmed;
    return fit;
}

void tasks_resume(struct tasks *tasks, const struct flow_event *event)
{
    struct ledger *ledger = tasks->ledger;
    call_stack_finish(ledger, &tasks->core->own);
    struct coming_returns returns = look_ahead(tasks);
    struct task *best = NULL, *doubted = NULL;
    struct fit best_fit = {0};
    size_t fitting = 0;
    uint32_t address =
        task_writes_nearest(tasks->writes, tasks->core->run->span, event->instructions);
    const struct task *named = NULL;
    VECTOR_EACH (entry, &tasks->all)
        named = address && (*entry)->address == address ? *entry : named;
    /* A write that the flow contradicts belongs to another switch, or its task has been replaced.
     */
    if (named && (named->resume != event->to || fit_of(named, &returns).conflicts)) {
        named = NULL;
        address = 0;
    }
    VECTOR_EACH (entry, &tasks->all) {
        struct task *task = *entry;
        struct fit fit =
            task->resume == event->to ? fit_of(task, &returns) : (struct fit){.conflicts = true};
        if (task->resume == event->to && !address && tasks->has_guessed)
            doubted = task;
        if (fit.conflicts || (address && task != named && (named || task->address)))
            continue;
        fitting++;
        /* Schedulers take equals in turn. */
        if (!best || fit.confirmed > best_fit.confirmed ||
            (fit.confirmed == best_fit.confirmed && task->left_at < best->left_at)) {
            best = task;
            best_fit = fit;
        }
    }
    /* A task whose frames do not fit after a guess has been given another's. It is no new task. */
    if (!best && doubted) {
        call_stack_note_guess(ledger, &doubted->stack);
        call_stack_finish(ledger, &doubted->stack);
        best = doubted;
    }
    if (best) {
        if (track_of(tasks, best)->preexisting && !named)
            timeline_add_caveat(ledger->timeline, UNSEEN_START_CAVEAT);
        if (!best->was_preempted)
            log_state(ledger, best, (struct timeline_event){.kind = TIMELINE_GO_WAKE});
        bool is_certain =
            fitting == 1 && ((best_fit.is_whole && !best_fit.is_shallow) || best->was_preempted);
        best->address = address && is_certain ? address : best->address;
        run(tasks, best,
            named        ? CERTAINTY_EXACT
            : is_certain ? CERTAINTY_CERTAIN
                         : CERTAINTY_GUESSED);
    } else {
        tasks_start(tasks, event->flags & FLOW_TO_ENTRY, address);
        if (event->flags & FLOW_TO_ENTRY &&
            !kernel_is_task_wrapper(ledger->timeline->functions, event->to_function))
            tasks_name(tasks, event->to_function);
    }
    if (!call_stack_top(tasks->core->stack)) {
        struct flow_event arrival = *event;
        arrival.kind = FLOW_ON;
        unwind_apply(ledger, tasks->core->stack, &arrival);
    }
}

void tasks_set_interrupted(struct tasks *tasks, bool is_interrupted)
{
    struct task *task = tasks->running;
    if (!task || task->is_interrupted == is_interrupted)
        return;
    task->is_interrupted = is_interrupted;
    log_state(tasks->ledger, task,
              (struct timeline_event){.kind = is_interrupted ? TIMELINE_GO_SYSCALL
                                                             : TIMELINE_GO_SYSCALL_END,
                                      .flags = is_interrupted ? TIMELINE_INTERRUPTED : 0});
}

void tasks_name(struct tasks *tasks, uint32_t function)
{
    if (tasks->running) {
        tasks->running->function = function;
        tasks->running->is_named = true;
    }
}

void tasks_doubt(struct tasks *tasks)
{
    if (tasks->running)
        track_of(tasks, tasks->running)->identity = CERTAINTY_GUESSED;
}

void tasks_finish(struct tasks *tasks)
{
    tasks->ledger->now = tasks->core->now;
    tasks->ledger->thread = tasks->core->track;
    tasks->ledger->pid = tasks->core->pid;
    tasks->ledger->cpu = tasks->core->cpu;
    VECTOR_EACH (task, &tasks->all)
        retire(tasks, *task);
    vector_free(&tasks->all);
    tasks->core->stack = &tasks->core->own;
}
