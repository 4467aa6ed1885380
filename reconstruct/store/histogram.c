#include "reconstruct/store/histogram.h"

#include "base/memory.h"

#include <string.h>

void histogram_widen(struct histogram *histogram, uint32_t bucket)
{
    uint32_t first = bucket & ~15u, end = first + 16;
    if (histogram->length) {
        first = LESSER(first, histogram->first);
        end = GREATER(end, histogram->first + histogram->length);
    }
    if (end - first == histogram->length)
        return;
    uint64_t *counts = xcalloc(end - first, sizeof *counts);
    if (histogram->length)
        memcpy(counts + (histogram->first - first), histogram->counts,
               histogram->length * sizeof *counts);
    free(histogram->counts);
    *histogram = (struct histogram){counts, first, end - first, histogram->max};
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < histogram->length; i++)
        count += histogram->counts[i];
    return count;
}

uint64_t histogram_at(const struct histogram *histogram, uint64_t rank)
{
    uint64_t seen = 0;
    for (uint32_t i = 0; i < histogram->length; i++) {
        seen += histogram->counts[i];
        if (seen && seen >= rank) {
            uint64_t start = histogram_bucket_start(histogram->first + i);
            uint64_t width = histogram_bucket_start(histogram->first + i + 1) - start;
            return LESSER(start + width / 2, histogram->max);
        }
    }
    return 0;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    return histogram_at(histogram, histogram_rank(histogram_count(histogram), percent));
}

uint64_t histogram_threshold(const struct histogram *histogram, uint64_t count)
{
    uint64_t reached = 0;
    for (uint32_t i = histogram->length; i-- > 0;) {
        reached += histogram->counts[i];
        if (reached > count)
            return histogram_bucket_start(histogram->first + i + 1);
    }
    return 0;
}

void histogram_merge(struct histogram *histogram, const struct histogram *more)
{
    if (!more->length)
        return;
    histogram_widen(histogram, more->first);
    histogram_widen(histogram, more->first + more->length - 1);
    for (uint32_t i = 0; i < more->length; i++)
        histogram->counts[more->first + i - histogram->first] += more->counts[i];
    histogram->max = GREATER(histogram->max, more->max);
}

void histogram_free(struct histogram *histogram)
{
    free(histogram->counts);
    *histogram = (struct histogram){0};
}
