/* Calls as an indented tree, for a terminal. */
#ifndef EXPORT_PROFILE_TREE_TEXT_H
#define EXPORT_PROFILE_TREE_TEXT_H

#include "export/page.h"
#include "query/calls/call_tree.h"

void tree_text_write(struct page *page, const struct call_tree *tree);

#endif
