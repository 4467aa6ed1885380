#include "query/calls/folded_tree.h"

#include "base/memory.h"
#include "query/folded/bundle_filter.h"
#include "query/folded/span_batches.h"

#include <malloc.h>

enum {
    /* From this many paths on, a merge needs the memory that the decoders' caches take. */
    MANY_PATHS = 1 << 19
};

/* A path of folded calls; or, with no parent, a node of the tree that such paths hang from. */
struct path {
    uint32_t parent;     /* 0 for none */
    uint32_t what;       /* a function, or the tree's node */
    uint32_t last_child; /* that was looked up, which is the likeliest to be next */
    uint32_t depth;
    uint64_t count;
    uint64_t self, instructions; /* a node of the tree only loses these, so they wrap around */
    struct node_order first;
    struct node_position position;
};

struct open_path {
    uint32_t path;
    uint32_t parent; /* of the calls that it makes */
};

struct worker_tree {
    VECTOR(struct path) paths; /* path 0 is not used */
    struct node_index children;
    bool is_flattened;
    VECTOR(struct bundled_call) kept;
    VECTOR(uint32_t) origins;
    VECTOR(struct open_path) open;
    VECTOR(uint64_t) places, hidden_places; /* by call, and by depth */
    struct bundle_scratch scratch;
    char apart[64]; /* from the next worker's cache line */
};

struct folded_tree {
    const struct query *query;
    struct span_batches *batches;
    struct worker_tree trees[];
};

static uint32_t find_path(struct worker_tree *tree, uint32_t parent, uint32_t what, uint32_t depth,
                          struct node_position position)
{
    struct node_search search = node_search_for((uint64_t)what << 32 | parent, position.place);
    uint32_t id;
    while ((id = node_index_next(&tree->children, &search))) {
        const struct path *path = &tree->paths.items[id];
        if (path->parent == parent && path->what == what && path->position.place == position.place)
            return id;
    }
    id = (uint32_t)tree->paths.count;
    vector_push(&tree->paths, (struct path){parent, what, .depth = depth, .first.event = UINT64_MAX,
                                            .position = position});
    node_index_add(&tree->children, search, id);
    return id;
}

static inline uint32_t child_path(struct worker_tree *tree, uint32_t parent, uint32_t function,
                                  struct node_position position)
{
    const struct path *paths = tree->paths.items;
    uint32_t id = paths[parent].last_child;
    if (id && paths[id].what == function && paths[id].position.place == position.place)
        return id;
    id = find_path(tree, parent, function, paths[parent].depth + 1, position);
    return tree->paths.items[parent].last_child = id;
}

static uint32_t path_of_node(struct worker_tree *tree, uint32_t node)
{
    return find_path(tree, 0, node, 0, (struct node_position){0});
}

/* What a hidden call calls seems to be called from where that was, as in the player. */
static void find_places(struct worker_tree *tree, const uint8_t *traits,
                        const struct found_calls *found)
{
    vector_reserve(&tree->places, found->count);
    vector_reserve(&tree->hidden_places, found->count + 1);
    uint64_t *hidden = tree->hidden_places.items;
    hidden[0] = 0;
    for (size_t i = 0; i < found->count; i++) {
        const struct bundled_call *call = &found->calls[i];
        uint64_t place = found->details[i].return_address;
        if (hidden[call->depth] && place != CALL_IS_INLINED)
            place = hidden[call->depth];
        tree->places.items[i] = place;
        hidden[call->depth + 1] =
            traits[call->function] & TRAIT_UNWANTED && place != CALL_IS_INLINED ? place : 0;
    }
}

static void add_calls(struct worker_tree *tree, const struct folded_place *place,
                      const struct call_detail *details, size_t count)
{
    uint32_t parent = path_of_node(tree, place->parent);
    tree->paths.items[parent].depth = place->parent_depth;
    uint32_t caller = place->caller == place->parent ? parent : path_of_node(tree, place->caller);
    uint32_t payer = place->payer == place->caller ? caller : path_of_node(tree, place->payer);
    vector_reserve(&tree->open, count + 1);
    struct open_path *open = tree->open.items;
    open[0] = (struct open_path){caller, parent};
    for (uint32_t i = 0; i < count; i++) {
        const struct bundled_call *call = &tree->kept.items[i];
        const struct call_detail *detail = &details[tree->origins.items[i]];
        struct open_path outer = open[call->depth];
        uint32_t id =
            child_path(tree, outer.parent, call->function,
                       (struct node_position){
                           tree->places.items ? tree->places.items[tree->origins.items[i]] : 0,
                           place->event.time});
        struct path *paths = tree->paths.items, *path = &paths[id];
        uint64_t instructions = detail->last_instruction - detail->first_instruction;
        path->count++;
        path->self += call->duration;
        path->instructions += instructions;
        paths[call->depth ? outer.path : payer].self -= call->duration;
        paths[outer.path].instructions -= instructions;
        if (place->order < path->first.event)
            path->first = (struct node_order){place->order, i + 1};
        tree->is_flattened |= outer.path != outer.parent;
        open[call->depth + 1] =
            (struct open_path){id, path->depth < CALL_TREE_MAX_DEPTH ? id : outer.parent};
    }
}

