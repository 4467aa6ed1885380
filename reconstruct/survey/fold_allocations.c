/* Finds an allocation's site among the calls that are open above the barrier. */
#include "reconstruct/survey/fold_state.h"

static unsigned traits_in(struct fold *fold, uint32_t function)
{
    vector_cover(&fold->functions, function);
    uint8_t *traits = &fold->functions.items[function].traits;
    if (!*traits)
        *traits = TRAIT_KNOWN |
                  traits_of_allocation(functions_get(fold->store->timeline->functions, function));
    return *traits;
}

static void count_at(struct fold *fold, const struct flow_event *call)
{
    uint64_t address = call->from + call->size;
    uint64_t functions = (uint64_t)call->from_function << 32 | call->to_function;
    size_t place = map_get(&fold->allocation_places, address, functions);
    if (!place) {
        const struct timeline *timeline = fold->store->timeline;
        uint64_t time = recording_code_time(timeline->recording, fold->thread.fragment, call->time);
        struct allocation_site site = {call->from_function, call->to_function,
                                       timeline_link_address_in(timeline, (int32_t)fold->thread.pid,
                                                                time, call->from_function, address),
                                       0};
        place = 1 + allocation_sites_add(&fold->allocations, site);
        map_set(&fold->allocation_places, address, functions, place);
    }
    fold->allocations.sites.items[place - 1].count++;
}

void fold_count_allocation(struct fold *fold, const struct flow_event *floor,
                           const struct flow_event *call)
{
    if (!(traits_in(fold, call->to_function) & TRAIT_ALLOCATOR) ||
        traits_in(fold, call->from_function) & TRAIT_ALLOCATOR)
        return;
    for (const struct flow_event *open = call + 1; open-- > floor;) {
        if (open->kind == FLOW_CALL && !(traits_in(fold, open->from_function) & TRAIT_RUNTIME)) {
            count_at(fold, open);
            return;
        }
    }
    vector_push(
        &fold->span.totals,
        (struct folded_total){(uint32_t)(floor - fold->span.events.items), FOLDED_ALLOCATION, 0});
}
