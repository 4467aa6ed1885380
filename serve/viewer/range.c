/* A range of time, as a flame graph or a Perfetto file. */
#include "base/memory.h"
#include "export/description.h"
#include "export/exporter.h"
#include "export/names.h"
#include "export/viewer/rehearsal.h"
#include "serve/viewer/answers.h"

enum {
    FLAME_STEPS = 2000, /* a frame narrower than one of these is left out */
};

/* The time that was spent running in each node and under it. */
static uint64_t *sum_running(const struct call_tree *tree)
{
    uint64_t *sums = xcalloc(tree->nodes.count, sizeof *sums);
    for (size_t i = tree->nodes.count; --i;) {
        const struct call_node *node = &tree->nodes.items[i];
        sums[i] += node->kind == NODE_CALL ? node->self : 0;
        sums[node->parent] += sums[i];
    }
    return sums;
}

bool answer_flames(struct question *question)
{
    struct view view = question_view(question);
    struct call_tree_options options = {
        .merges_tracks = true,
        .is_profile =
            recording_content(question->subject->timeline->recording) == CONTENT_GO_EVENTS};
    if (!question_window(question, &view))
        return false;
    call_tree_adapt_view(&view, options);
    struct query query;
    struct call_tree tree = {0};
    bool is_open = query_open(&query, question->store, &view, &question->error);
    if (is_open) {
        call_tree_make(&tree, &query, options);
        uint64_t *sums = sum_running(&tree);
        struct json *json = &question->json;
        json_number(json, "total", sums[0]);
        json_begin_array(json, "frames");
        for (uint32_t id = 0; (id = call_tree_next(&tree, id));) {
            const struct call_node *node = &tree.nodes.items[id];
            if (node->kind != NODE_CALL || sums[id] <= sums[0] / FLAME_STEPS)
                continue;
            json_begin_array(json, NULL);
            json_number(json, NULL, node->depth);
            json_string(json, NULL,
                        name_in_brief(functions_get(query.timeline->functions, node->what)->name));
            json_number(json, NULL, sums[id]);
            json_end_array(json);
        }
        json_end_array(json);
        free(sums);
    }
    call_tree_free(&tree);
    query_close(&query);
    return is_open;
}

static bool write_perfetto(struct query *query, struct output *output, struct error *error)
{
    const struct export_format *format = export_format_named("perfetto");
    struct row_budget rows = budget_fit_rows(query);
    budget_fit_slices(query, &rows, rehearsal_count_slices);
    char *thinning = query->plan.thinned ? description_of_thinning(query, "slice") : NULL;
    char *crowding = rows.left_out ? description_of_crowding(&rows) : NULL;
    struct warnings warnings = {0};
    struct export_settings settings = {query->timeline, &query->plan, thinning,
                                       crowding,        rows.rowless, .warnings = &warnings};
    struct stream stream;
    struct buffer summary = {0};
    stream_open(&stream, output, format->encoding, query->timeline->workers);
    struct exporter *exporter = format->open(&settings, &stream);
    query_play(query, &exporter->sink);
    bool is_written = exporter->finish(exporter, &summary, error);
    stream_close(&stream);
    buffer_free(&summary);
    warnings_free(&warnings);
    free(thinning);
    free(crowding);
    free(rows.rowless);
    return is_written;
}

bool answer_export(struct question *question)
{
    struct view view = question_view(question);
    view.folding = FOLDED_AS_BUNDLES;
    view.max_slices = DEFAULT_MAX_SLICES;
    view.max_reserve = budget_max_reserve(view.max_slices);
    if (!question_window(question, &view) ||
        (question->file = file_open_scratch(&question->error)) < 0)
        return false;
    struct output *output = output_of_descriptor(question->file, "a scratch file");
    struct query query;
    bool is_written = query_open(&query, question->store, &view, &question->error) &&
                      write_perfetto(&query, output, &question->error);
    query_close(&query);
    if (!is_written)
        output_discard(output);
    return is_written && output_commit(output, &question->error);
}
