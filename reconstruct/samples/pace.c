#include "reconstruct/samples/pace.h"

#include "base/map.h"
#include "base/memory.h"
#include "reconstruct/store/histogram.h"

enum {
    DEFAULT_INTERVAL = 1000 * 1000,
    MAX_INTERVAL = 1000 * 1000 * 1000,
    /* The time of a cycle is counted in these fractions of a nanosecond. */
    FRACTIONS = 1 << 16,
    /* A thread that sleeps between two samples makes its cycles look long. */
    CYCLE_PERCENTILE = 25,
};

/* So that a damaged period cannot overflow the totals at once. */
static const double max_weight = 1e15;

struct spacing {
    struct map last_times; /* by thread */
    struct histogram gaps, cycles;
    double periods;
    uint64_t samples;
};

static void measure(void *context, const struct sideband_event *event)
{
    struct spacing *spacing = context;
    if (event->kind != SIDEBAND_SAMPLE || !event->tid)
        return;
    spacing->samples++;
    spacing->periods += (double)event->period;
    uint64_t last = map_get(&spacing->last_times, (uint32_t)event->tid, 0);
    map_set(&spacing->last_times, (uint32_t)event->tid, 0, event->time);
    if (!last)
        return;
    uint64_t gap = LESSER(event->time - last, (uint64_t)MAX_INTERVAL);
    histogram_add(&spacing->gaps, gap);
    if (event->period)
        histogram_add(&spacing->cycles, gap * FRACTIONS / event->period);
}

struct pace pace_of(const struct recording *recording, const struct sampling *sampling)
{
    struct spacing spacing = {0};
    if (!sampling->interval || sampling->unit == PERIOD_CYCLES)
        sideband_each(recording, measure, &spacing);
    uint64_t interval =
        sampling->interval ? sampling->interval : histogram_percentile(&spacing.gaps, 50);
    struct pace pace = {interval ? LESSER(interval, MAX_INTERVAL) : DEFAULT_INTERVAL, 1};
    if (sampling->unit == PERIOD_CYCLES && spacing.periods) {
        /* A counter starts with a period of one cycle, and its first samples come as fast as the
         * kernel can take them. In a short run those are most, so the mean is a bound. */
        double mean = (double)pace.interval * (double)spacing.samples / spacing.periods;
        double usual = (double)histogram_percentile(&spacing.cycles, CYCLE_PERCENTILE) / FRACTIONS;
        pace.weight_of_period = usual ? LESSER(usual, mean) : mean;
    }
    map_free(&spacing.last_times);
    histogram_free(&spacing.gaps);
    histogram_free(&spacing.cycles);
    return pace;
}

uint64_t pace_weight(const struct pace *pace, uint64_t period)
{
    return (uint64_t)LESSER((double)period * pace->weight_of_period + 0.5, max_weight);
}
