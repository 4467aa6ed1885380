#include "query/folded/folded_calls.h"

#include "base/memory.h"
#include "reconstruct/survey/fold.h"

#include <stdatomic.h>

enum {
    AHEAD_FOR_EACH_WORKER = 4,
    FIRST_THINNING = 48 << 20, /* bytes of kept calls */
    MAX_KEPT = 160 << 20,
};

struct span_slot {
    struct span_calls *calls;
    struct span_calls *decoded; /* a worker's result, until it is taken */
    bool is_listed, is_queued, has_ended;
};

struct folded_calls {
    const struct query *query;
    struct wanted_calls wanted;
    _Atomic uint64_t min_duration;
    struct fold **folds; /* by worker */
    struct span_slot *slots;
    size_t span_count;

    bool keeps;
    size_t size, next_thinning; /* in bytes */

    struct work_queue *queue;
    VECTOR(uint32_t) needed; /* by the pass, in order */
    size_t next_needed;
};

struct span_calls *folded_calls_decode(struct folded_calls *folded, unsigned worker, uint32_t span)
{
    if (!folded->folds[worker])
        folded->folds[worker] = fold_new(folded->query->store, worker);
    struct wanted_calls wanted = folded->wanted;
    wanted.min_duration = folded->min_duration;
    return fold_for_calls(folded->folds[worker], span, &wanted);
}

static void decode_ahead(void *context, unsigned worker, void *job)
{
    struct folded_calls *folded = context;
    struct span_slot *slot = job;
    slot->decoded = folded_calls_decode(folded, worker, (uint32_t)(slot - folded->slots));
}

struct folded_calls *folded_calls_new(const struct query *query)
{
    const struct store *store = query->store;
    struct folded_calls *folded = xcalloc(1, sizeof *folded);
    folded->query = query;
    folded->wanted = (struct wanted_calls){.traits = query->traits,
                                           .function_count = store->traits.by_function.count,
                                           .has_details = query->view.folding != FOLDED_AS_BUNDLES};
    folded->min_duration = query->plan.min_duration;
    folded->folds = xcalloc(workers_count(store->spans->workers), sizeof *folded->folds);
    folded->span_count = store->spans->list.spans.count;
    folded->slots = xcalloc(folded->span_count + 1, sizeof *folded->slots);
    folded->next_thinning = FIRST_THINNING;
    return folded;
}

void folded_calls_free(struct folded_calls *folded)
{
    if (!folded)
        return;
    for (unsigned i = 0; i < workers_count(folded->query->store->spans->workers); i++)
        fold_free(folded->folds[i]);
    for (size_t i = 0; i < folded->span_count; i++)
        span_calls_free(folded->slots[i].calls);
    vector_free(&folded->needed);
    free(folded->slots);
    free(folded->folds);
    free(folded);
}

void folded_calls_raise_min_duration(struct folded_calls *folded, uint64_t min_duration)
{
    folded->min_duration = GREATER(folded->min_duration, min_duration);
}

void folded_calls_keep(struct folded_calls *folded)
{
    folded->keeps = true;
}

static void drop_calls(struct folded_calls *folded, struct span_slot *slot)
{
    folded->size -= slot->calls ? span_calls_size(slot->calls) : 0;
    span_calls_free(slot->calls);
    slot->calls = NULL;
}

/* Calls that were kept early on can be shorter than the budget has since come to allow. */
static void thin_kept_calls(struct folded_calls *folded)
{
    folded->size = 0;
    for (struct span_slot *slot = folded->slots; slot < folded->slots + folded->span_count; slot++)
        if (slot->calls) {
            span_calls_thin(slot->calls, folded->min_duration);
            folded->size += span_calls_size(slot->calls);
        }
    folded->next_thinning = GREATER(folded->next_thinning, folded->size + folded->size / 2);
    folded->keeps = folded->size <= MAX_KEPT;
    for (struct span_slot *slot = folded->slots; slot < folded->slots + folded->span_count; slot++)
        if (slot->has_ended && !folded->keeps)
            drop_calls(folded, slot);
}

