/* The compiler mixes the plain instructions of an inlined call with its host's, but calls and
 * conditional branches stay in their order. So:
 * 1. A copy begins at the first of its own calls or branches that flow can reach.
 * 2. It ends at the first of another's that flow can reach from its own.
 * 3. The instruction to watch is any free one that runs straight on to that place. */
#include "reconstruct/go/code/inlined_anchors.h"

#include "base/memory.h"

enum {
    MAX_INLINED = 32
};

/* One inlined call that is to be watched. */
struct copy {
    int32_t index; /* in the function's inline tree */
    uint8_t tag;
    size_t depth; /* of inlining */
};

struct search {
    const struct go_listing *listing;
    struct watch_list *list;
    struct copy copy;
    bool *is_seen;
    VECTOR(uint32_t) pending;
};

static bool is_decision(const struct listed *listed)
{
    const struct instruction *it = &listed->instruction;
    return it->branch == BRANCH_CALL || it->branch == BRANCH_RETURN ||
           (it->branch == BRANCH_JUMP && (it->conditional || it->indirect));
}

static bool is_in_copy(const struct search *search, const struct listed *listed)
{
    struct go_inlined_call calls[MAX_INLINED];
    size_t count = go_image_inlined_at(image_go(search->listing->image), listed->address, calls,
                                       COUNT_OF(calls));
    while (count && calls[count - 1].index != search->copy.index)
        count--;
    return count;
}

static bool is_watched(const struct watch_list *list, uint64_t address)
{
    VECTOR_EACH (watch, &list->of_kind[WATCH_BRANCHES])
        if (address >= watch->start && address < watch->end)
            return true;
    return false;
}

/* A plain instruction of the copy is best: its event means nothing else, and its address says who
 * called the copy. */
static void watch_before(struct search *search, uint32_t decision, uint8_t tag)
{
    const struct listed *code = search->listing->code.items, *best = NULL;
    unsigned best_score = 0;
    for (const struct listed *at = &code[decision];; at--) {
        unsigned score = 1 + (at->instruction.branch != BRANCH_CALL) + 2 * is_in_copy(search, at);
        if (score > best_score && !is_watched(search->list, at->address)) {
            best = at;
            best_score = score;
        }
        if (at == code || at->first_source != LISTING_NONE ||
            at[-1].instruction.branch != BRANCH_NONE)
            break;
    }
    if (best)
        watch_list_add(search->list, WATCH_BRANCHES, best->address, best->address + 1, tag);
}

static void visit(struct search *search, uint32_t index)
{
    if (index >= search->listing->code.count || search->is_seen[index])
        return;
    search->is_seen[index] = true;
    vector_push(&search->pending, index);
}

static void visit_successors(struct search *search, uint32_t index)
{
    const struct listed *code = search->listing->code.items;
    const struct instruction *instruction = &code[index].instruction;
    if (code[index].falls_through)
        visit(search, index + 1);
    visit(search, code[index].target);
    if (instruction->branch != BRANCH_JUMP || !instruction->indirect)
        return;
    /* The cases of a switch's table are those that nothing else leads to. */
    for (uint32_t i = 1; i < search->listing->code.count; i++)
        if (!code[i - 1].falls_through && code[i].first_source == LISTING_NONE)
            visit(search, i);
}

/* Follows flow from the pending instructions to the first decisions that are the copy's, or that
 * are not. */
static void watch_border(struct search *search, bool is_entry, uint8_t tag)
{
    while (search->pending.count) {
        uint32_t index = search->pending.items[--search->pending.count];
        const struct listed *listed = &search->listing->code.items[index];
        if (is_decision(listed) && is_in_copy(search, listed) == is_entry)
            watch_before(search, index, tag);
        else
            visit_successors(search, index);
    }
    memset(search->is_seen, 0, search->listing->code.count * sizeof *search->is_seen);
}

static void watch_copy(struct search *search)
{
    visit(search, 0);
    watch_border(search, true, search->copy.tag);
    unsigned role = search->copy.tag ^ TAG_ENTERS_COPY;
    if (role != ROLE_CREATE && role != ROLE_ASSIST)
        return;
    VECTOR_EACH (listed, &search->listing->code)
        if (is_decision(listed) && is_in_copy(search, listed))
            visit(search, (uint32_t)(listed - search->listing->code.items));
    watch_border(search, false, TAG_LEAVES_COPY | role);
}

static int deepest_first(const void *left, const void *right)
{
    const struct copy *a = left, *b = right;
    return a->depth != b->depth ? COMPARE(b->depth, a->depth) : COMPARE(a->index, b->index);
}

void inlined_anchors_declare(const struct go_listing *listing,
                             enum site (*site_of_call)(void *context, const char *callee,
                                                       const char *caller),
                             void *context, struct watch_list *list)
{
    VECTOR(struct copy) copies = {0};
    VECTOR_EACH (listed, &listing->code) {
        struct go_inlined_call calls[MAX_INLINED];
        size_t count = is_decision(listed)
                           ? go_image_inlined_at(image_go(listing->image), listed->address, calls,
                                                 COUNT_OF(calls))
                           : 0;
        for (size_t i = 0; i < count; i++) {
            enum role role = anchors_role_named(calls[i].name);
            const char *caller = i + 1 < count ? calls[i + 1].name : listing->function->name;
            uint8_t tag = role_is_watched(role) ? TAG_ENTERS_COPY | role
                                                : site_of_call(context, calls[i].name, caller);
            if (tag)
                vector_push(&copies, (struct copy){calls[i].index, tag, count - i});
        }
    }
    /* Where two begin together, the outer one so gets the earlier instruction. */
    vector_sort(&copies, deepest_first);
    struct search search = {listing, list, .is_seen = xcalloc(listing->code.count, sizeof(bool))};
    VECTOR_EACH (copy, &copies) {
        search.copy = *copy;
        if (copy == copies.items || copy->index != copy[-1].index)
            watch_copy(&search);
    }
    vector_free(&search.pending);
    free(search.is_seen);
    vector_free(&copies);
}
