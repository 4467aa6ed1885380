#include "export/page.h"

#include "base/memory.h"

#include <inttypes.h>

enum {
    MAX_INDENT = 40
};

void page_ink(struct page *page, enum ink ink)
{
    static const char *const codes[] = {"0", "0;1", "0;2", "0;33", "0;36", "0;1;31"};
    if (page->has_color && ink != page->ink)
        buffer_printf(&page->text, "\033[%sm", codes[ink]);
    page->ink = ink;
}

void page_indent(struct page *page, uint64_t depth)
{
    buffer_printf(&page->text, "  %*s", 2 * (int)LESSER(depth, MAX_INDENT), "");
    if (depth > MAX_INDENT)
        buffer_printf(&page->text, "(%" PRIu64 ") ", depth);
}

void page_end_line(struct page *page)
{
    page_ink(page, INK_PLAIN);
    buffer_u8(&page->text, '\n');
    page_flush_if_full(page);
}

void page_flush_if_full(struct page *page)
{
    output_drain_if_full(page->output, &page->text);
}
