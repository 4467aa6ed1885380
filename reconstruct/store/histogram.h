/* Counts of durations, in buckets at most 1/16 as wide as their values. Zeroed memory is empty. */
#ifndef RECONSTRUCT_STORE_HISTOGRAM_H
#define RECONSTRUCT_STORE_HISTOGRAM_H

#include <stdint.h>

struct histogram {
    uint64_t *counts; /* of buckets `first` onward */
    uint32_t first, length;
    uint64_t max;
};

static inline uint32_t histogram_bucket(uint64_t value)
{
    unsigned shift = 59 - (unsigned)__builtin_clzll(value | 16);
    return shift * 16 + (uint32_t)(value >> shift);
}

/* The least value in a bucket. */
static inline uint64_t histogram_bucket_start(uint32_t bucket)
{
    return bucket < 32 ? bucket : (uint64_t)(16 + bucket % 16) << (bucket / 16 - 1);
}

void histogram_widen(struct histogram *histogram, uint32_t bucket);

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    uint32_t bucket = histogram_bucket(value);
    if (bucket - histogram->first >= histogram->length)
        histogram_widen(histogram, bucket);
    histogram->counts[bucket - histogram->first]++;
    histogram->max = value > histogram->max ? value : histogram->max;
}

uint64_t histogram_count(const struct histogram *histogram);
/* The place of a percentile among `count` values, from 1. */
static inline uint64_t histogram_rank(uint64_t count, unsigned percent)
{
    return (count * percent + 99) / 100;
}
/* These are within 3.2% of the true value; 0 if there is none. */
uint64_t histogram_at(const struct histogram *histogram, uint64_t rank);
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
/* The lowest bucket start that at most `count` of the values reach; 0 if that is all of them. */
uint64_t histogram_threshold(const struct histogram *histogram, uint64_t count);
void histogram_merge(struct histogram *histogram, const struct histogram *more);
void histogram_free(struct histogram *histogram);

#endif
