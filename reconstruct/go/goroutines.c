#include "reconstruct/go/goroutines.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "base/text.h"
#include "reconstruct/go/code/go_statements.h"
#include "reconstruct/go/inference/groups.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/labels.h"
#include "reconstruct/go/modules.h"
#include "reconstruct/go/phases.h"
#include "reconstruct/go/procs.h"

enum {
    MAX_PLUMBING_FRAMES = 6
};

static struct track *track_of(const struct goroutine *goroutine)
{
    return scheduler_track(goroutine->process->scheduler, goroutine->stack.track);
}

static struct goroutine *add_goroutine(struct go_process *process, uint32_t thread_track)
{
    struct scheduler *scheduler = process->scheduler;
    struct goroutine *goroutine = xcalloc(1, sizeof *goroutine);
    goroutine->process = process;
    uint32_t track = goroutine->stack.track = timeline_add_track(
        scheduler->ledger->timeline,
        (struct track){.kind = TRACK_GOROUTINE,
                       .pid = process->pid,
                       .id = process->is_marked ? 0 : ++process->last_id,
                       .process_name = scheduler_track(scheduler, thread_track)->process_name,
                       .identity = CERTAINTY_CERTAIN});
    if (process->is_marked)
        vector_push(&process->nameless, track);
    vector_cover(&scheduler->by_track, track);
    scheduler->by_track.items[track] = goroutine;
    list_append(&process->goroutines, &goroutine->in_process);
    return goroutine;
}

struct goroutine *goroutine_discover(struct go_process *process)
{
    struct goroutine *goroutine = add_goroutine(process, process->scheduler->ledger->thread);
    track_of(goroutine)->preexisting = true;
    track_of(goroutine)->identity = CERTAINTY_GUESSED;
    return goroutine;
}

static void name_after(struct goroutine *goroutine, const struct image *image,
                       const struct go_function *function)
{
    struct scheduler *scheduler = goroutine->process->scheduler;
    uint32_t name = (uint32_t)map_get(&scheduler->start_names, (uintptr_t)function, 0);
    if (!name) {
        name = ledger_string(scheduler->ledger, go_statement_wrapped_name(image, function));
        map_set(&scheduler->start_names, (uintptr_t)function, 0, name);
    }
    track_of(goroutine)->name = name;
    goroutine->is_named_after_wrapper =
        function->is_wrapper &&
        strcmp(string_table_text(&scheduler->ledger->timeline->strings, name), function->name) == 0;
}

/* The go statement is the caller of runtime.newproc, a few frames down. */
static const struct go_function *started_function(struct go_thread *thread)
{
    struct scheduler *scheduler = thread->process->scheduler;
    const struct call_stack *stack = thread->flow->stack;
    const struct image *image = thread->module->image;
    uint64_t site = 0;
    for (size_t i = stack->frames.count; i-- > 0 && stack->frames.count - i < MAX_PLUMBING_FRAMES;)
        if (scheduler_role(scheduler, stack->frames.items[i].function) == ROLE_GO_STATEMENT)
            site = stack->frames.items[i].resume;
    if (!site)
        return NULL;
    site -= thread->module->bias;
    const void *known = map_get_pointer(&scheduler->started_functions, (uintptr_t)image, site);
    if (!known) {
        known = go_statement_target(image, site);
        map_set_pointer(&scheduler->started_functions, (uintptr_t)image, site,
                        known ? known : scheduler);
    }
    return known == scheduler ? NULL : known;
}

uint32_t goroutine_acting_stack(const struct go_thread *thread, uint64_t address)
{
    struct scheduler *scheduler = thread->process->scheduler;
    const struct stack_table *stacks = &scheduler->ledger->timeline->stacks;
    struct goroutine *actor = go_thread_actor(thread);
    uint32_t whole = actor ? call_stack_intern(scheduler->ledger, &actor->stack, address) : 0;
    uint32_t stack = whole;
    for (size_t i = 0; stack && i < MAX_PLUMBING_FRAMES;
         i++, stack = stack_table_node(stacks, stack)->caller)
        if (scheduler_role(scheduler, stack_table_node(stacks, stack)->function) ==
            ROLE_SYSTEM_STACK)
            return stack_table_node(stacks, stack)->caller;
    return whole;
}

