#include "reconstruct/go/inference/thefts.h"

#include "base/memory.h"
#include "reconstruct/go/inference/ring_moves.h"

enum {
    MAX_FUTURES = 48,
    NO_RING = RING_MOVES_MAX_THREADS, /* in place of a victim: the stolen goroutine was in no queue
                                         that is known */
    VICTIMS,
};

/* How likely the flow is to show each of these, although it contradicts the replayed lengths. */
static const float GREW_MEANWHILE = 0.1f, MISORDERED = 0.01f;
/* The odds that a token whose queue is unknown was stolen, against those of a queue whose length
 * fits. */
static const float LOOSE_LOOT = 0.3f;
static const float NEGLIGIBLE = 1e-4f;

/* One possible future: the lengths of the run queues, and its odds for each possible victim of the
 * first steal. */
struct future {
    uint16_t lengths[RING_MOVES_MAX_THREADS];
    float odds[VICTIMS];
};

struct futures {
    size_t count;
    struct future items[MAX_FUTURES];
};

/* The token that the thief would run if its last steal was from this victim, or NULL. */
static struct token *loot_of(const struct go_thread *thief, const struct go_thread *victim)
{
    if (victim == thief)
        return NULL;
    if (thief->queues.choice == CHOICE_STOLEN_NEXT)
        return queued_token(victim->queues.displaced.first ? victim->queues.displaced.first
                                                           : victim->queues.local.next.first);
    /* A thief runs the last of those that it takes. */
    struct link *link = victim->queues.local.ring.first;
    for (size_t i = 1; link && i < thief->queues.stolen; i++)
        link = link->next;
    return queued_token(link);
}

size_t thefts_count_victims(const struct go_thread *thief)
{
    size_t count = 0;
    VECTOR_EACH (victim, &thief->process->threads)
        count += loot_of(thief, *victim) != NULL;
    return count;
}

/* A thief takes half of a ring, rounded up. */
static float odds_of_taking(size_t taken, size_t length)
{
    size_t half = length - length / 2;
    return taken == half ? 1 : taken < half ? GREW_MEANWHILE : taken <= length ? MISORDERED : 0;
}

static float total_odds(const struct future *future)
{
    float total = 0;
    for (size_t i = 0; i < VICTIMS; i++)
        total += future->odds[i];
    return total;
}

static void add_future(struct futures *futures, const struct future *future, float factor)
{
    struct future *slot = futures->items, *end = futures->items + futures->count;
    while (slot < end && memcmp(slot->lengths, future->lengths, sizeof slot->lengths) != 0)
        slot++;
    if (slot == futures->items + MAX_FUTURES) {
        slot = futures->items;
        for (struct future *rival = slot; rival < end; rival++)
            slot = total_odds(rival) < total_odds(slot) ? rival : slot;
        if (total_odds(slot) >= total_odds(future) * factor)
            return;
        *slot = (struct future){0};
    } else if (slot == end) {
        futures->items[futures->count++] = (struct future){0};
    }
    memcpy(slot->lengths, future->lengths, sizeof slot->lengths);
    for (size_t i = 0; i < VICTIMS; i++)
        slot->odds[i] += future->odds[i] * factor;
}

static void add_thefts(struct futures *futures, struct future future, struct ring_move move,
                       float factor)
{
    unsigned victims = 0;
    future.lengths[move.thread] = 0;
    for (size_t i = 0; i < RING_MOVES_MAX_THREADS; i++)
        victims += future.lengths[i] > 0;
    future.lengths[move.thread] = (uint16_t)(move.count - 1);
    add_future(futures, &future, factor * MISORDERED);
    for (size_t i = 0; i < RING_MOVES_MAX_THREADS; i++) {
        if (i == move.thread || future.lengths[i] < move.count)
            continue;
        struct future robbed = future;
        robbed.lengths[i] -= move.count;
        add_future(futures, &robbed,
                   factor * odds_of_taking(move.count, future.lengths[i]) / (float)victims);
    }
}

