#include "query/compare/comparison.h"

#include "base/memory.h"
#include "query/compare/stacks.h"

struct counting {
    struct comparison *comparison;
    const struct join *join;
    const struct view *view;
    size_t limit;
    struct map stack_verdicts;
    uint32_t *known_as; /* by our track: the goroutine of the Go trace that it last matched */
};

const char *step_kind_name(enum step_kind kind)
{
    static const char *const names[] = {
        [STEP_CREATE] = "create",
        [STEP_WAKE] = "wake",
        [STEP_START] = "start",
        [STEP_BLOCK] = "block",
        [STEP_PREEMPT] = "preempt",
        [STEP_SYSCALL] = "syscall",
        [STEP_SYSCALL_END] = "syscall_end",
        [STEP_EXIT] = "exit",
        [STEP_GC_BEGIN] = "gc_begin",
        [STEP_GC_END] = "gc_end",
        [STEP_PAUSE_BEGIN] = "pause_begin",
        [STEP_PAUSE_END] = "pause_end",
        [STEP_ASSIST_BEGIN] = "assist_begin",
        [STEP_ASSIST_END] = "assist_end",
    };
    return names[kind];
}

const char *difference_kind_name(enum difference_kind kind)
{
    static const char *const names[] = {
        [DIFFERENCE_ONLY_HARDWARE] = "only_hardware",
        [DIFFERENCE_ONLY_SOFTWARE] = "only_software",
        [DIFFERENCE_REASON] = "reason",
        [DIFFERENCE_IDENTITY] = "identity",
        [DIFFERENCE_STACK] = "stack",
    };
    return names[kind];
}

static int compare_differences(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;
    int order = COMPARE(a->kind == DIFFERENCE_STACK, b->kind == DIFFERENCE_STACK);
    order = order ? order : COMPARE(a->time, b->time);
    order = order ? order : COMPARE(a->kind, b->kind);
    order = order ? order : COMPARE((uintptr_t)a->hardware, (uintptr_t)b->hardware);
    return order ? order : COMPARE((uintptr_t)a->software, (uintptr_t)b->software);
}

static void keep_first(struct comparison *comparison, size_t limit)
{
    vector_sort(&comparison->differences, compare_differences);
    comparison->differences.count = LESSER(comparison->differences.count, limit);
}

static void differ(struct counting *counting, enum difference_kind kind, const struct step *ours,
                   const struct step *theirs)
{
    struct comparison *comparison = counting->comparison;
    uint64_t time = ours ? ours->time : join_time(counting->join, theirs->time);
    vector_push(&comparison->differences, (struct difference){kind, time, ours, theirs});
    comparison->difference_count += kind != DIFFERENCE_STACK;
    if (comparison->differences.count / 2 > counting->limit)
        keep_first(comparison, counting->limit);
}

static bool agree(struct counting *counting, enum aspect aspect, bool does)
{
    counting->comparison->aspects[aspect].compared++;
    counting->comparison->aspects[aspect].agreed += does;
    return does;
}

/* A goroutine with the runtime's id must have the same one. Any other must carry on, at each start,
 * the goroutine that it last was. */
static void compare_identity(struct counting *counting, const struct step *ours,
                             const struct step *theirs)
{
    const struct track *goroutine = steps_track(&counting->join->hardware, ours->goroutine);
    uint32_t known_as = counting->known_as[ours->goroutine];
    bool is_exact = goroutine->identity == CERTAINTY_EXACT;
    if (!ours->goroutine || !theirs->goroutine ||
        (!is_exact && (ours->kind != STEP_START || !known_as)))
        return;
    bool is_same =
        is_exact ? goroutine->id == steps_track(&counting->join->software, theirs->goroutine)->id
                 : known_as == theirs->goroutine;
    if (ours->certainty == CERTAINTY_GUESSED)
        agree(counting, ASPECT_GUESS, is_same);
    else if (!agree(counting, ASPECT_IDENTITY, is_same))
        differ(counting, DIFFERENCE_IDENTITY, ours, theirs);
}

static void compare_stacks(struct counting *counting, const struct step *ours,
                           const struct step *theirs)
{
    const struct join *join = counting->join;
    enum stack_verdict verdict = map_get(&counting->stack_verdicts, ours->stack, theirs->stack);
    if (!verdict) {
        verdict = stacks_compare(join->hardware.timeline, ours->stack, join->software.timeline,
                                 theirs->stack);
        map_set(&counting->stack_verdicts, ours->stack, theirs->stack, verdict);
    }
    if (verdict != STACKS_UNKNOWN && !agree(counting, ASPECT_STACK, verdict == STACKS_AGREE))
        differ(counting, DIFFERENCE_STACK, ours, theirs);
}

