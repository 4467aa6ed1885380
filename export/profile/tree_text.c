#include "export/profile/tree_text.h"

#include "base/memory.h"
#include "export/durations.h"
#include "export/names.h"
#include "export/profile/node_name.h"

#include <inttypes.h>

static void put_node(struct page *page, const struct call_tree *tree, const struct call_node *node)
{
    static const enum ink inks[] = {
        [NODE_CALL] = INK_PLAIN, [NODE_GAP] = INK_ALARM, [NODE_AWAY] = INK_WAIT,
        [NODE_NOTE] = INK_ALARM, [NODE_WAKE] = INK_LINK, [NODE_CREATION] = INK_LINK,
        [NODE_LABELS] = INK_LINK};
    const struct timeline *timeline = tree->timeline;
    int width = amount_width(timeline, false);
    bool has_time = node->kind != NODE_NOTE && node->kind != NODE_LABELS &&
                    (node->first_child || !node_is_link(node));
    buffer_printf(
        &page->text, "%*s ", width,
        has_time ? duration_text(timeline, node->spans_guess ? DURATION_UNKNOWN : node->total).text
                 : "");
    page_ink(page, INK_FAINT);
    buffer_printf(&page->text, "%*s", width,
                  node->kind == NODE_CALL ? cost_text(timeline, node->self).text : "");
    page_ink(page, INK_PLAIN);
    page_indent(page, node->depth - 1);
    page_ink(page, inks[node->kind]);
    node_name_append(&page->text, tree, node);
    page_ink(page, INK_FAINT);
    if (node->count > 1 || (node->count && node->has_unseen_entry))
        buffer_printf(&page->text, "  x%" PRIu64, node->count);
    if (node->has_unseen_entry)
        buffer_text(&page->text, node->count ? ", and already running" : "  (already running)");
    if (node->spans_guess)
        buffer_text(&page->text, "  (spans a guessed resume)");
    page_end_line(page);
}

static void put_track(struct page *page, const struct call_tree *tree, uint32_t root)
{
    const struct call_node *nodes = tree->nodes.items;
    int width = amount_width(tree->timeline, false);
    page_end_line(page);
    page_ink(page, INK_HEADING);
    buffer_printf(&page->text, "%*s %*s  ", width, "total", width, "self");
    node_name_append(&page->text, tree, &nodes[root]);
    page_end_line(page);
    for (uint32_t id = call_tree_next(tree, root); id && nodes[id].kind != NODE_TRACK;
         id = call_tree_next(tree, id))
        if (nodes[id].kind != NODE_AWAY || nodes[id].total)
            put_node(page, tree, &nodes[id]);
}

void tree_text_write(struct page *page, const struct call_tree *tree)
{
    struct call_roots roots = call_tree_roots(tree);
    VECTOR_EACH (root, &roots.list)
        put_track(page, tree, root->node);
    if (!roots.list.count)
        buffer_text(&page->text, "no calls\n");
    vector_free(&roots.list);
}
