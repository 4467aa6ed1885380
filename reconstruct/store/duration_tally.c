#include "reconstruct/store/duration_tally.h"

#include "base/memory.h"

#include <string.h>

static void *widened(void *items, size_t size, uint32_t old_length, uint32_t shift, uint32_t length)
{
    uint8_t *wide = xcalloc(length, size);
    if (old_length)
        memcpy(wide + shift * size, items, old_length * size);
    free(items);
    return wide;
}

void duration_tally_widen(struct duration_tally *tally, uint32_t bucket)
{
    uint32_t first = bucket & ~15u, end = first + 16;
    if (tally->length) {
        first = LESSER(first, tally->first);
        end = GREATER(end, tally->first + tally->length);
    }
    if (end - first == tally->length)
        return;
    uint32_t shift = tally->first - first;
    tally->buckets =
        widened(tally->buckets, sizeof *tally->buckets, tally->length, shift, end - first);
    tally->places =
        widened(tally->places, sizeof *tally->places, tally->length, shift, end - first);
    tally->first = first;
    tally->length = end - first;
}

uint64_t duration_tally_count(const struct duration_tally *tally)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < tally->length; i++)
        count += tally->buckets[i] & TALLY_COUNT_MASK;
    return count;
}

/* Takes `rival` if it has more merit, or as much and came first. */
static void contest(struct call_place *place, uint64_t merit, struct call_place rival,
                    uint64_t rival_merit, const struct span_list *spans)
{
    if (rival.span != TALLY_NO_SPAN)
        rival.time += spans->spans.items[rival.span].origin;
    bool is_first = rival.span == TALLY_NO_SPAN || place->span == TALLY_NO_SPAN
                        ? rival.time < place->time
                        : rival.span < place->span;
    if (rival_merit > merit || (rival_merit == merit && is_first))
        *place = rival;
}

void duration_tally_merge(struct duration_tally *tally, struct duration_tally *more,
                          const struct span_list *spans)
{
    if (!more->length)
        return;
    contest(&tally->slowest, tally->length ? tally->max + 1 : 0, more->slowest, more->max + 1,
            spans);
    duration_tally_widen(tally, more->first);
    duration_tally_widen(tally, more->first + more->length - 1);
    for (uint32_t i = 0; i < more->length; i++) {
        uint32_t index = more->first + i - tally->first;
        uint64_t *bucket = &tally->buckets[index], added = more->buckets[i];
        if (!added)
            continue;
        contest(&tally->places[index], *bucket & ~TALLY_COUNT_MASK, more->places[i],
                added & ~TALLY_COUNT_MASK, spans);
        *bucket =
            (GREATER(*bucket, added) & ~TALLY_COUNT_MASK) | ((*bucket + added) & TALLY_COUNT_MASK);
    }
    tally->sum += more->sum;
    tally->max = GREATER(tally->max, more->max);
    tally->inverted_min = GREATER(tally->inverted_min, more->inverted_min);
    duration_tally_free(more);
}

void duration_tally_finish(struct duration_tally *tally, struct function_totals *totals)
{
    if (!tally->length)
        return;
    for (uint32_t i = 0; i < tally->length; i++)
        tally->buckets[i] &= TALLY_COUNT_MASK;
    totals->durations = (struct histogram){tally->buckets, tally->first, tally->length, tally->max};
    totals->sum += tally->sum;
    totals->min = ~tally->inverted_min;
    totals->slowest_time = tally->slowest.time;
    uint64_t median = histogram_percentile(&totals->durations, 50);
    totals->median_time = median == tally->max
                              ? tally->slowest.time
                              : tally->places[histogram_bucket(median) - tally->first].time;
    tally->buckets = NULL;
    duration_tally_free(tally);
}

void duration_tally_free(struct duration_tally *tally)
{
    free(tally->buckets);
    free(tally->places);
    *tally = (struct duration_tally){0};
}
