#include "export/profile/node_name.h"

#include "export/names.h"

void node_name_append(struct buffer *out, const struct call_tree *tree,
                      const struct call_node *node)
{
    const struct timeline *timeline = tree->timeline;
    if (node->kind == NODE_CALL) {
        name_append(out, functions_get(timeline->functions, node->what)->name, NAME_LIMIT);
    } else if (node->kind == NODE_GAP) {
        name_append_gap(out, timeline, node->detail, node->what);
    } else if (node->kind == NODE_LABELS) {
        buffer_text(out, "[labels: ");
        name_append_labels(out, timeline, node->what);
        buffer_u8(out, ']');
    } else if (node->kind == NODE_AWAY || node->kind == NODE_NOTE) {
        buffer_u8(out, '[');
        if (node->kind == NODE_AWAY)
            name_append_activity(out, timeline, node->detail, node->what);
        else
            name_append(out, string_table_text(&timeline->strings, node->what), NAME_LIMIT);
        buffer_u8(out, ']');
    } else {
        buffer_text(out, node->kind == NODE_WAKE       ? "-> wakes "
                         : node->kind == NODE_CREATION ? "-> starts "
                                                       : "");
        name_append_track(out, timeline, node->what);
        if (node->kind == NODE_WAKE)
            buffer_printf(out, ", %s link", certainty_name(node->detail));
    }
}

void event_name_append(struct buffer *out, const struct timeline *timeline,
                       const struct timeline_event *event)
{
    if (event->kind == TIMELINE_ENTER) {
        name_append(out, functions_get(timeline->functions, event->function)->name, NAME_LIMIT);
    } else if (event->kind == TIMELINE_GAP) {
        name_append_gap(out, timeline, event->detail, event->name);
    } else {
        name_append(out, string_table_text(&timeline->strings, event->name), NAME_LIMIT);
        buffer_text(out, event->text ? ": " : "");
        name_append(out, string_table_text(&timeline->strings, event->text), NAME_LIMIT);
    }
}
