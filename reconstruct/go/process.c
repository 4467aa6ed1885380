#include "reconstruct/go/process.h"

#include "base/memory.h"
#include "base/text.h"
#include "image/go/go_image.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/phases.h"
#include "reconstruct/go/procs.h"
#include "reconstruct/go/queues.h"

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

bool process_meet_go(struct go_process *process, uint64_t address)
{
    if (process->image)
        return process->is_followed;
    const struct mapped_code *code = ledger_code_at(process->scheduler->ledger, address);
    if (!code->image || !image_go(code->image))
        return false;
    process->image = code->image;
    process->bias = code->bias;
    process->is_followed = anchors_are_present(code->image);
    if (process->is_followed)
        process->goexit = go_image_function_named(image_go(code->image), "runtime.goexit")->start;
    struct error problem;
    process->marking = marking_open(code->image, &problem);
    process->marking_problem =
        !process->marking && *problem.message ? xstrdup(problem.message) : NULL;
    return process->is_followed;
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
        free(*thread);
    }
    vector_free(&process->threads);
    map_set(&process->scheduler->process_of_pid, (uint32_t)process->pid, 0, 0);
}

static void warn(struct go_process *process, struct warnings *warnings)
{
    struct timeline *timeline = process->scheduler->ledger->timeline;
    const char *path = image_path(process->image);
    unsigned version = go_image_version(image_go(process->image));
    if (!process->is_followed) {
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
    if (process->marking_problem)
        warnings_add(warnings, "mark the original again with this backtrail", "%s",
                     process->marking_problem);
    if (process->marking || process->scheduler->ledger->options->ids_follow)
        return;
    timeline_add_caveat(timeline, "goroutine ids are backtrail's own numbers, not the runtime's");
    uint64_t percent = process->links ? process->guessed_links * 100 / process->links : 0;
    if (percent >= MUCH_GUESSED_PERCENT)
        warnings_add(warnings,
                     "for exact ids, record a copy made with 'backtrail mark BINARY -o COPY'",
                     "%u%% of the goroutine switches in %s are guessed: flow cannot tell apart "
                     "goroutines that wait at the same place",
                     (unsigned)percent, path);
}

void process_free(struct go_process *process, struct warnings *warnings)
{
    process_end(process);
    if (process->image)
        warn(process, warnings);
    map_free(&process->by_id);
    map_free(&process->unstarted);
    map_free(&process->started);
    map_free(&process->living);
    map_free(&process->group_of_stack);
    map_free(&process->woken_places);
    map_free(&process->early_wakes);
    vector_free(&process->proc_owners);
    vector_free(&process->idle_procs);
    free(process->marking);
    free(process->marking_problem);
    free(process);
}
