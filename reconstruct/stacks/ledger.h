/* Where the stack builder's findings go: the timeline's log and the totals. It decides which frames
 * are worth logging, and holds the moment at which everything happens. */
#ifndef RECONSTRUCT_STACKS_LEDGER_H
#define RECONSTRUCT_STACKS_LEDGER_H

#include "reconstruct/reconstruct.h"
#include "reconstruct/store/timeline_log.h"

enum function_trait {
    TRAIT_KNOWN = 1,
    TRAIT_UNWANTED = 2,   /* its frames are not logged */
    TRAIT_GO = 4,         /* on a thread's own stack, it and all above it are the scheduler */
    TRAIT_TRAMPOLINE = 8, /* it only switches stacks, and Go's own stacks leave it out */
};

struct frame;

/* Knows what flow does after the event at hand. */
struct witness {
    /* Whether that could be the flow of a stack of `depth` frames. */
    bool (*agrees)(struct witness *witness, const struct frame *frames, size_t depth);
};

struct ledger {
    struct timeline *timeline;
    struct timeline_log *log;
    struct totals *totals;
    const struct reconstruct_options *options;

    /* The event at hand. */
    uint64_t now;
    int32_t pid, cpu;
    uint32_t thread;         /* its track */
    uint32_t fragment;       /* see recording_code_time */
    struct witness *witness; /* or NULL */

    bool has_begun;
    bool has_ids;         /* the view selects by them */
    uint64_t from, until; /* the window */
    bool filters_totals;  /* totals follow the view, so nothing in it may be folded */
    uint64_t min_duration;
    struct histogram logged;
    uint64_t logged_since_check;
    VECTOR(uint8_t) traits;  /* by function */
    struct map last_guesses; /* by function: when a call of it last met a guessed resume, plus 1 */
    const struct image *last_go_image;
    uint32_t traits_known; /* for all functions below this one */
    bool last_has_anchors;
    struct bundle_scratch scratch;
    struct mapped_code last_code;
    int32_t last_code_pid;
    uint64_t last_code_since, last_code_until;
};

void ledger_init(struct ledger *ledger, struct timeline *timeline,
                 const struct reconstruct_options *options, struct totals *totals);
void ledger_release(struct ledger *ledger);
/* Fixes the timeline's start, and so the window. */
void ledger_begin(struct ledger *ledger, uint64_t time);

/* Whether the workers are to put the calls that they can in bundles. */
bool ledger_takes_bundles(const struct ledger *ledger);
/* As struct survey_options wants it; the context is the ledger. */
uint64_t ledger_fold_limit(void *context, uint64_t from, uint64_t until);

unsigned ledger_learn_traits(struct ledger *ledger, uint32_t id);

static inline unsigned ledger_traits(struct ledger *ledger, uint32_t function)
{
    return function < ledger->traits.count && ledger->traits.items[function]
               ? ledger->traits.items[function]
               : ledger_learn_traits(ledger, function);
}

bool ledger_selects_by_id(const struct ledger *ledger, uint32_t track);

/* Whether the view shows what happens now on `track`, at whatever time. */
static inline bool ledger_selects(const struct ledger *ledger, uint32_t track)
{
    return !ledger->has_ids || ledger_selects_by_id(ledger, track);
}

/* How much of a stretch of time is in the window; false if none. */
bool ledger_clip(const struct ledger *ledger, uint64_t start, uint64_t end, uint64_t *duration);
/* Whether a frame is worth its place in the log. It then counts towards the budget. */
bool ledger_admits(struct ledger *ledger, uint64_t start, uint64_t end);

/* Logs the admitted calls of a worker's bundle, which is at `time` and follows `entry`. No time is
 * let before `now`. `hides_scheduler`: leave out Go's functions and all that they call. */
void ledger_log_bundle(struct ledger *ledger, uint32_t track, uint64_t time,
                       const struct bundled_call *entry, size_t count, bool hides_scheduler);

/* The mapping that holds `address` now. */
const struct mapped_code *ledger_code_at(struct ledger *ledger, uint64_t address);
/* `function`, or if that is 0 one named by file and address. */
uint32_t ledger_function_at(struct ledger *ledger, uint32_t function, uint64_t address);

/* Logs `event` now, from the present thread. Returns its position. */
uint64_t ledger_log(struct ledger *ledger, struct timeline_event event);
uint32_t ledger_string(struct ledger *ledger, const char *text);

#endif
