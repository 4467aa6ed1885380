#include "decode/pt/transition_cache.h"

#include "base/fatal.h"
#include "base/memory.h"

#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
    FIRST_TABLE_SIZE = 1024,
    MAX_CONTEXTS = 1 << 16,
    MAX_TABLE_SIZE = 1 << 19, /* as many as transitions_home has bits for */
    MAX_STEPS = 1 << 19,
    MAX_RUN_STEPS = 32,
};

_Static_assert(sizeof(struct transition) == 64, "a transition is a cache line");

static size_t table_size(const struct transition_cache *cache)
{
    return cache->offset_mask / sizeof *cache->table + 1;
}

/* With ordinary pages, most look-ups in a large program would miss the TLB. */
static void make_table(struct transition_cache *cache, size_t size)
{
    size_t bytes = size * sizeof *cache->table;
    cache->table = aligned_alloc(LESSER(bytes, HUGE_PAGE), bytes);
    if (!cache->table)
        fatal_out_of_memory();
    if (bytes >= HUGE_PAGE)
        madvise(cache->table, bytes, MADV_HUGEPAGE);
    memset(cache->table, 0, bytes);
    cache->offset_mask = bytes - sizeof *cache->table;
}

void transitions_init(struct transition_cache *cache)
{
    *cache = (struct transition_cache){0};
    make_table(cache, FIRST_TABLE_SIZE);
}

void transitions_release(struct transition_cache *cache)
{
    free(cache->table);
    vector_free(&cache->steps);
    map_free(&cache->contexts);
}

static void forget(struct transition_cache *cache)
{
    free(cache->table);
    make_table(cache, FIRST_TABLE_SIZE);
    cache->count = cache->steps.count = 0;
}

unsigned transitions_choose_context(struct transition_cache *cache, uint64_t code)
{
    unsigned context = (unsigned)map_get(&cache->contexts, code, 0);
    if (!context) {
        if (cache->contexts.count == MAX_CONTEXTS) {
            forget(cache);
            map_free(&cache->contexts);
        }
        context = (unsigned)(cache->contexts.count + 1) * TRANSITION_TAGS_PER_CONTEXT;
        map_set(&cache->contexts, code, 0, context);
    }
    cache->last_code = code;
    return cache->last_context = context;
}

/* The offset of the transition that has the key of `wanted`, or of the free entry where it belongs.
 */
static size_t probe(const struct transition_cache *cache, size_t at,
                    const struct transition *wanted)
{
    for (;; at = (at + sizeof *cache->table) & cache->offset_mask) {
        const struct transition *transition = transitions_at(cache, at);
        if (!transition->tag ||
            (transition->start == wanted->start && transition->payload == wanted->payload &&
             transition->tag == wanted->tag))
            return at;
    }
}

static const struct transition *insert(struct transition_cache *cache,
                                       const struct transition *transition)
{
    uint64_t place = transition->tag & TRANSITION_AFTER_ADDRESS && transition->start
                         ? transition->start->address
                         : (uintptr_t)transition->start;
    size_t at = probe(cache, transitions_home(cache, place, transition->tag, transition->payload),
                      transition);
    return memcpy(transitions_at(cache, at), transition, sizeof *transition);
}

static void make_room(struct transition_cache *cache)
{
    size_t size = table_size(cache);
    bool is_full = cache->count > size / 2;
    if (cache->steps.count > MAX_STEPS || (is_full && size == MAX_TABLE_SIZE)) {
        forget(cache);
    } else if (is_full) {
        struct transition_cache old = *cache;
        make_table(cache, GREATER(2 * size, HUGE_PAGE / sizeof *cache->table));
        for (const struct transition *transition = old.table; transition < old.table + size;
             transition++)
            if (transition->tag)
                insert(cache, transition);
        free(old.table);
    }
}

struct trial {
    struct flow_buffer out; /* first, so that `overflow` finds the rest */
    bool has_overflowed;
    struct long_transition reach;
    struct follower follower;
    struct flow_event events[MAX_RUN_STEPS];
};

static void overflow(struct flow_buffer *out)
{
    ((struct trial *)out)->has_overflowed = true;
    out->next = out->start;
}

