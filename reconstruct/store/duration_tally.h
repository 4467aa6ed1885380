/* Counts a function's calls by duration while a store is built. For each bucket of a histogram it
 * also keeps the call nearest to the middle, so that a query can go straight to the median call.
 * Zeroed memory is empty. */
#ifndef RECONSTRUCT_STORE_DURATION_TALLY_H
#define RECONSTRUCT_STORE_DURATION_TALLY_H

#include "decode/decoder.h"
#include "reconstruct/store/totals.h"

#define TALLY_COUNT_MASK ((UINT64_C(1) << 40) - 1)
#define TALLY_NO_SPAN UINT32_MAX

/* When a call began: as the decoder of `span` counts, or with TALLY_NO_SPAN as the recording does.
 */
struct call_place {
    uint64_t time;
    uint32_t span;
};

struct duration_tally {
    uint64_t *buckets; /* a count; and above it, how near to the middle the nearest call is */
    uint32_t first, length;
    uint64_t sum, max;
    uint64_t inverted_min;
    struct call_place *places; /* by bucket */
    struct call_place slowest;
};

void duration_tally_widen(struct duration_tally *tally, uint32_t bucket);

static inline void duration_tally_add(struct duration_tally *tally, uint64_t duration,
                                      struct call_place place)
{
    uint32_t index = histogram_bucket(duration) - tally->first;
    if (__builtin_expect(index >= tally->length, false)) {
        duration_tally_widen(tally, histogram_bucket(duration));
        index = histogram_bucket(duration) - tally->first;
    }
    /* The bits below those that choose the bucket say where in it the duration lies. */
    uint64_t off_middle = (duration << __builtin_clzll(duration | 16) << 5) - (UINT64_C(1) << 63);
    uint64_t nearness = ~((int64_t)off_middle < 0 ? -off_middle : off_middle) & ~TALLY_COUNT_MASK;
    uint64_t *bucket = &tally->buckets[index];
    if (__builtin_expect(nearness > *bucket, false)) {
        *bucket = nearness | (*bucket & TALLY_COUNT_MASK);
        tally->places[index] = place;
    }
    if (__builtin_expect(duration > tally->max, false) || !tally->inverted_min) {
        tally->max = duration;
        tally->slowest = place;
    }
    tally->inverted_min = ~duration > tally->inverted_min ? ~duration : tally->inverted_min;
    tally->sum += duration;
    ++*bucket;
}

uint64_t duration_tally_count(const struct duration_tally *tally);
/* Frees `more`, whose times move to the recording's clock. Among equals, the first span wins, so
 * that the result does not depend on which worker had it. */
void duration_tally_merge(struct duration_tally *tally, struct duration_tally *more,
                          const struct span_list *spans);
/* Frees it, once the totals have its figures. */
void duration_tally_finish(struct duration_tally *tally, struct function_totals *totals);
void duration_tally_free(struct duration_tally *tally);

struct duration_tallies {
    VECTOR(struct duration_tally) by_function;
};

static inline struct duration_tally *duration_tally_of(struct duration_tallies *tallies,
                                                       uint32_t function)
{
    vector_cover(&tallies->by_function, function);
    return &tallies->by_function.items[function];
}

/* For a frame that was not folded. One that spans a guessed resume has no duration to count. */
static inline void duration_tallies_add(struct duration_tallies *tallies, struct totals *totals,
                                        uint32_t function, uint64_t start, uint64_t duration,
                                        bool is_guessed)
{
    if (is_guessed) {
        totals_of_function(totals, function)->guessed++;
        totals_of_function(totals, function)->sum += duration;
    } else {
        duration_tally_add(duration_tally_of(tallies, function), duration,
                           (struct call_place){start, TALLY_NO_SPAN});
    }
}

#endif