struct goroutine *goroutine_create(struct go_thread *thread)
{
    struct go_process *process = thread->process;
    struct goroutine *goroutine = add_goroutine(process, thread->flow->track);
    goroutine->is_new = true;
    goroutine->origin = thread->module;
    const struct go_function *function = started_function(thread);
    if (function) {
        goroutine->entry = function->start + thread->module->bias;
        name_after(goroutine, thread->module->image, function);
    }
    map_add(&process->unstarted, goroutine->entry, 0, 1);
    struct goroutine *actor = go_thread_actor(thread);
    goroutine_change(goroutine, GOROUTINE_RUNNABLE,
                     (struct timeline_event){.kind = TIMELINE_GO_CREATE,
                                             .other = actor ? actor->stack.track : 0,
                                             .stack = goroutine_acting_stack(thread, 0),
                                             .certainty = thread->module->marking ? CERTAINTY_EXACT
                                                          : function ? CERTAINTY_CERTAIN
                                                                     : CERTAINTY_GUESSED});
    if (actor &&
        !track_belongs_to_runtime(process->scheduler->ledger->timeline, track_of(goroutine)))
        labels_set(goroutine, actor->stack.labels);
    return goroutine;
}

void goroutine_identify(struct goroutine *goroutine, uint64_t id, enum certainty certainty)
{
    struct go_process *process = goroutine->process;
    track_of(goroutine)->id = id;
    track_of(goroutine)->identity = certainty;
    process->last_id = GREATER(process->last_id, id);
    map_set_pointer(&process->by_id, id, 0, goroutine);
    if (process->nameless.count && *vector_last(&process->nameless) == goroutine->stack.track)
        process->nameless.count--;
}

static void end_state(struct goroutine *goroutine, uint64_t time)
{
    if (goroutine->state_position)
        timeline_log_set_duration(goroutine->process->scheduler->ledger->log,
                                  goroutine->state_position, time - goroutine->since);
    goroutine->since = time;
}

void goroutine_change(struct goroutine *goroutine, enum goroutine_state state,
                      struct timeline_event event)
{
    struct ledger *ledger = goroutine->process->scheduler->ledger;
    event.time = GREATER(ledger->now, goroutine->since);
    event.track = goroutine->stack.track;
    event.thread = goroutine->thread ? goroutine->thread->flow->track : ledger->thread;
    event.value = goroutine->stack.instructions;
    end_state(goroutine, event.time);
    goroutine->state = state;
    goroutine->state_position = timeline_log_append(ledger->log, &event);
}

void goroutine_wake_at(struct goroutine *goroutine, uint64_t position, struct timeline_event wake)
{
    wake.kind = TIMELINE_GO_WAKE;
    if (position < goroutine->state_position || wake.time < goroutine->since) {
        goroutine_change(goroutine, GOROUTINE_RUNNABLE, wake);
        return;
    }
    wake.track = goroutine->stack.track;
    wake.value = goroutine->stack.instructions;
    end_state(goroutine, wake.time);
    goroutine->state = GOROUTINE_RUNNABLE;
    goroutine->state_position = position;
    timeline_log_replace(goroutine->process->scheduler->ledger->log, position, &wake);
}

void goroutine_start(struct goroutine *goroutine, struct go_thread *thread,
                     struct timeline_event event)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    if (goroutine->state == GOROUTINE_WAITING)
        goroutine_change(
            goroutine, GOROUTINE_RUNNABLE,
            (struct timeline_event){.kind = TIMELINE_GO_WAKE, .certainty = event.certainty});
    /* Threads' clocks only roughly agree, and a goroutine's may not step back. */
    ledger->now = thread->flow->now = GREATER(ledger->now, goroutine->since);
    groups_remove(goroutine);
    procs_acquire(thread);
    thread->goroutine = goroutine;
    goroutine->thread = thread;
    goroutine->is_stale = false;
    event.kind = TIMELINE_GO_START;
    goroutine_change(goroutine, GOROUTINE_RUNNING, event);
    if (event.certainty == CERTAINTY_GUESSED)
        call_stack_note_guess(ledger, &goroutine->stack);
    if (thread->process->has_unmarked_code)
        track_of(goroutine)->identity = GREATER(track_of(goroutine)->identity, event.certainty);
}

void goroutine_detach(struct goroutine *goroutine)
{
    struct go_thread *thread = goroutine->thread;
    if (!thread)
        return;
    thread->flow->stack = &thread->flow->own;
    thread->previous = goroutine->stack.track;
    thread->goroutine = NULL;
    goroutine->thread = NULL;
}

void goroutine_lose(struct goroutine *goroutine)
{
    struct go_thread *thread = goroutine->thread;
    if (thread)
        goroutine->since = GREATER(goroutine->since, thread->flow->now);
    labels_set(goroutine, 0);
    goroutine_change(goroutine, GOROUTINE_UNSEEN,
                     (struct timeline_event){.kind = TIMELINE_GO_UNSEEN});
    if (thread) {
        thread->flow->now = goroutine->since;
        thread->is_lost = true;
    }
    goroutine_detach(goroutine);
    groups_remove(goroutine);
    list_prepend(&goroutine->process->unseen, &goroutine->in_group);
}

