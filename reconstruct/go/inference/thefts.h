/* Works out which thread's queue a thread stole from. The runtime picks that victim at random, but
 * each thread's later flow shows how much was left in its queue. */
#ifndef RECONSTRUCT_GO_INFERENCE_THEFTS_H
#define RECONSTRUCT_GO_INFERENCE_THEFTS_H

#include "reconstruct/go/inference/queues.h"

/* Rules out the tokens that do not fit what the thief is running. */
struct loot_filter {
    bool (*fits)(const void *context, const struct token *token);
    const void *context;
};

/* How many threads hold a token that the thief's last steal could have taken. */
size_t thefts_count_victims(const struct go_thread *thief);
/* The likeliest of those tokens. NULL if none is likelier than one that is in no known queue; with
 * `is_last_chance`, only if none fits. */
struct token *thefts_find_loot(struct go_thread *thief, struct loot_filter filter,
                               bool is_last_chance);

#endif
