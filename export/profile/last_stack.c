/* Each frame is shown at the return address of the frame above it. The innermost is shown at the
 * fault, if there was one. */
#include "export/profile/last_stack.h"

#include "base/memory.h"
#include "export/names.h"

enum {
    MAX_HIDDEN = 16, /* frames between a fault's own and the first that is shown */
    MAX_INLINED = 64,
};

struct stack_writer {
    struct page *page;
    const struct timeline *timeline;
    uint32_t track;
    size_t number;     /* of the next line */
    uint64_t address;  /* in the next frame, as the process saw it; 0 if unknown */
    uint64_t time;     /* at which it did */
    uint32_t stack;    /* or else the interned stack of a fault, which has link addresses */
    bool is_preempted; /* the address has yet to run, and is not one to return to */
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

/* Whether the frame is an exception that no instruction asked for. */
static bool preempts(const struct function *function)
{
    return function_is_exception(function) && strcmp(function->name, "[syscall]") != 0 &&
           strcmp(function->name, "[SVC]") != 0;
}

/* The link address in `id` at which the next frame stands, or 0. */
static uint64_t find_address(const struct stack_writer *writer, uint32_t id)
{
    const struct timeline *timeline = writer->timeline;
    uint32_t stack = writer->stack;
    for (unsigned i = 0; stack && i < MAX_HIDDEN; i++) {
        const struct stack_node *node = stack_table_node(&timeline->stacks, stack);
        if (node->function == id)
            return node->address;
        stack = node->caller;
    }
    return timeline_link_address(timeline, writer->track, writer->time, id, writer->address);
}

static void put_function(struct stack_writer *writer, uint32_t id)
{
    const struct function *function = functions_get(writer->timeline->functions, id);
    uint64_t address = find_address(writer, id);
    struct source_frame frames[MAX_INLINED];
    size_t count = 0;
    if (address && function->image)
        count = source_frames_at(function->image, address - !writer->is_preempted, frames,
                                 COUNT_OF(frames));
    for (size_t i = 0; i + 1 < count; i++)
        if (!frames[i].is_wrapper)
            put_frame(writer, &frames[i], " (inlined)");
    struct source_frame frame = count ? frames[count - 1] : function_source(function);
    frame.function = function->name;
    put_frame(writer, &frame, !count && frame.line ? " (where it begins)" : "");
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
    struct stack_writer writer = {page, timeline, last->track, .time = last->time};
    if (last->is_fault && last->fault.kind == TIMELINE_ENTER) {
        writer.address = last->fault.return_address;
        writer.is_preempted = true;
    } else if (last->is_fault) {
        writer.stack = last->fault.stack;
    }
    for (size_t i = last->stack.count; i--;) {
        const struct timeline_event *enter = &last->stack.items[i].event;
        /* Its host's address will show an inlined call. */
        if (enter->flags & TIMELINE_INLINED && (writer.address || writer.stack))
            continue;
        put_function(&writer, enter->function);
        writer.address = enter->return_address;
        writer.time = enter->time;
        writer.stack = 0;
    }
}
