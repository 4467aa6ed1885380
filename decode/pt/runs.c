#include "decode/pt/runs.h"

#include "base/fatal.h"
#include "base/memory.h"

#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
    FIRST_TABLE_SIZE = 1024,
    MAX_CONTEXTS = 1 << 16,
    MAX_TABLE_SIZE = 1 << 19, /* as many as runs_home has bits for */
    MAX_STEPS = 1 << 19,
    MAX_RUN_STEPS = 32,
};

_Static_assert(sizeof(struct run) == 64, "a run is a cache line");

static size_t table_size(const struct runs *runs)
{
    return runs->offset_mask / sizeof *runs->table + 1;
}

/* With ordinary pages, most look-ups in a large program would miss the TLB. */
static void make_table(struct runs *runs, size_t size)
{
    size_t bytes = size * sizeof *runs->table;
    runs->table = aligned_alloc(LESSER(bytes, HUGE_PAGE), bytes);
    if (!runs->table)
        fatal_out_of_memory();
    if (bytes >= HUGE_PAGE)
        madvise(runs->table, bytes, MADV_HUGEPAGE);
    memset(runs->table, 0, bytes);
    runs->offset_mask = bytes - sizeof *runs->table;
}

void runs_init(struct runs *runs)
{
    *runs = (struct runs){0};
    make_table(runs, FIRST_TABLE_SIZE);
}

void runs_release(struct runs *runs)
{
    free(runs->table);
    vector_free(&runs->steps);
    map_free(&runs->contexts);
}

static void forget(struct runs *runs)
{
    free(runs->table);
    make_table(runs, FIRST_TABLE_SIZE);
    runs->count = runs->steps.count = 0;
}

unsigned runs_choose_context(struct runs *runs, uint64_t code)
{
    unsigned context = (unsigned)map_get(&runs->contexts, code, 0);
    if (!context) {
        if (runs->contexts.count == MAX_CONTEXTS) {
            forget(runs);
            map_free(&runs->contexts);
        }
        context = (unsigned)(runs->contexts.count + 1) * RUN_TAGS_PER_CONTEXT;
        map_set(&runs->contexts, code, 0, context);
    }
    runs->last_code = code;
    return runs->last_context = context;
}

/* The offset of the run that has the key of `wanted`, or of the free entry where it belongs. */
static size_t probe(const struct runs *runs, size_t at, const struct run *wanted)
{
    for (;; at = (at + sizeof *runs->table) & runs->offset_mask) {
        const struct run *run = runs_at(runs, at);
        if (!run->tag || (run->start == wanted->start && run->payload == wanted->payload &&
                          run->tag == wanted->tag))
            return at;
    }
}

static const struct run *insert(struct runs *runs, const struct run *run)
{
    uint64_t place =
        run->tag & RUN_AFTER_ADDRESS && run->start ? run->start->address : (uintptr_t)run->start;
    size_t at = probe(runs, runs_home(runs, place, run->tag, run->payload), run);
    return memcpy(runs_at(runs, at), run, sizeof *run);
}

static void make_room(struct runs *runs)
{
    size_t size = table_size(runs);
    bool is_full = runs->count > size / 2;
    if (runs->steps.count > MAX_STEPS || (is_full && size == MAX_TABLE_SIZE)) {
        forget(runs);
    } else if (is_full) {
        struct runs old = *runs;
        make_table(runs, GREATER(2 * size, HUGE_PAGE / sizeof *runs->table));
        for (const struct run *run = old.table; run < old.table + size; run++)
            if (run->tag)
                insert(runs, run);
        free(old.table);
    }
}

struct trial {
    struct flow_buffer out; /* first, so that `overflow` finds the rest */
    bool has_overflowed;
    struct long_run reach;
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

/* Makes the run reach as far as the trial has. */
static void accept(struct runs *runs, struct run *run, struct trial *trial)
{
    for (const struct flow_event *event = trial->events + trial->reach.step_count;
         event < trial->out.next; event++, trial->reach.step_count++)
        vector_push(&runs->steps,
                    (struct run_step){event->from, event->to, event->from_function,
                                      event->to_function, (uint16_t)event->instructions,
                                      follow_call_change(event), 0, event->kind, event->flags,
                                      event->size, event->detail});
    run->end = trial->follower.walker.block;
    run->instructions = (uint32_t)trial->follower.walker.instructions;
}

static void try_bits(struct runs *runs, struct run *run, struct trial *trial)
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
        accept(runs, run, trial);
        trial->reach.bits_left = (uint8_t)rest;
    }
}

static void learn(struct runs *runs, const struct follower *follower, struct run *run)
{
    struct trial trial;
    begin_trial(&trial, follower, run->start);
    enum run_packet packet = run->tag & RUN_PACKET_MASK;
    trial.reach = (struct long_run){
        .first_step = (uint32_t)runs->steps.count,
        .bits_left = packet == RUN_BITS && run->start ? (uint8_t)run->payload : 1};
    run->end = run->start;
    if (packet == RUN_BITS) {
        try_bits(runs, run, &trial);
    } else {
        (packet == RUN_TARGET   ? follow_target
         : packet == RUN_ENABLE ? follow_enable
                                : follow_disable)(&trial.follower, run->payload);
        if (!is_usual(&trial, packet == RUN_ENABLE)) {
            run->step.shape = RUN_UNUSUAL;
            return;
        }
        accept(runs, run, &trial);
    }
    if (trial.reach.step_count > 1 || trial.reach.bits_left > 1) {
        run->more = trial.reach;
        run->step.shape = RUN_LONG;
    } else if (trial.reach.step_count) {
        run->step = runs->steps.items[--runs->steps.count];
        run->step.shape = RUN_SINGLE;
    }
}

const struct run *runs_search(struct runs *runs, const struct follower *follower, size_t home,
                              struct block *start, unsigned tag, uint64_t payload)
{
    struct run wanted = {.payload = payload, .start = start, .tag = tag};
    struct run *found = runs_at(runs, probe(runs, home, &wanted));
    if (found->tag) {
        /* The one that was used last is the likelier to be used next. */
        wanted = *found;
        *found = *runs_at(runs, home);
        *runs_at(runs, home) = wanted;
        return runs_at(runs, home);
    }
    make_room(runs);
    learn(runs, follower, &wanted);
    runs->count++;
    return insert(runs, &wanted);
}
