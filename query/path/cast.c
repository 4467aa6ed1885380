#include "query/path/cast.h"

#include "base/memory.h"

static void add(struct cast *cast, uint32_t track)
{
    if (!cast->has[track])
        vector_push(&cast->tracks, track);
    cast->has[track] = true;
}

void cast_of_path(struct cast *cast, const struct critical_path *path)
{
    *cast = (struct cast){.has = xcalloc(path->timeline.tracks.count, sizeof(bool)), .path = path};
    add(cast, path->call.track);
    VECTOR_EACH (segment, &path->segments)
        add(cast, segment->track);
}

void cast_of_tree(struct cast *cast, const struct call_tree *tree)
{
    *cast = (struct cast){.has = xcalloc(tree->timeline->tracks.count, sizeof(bool))};
    add(cast, tree->options.only->track);
    VECTOR_EACH (node, &tree->nodes)
        if (node_is_link(node))
            add(cast, node->what);
}

void cast_free(struct cast *cast)
{
    vector_free(&cast->tracks);
    free(cast->has);
}
