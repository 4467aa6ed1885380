#include "query/diff/diff.h"

#include "base/memory.h"
#include "query/totals/view_totals.h"

static uint32_t name_of(struct diff *diff, const struct query *query, uint32_t function)
{
    const char *name = functions_get(query->timeline->functions, function)->name;
    uint32_t id = string_table_intern(&diff->names, *name ? name : "[unknown]");
    vector_cover(&diff->functions.list, id);
    diff->functions.list.items[id].name = id;
    return id;
}

static void add_tree(struct diff *diff, enum diff_side side, const struct query *query,
                     const struct call_tree *tree)
{
    uint32_t *rows = xcalloc(tree->nodes.count, sizeof *rows); /* by node */
    vector_cover(&diff->stacks.list, 0);
    for (uint32_t id = call_tree_next(tree, 0); id; id = call_tree_next(tree, id)) {
        const struct call_node *node = &tree->nodes.items[id];
        if (node->kind != NODE_CALL)
            continue;
        uint32_t name = name_of(diff, query, node->what), caller = rows[node->parent];
        if (!map_get(&diff->stack_rows, caller, name)) {
            map_set(&diff->stack_rows, caller, name, diff->stacks.list.count);
            vector_push(&diff->stacks.list, (struct diff_row){.name = name, .caller = caller});
        }
        rows[id] = (uint32_t)map_get(&diff->stack_rows, caller, name);
        uint64_t *values = diff->stacks.list.items[rows[id]].values[side];
        values[DIFF_SELF] += node->self;
        values[DIFF_TOTAL] += node->total;
        values[DIFF_CALLS] += node->count;
        values[DIFF_INSTRUCTIONS] += node->instructions;
        diff->functions.list.items[name].values[side][DIFF_INSTRUCTIONS] += node->instructions;
    }
    free(rows);
}

static void add_totals(struct diff *diff, enum diff_side side, const struct query *query)
{
    struct totals scratch = {0};
    const struct totals *totals = view_totals(query, &scratch);
    uint64_t *all = diff->all.values[side];
    for (uint32_t id = 0; id < totals->functions.count; id++) {
        const struct function_totals *function = &totals->functions.items[id];
        if (!function->calls && !function->total && !function->self)
            continue;
        uint32_t name = name_of(diff, query, id);
        uint64_t *values = diff->functions.list.items[name].values[side];
        values[DIFF_SELF] += function->self;
        values[DIFF_TOTAL] += function->total;
        values[DIFF_CALLS] += function->calls;
        all[DIFF_SELF] += function->self;
    }
    all[DIFF_TOTAL] = query->plan.until - query->plan.from;
    all[DIFF_CALLS] = totals->calls;
    all[DIFF_INSTRUCTIONS] = totals->instructions;
    totals_free(&scratch);
}

void diff_add(struct diff *diff, enum diff_side side, const struct query *query,
              const struct call_tree *tree)
{
    add_tree(diff, side, query, tree);
    add_totals(diff, side, query);
}

void diff_free(struct diff *diff)
{
    string_table_free(&diff->names);
    vector_free(&diff->functions.list);
    vector_free(&diff->stacks.list);
    map_free(&diff->stack_rows);
}

struct ranking_rule {
    const struct diff *diff;
    enum diff_measure measure;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct diff_row *a = *(const struct diff_row *const *)left;
    const struct diff_row *b = *(const struct diff_row *const *)right;
    const struct ranking_rule *rule = context;
    int order = COMPARE(llabs(diff_change(b, rule->measure)), llabs(diff_change(a, rule->measure)));
    if (!order)
        order = strcmp(string_table_text(&rule->diff->names, a->name),
                       string_table_text(&rule->diff->names, b->name));
    return order ? order : COMPARE(a->caller, b->caller);
}

struct diff_ranking diff_rank(const struct diff *diff, const struct diff_rows *rows,
                              enum diff_measure measure)
{
    struct diff_ranking ranking = {0};
    for (size_t i = 1; i < rows->list.count; i++)
        vector_push(&ranking.rows, &rows->list.items[i]);
    if (ranking.rows.count)
        qsort_r(ranking.rows.items, ranking.rows.count, sizeof(const struct diff_row *),
                compare_rows, &(struct ranking_rule){diff, measure});
    return ranking;
}