/* The copy knows of no earlier call, and will not look for another thread or other mappings. */
static void begin_trial(struct trial *trial, const struct follower *follower, struct block *start)
{
    trial->out =
        (struct flow_buffer){trial->events, trial->events, trial->events + MAX_RUN_STEPS, overflow};
    trial->has_overflowed = false;
    struct follower *copy = &trial->follower;
    *copy = *follower;
    copy->walker.block = start;
    copy->walker.out = &trial->out;
    copy->walker.instructions = copy->walker.time = copy->walker.gap = 0;
    follow_forget_calls(copy);
    copy->calls_lost_to = copy->walker.lost_gap;
    copy->next_change = UINT64_MAX;
    copy->thread.tid = 1;
}

static bool is_usual(const struct trial *trial, bool may_arrive)
{
    for (const struct flow_event *event = trial->events; event < trial->out.next; event++)
        if (event->kind == FLOW_GAP || (event->kind == FLOW_ON && !may_arrive))
            return false;
    return !trial->has_overflowed && trial->follower.walker.instructions <= UINT16_MAX;
}

/* Makes the transition reach as far as the trial has. */
static void accept(struct transition_cache *cache, struct transition *transition,
                   struct trial *trial)
{
    for (const struct flow_event *event = trial->events + trial->reach.step_count;
         event < trial->out.next; event++, trial->reach.step_count++)
        vector_push(&cache->steps,
                    (struct transition_step){event->from, event->to, event->from_function,
                                             event->to_function, (uint16_t)event->instructions,
                                             follow_call_change(event), 0, event->kind,
                                             event->flags, event->size, event->detail});
    transition->end = trial->follower.walker.block;
    transition->instructions = (uint32_t)trial->follower.walker.instructions;
}

static void try_bits(struct transition_cache *cache, struct transition *transition,
                     struct trial *trial)
{
    while (trial->reach.bits_left > 1) {
        unsigned rest = trial->reach.bits_left;
        bool bit = follow_take_first_bit(&rest);
        enum follow_need need = follow_need(&trial->follower);
        if (need != NEED_BIT && (need != NEED_BIT_OR_TARGET || !bit))
            return;
        follow_bit(&trial->follower, bit);
        if (!is_usual(trial, false)) {
            trial->reach.stops_at_return = !trial->follower.walker.block;
            return;
        }
        accept(cache, transition, trial);
        trial->reach.bits_left = (uint8_t)rest;
    }
}

static void learn(struct transition_cache *cache, const struct follower *follower,
                  struct transition *transition)
{
    struct trial trial;
    begin_trial(&trial, follower, transition->start);
    enum transition_packet packet = transition->tag & TRANSITION_PACKET_MASK;
    trial.reach = (struct long_transition){
        .first_step = (uint32_t)cache->steps.count,
        .bits_left =
            packet == TRANSITION_BITS && transition->start ? (uint8_t)transition->payload : 1};
    transition->end = transition->start;
    if (packet == TRANSITION_BITS) {
        try_bits(cache, transition, &trial);
    } else {
        (packet == TRANSITION_TARGET   ? follow_target
         : packet == TRANSITION_ENABLE ? follow_enable
                                       : follow_disable)(&trial.follower, transition->payload);
        if (!is_usual(&trial, packet == TRANSITION_ENABLE)) {
            transition->step.shape = TRANSITION_UNUSUAL;
            return;
        }
        accept(cache, transition, &trial);
    }
    if (trial.reach.step_count > 1 || trial.reach.bits_left > 1) {
        transition->more = trial.reach;
        transition->step.shape = TRANSITION_LONG;
    } else if (trial.reach.step_count) {
        transition->step = cache->steps.items[--cache->steps.count];
        transition->step.shape = TRANSITION_SINGLE;
    }
}

const struct transition *transitions_search(struct transition_cache *cache,
                                            const struct follower *follower, size_t home,
                                            struct block *start, unsigned tag, uint64_t payload)
{
    struct transition wanted = {.payload = payload, .start = start, .tag = tag};
    struct transition *found = transitions_at(cache, probe(cache, home, &wanted));
    if (found->tag) {
        /* The one that was used last is the likelier to be used next. */
        wanted = *found;
        *found = *transitions_at(cache, home);
        *transitions_at(cache, home) = wanted;
        return transitions_at(cache, home);
    }
    make_room(cache);
    learn(cache, follower, &wanted);
    cache->count++;
    return insert(cache, &wanted);
}
