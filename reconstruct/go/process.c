#include "reconstruct/go/process.h"

#include "base/memory.h"
#include "base/text.h"
#include "image/go/go_image.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/modules.h"
#include "reconstruct/go/phases.h"
#include "reconstruct/go/procs.h"

/* From this share of guessed links on, the summary suggests marking. */
enum {
    MUCH_GUESSED_PERCENT = 5
};

struct go_thread *process_thread_of(struct scheduler *scheduler, struct flow_thread *flow)
{
    if (flow->model_state)
        return flow->model_state;
    struct go_process *process =
        map_get_pointer(&scheduler->process_of_pid, (uint32_t)flow->pid, 0);
    if (!process) {
        process = xcalloc(1, sizeof *process);
        process->scheduler = scheduler;
        process->pid = flow->pid;
        process->first_track = (uint32_t)scheduler->ledger->timeline->tracks.count;
        map_set_pointer(&scheduler->process_of_pid, (uint32_t)flow->pid, 0, process);
        vector_push(&scheduler->processes, process);
    }
    struct go_thread *thread = flow->model_state = xcalloc(1, sizeof *thread);
    thread->flow = flow;
    thread->process = process;
    thread->is_lost = true;
    vector_push(&process->threads, thread);
    return thread;
}

bool process_meet_go(struct go_thread *thread, uint32_t function, uint64_t address)
{
    const struct loaded_module *module = modules_of_function(thread->process, function);
    /* A marked binary's stubs are in no function. */
    if (!module)
        module = modules_meet(thread->process, address);
    if (module && module->is_followed)
        thread->module = module;
    return thread->module != NULL;
}

/* A goroutine that was woken, and never ran, is known by its id alone. */
static void log_early_wakes(struct go_process *process)
{
    for (struct link *link = process->tokens.first; link; link = link->next) {
        struct token *token = LIST_OWNER(link, struct token, in_process);
        if (!token->id || map_get_pointer(&process->early_wakes, token->id, 0) != token)
            continue;
        struct goroutine *goroutine = goroutine_discover(process);
        goroutine_identify(goroutine, token->id, CERTAINTY_EXACT);
        goroutine_wake_at(goroutine, token->position, token->wake);
    }
}

void process_end(struct go_process *process)
{
    if (!process->threads.count)
        return;
    struct ledger *ledger = process->scheduler->ledger;
    ledger->pid = process->pid;
    ledger->thread = process->threads.items[0]->flow->track;
    VECTOR_EACH (thread, &process->threads)
        ledger->now = GREATER(ledger->now, (*thread)->flow->now);
    log_early_wakes(process);
    phases_finish(process);
    VECTOR_EACH (thread, &process->threads)
        queues_begin_search(*thread);
    while (process->tokens.first)
        queues_drop(process, LIST_OWNER(process->tokens.first, struct token, in_process));
    while (process->goroutines.first)
        goroutine_free(LIST_OWNER(process->goroutines.first, struct goroutine, in_process), false);
    goroutines_name_the_rest(process);
    VECTOR_EACH (thread, &process->threads) {
        procs_finish(*thread);
        (*thread)->flow->model_state = NULL;
        buffer_free(&(*thread)->spelled.labels);
        free(*thread);
    }
    vector_free(&process->threads);
    map_set(&process->scheduler->process_of_pid, (uint32_t)process->pid, 0, 0);
}

static void warn_of_module(struct timeline *timeline, const struct loaded_module *module,
                           struct warnings *warnings)
{
    const char *path = image_path(module->image);
    unsigned version = go_image_version(image_go(module->image));
    if (!module->is_followed) {
        warnings_add(warnings, "a newer backtrail may know this release of Go",
                     "%s lacks the scheduler functions that backtrail follows, so it shows "
                     "threads' stacks and no goroutines",
                     path);
        timeline_add_caveat(timeline, "no goroutines: this Go runtime's scheduler is not known");
        return;
    }
    if (version > GO_NEWEST_TESTED)
        warnings_add(warnings, "'backtrail compare' checks the result against Go's own tracer",
                     "%s was built with Go 1.%u; backtrail is tested up to Go 1.%d", path, version,
                     GO_NEWEST_TESTED);
    if (module->marking_problem)
        warnings_add(warnings, "mark the original again with this backtrail", "%s",
                     module->marking_problem);
}

static void warn(struct go_process *process, struct warnings *warnings)
{
    struct timeline *timeline = process->scheduler->ledger->timeline;
    const char *path = NULL;
    VECTOR_EACH (module, &process->modules) {
        if ((*module)->is_replaced)
            continue;
        warn_of_module(timeline, *module, warnings);
        if (!path && (*module)->is_followed && !(*module)->marking)
            path = image_path((*module)->image);
    }
    if (!path || process->scheduler->ledger->store->options.go_trace)
        return;
    timeline_add_caveat(
        timeline, process->is_marked
                      ? "some goroutine switches ran in code that is not marked, and are inferred"
                      : "goroutine ids are backtrail's own numbers, not the runtime's");
    uint64_t percent = process->links ? process->guessed_links * 100 / process->links : 0;
    if (percent >= MUCH_GUESSED_PERCENT)
        warnings_add(warnings,
                     process->is_marked
                         ? "for exact ids, load a copy made with 'backtrail mark PLUGIN -o COPY'"
                         : "for exact ids, record without --no-mark, or with --mark if you attach; "
                           "'backtrail mark' makes a copy for other recorders",
                     "%u%% of the goroutine switches in %s are guessed: flow cannot tell apart "
                     "goroutines that wait at the same place",
                     (unsigned)percent, path);
}

void process_free(struct go_process *process, struct warnings *warnings)
{
    process_end(process);
    warn(process, warnings);
    map_free(&process->by_id);
    map_free(&process->unstarted);
    map_free(&process->started);
    map_free(&process->living);
    map_free(&process->group_of_stack);
    map_free(&process->early_wakes);
    vector_free(&process->proc_owners);
    vector_free(&process->idle_procs);
    vector_free(&process->gaps);
    modules_free(process);
    free(process);
}