static void add_sequels(struct futures *futures, struct future future, struct ring_move move,
                        float factor)
{
    uint16_t *length = &future.lengths[move.thread];
    switch (move.kind) {
    case RING_STEAL:
        add_thefts(futures, future, move, factor);
        return;
    case RING_PUT:
        *length += move.count;
        break;
    case RING_GET:
        factor *= *length ? 1 : MISORDERED;
        *length -= *length > 0;
        break;
    case RING_EMPTY:
        factor *= *length ? MISORDERED / (float)*length : 1;
        *length = 0;
        break;
    }
    add_future(futures, &future, factor);
}

/* Rescales the odds so that they do not underflow, and drops the futures that have become too
 * unlikely. */
static void advance(const struct futures *before, struct ring_move move, struct futures *after)
{
    float best = 0;
    for (size_t i = 0; i < before->count; i++)
        best = GREATER(best, total_odds(&before->items[i]));
    after->count = 0;
    for (size_t i = 0; i < before->count; i++)
        if (total_odds(&before->items[i]) > best * NEGLIGIBLE)
            add_sequels(after, before->items[i], move, 1 / best);
}

static void add_first_thefts(struct futures *futures, const struct ring_moves *moves,
                             struct loot_filter filter, float odds_of_no_ring)
{
    const struct go_thread *thief = moves->threads[0];
    struct future present = {.lengths = {(uint16_t)(thief->queues.stolen - 1)}};
    for (size_t i = 1; i < moves->thread_count; i++)
        present.lengths[i] =
            (uint16_t)LESSER(moves->threads[i]->queues.local.ring.count, RING_SIZE);
    futures->count = 0;
    for (size_t i = 1; i < moves->thread_count; i++) {
        const struct token *loot = loot_of(thief, moves->threads[i]);
        if (!loot || !filter.fits(filter.context, loot))
            continue;
        struct future robbed = present;
        robbed.lengths[i] -= thief->queues.stolen;
        robbed.odds[i] = odds_of_taking(thief->queues.stolen, present.lengths[i]);
        add_future(futures, &robbed, 1);
    }
    present.odds[NO_RING] = odds_of_no_ring;
    if (futures->count && odds_of_no_ring > 0)
        add_future(futures, &present, 1);
}

/* Plays every way in which the coming moves could go, until all lead to the same lengths. */
static struct token *ring_loot(struct go_thread *thief, struct loot_filter filter,
                               bool is_last_chance)
{
    const struct go_process *process = thief->process;
    struct ring_moves moves;
    struct futures buffers[2], *futures = buffers;
    ring_moves_begin(&moves, thief);
    bool may_be_elsewhere = !is_last_chance && (process->loose.count || process->has_rough_time);
    add_first_thefts(futures, &moves, filter, may_be_elsewhere ? LOOSE_LOOT : 0);
    for (struct ring_move move; futures->count > 1 && ring_moves_next(&moves, &move);) {
        struct futures *after = &buffers[futures == buffers];
        advance(futures, move, after);
        futures = after;
    }
    float odds[VICTIMS] = {0};
    size_t best = NO_RING;
    for (size_t victim = VICTIMS; victim-- > 0;) {
        for (size_t i = 0; i < futures->count; i++)
            odds[victim] += futures->items[i].odds[victim];
        best = odds[victim] > odds[best] ? victim : best;
    }
    return best == NO_RING ? NULL : loot_of(thief, moves.threads[best]);
}

/* A thief only takes runnext from a victim whose ring is empty. */
static struct token *next_loot(struct go_thread *thief, struct loot_filter filter,
                               bool is_last_chance)
{
    const struct go_process *process = thief->process;
    struct token *best = NULL;
    unsigned best_score = is_last_chance                                    ? 0
                          : process->loose.count || process->has_rough_time ? 2
                                                                            : 1;
    VECTOR_EACH (victim, &process->threads) {
        struct token *loot = loot_of(thief, *victim);
        if (!loot || !filter.fits(filter.context, loot))
            continue;
        unsigned score =
            1 + (!(*victim)->queues.displaced.first && !(*victim)->queues.local.ring.count);
        if (score > best_score) {
            best = loot;
            best_score = score;
        }
    }
    return best;
}

struct token *thefts_find_loot(struct go_thread *thief, struct loot_filter filter,
                               bool is_last_chance)
{
    return (thief->queues.choice == CHOICE_STOLEN_RING ? ring_loot : next_loot)(thief, filter,
                                                                                is_last_chance);
}