static void take_calls(struct folded_calls *folded, struct span_slot *slot,
                       struct span_calls *calls)
{
    slot->calls = calls;
    folded->size += calls ? span_calls_size(calls) : 0;
    if (slot->has_ended && !folded->keeps)
        drop_calls(folded, slot);
    if (folded->keeps && folded->size > folded->next_thinning)
        thin_kept_calls(folded);
}

static bool has_long_calls(const struct folded_calls *folded, uint32_t span)
{
    return folded->query->store->longest_folded.items[span] >= folded->min_duration;
}

static void fill_queue(struct folded_calls *folded)
{
    while (folded->next_needed < folded->needed.count && !work_queue_is_full(folded->queue)) {
        uint32_t span = folded->needed.items[folded->next_needed++];
        struct span_slot *slot = &folded->slots[span];
        slot->is_listed = false;
        if (slot->calls || slot->has_ended || !has_long_calls(folded, span))
            continue;
        slot->is_queued = true;
        work_queue_add(folded->queue, slot);
    }
}

/* Returns false if no worker has a span. */
static bool take_oldest(struct folded_calls *folded)
{
    struct span_slot *slot = work_queue_take(folded->queue);
    if (!slot)
        return false;
    slot->is_queued = false;
    take_calls(folded, slot, slot->decoded);
    slot->decoded = NULL;
    return true;
}

struct span_search {
    struct timeline_sink sink;
    struct folded_calls *folded;
};

static void list_spans(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct folded_calls *folded = ((struct span_search *)sink)->folded;
    const struct query *query = folded->query;
    for (const struct timeline_event *stretch = events; stretch < events + count; stretch++) {
        struct span_slot *slot = &folded->slots[stretch->span];
        /* A stretch takes in the time for which its thread was off the CPU before the span. */
        if (slot->is_listed || !view_selects_flow(&query->view, query->timeline, stretch) ||
            span_first_time(&query->store->spans->list.spans.items[stretch->span]) >
                query->plan.until)
            continue;
        slot->is_listed = true;
        vector_push(&folded->needed, stretch->span);
    }
}

void folded_calls_begin_pass(struct folded_calls *folded, bool decodes_ahead)
{
    const struct query *query = folded->query;
    folded->queue =
        work_queue_new(query->store->spans->workers,
                       (struct work){decode_ahead, NULL, folded, AHEAD_FOR_EACH_WORKER});
    folded->needed.count = folded->next_needed = 0;
    if (decodes_ahead)
        log_play(query->calls,
                 (struct log_selection){LOG_FLOW, query->plan.from, .until = query->plan.until},
                 &(struct span_search){{list_spans}, folded}.sink);
    fill_queue(folded);
}

void folded_calls_end_span(struct folded_calls *folded, uint32_t span)
{
    folded->slots[span].has_ended = true;
    if (!folded->keeps)
        drop_calls(folded, &folded->slots[span]);
}

void folded_calls_end_pass(struct folded_calls *folded)
{
    work_queue_cancel(folded->queue);
    while (take_oldest(folded))
        continue;
    work_queue_free(folded->queue);
    for (struct span_slot *slot = folded->slots; slot < folded->slots + folded->span_count;
         slot++) {
        if (!folded->keeps)
            drop_calls(folded, slot);
        slot->is_listed = slot->has_ended = false;
    }
}

struct found_calls folded_calls_in(const struct store *store, const struct span_calls *calls,
                                   const struct timeline_event *event)
{
    const struct span_bundle *bundle = span_calls_find(calls, event->flow_index);
    if (!bundle)
        return (struct found_calls){0};
    return (struct found_calls){calls->calls.items + bundle->first,
                                calls->details.count ? calls->details.items + bundle->first : NULL,
                                bundle->count,
                                bundle->time + store->spans->list.spans.items[event->span].origin};
}

struct found_calls folded_calls_find(struct folded_calls *folded,
                                     const struct timeline_event *event)
{
    struct span_slot *slot = &folded->slots[event->span];
    if (!slot->calls && !has_long_calls(folded, event->span))
        return (struct found_calls){0};
    while (!slot->calls && (slot->is_listed || slot->is_queued)) {
        take_oldest(folded);
        fill_queue(folded);
    }
    if (!slot->calls) {
        slot->has_ended = false;
        take_calls(folded, slot, folded_calls_decode(folded, 0, event->span));
    }
    return folded_calls_in(folded->query->store, slot->calls, event);
}
