#ifndef EXPORT_PROFILE_NODE_NAME_H
#define EXPORT_PROFILE_NODE_NAME_H

#include "base/buffer.h"
#include "query/calls/call_tree.h"

/* Appends the name of a call tree's node, as harmless text. */
void node_name_append(struct buffer *out, const struct call_tree *tree,
                      const struct call_node *node);
/* The same for the event that begins a call, a gap or a note. */
void event_name_append(struct buffer *out, const struct timeline *timeline,
                       const struct timeline_event *event);

#endif
