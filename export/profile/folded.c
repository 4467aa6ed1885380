/* Folded stacks, for flame graphs: a line for each path of calls, with the time spent there. */
#include "base/memory.h"
#include "export/exporter.h"
#include "export/names.h"
#include "export/profile/node_name.h"
#include "query/calls/call_tree.h"

#include <inttypes.h>

/* A semicolon would end the frame. */
static void append_frame(struct buffer *out, const struct buffer *name)
{
    for (size_t i = 0; i < name->size; i++)
        if (name->bytes[i] == ';')
            buffer_text(out, "\\x3b");
        else
            buffer_u8(out, name->bytes[i]);
}

/* The format has no comments, so a caveat is a stack that took no time. */
static void put_caveat(struct buffer *out, const char *caveat)
{
    struct buffer name = {0};
    name_append(&name, caveat, NAME_LIMIT);
    buffer_text(out, "[backtrail: ");
    append_frame(out, &name);
    buffer_text(out, "] 0\n");
    buffer_free(&name);
}

/* They stand as the outermost frame. */
static void append_labels(struct buffer *path, const struct call_tree *tree, uint32_t labels)
{
    struct buffer name = {0};
    if (labels)
        node_name_append(&name, tree, &(struct call_node){.kind = NODE_LABELS, .what = labels});
    append_frame(path, &name);
    buffer_free(&name);
}

/* Returns how many lines. */
static uint64_t put_stacks(struct stream *stream, const struct call_tree *tree)
{
    struct buffer path = {0}, name = {0};
    size_t path_sizes[CALL_TREE_MAX_DEPTH + 2] = {0}; /* by depth */
    uint64_t lines = 0;
    for (uint32_t id = call_tree_next(tree, 0); id; id = call_tree_next(tree, id)) {
        const struct call_node *node = &tree->nodes.items[id];
        if (node->kind == NODE_TRACK) {
            path.size = 0;
            append_labels(&path, tree, (uint32_t)node->position.place);
            path_sizes[0] = path.size;
        }
        if (node->kind != NODE_CALL && node->kind != NODE_GAP &&
            !(node->kind == NODE_AWAY && tree->is_of_states))
            continue;
        path.size = path_sizes[node->depth - 1];
        name.size = 0;
        node_name_append(&name, tree, node);
        buffer_text(&path, path.size ? ";" : "");
        append_frame(&path, &name);
        path_sizes[node->depth] = path.size;
        if (!node->self && node->kind != NODE_GAP)
            continue;
        buffer_append(&stream->chunk, path.bytes, path.size);
        buffer_printf(&stream->chunk, " %" PRIu64 "\n", node->self);
        stream_flush_if_full(stream);
        lines++;
    }
    buffer_free(&path);
    buffer_free(&name);
    return lines;
}

void folded_write(const struct export_settings *settings, const struct call_tree *tree,
                  struct stream *stream, struct buffer *summary)
{
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(settings, i)); i++)
        put_caveat(&stream->chunk, caveat);
    if (tree->is_flattened)
        put_caveat(&stream->chunk, call_tree_flattened_caveat);
    buffer_text(summary, counted(put_stacks(stream, tree), "stack").text);
}
