#include "query/compare/stacks.h"
#include "base/text.h"

#include "base/formats/go_trace_format.h"
#include "base/memory.h"

enum {
    MAX_SKIPPED = 12,
    MAX_COMPARED = GO_TRACE_MAX_FRAMES / 2, /* the runtime cuts a deep stack short */
};

static bool is_whole(const struct timeline *timeline, uint32_t stack)
{
    const struct stack_node *node = stack_table_node(&timeline->stacks, stack);
    while (node->caller)
        node = stack_table_node(&timeline->stacks, node->caller);
    return strcmp(functions_get(timeline->functions, node->function)->name, "runtime.goexit") == 0;
}

/* Its unwinder sometimes starts too deep, or gives a frame with no name. */
static bool is_tracers_own(const char *function)
{
    return !*function || strcmp(function, "runtime.systemstack_switch") == 0 ||
           text_starts_with(function, "runtime.traceLocker.");
}

/* The runtime prints the arguments of a generic function as [...]. */
static bool is_same_function(const char *ours, const char *theirs)
{
    size_t length = strcspn(theirs, "[");
    return strncmp(ours, theirs, length) == 0 && ours[length] == theirs[length];
}

static bool are_same(const struct source_frame *ours, const struct source_frame *theirs,
                     size_t count)
{
    /* The two sides may note the event at different lines of the innermost function. */
    for (size_t i = 0; i < count; i++)
        if (!is_same_function(ours[i].function, theirs[i].function) ||
            (i && ours[i].line != theirs[i].line))
            return false;
    return true;
}

enum stack_verdict stacks_compare(const struct timeline *hardware, uint32_t ours,
                                  const struct timeline *software, uint32_t theirs)
{
    struct source_frame a[MAX_SKIPPED + MAX_COMPARED], all[MAX_SKIPPED + MAX_COMPARED];
    size_t a_count = stack_frames(hardware, ours, a, COUNT_OF(a));
    size_t b_count = stack_frames(software, theirs, all, COUNT_OF(all));
    const struct source_frame *b = all;
    for (; b_count && is_tracers_own(b->function); b++)
        b_count--;
    b_count = LESSER(b_count, MAX_COMPARED);
    if (!a_count || !b_count)
        return STACKS_UNKNOWN;
    bool has_all = is_whole(hardware, ours), meets = false;
    for (size_t skipped = 0; skipped < a_count && skipped <= MAX_SKIPPED; skipped++) {
        size_t count = LESSER(a_count - skipped, MAX_COMPARED);
        meets |= are_same(a + skipped, b, 1);
        if ((has_all ? count == b_count : count <= b_count) && are_same(a + skipped, b, count))
            return STACKS_AGREE;
    }
    return has_all || meets ? STACKS_DIFFER : STACKS_UNKNOWN;
}
