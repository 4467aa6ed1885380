#include "export/profile/last_calls_text.h"

#include "base/memory.h"
#include "export/names.h"
#include "export/profile/last_stack.h"
#include "export/profile/node_name.h"

static void put_recent(struct page *page, const struct last_calls *last,
                       const struct timeline *timeline, const struct recent *recent, uint64_t base)
{
    const struct timeline_event *event = &recent->event;
    int width = amount_width(timeline, false);
    bool is_open = recent->depth < last->stack.count &&
                   last->stack.items[recent->depth].number == recent->number;
    page_ink(page, INK_FAINT);
    buffer_printf(&page->text, "%*s ", width,
                  amount_text(timeline, last->time - LESSER(event->time, last->time)).text);
    page_ink(page, INK_PLAIN);
    buffer_printf(&page->text, "%*s", width,
                  is_open ? "open" : amount_text(timeline, event->duration).text);
    page_indent(page, recent->depth - base);
    page_ink(page, event->kind != TIMELINE_ENTER ? INK_ALARM : is_open ? INK_HEADING : INK_PLAIN);
    event_name_append(&page->text, timeline, event);
    page_end_line(page);
}

/* In a trace of user code alone, a fault looks like any other interrupt. */
static bool ends_in_interrupt(const struct last_calls *last, const struct timeline *timeline)
{
    return last->stack.count &&
           strcmp(
               functions_get(timeline->functions, vector_last(&last->stack)->event.function)->name,
               "[interrupt]") == 0;
}

void last_calls_write(struct page *page, const struct last_calls *last,
                      const struct timeline *timeline)
{
    if (!last->track) {
        buffer_text(&page->text, "no calls\n");
        return;
    }
    int width = amount_width(timeline, false);
    page_end_line(page);
    page_ink(page, INK_HEADING);
    buffer_printf(&page->text, "%*s %*s  ", width, "before", width, "took");
    name_append_track(&page->text, timeline, last->track);
    page_end_line(page);
    uint64_t base = UINT64_MAX;
    VECTOR_EACH (recent, &last->recent)
        base = LESSER(base, recent->depth);
    VECTOR_EACH (recent, &last->recent)
        put_recent(page, last, timeline, recent, base);

    page_end_line(page);
    page_ink(page, INK_ALARM);
    buffer_printf(&page->text, "%s at %s", last->is_fault ? "Fault" : "The calls end",
                  amount_text(timeline, last->time - timeline->start).text);
    if (last->is_fault) {
        buffer_text(&page->text, ": ");
        event_name_append(&page->text, timeline, &last->fault);
        if (timeline->recording->fault)
            buffer_printf(&page->text, " %s", timeline->recording->fault);
    } else {
        buffer_text(&page->text,
                    ends_in_interrupt(last, timeline)
                        ? ", in an interrupt that never returned, as after a fatal signal"
                        : "; no fault was seen");
    }
    page_end_line(page);
    last_stack_write(page, last, timeline);
}
