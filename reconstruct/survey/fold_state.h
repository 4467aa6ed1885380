/* The inside of a fold, and the steps that its two loops share.
 *
 * The events kept so far double as a stack. Those above the barrier are open calls, and a return
 * that matches the last one removes it. Any other event becomes the new barrier: the calls that
 * are open then stay in the flow, for the stack builder to close. */
#ifndef RECONSTRUCT_SURVEY_FOLD_STATE_H
#define RECONSTRUCT_SURVEY_FOLD_STATE_H

#include "base/memory.h"
#include "reconstruct/survey/fold.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    FOLD_BATCH_EVENTS = 256,
    MAX_FOLDED_TIME = INT32_MAX, /* between two barriers; an event's `folded` has 31 bits for it */
};

/* The loop is compiled once for each of the common sets of these. */
enum fold_mode {
    MAKES_TOTALS = 1,
    KEEPS_CALLS = 2,
    KEEPS_DETAILS = 4,
};

struct function_state {
    uint64_t time; /* in outermost folded calls since the last barrier, plus 1; 0 if it had none */
    uint64_t self;
    uint32_t open;  /* calls of it above the barrier */
    uint8_t traits; /* of allocation, with TRAIT_KNOWN once they are */
    struct duration_tally durations;
};

/* What nearly every event changes. The loop keeps a copy in registers. */
struct fold_cursor {
    struct flow_event *next, *floor; /* in `span.events`; the floor is at the barrier */
    uint32_t *next_entry;
    size_t call_count;
    uint64_t folded; /* for the next event that is kept; see follows_folded_calls */
};

struct fold {
    struct flow_buffer buffer; /* first, so that `drain` finds the rest */
    const struct store *store;
    unsigned worker, mode;
    uint32_t span_index;
    struct folded_span span;
    struct fold_cursor cursor;
    struct flow_thread_id thread;
    uint64_t barrier_time, last_time;
    uint64_t longest; /* a call that ends this long after the barrier is not folded */
    bool is_on, run_is_empty;
    bool folds_exceptions;
    bool holds_off; /* `off` came after the last open call, and may fold with it */
    struct flow_event off;

    /* With MAKES_TOTALS. */
    VECTOR(struct function_state) functions;
    VECTOR(uint32_t) touched; /* the functions that have a `time` */
    struct allocation_sites allocations;
    struct map allocation_places; /* by the address in a process: a place in those, plus 1 */

    /* With KEEPS_CALLS. Every kept event has an entry in `calls`, which becomes the call if it is
     * folded. The calls that follow an event lie between its entry and the next event's. */
    struct wanted_calls wanted;
    VECTOR(struct bundled_call) calls;
    VECTOR(struct call_detail) details;
    VECTOR(uint32_t) entries; /* by event */

    /* For inlined calls. */
    struct flow_inlined at_floor; /* those that the stack builder has open */
    struct map chains;

    struct flow_event batch[FOLD_BATCH_EVENTS];
};

/* Makes room for that many more kept events. It moves `fold->cursor`. */
void fold_make_room(struct fold *fold, size_t count);
void fold_keep_as_barrier(struct fold *fold, const struct flow_event *event);

/* In fold_allocations.c. Counts the call that has just opened, if it is an allocation. `floor` is
 * the barrier. */
void fold_count_allocation(struct fold *fold, const struct flow_event *floor,
                           const struct flow_event *call);

/* The next two are in fold_inlined.c. */

/* Closes the inlined calls of the frame that `event` ends, if that frame will be folded. */
void fold_leave_inlined(struct fold *fold, const struct flow_event *event);
/* Opens and closes inlined calls to suit the target of `event`, which has been taken in. */
void fold_follow_inlined(struct fold *fold, const struct flow_event *event, bool is_barrier);

