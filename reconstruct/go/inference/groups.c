#include "reconstruct/go/inference/groups.h"

#include "base/memory.h"

enum {
    PLACE_FRAMES = 4,
    /* A search stops here, so that time stays linear in the number of goroutines. */
    MAX_SEARCHED_GROUPS = 2048,
};

/* Steps through the groups that a search covers. Start with `search` zeroed. */
struct search {
    struct link *link;
    size_t steps;
};

static struct group *next_group(const struct go_process *process, struct search *search)
{
    search->link = search->steps++ ? search->link->next : process->groups.first;
    return search->steps > MAX_SEARCHED_GROUPS ? NULL
                                               : LIST_OWNER(search->link, struct group, in_process);
}

void groups_add(struct goroutine *goroutine, uint32_t stack, enum wait_kind kind, bool is_urgent)
{
    struct go_process *process = goroutine->process;
    struct group *group = map_get_pointer(&process->group_of_stack, stack, kind);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        group->stack = stack;
        group->kind = kind;
        const struct call_stack *frames = &goroutine->stack;
        for (size_t i = frames->frames.count; i-- > 0 && frames->frames.count - i <= PLACE_FRAMES;)
            group->place = group->place * 0x9e3779b97f4a7c15u + frames->frames.items[i].resume;
        map_set_pointer(&process->group_of_stack, stack, kind, group);
    }
    list_prepend(&process->groups, &group->in_process);
    goroutine->group = group;
    goroutine->stopped_at = ++process->steps;
    goroutine->guesses_before = group->guesses;
    struct list *members = goroutine->token ? &group->claimed : &group->waiting;
    (is_urgent ? list_prepend : list_append)(members, &goroutine->in_group);
}

void groups_remove(struct goroutine *goroutine)
{
    struct group *group = goroutine->group;
    list_remove(&goroutine->in_group);
    goroutine->group = NULL;
    if (group && !group->waiting.count && !group->claimed.count) {
        list_remove(&group->in_process);
        map_set(&goroutine->process->group_of_stack, group->stack, group->kind, 0);
        goroutine->process->past_stacks[group->stack % PAST_STACKS] = group->stack;
        free(group);
    }
}

void groups_find_line(struct go_process *process, uint64_t place)
{
    struct group_list *line = &process->scheduler->line;
    line->count = 0;
    struct search search = {0};
    for (struct group *group; (group = next_group(process, &search));)
        if (group->place == place)
            vector_push(line, group);
}

enum fit groups_find_fits(struct go_process *process, const struct evidence *evidence)
{
    struct scheduler *scheduler = process->scheduler;
    scheduler->fits.count = 0;
    struct agreement best = {FIT_NONE, 1};
    struct search search = {0};
    for (struct group *group; (group = next_group(process, &search));) {
        struct agreement found = evidence_compare(evidence, &group_first(group)->stack);
        if (found.fit < best.fit || (found.fit == best.fit && found.frames < best.frames))
            continue;
        if (found.fit > best.fit || found.frames > best.frames)
            scheduler->fits.count = 0;
        best = found;
        vector_push(&scheduler->fits, group);
    }
    return best.fit;
}

bool groups_find_junctions(struct go_process *process, const struct evidence *evidence)
{
    struct scheduler *scheduler = process->scheduler;
    size_t best = 0;
    struct search search = {0};
    for (struct group *group; (group = next_group(process, &search));) {
        size_t frames = evidence_find_junction(evidence, &group_first(group)->stack).frames;
        if (frames > best)
            scheduler->fits.count = 0;
        best = GREATER(best, frames);
        if (frames && frames == best)
            vector_push(&scheduler->fits, group);
    }
    return best;
}

void groups_recall_stack(struct go_process *process, struct evidence *evidence)
{
    for (size_t i = 0; i < PAST_STACKS; i++)
        if (evidence_continue(process, evidence, process->past_stacks[i]))
            return;
}

/* The depth in `group` of the innermost frame that `rival` lacks. */
static size_t parting_depth(const struct group *group, const struct group *rival)
{
    const struct frame_list *ours = &group_first(group)->stack.frames;
    const struct frame_list *theirs = &group_first(rival)->stack.frames;
    size_t depth = ours->count, other = theirs->count;
    while (depth && other && ours->items[depth - 1].resume == theirs->items[--other].resume)
        depth--;
    return depth;
}

void groups_note_guess(struct scheduler *scheduler)
{
    size_t count = scheduler->fits.count;
    for (size_t i = 0; i < count; i++) {
        struct group *group = scheduler->fits.items[i];
        group->guesses++;
        if (count > 1)
            group->doubt = parting_depth(group, scheduler->fits.items[(i + 1) % count]);
    }
}
