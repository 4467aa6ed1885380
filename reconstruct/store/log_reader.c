#include "reconstruct/store/log_reader.h"

#include "base/cancel.h"
#include "base/heap.h"
#include "base/memory.h"

enum {
    BATCH_EVENTS = 256
};

struct open_page {
    struct heap_node order; /* by its next key */
    bool is_all_selected;
    uint64_t min_duration;
    struct page_unpacker unpacker;
};

struct log_reader {
    const struct timeline_log *log;
    struct log_selection selection;
    size_t next_page; /* the first selected one that is not open yet */
    struct heap open;
    struct timeline_event batch[BATCH_EVENTS];
};

static uint64_t min_duration_in(const struct log_selection *selection, const struct log_page *page)
{
    return page->class == LOG_CALLS    ? selection->min_call
           : page->class == LOG_STATES ? selection->min_state
                                       : 0;
}

static void skip_unselected_pages(struct log_reader *reader)
{
    const struct log_selection *selection = &reader->selection;
    for (; reader->next_page < reader->log->pages.count; reader->next_page++) {
        const struct log_page *page = &reader->log->pages.items[reader->next_page];
        if (page->class & selection->classes && page->from <= selection->until &&
            page->until >= selection->from && page->longest >= min_duration_in(selection, page))
            return;
    }
}

struct log_reader *log_reader_new(const struct timeline_log *log, struct log_selection selection)
{
    struct log_reader *reader = xcalloc(1, sizeof *reader);
    reader->log = log;
    reader->selection = selection;
    skip_unselected_pages(reader);
    return reader;
}

static void open_next_page(struct log_reader *reader)
{
    const struct log_selection *selection = &reader->selection;
    const struct log_page *page = &reader->log->pages.items[reader->next_page];
    struct open_page *open = xmalloc(sizeof *open);
    open->order = (struct heap_node){page->first_key, reader->next_page++, 0};
    open->min_duration = min_duration_in(selection, page);
    open->is_all_selected =
        !open->min_duration && page->from >= selection->from && page->until <= selection->until;
    page_unpacker_start(&open->unpacker, page, reader->log->bytes.at);
    heap_place(&reader->open, &open->order);
    skip_unselected_pages(reader);
}

static size_t keep_selected(const struct log_reader *reader, const struct open_page *open,
                            struct timeline_event *events, size_t count)
{
    size_t kept = 0;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        uint64_t from = event->time - (timeline_event_looks_back(event) ? event->duration : 0);
        if (from <= reader->selection.until && from + event->duration >= reader->selection.from &&
            event->duration >= open->min_duration)
            events[kept++] = *event;
    }
    return kept;
}

size_t log_reader_next(struct log_reader *reader, const struct timeline_event **events)
{
    const struct timeline_log *log = reader->log;
    size_t count = 0;
    for (bool goes_on = !cancel_is_requested(); goes_on && count < BATCH_EVENTS;) {
        struct open_page *first = (struct open_page *)heap_first(&reader->open);
        uint64_t end = reader->next_page < log->pages.count
                           ? log->pages.items[reader->next_page].first_key
                           : UINT64_MAX;
        if (end != UINT64_MAX && (!first || end <= first->order.key)) {
            open_next_page(reader);
            continue;
        }
        if (!first)
            break;
        for (size_t i = 1; i <= 2 && i < reader->open.nodes.count; i++)
            end = LESSER(end, reader->open.nodes.items[i]->key);
        /* Keys are equal only in a slot that has more events than they can tell apart. */
        size_t more = page_unpack(&first->unpacker, GREATER(end, first->order.key + 1),
                                  reader->batch + count, BATCH_EVENTS - count);
        count += first->is_all_selected ? more
                                        : keep_selected(reader, first, reader->batch + count, more);
        first->order.key = first->unpacker.next_key;
        if (first->unpacker.left) {
            heap_place(&reader->open, &first->order);
        } else {
            heap_remove(&reader->open, &first->order);
            free(first);
        }
    }
    *events = reader->batch;
    return count;
}

void log_reader_free(struct log_reader *reader)
{
    VECTOR_EACH (open, &reader->open.nodes)
        free(*open);
    vector_free(&reader->open.nodes);
    free(reader);
}

void log_play(const struct timeline_log *log, struct log_selection selection,
              struct timeline_sink *sink)
{
    struct log_reader *reader = log_reader_new(log, selection);
    const struct timeline_event *events;
    for (size_t count; (count = log_reader_next(reader, &events));)
        sink->events(sink, events, count);
    log_reader_free(reader);
}