INLINE struct flow_event *keep(struct fold *fold, struct fold_cursor *cursor,
                               const struct flow_event *event, unsigned mode)
{
    struct flow_event *kept = cursor->next++;
    *kept = *event;
    kept->folded = (uint32_t)cursor->folded;
    cursor->folded = 0;
    if (mode & KEEPS_CALLS) {
        struct bundled_call *call = &fold->calls.items[cursor->call_count];
        call->start = (uint32_t)event->time;
        call->function = event->to_function;
        call->depth = (uint32_t)(cursor->next_entry - fold->entries.items);
        *cursor->next_entry++ = (uint32_t)cursor->call_count++;
    }
    return kept;
}

INLINE struct flow_event *open_call(struct fold *fold, struct fold_cursor *cursor,
                                    const struct flow_event *event, unsigned mode)
{
    if (mode & MAKES_TOTALS) {
        if (event->to_function >= fold->functions.count)
            vector_cover(&fold->functions, event->to_function);
        fold->functions.items[event->to_function].open++;
    }
    return keep(fold, cursor, event, mode);
}

/* Whether a call can end at `event`, if it is open above the barrier. */
INLINE bool can_end_at(const struct fold *fold, const struct flow_event *event)
{
    return !(event->flags & FLOW_PINNED) && event->time - fold->barrier_time < fold->longest;
}

INLINE bool returns_from(const struct fold *fold, const struct flow_event *open,
                         const struct flow_event *event)
{
    return can_end_at(fold, event) && open->kind == FLOW_CALL &&
           open->from + open->size == event->to;
}

INLINE bool is_tail_call_from(const struct fold *fold, const struct flow_event *open,
                              const struct flow_event *event)
{
    return event->to && !fold->holds_off && event->flags & FLOW_TO_ENTRY &&
           can_end_at(fold, event) && open->kind == FLOW_CALL;
}

INLINE void add_to_totals(struct fold *fold, const struct flow_event *open, uint64_t duration,
                          uint64_t self)
{
    struct function_state *state = &fold->functions.items[open->to_function];
    state->self += self;
    duration_tally_add(&state->durations, duration,
                       (struct call_place){open->time, fold->span_index});
    if (__builtin_expect(!state->time, false)) {
        vector_push(&fold->touched, open->to_function);
        state->time = 1;
    }
    state->time += --state->open ? 0 : duration;
}

INLINE void keep_call(struct fold *fold, struct fold_cursor *cursor, const struct flow_event *open,
                      const struct flow_event *event, unsigned mode)
{
    const struct wanted_calls *wanted = &fold->wanted;
    size_t entry = *--cursor->next_entry;
    uint64_t duration = event->time - open->time;
    fold->calls.items[entry].duration = (uint32_t)duration;
    if (mode & KEEPS_DETAILS)
        fold->details.items[entry] = (struct call_detail){
            open->instructions, event->instructions,
            open->kind == FLOW_INLINED ? CALL_IS_INLINED
                                       : open->from + (open->kind == FLOW_CALL ? open->size : 0)};
    /* Only an input that changes while it is read can give a function that the store lacks. */
    bool is_known = open->to_function < wanted->function_count;
    bool is_wanted = !(wanted->traits[is_known ? open->to_function : 0] & TRAIT_UNWANTED);
    bool is_kept = (duration >= wanted->min_duration) & is_known &
                   (is_wanted | (cursor->call_count > entry + 1));
    cursor->call_count = is_kept ? cursor->call_count : entry;
}

INLINE void close_call(struct fold *fold, struct fold_cursor *cursor,
                       const struct flow_event *event, unsigned mode)
{
    const struct flow_event *open = --cursor->next;
    uint64_t duration = event->time - open->time;
    if (mode & MAKES_TOTALS)
        add_to_totals(fold, open, duration, duration - (cursor->folded >> 1));
    if (mode & KEEPS_CALLS)
        keep_call(fold, cursor, open, event, mode);
    cursor->folded = (open->folded + 2 * duration) | 1;
}

#endif