static void compare_match(struct counting *counting, const struct step *ours,
                          const struct step *theirs)
{
    struct comparison *comparison = counting->comparison;
    const struct join *join = counting->join;
    comparison->kinds[ours->kind].matched++;
    compare_identity(counting, ours, theirs);
    if (ours->is_inferred) {
        comparison->inferred_wakes++;
        return;
    }
    /* The runtime gives no reason for a switch of coroutines. */
    if ((theirs->reason || (ours->reason && ours->kind != STEP_BLOCK)) &&
        !agree(counting, ASPECT_REASON,
               strcmp(steps_reason(&join->hardware, ours), steps_reason(&join->software, theirs)) ==
                   0))
        differ(counting, DIFFERENCE_REASON, ours, theirs);
    compare_stacks(counting, ours, theirs);
    uint64_t time = join_time(join, theirs->time);
    uint64_t distance = time > ours->time ? time - ours->time : ours->time - time;
    histogram_add(&comparison->distances, distance);
}

/* `thread` is ours and `goroutine` is the Go trace's. */
static bool selects(const struct counting *counting, uint64_t time, uint32_t thread,
                    uint32_t goroutine)
{
    const struct view *view = counting->view;
    const struct join *join = counting->join;
    return time >= view->from && (!view->until || time <= view->until) &&
           id_list_selects(&view->pids, (uint32_t)join->pid) &&
           id_list_selects(&view->tids, steps_track(&join->hardware, thread)->id) &&
           id_list_selects(&view->goroutines, steps_track(&join->software, goroutine)->id);
}

static void count_hardware(struct counting *counting, const struct step *step)
{
    const struct join *join = counting->join;
    const struct step *partner = &join->software.items[step->partner];
    uint32_t *known_as = &counting->known_as[step->goroutine];
    enum step_fate fate = join_fate(join, &join->hardware, step);
    bool is_selected = selects(counting, step->time, step->thread,
                               fate == STEP_MATCHED ? partner->goroutine : *known_as);
    if (is_selected && fate == STEP_MATCHED) {
        compare_match(counting, step, partner);
    } else if (is_selected && fate == STEP_ALONE) {
        counting->comparison->kinds[step->kind].only_hardware++;
        differ(counting, DIFFERENCE_ONLY_HARDWARE, step, NULL);
    }
    if (fate == STEP_MATCHED && step->kind != STEP_WAKE)
        *known_as = partner->goroutine;
}

static void count_software(struct counting *counting, const struct step *step)
{
    const struct join *join = counting->join;
    enum step_fate fate = join_fate(join, &join->software, step);
    if (!selects(counting, join_time(join, step->time),
                 join->software.threads[step->thread].partner, step->goroutine))
        return;
    counting->comparison->kinds[step->kind].unseen += fate == STEP_UNSEEN;
    if (fate == STEP_ALONE) {
        counting->comparison->kinds[step->kind].only_software++;
        differ(counting, DIFFERENCE_ONLY_SOFTWARE, NULL, step);
    }
}

static void add_up(struct comparison *comparison)
{
    for (const struct event_tally *kind = comparison->kinds; kind < comparison->kinds + STEP_KINDS;
         kind++) {
        comparison->all.matched += kind->matched;
        comparison->all.only_hardware += kind->only_hardware;
        comparison->all.only_software += kind->only_software;
        comparison->all.unseen += kind->unseen;
    }
    const struct steps *software = &comparison->join->software;
    for (size_t track = 1; track < software->track_count; track++) {
        const struct step_thread *thread = &software->threads[track];
        bool is_active = false;
        for (size_t strand = 0; strand < STRANDS; strand++)
            is_active |= thread->strands[strand].first != 0;
        comparison->paired_threads += is_active && thread->partner;
        comparison->unpaired_threads += is_active && !thread->partner;
    }
}

void comparison_make(struct comparison *comparison, const struct join *join,
                     const struct view *view, size_t limit)
{
    *comparison = (struct comparison){
        .join = join,
        .from = GREATER(join->from, view->from),
        .until = view->until ? LESSER(join->until, view->until) : join->until,
    };
    comparison->until = GREATER(comparison->until, comparison->from);
    struct counting counting = {
        .comparison = comparison,
        .join = join,
        .view = view,
        .limit = limit,
        .known_as = xcalloc(join->hardware.track_count, sizeof *counting.known_as),
    };
    for (struct step *step = join->hardware.items + 1; step < steps_end(&join->hardware); step++)
        count_hardware(&counting, step);
    for (struct step *step = join->software.items + 1; step < steps_end(&join->software); step++)
        count_software(&counting, step);
    keep_first(comparison, limit);
    add_up(comparison);
    map_free(&counting.stack_verdicts);
    free(counting.known_as);
    goroutine_comparison_make(&comparison->goroutines, join, view, comparison->from,
                              comparison->until, &comparison->distances);
}

void comparison_free(struct comparison *comparison)
{
    histogram_free(&comparison->distances);
    vector_free(&comparison->differences);
    goroutine_comparison_free(&comparison->goroutines);
    tracer_cost_free(&comparison->cost);
}

double comparison_event_percent(const struct comparison *comparison)
{
    const struct event_tally *all = &comparison->all;
    uint64_t events = all->matched + all->only_hardware + all->only_software;
    return events ? 100.0 * (double)comparison->difference_count / (double)events : 0;
}

double comparison_percent(const struct comparison *comparison)
{
    double set = goroutine_comparison_set_percent(&comparison->goroutines);
    double time = goroutine_comparison_time_percent(&comparison->goroutines);
    return GREATER(comparison_event_percent(comparison), GREATER(set, time));
}