void goroutine_begin_stack(struct goroutine *goroutine, const struct flow_event *landing)
{
    struct go_process *process = goroutine->process;
    struct ledger *ledger = process->scheduler->ledger;
    const struct loaded_module *module = modules_meet(process, landing->to);
    const struct go_function *function =
        module ? go_image_function_at(image_go(module->image), landing->to - module->bias) : NULL;
    if (function)
        name_after(goroutine, module->image, function);
    goroutine->is_new = false;
    goroutine->entry = landing->to;
    map_add(&process->living, landing->to, 0, 1);

    /* The runtime makes it look as if goexit had called it. */
    const struct loaded_module *origin =
        goroutine->origin ? goroutine->origin : goroutine->thread->module;
    const struct symbol *symbol = symbols_at(origin->image, origin->goexit);
    if (symbol)
        call_stack_push(ledger, &goroutine->stack,
                        functions_of_symbol(ledger->timeline->functions, origin->image, symbol), 0,
                        0);
    uint64_t instruction_size = image_machine(origin->image) == MACHINE_ARM64 ? 4 : 1;
    call_stack_push(ledger, &goroutine->stack, landing->to_function,
                    origin->goexit + origin->bias + instruction_size, 0);
}

void goroutine_name_from_stack(struct goroutine *goroutine)
{
    struct ledger *ledger = goroutine->process->scheduler->ledger;
    const struct call_stack *stack = &goroutine->stack;
    if (!goroutine->is_named_after_wrapper || stack->frames.count < 3 || stack->levels.count)
        return;
    /* Above goexit and the wrapper. */
    const char *name =
        functions_get(ledger->timeline->functions, stack->frames.items[2].function)->name;
    if (!text_starts_with(name, "runtime.")) {
        track_of(goroutine)->name = ledger_string(ledger, name);
        goroutine->is_named_after_wrapper = false;
    }
}

void goroutine_lose_at_first_gap(struct goroutine *goroutine)
{
    struct go_process *process = goroutine->process;
    size_t earlier = COUNT_UP_TO(&process->gaps, slot.position, goroutine->state_position);
    if (goroutine->state != GOROUTINE_RUNNABLE || earlier == process->gaps.count)
        return;
    struct past_gap *gap = &process->gaps.items[earlier];
    struct timeline_event event = {.kind = TIMELINE_GO_UNSEEN,
                                   .time = GREATER(gap->time, goroutine->since),
                                   .track = goroutine->stack.track,
                                   .value = goroutine->stack.instructions};
    end_state(goroutine, event.time);
    goroutine->state_position =
        timeline_log_insert(process->scheduler->ledger->log, &gap->slot, &event);
    goroutine->state = GOROUTINE_UNSEEN;
    groups_remove(goroutine);
    list_prepend(&process->unseen, &goroutine->in_group);
}

void goroutine_free(struct goroutine *goroutine, bool has_exited)
{
    struct go_process *process = goroutine->process;
    struct ledger *ledger = process->scheduler->ledger;
    phases_end_assist(goroutine);
    call_stack_finish(ledger, &goroutine->stack);
    labels_set(goroutine, 0);
    if (has_exited) {
        goroutine_change(goroutine, GOROUTINE_UNSEEN,
                         (struct timeline_event){.kind = TIMELINE_GO_EXIT});
    } else {
        goroutine_lose_at_first_gap(goroutine);
        end_state(goroutine, GREATER(ledger->now, goroutine->since));
    }
    goroutine_detach(goroutine);
    if (goroutine->token)
        queues_drop(process, goroutine->token);
    groups_remove(goroutine);
    list_remove(&goroutine->in_process);
    uint64_t twins = goroutine->is_new ? 0 : map_get(&process->living, goroutine->entry, 0);
    if (twins)
        map_set(&process->living, goroutine->entry, 0, twins - 1);
    if (map_get_pointer(&process->by_id, track_of(goroutine)->id, 0) == goroutine)
        map_set(&process->by_id, track_of(goroutine)->id, 0, 0);
    process->scheduler->by_track.items[goroutine->stack.track] = NULL;
    free(goroutine);
}

void goroutines_await_ids(struct go_process *process)
{
    const struct timeline *timeline = process->scheduler->ledger->timeline;
    for (uint32_t i = process->first_track; i < timeline->tracks.count; i++) {
        struct track *track = &timeline->tracks.items[i];
        if (track->kind == TRACK_GOROUTINE && track->pid == process->pid) {
            track->id = 0;
            vector_push(&process->nameless, i);
        }
    }
    process->last_id = 0;
}

void goroutines_name_the_rest(struct go_process *process)
{
    VECTOR_EACH (nameless, &process->nameless) {
        struct track *track = scheduler_track(process->scheduler, *nameless);
        if (!track->id) {
            track->id = ++process->last_id;
            track->identity = CERTAINTY_GUESSED;
        }
    }
    vector_free(&process->nameless);
}