static void add_span(void *context, unsigned worker, uint32_t span, const void *items, size_t count)
{
    struct folded_tree *folded = context;
    const struct query *query = folded->query;
    struct worker_tree *tree = &folded->trees[worker];
    struct span_calls *calls = folded_calls_decode(query->folded, worker, span);
    vector_cover(&tree->paths, 0);
    for (const struct folded_place *place = items; count--; place++) {
        struct found_calls found = folded_calls_in(query->store, calls, &place->event);
        vector_reserve(&tree->kept, found.count);
        vector_reserve(&tree->origins, found.count);
        size_t kept = bundle_filter(query, &place->event, &found, place->event.other,
                                    tree->kept.items, tree->origins.items, &tree->scratch);
        if (kept && query->view.has_positions)
            find_places(tree, query->traits, &found);
        if (kept)
            add_calls(tree, place, found.details, kept);
    }
    span_calls_free(calls);
}

struct folded_tree *folded_tree_new(const struct query *query)
{
    const struct spans *spans = query->store->spans;
    struct folded_tree *folded =
        xcalloc(1, sizeof *folded + workers_count(spans->workers) * sizeof *folded->trees);
    folded->query = query;
    folded->batches = span_batches_new(spans, sizeof(struct folded_place), add_span, folded);
    return folded;
}

void folded_tree_add(struct folded_tree *folded, const struct folded_place *place)
{
    span_batches_add(folded->batches, place->event.span, place);
}

void folded_tree_end_span(struct folded_tree *folded, uint32_t span)
{
    span_batches_end_span(folded->batches, span);
}

static void merge_paths(struct worker_tree *from, struct call_tree *tree)
{
    for (uint32_t id = 1; id < from->paths.count; id++) {
        struct path *path = &from->paths.items[id];
        /* From here on, `what` is the tree's node for every path. A parent comes first. */
        if (path->parent)
            path->what = call_tree_add_calls(tree, from->paths.items[path->parent].what, path->what,
                                             path->position, path->first);
        if (!path->what)
            continue;
        struct call_node *node = &tree->nodes.items[path->what];
        node->count += path->count;
        node->self += path->self;
        node->instructions += path->instructions;
    }
    tree->is_flattened |= from->is_flattened;
    vector_free(&from->paths);
    vector_free(&from->kept);
    vector_free(&from->origins);
    vector_free(&from->open);
    vector_free(&from->places);
    vector_free(&from->hidden_places);
    vector_free(&from->scratch.by_depth);
}

struct ranked_node {
    struct node_order first;
    uint32_t id;
};

/* The nodes that one event made are in order already. */
static int compare_ranks(const void *a, const void *b)
{
    const struct ranked_node *left = a, *right = b;
    if (left->first.event != right->first.event)
        return COMPARE(left->first.event, right->first.event);
    return left->first.call != right->first.call ? COMPARE(left->first.call, right->first.call)
                                                 : COMPARE(left->id, right->id);
}

/* Numbers the nodes as one pass over every call would have, so that nothing shows which worker had
 * which span. */
static void renumber(struct call_tree *tree)
{
    size_t count = tree->nodes.count;
    struct ranked_node *ranked = xcalloc(count, sizeof *ranked);
    for (uint32_t id = 0; id < count; id++)
        ranked[id] = (struct ranked_node){tree->firsts.items[id], id};
    qsort(ranked + 1, count - 1, sizeof *ranked, compare_ranks);
    uint32_t *new_ids = xcalloc(count, sizeof *new_ids);
    for (uint32_t id = 1; id < count; id++)
        new_ids[ranked[id].id] = id;
    free(ranked);
    struct call_node *nodes = tree->nodes.items;
    VECTOR_EACH (node, &tree->nodes) {
        node->parent = new_ids[node->parent];
        node->first_child = node->last_child = node->next_sibling = 0;
    }
    /* In place, since the nodes are most of the memory. Each swap brings one to its new number. */
    for (uint32_t id = 1; id < count; id++) {
        for (uint32_t home; (home = new_ids[id]) != id;) {
            struct call_node displaced = nodes[home];
            nodes[home] = nodes[id];
            nodes[id] = displaced;
            new_ids[id] = new_ids[home];
            new_ids[home] = home;
        }
        call_node_link(nodes, id);
    }
    free(new_ids);
}

void folded_tree_merge(struct folded_tree *folded, struct call_tree *tree)
{
    span_batches_finish(folded->batches);
    struct spans *spans = folded->query->store->spans;
    size_t paths = 0;
    for (unsigned i = 0; i < workers_count(spans->workers); i++) {
        node_index_free(&folded->trees[i].children);
        paths += folded->trees[i].paths.count;
    }
    if (paths >= MANY_PATHS) {
        spans_free_decoders(spans);
        malloc_trim(0); /* they were in the workers' arenas, which this thread would not reuse */
    }
    for (unsigned i = 0; i < workers_count(spans->workers); i++)
        merge_paths(&folded->trees[i], tree);
    node_index_free(&tree->children);
    renumber(tree);
    free(folded);
}
