#include "query/code/block_tally.h"

#include "base/memory.h"

struct span_tally {
    struct flow_buffer buffer; /* first, so that `drain` finds the rest */
    struct block_tally *tally;
    const struct query *query;
    const struct span *span;
    struct stretch_finder finder;
    bool is_filtered, selects_thread;

    struct flow_thread_id thread;
    const struct address_space *space;
    uint64_t code_time, code_until;
    uint32_t epoch;
    uint64_t address; /* where flow stands; 0 if that is unknown */
    uint64_t instructions;
    struct flow_event events[256];
};

static void choose_code(struct span_tally *state, uint64_t time)
{
    const struct recording *recording = state->query->timeline->recording;
    struct map *epochs = &state->tally->epochs;
    state->code_time = recording_code_time(recording, state->thread.fragment, time);
    state->space = recording_space(recording, (int32_t)state->thread.pid, state->code_time);
    struct address_epoch epoch = address_space_epoch(state->space, state->code_time);
    state->code_until = epoch.until;
    if (!map_get(epochs, epoch.id, 0))
        map_set(epochs, epoch.id, 0, epochs->count + 1);
    state->epoch = (uint32_t)map_get(epochs, epoch.id, 0);
}

static struct mapped_code code_at(const struct span_tally *state, uint64_t address)
{
    const struct mapping *mapping = address_space_find(state->space, address, state->code_time);
    return mapping ? mapping_code(mapping) : (struct mapped_code){0};
}

static uint32_t find_block(struct span_tally *state, uint32_t instructions)
{
    struct block_tally *tally = state->tally;
    uint64_t subkey = (uint64_t)state->epoch << 32 | instructions;
    if (!map_get(&tally->block_places, state->address, subkey)) {
        struct mapped_code code = code_at(state, state->address);
        vector_push(&tally->blocks, (struct tallied_block){.start = state->address,
                                                           .instructions = instructions,
                                                           .epoch = state->epoch,
                                                           .image = code.image,
                                                           .bias = code.bias});
        map_set(&tally->block_places, state->address, subkey, tally->blocks.count);
    }
    return (uint32_t)map_get(&tally->block_places, state->address, subkey) - 1;
}

static void count_call(struct span_tally *state, uint32_t block, uint64_t to)
{
    struct block_tally *tally = state->tally;
    uint64_t place = map_get(&tally->call_places, to, block);
    if (!place) {
        struct mapped_code code = code_at(state, to);
        vector_push(&tally->calls, (struct tallied_call){0, block, code.image, to - code.bias});
        map_set(&tally->call_places, to, block, place = tally->calls.count);
    }
    tally->calls.items[place - 1].count++;
}

static bool ends_block(const struct flow_event *event)
{
    return event->kind <= FLOW_BRANCH || event->kind == FLOW_EXCEPTION_RETURN;
}

static inline void count_block(struct span_tally *state, const struct flow_event *event)
{
    struct block_tally *tally = state->tally;
    uint32_t instructions = (uint32_t)(event->instructions - state->instructions);
    uint32_t *recent = &tally->recent[state->address % COUNT_OF(tally->recent)];
    struct tallied_block *block = &tally->blocks.items[*recent];
    if (block->start != state->address || block->instructions != instructions ||
        block->epoch != state->epoch) {
        *recent = find_block(state, instructions);
        block = &tally->blocks.items[*recent];
    }
    block->count++;
    if (!ends_block(event) || !event->size) {
        block->cut_short++;
        return;
    }
    block->last = (uint32_t)(event->from - state->address);
    block->size = event->size;
    block->not_taken += !!(event->flags & FLOW_NOT_TAKEN);
    if (event->to &&
        (event->kind == FLOW_CALL || (event->kind == FLOW_JUMP && event->flags & FLOW_TO_ENTRY)))
        count_call(state, *recent, event->to);
}

static bool is_selected(struct span_tally *state, const struct flow_event *event)
{
    const struct view_plan *plan = &state->query->plan;
    const struct stretch *stretch = stretch_find(&state->finder, event);
    uint64_t time = stretch ? GREATER(state->span->origin + event->time, stretch->start) : 0;
    return stretch && state->selects_thread && plan->selected[stretch->track] &&
           time >= plan->from && time <= plan->until;
}

static void drain(struct flow_buffer *buffer)
{
    struct span_tally *state = (struct span_tally *)buffer;
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++) {
        if ((!state->is_filtered || is_selected(state, event)) && state->address &&
            event->instructions > state->instructions)
            count_block(state, event);
        state->instructions = event->instructions;
        if (ends_block(event) || event->kind == FLOW_ON) {
            state->address = event->to;
        } else if (event->kind == FLOW_THREAD) {
            state->thread = event->thread;
            state->selects_thread =
                view_selects_thread(&state->query->view, (int32_t)event->thread.pid,
                                    event->thread.id, event->thread.cpu);
            state->code_until = 0;
        } else {
            state->address = event->kind == FLOW_TRANSACTION ? event->from : 0;
        }
        if (event->time >= state->code_until)
            choose_code(state, event->time);
    }
    buffer->next = buffer->start;
}

void block_tally_add_span(struct block_tally *tally, const struct query *query, struct spans *spans,
                          unsigned worker, size_t span, const struct stretch_finder *finder)
{
    vector_cover(&tally->blocks, 0); /* which matches no block */
    struct span_tally state = {.tally = tally,
                               .query = query,
                               .span = &spans->list.spans.items[span],
                               .finder = finder ? *finder : (struct stretch_finder){0},
                               .is_filtered = finder};
    state.buffer = (struct flow_buffer){state.events, state.events,
                                        state.events + COUNT_OF(state.events), drain};
    spans_decode(spans, worker, span, &state.buffer);
}

void block_tally_free(struct block_tally *tally)
{
    vector_free(&tally->blocks);
    vector_free(&tally->calls);
    map_free(&tally->block_places);
    map_free(&tally->call_places);
    map_free(&tally->epochs);
}
