/* The open frames are those that the view shows. Their addresses are in the interned stack that
 * came with the fault, or with the frame above; that stack lacks exceptions, and has hidden frames
 * too. */
#include "export/profile/last_stack.h"

#include "base/memory.h"
#include "export/names.h"

enum {
    MAX_HIDDEN = 16, /* frames between two that are shown */
    MAX_INLINED = 64,
};

struct stack_writer {
    struct page *page;
    const struct timeline *timeline;
    size_t number;     /* of the next line */
    uint32_t sites;    /* the interned stack, from the next frame outwards */
    bool is_preempted; /* its address has yet to run, and is not one to return to */
};

static void put_frame(struct stack_writer *writer, const struct source_frame *frame,
                      const char *remark)
{
    struct page *page = writer->page;
    buffer_printf(&page->text, "  #%-3zu ", writer->number++);
    name_append(&page->text, frame->function, NAME_LIMIT);
    page_ink(page, INK_FAINT);
    name_append_position(&page->text, frame);
    buffer_text(&page->text, remark);
    page_end_line(page);
}

static bool is_exception(const struct function *function)
{
    return function->flags & FUNCTION_SYNTHETIC && function->name[0] == '[';
}

/* Whether the frame is an exception that no instruction asked for. */
static bool preempts(const struct function *function)
{
    return is_exception(function) && strcmp(function->name, "[syscall]") != 0 &&
           strcmp(function->name, "[SVC]") != 0;
}

/* The node of `function` among the next few, or NULL. */
static const struct stack_node *find_site(const struct stack_writer *writer, uint32_t function)
{
    uint32_t stack = writer->sites;
    for (unsigned i = 0; stack && i < MAX_HIDDEN; i++) {
        const struct stack_node *node = stack_table_node(&writer->timeline->stacks, stack);
        if (node->function == function)
            return node;
        stack = node->caller;
    }
    return NULL;
}

/* With --inline, an inlined call is a frame too. It neither has a site nor is one. */
static bool is_inlined(const struct stack_writer *writer, const struct timeline_event *enter)
{
    const struct function *function = functions_get(writer->timeline->functions, enter->name);
    if (!writer->sites || enter->stack || is_exception(function) || find_site(writer, enter->name))
        return false;
    return function->flags & FUNCTION_SYNTHETIC || !(enter->flags & TIMELINE_UNSEEN_ENTRY);
}

static void put_function(struct stack_writer *writer, uint32_t id)
{
    const struct function *function = functions_get(writer->timeline->functions, id);
    const struct stack_node *site = find_site(writer, id);
    struct source_frame frames[MAX_INLINED];
    size_t count = 0;
    if (site && site->address && function->image)
        count = source_frames_at(function->image, site->address - !writer->is_preempted, frames,
                                 COUNT_OF(frames));
    for (size_t i = 0; i + 1 < count; i++)
        if (!frames[i].is_wrapper)
            put_frame(writer, &frames[i], " (inlined)");
    struct source_frame frame = count ? frames[count - 1] : function_source(function);
    frame.function = function->name;
    put_frame(writer, &frame, !count && frame.line ? " (where it begins)" : "");
    writer->sites = site ? site->caller : writer->sites;
    writer->is_preempted = preempts(function);
}

void last_stack_write(struct page *page, const struct last_calls *last,
                      const struct timeline *timeline)
{
    page_end_line(page);
    page_ink(page, INK_HEADING);
    buffer_printf(&page->text,
                  "Stack at the %s, innermost first:", last->is_fault ? "fault" : "end");
    page_end_line(page);
    struct stack_writer writer = {page, timeline, .sites = last->is_fault ? last->fault.stack : 0,
                                  .is_preempted = last->fault.kind == TIMELINE_ENTER};
    for (size_t i = last->stack.count; i--;) {
        const struct timeline_event *event = &last->stack.items[i].event;
        if (i && is_inlined(&writer, event)) /* its host's address will show it */
            continue;
        put_function(&writer, event->name);
        writer.sites = event->stack ? event->stack : writer.sites;
    }
}
