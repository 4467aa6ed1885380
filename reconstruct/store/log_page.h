/* A finished log is pages of packed events. A page holds events of one class and of like duration,
 * and says which times they touch, so that a reader of a window can pass most pages by. Each event
 * has a key, which gives its place among all the events of the log. */
#ifndef RECONSTRUCT_STORE_LOG_PAGE_H
#define RECONSTRUCT_STORE_LOG_PAGE_H

#include "base/buffer.h"
#include "reconstruct/store/timeline_event.h"

enum log_class {
    LOG_CALLS = 1,  /* frames, and FOLDED */
    LOG_FAULTS = 2, /* the frames of faults */
    LOG_FLOW = 4,   /* STRETCH and SAMPLE */
    LOG_SPAN_ENDS = 8,
    LOG_STATES = 16, /* all the rest */
    LOG_EVERYTHING = 31,
};

static inline enum log_class log_class_of(const struct timeline_event *event)
{
    if (event->kind <= TIMELINE_LEAVE || event->kind == TIMELINE_FOLDED)
        return event->flags & TIMELINE_FAULT ? LOG_FAULTS : LOG_CALLS;
    if (event->kind == TIMELINE_SPAN_END)
        return LOG_SPAN_ENDS;
    return event->kind > TIMELINE_FOLDED ? LOG_FLOW : LOG_STATES;
}

enum {
    /* A key is a position in the log. The bits below it order the events of one slot. */
    LOG_KEY_SHIFT = 24,
    LOG_PAGE_PADDING = 8, /* unpacking reads this far past a page */
};

struct log_page {
    uint64_t first_key;
    uint64_t from, until; /* inclusive */
    uint64_t longest;     /* duration */
    uint64_t offset;      /* of its bytes */
    uint32_t count, class;
};

struct packed_pages {
    VECTOR(struct log_page) pages;
    struct buffer bytes;
};

/* Adds pages with the events, which are in the order of their keys. With no `keys`, those go up
 * from `first_key` by a position each. It leaves out every NOTHING. */
void log_pages_pack(struct packed_pages *packed, const struct timeline_event *events,
                    const uint64_t *keys, uint64_t first_key, size_t count);

/* What the next event of a thread is likely to hold. */
struct event_forecast {
    uint64_t time, instructions, return_address;
    uint32_t track, other, marks, span, flow_index;
};

struct call_forecast {
    uint64_t time, duration;
    uint32_t function;
};

struct callee_forecast {
    uint32_t return_address, function; /* the low half of the first */
};

struct page_coder {
    struct callee_forecast callees[256]; /* by the last ENTER: the one that followed it before */
    struct call_forecast calls[16];      /* a ring */
    uint32_t depth;
    uint64_t key;
    uint32_t thread;
    struct event_forecast forecasts[32]; /* by the low bits of a thread's track */
};

struct page_unpacker {
    const uint8_t *at;
    size_t left;
    uint64_t next_key; /* UINT64_MAX after the last event */
    struct page_coder coder;
};

void page_unpacker_start(struct page_unpacker *unpacker, const struct log_page *page,
                         const uint8_t *bytes);
/* Unpacks up to `capacity` events whose keys are below `end_key`. Returns how many. */
size_t page_unpack(struct page_unpacker *unpacker, uint64_t end_key, struct timeline_event *events,
                   size_t capacity);

#endif
