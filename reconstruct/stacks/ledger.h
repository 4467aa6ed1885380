/* The moment that the stack builder is at, and where its findings go. */
#ifndef RECONSTRUCT_STACKS_LEDGER_H
#define RECONSTRUCT_STACKS_LEDGER_H

#include "reconstruct/stacks/code_lookup.h"
#include "reconstruct/store/duration_tally.h"
#include "reconstruct/store/store.h"

struct frame;

/* Knows what flow does after the event at hand. */
struct witness {
    /* Whether that could be the flow of a stack of `depth` frames. */
    bool (*agrees)(struct witness *witness, const struct frame *frames, size_t depth);
};

struct ledger {
    struct store *store;
    struct timeline *timeline;
    struct timeline_log *log;
    struct totals *totals;
    /* NULL if a Go trace is still to say which return belongs to which call. */
    struct duration_tallies *durations;

    /* The event at hand. */
    uint64_t now;
    int32_t pid, cpu;
    uint32_t thread;         /* its track */
    uint32_t fragment;       /* see recording_code_time */
    struct witness *witness; /* or NULL */

    struct map last_guesses; /* by function: when a call of it last met a guessed resume, plus 1 */
    struct code_lookup code;
};

static inline unsigned ledger_traits(struct ledger *ledger, uint32_t function)
{
    return traits_of(&ledger->store->traits, ledger->timeline->functions, function);
}

/* The mapping that holds `address` now. */
const struct mapped_code *ledger_code_at(struct ledger *ledger, uint64_t address);
/* `function`, or if that is 0 one named by file and address. */
uint32_t ledger_function_at(struct ledger *ledger, uint32_t function, uint64_t address);

/* Logs `event` now, from the present thread. Returns its position. */
uint64_t ledger_log(struct ledger *ledger, struct timeline_event event);
uint32_t ledger_string(struct ledger *ledger, const char *text);

#endif
