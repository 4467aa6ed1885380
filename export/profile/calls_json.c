/* A tree is written as a flat list with depths, since JSON readers limit how deep values nest. */
#include "export/profile/calls_json.h"

#include "base/memory.h"
#include "export/description.h"
#include "export/durations.h"
#include "export/profile/node_name.h"

static void put_node(struct json *json, const struct call_tree *tree, const struct call_node *node,
                     struct buffer *name)
{
    static const char *const kinds[] = {
        [NODE_CALL] = "call",    [NODE_GAP] = "gap",   [NODE_AWAY] = "away",
        [NODE_NOTE] = "note",    [NODE_WAKE] = "wake", [NODE_CREATION] = "creation",
        [NODE_LABELS] = "labels"};
    name->size = 0;
    node_name_append(name, tree, node);
    json_begin_object(json, NULL);
    json_number(json, "depth", node->depth - 1);
    json_string(json, "kind", kinds[node->kind]);
    json_string(json, "name",
                node->kind == NODE_CALL ? functions_get(tree->timeline->functions, node->what)->name
                                        : buffer_string(name));
    json_number(json, "count", node->count);
    duration_json(json, "total", node->spans_guess ? DURATION_UNKNOWN : node->total);
    json_number(json, "self", node->self);
    json_bool(json, "already_running", node->has_unseen_entry);
    json_end_object(json);
}

void calls_json_write_tree(struct page *page, const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    struct json json = {.out = &page->text};
    struct buffer name = {0};
    struct call_roots roots = call_tree_roots(tree);
    json_begin_object(&json, NULL);
    description_json(&json, tree->timeline);
    json_begin_array(&json, "tracks");
    VECTOR_EACH (root, &roots.list) {
        json_begin_object(&json, NULL);
        description_json_track(&json, root->track);
        json_string(&json, "name", string_table_text(&tree->timeline->strings, root->track->name));
        json_begin_array(&json, "calls");
        for (uint32_t id = call_tree_next(tree, root->node); id && nodes[id].kind != NODE_TRACK;
             id = call_tree_next(tree, id)) {
            if (nodes[id].kind != NODE_AWAY || nodes[id].total)
                put_node(&json, tree, &nodes[id], &name);
            page_flush_if_full(page);
        }
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    vector_free(&roots.list);
    buffer_free(&name);
}

static void put_recent(struct json *json, const struct timeline *timeline,
                       const struct recent *recent)
{
    const struct timeline_event *event = &recent->event;
    struct buffer name = {0};
    event_name_append(&name, timeline, event);
    json_begin_object(json, NULL);
    json_number(json, "depth", recent->depth);
    json_string(json, "kind",
                event->kind == TIMELINE_ENTER ? "call"
                : event->kind == TIMELINE_GAP ? "gap"
                                              : "note");
    json_string(json, "name", buffer_string(&name));
    json_number(json, "offset", event->time - timeline->start);
    bool is_guessed = event->kind == TIMELINE_ENTER && event->certainty == CERTAINTY_GUESSED;
    duration_json(json, "duration", is_guessed ? DURATION_UNKNOWN : event->duration);
    json_end_object(json);
    buffer_free(&name);
}

void calls_json_write_last(struct page *page, const struct last_calls *last,
                           const struct timeline *timeline)
{
    struct json json = {.out = &page->text};
    json_begin_object(&json, NULL);
    description_json(&json, timeline);
    if (last->track)
        description_json_track(&json, &timeline->tracks.items[last->track]);
    duration_json(&json, "offset", last->track ? last->time - timeline->start : DURATION_UNKNOWN);
    struct buffer fault = {0};
    if (last->is_fault)
        event_name_append(&fault, timeline, &last->fault);
    json_string(&json, "fault", last->is_fault ? buffer_string(&fault) : NULL);
    buffer_free(&fault);
    json_string(&json, "fault_cause", timeline->recording->fault);
    json_begin_array(&json, "calls");
    VECTOR_EACH (recent, &last->recent) {
        put_recent(&json, timeline, recent);
        page_flush_if_full(page);
    }
    json_end_array(&json);
    json_begin_array(&json, "open_calls");
    VECTOR_EACH (recent, &last->stack)
        put_recent(&json, timeline, recent);
    json_end_array(&json);
    json_end_object(&json);
}
