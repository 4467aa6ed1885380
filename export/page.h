/* Indented and colored text, for a terminal. */
#ifndef EXPORT_PAGE_H
#define EXPORT_PAGE_H

#include "base/files/output.h"

enum ink {
    INK_PLAIN,
    INK_HEADING,
    INK_FAINT,
    INK_WAIT,
    INK_LINK,
    INK_ALARM,
};

/* Start with the first two fields set. */
struct page {
    struct output *output;
    bool has_color;
    enum ink ink;
    struct buffer text; /* what is not yet written */
};

/* Text from here on has this color, if the page has any. */
void page_ink(struct page *page, enum ink ink);
/* Two spaces for each level; past a screen's worth, the depth as a number. */
void page_indent(struct page *page, uint64_t depth);
void page_end_line(struct page *page);
/* For text that does not come in lines. */
void page_flush_if_full(struct page *page);

#endif
