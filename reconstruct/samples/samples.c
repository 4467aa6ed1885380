#include "reconstruct/samples/samples.h"

#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "image/symbols/symbols.h"
#include "reconstruct/samples/caveats.h"
#include "reconstruct/samples/chains.h"
#include "reconstruct/samples/pace.h"

enum {
    /* By then, the kernel's symbols have had time enough to load. */
    MAX_WAITING_SAMPLES = 1 << 14
};

struct waiting_sample {
    struct sideband_event sample; /* it owns its chain */
    struct timeline_event event;
    uint64_t position;
};

/* The kernel's symbols can take as long to load as all the samples do to unwind. So a worker loads
 * them, and meanwhile the samples that need them wait. */
struct sampler {
    struct timeline *timeline;
    struct timeline_log *log;
    struct chains chains;
    struct pace pace;
    struct work_queue *loader; /* NULL once nothing waits for it */
    VECTOR(struct waiting_sample) waiting;
};

static void load_symbols(void *context, unsigned worker, void *mapping)
{
    (void)context, (void)worker;
    const struct image *image = mapping_code(mapping).image;
    size_t count;
    if (image)
        symbols_all(image, &count);
}

static void end_waiting(struct sampler *sampler)
{
    if (sampler->loader)
        work_queue_take(sampler->loader);
    work_queue_free(sampler->loader);
    sampler->loader = NULL;
    VECTOR_EACH (waiting, &sampler->waiting) {
        waiting->event.stack = chains_resolve(&sampler->chains, &waiting->sample);
        timeline_log_replace(sampler->log, waiting->position, &waiting->event);
        free((void *)waiting->sample.chain);
    }
    vector_free(&sampler->waiting);
}

static void wait_for_symbols(struct sampler *sampler, struct sideband_event sample,
                             struct timeline_event event)
{
    if (!sampler->waiting.count) {
        const struct mapping *kernel = address_space_find(
            recording_space(sampler->timeline->recording, sample.pid, sample.time), sample.chain[0],
            sample.time);
        if (kernel)
            work_queue_add(sampler->loader, (void *)kernel);
    }
    size_t size = sample.chain_length * sizeof *sample.chain;
    sample.chain = memcpy(xmalloc(size), sample.chain, size);
    vector_push(&sampler->waiting,
                (struct waiting_sample){sample, event, timeline_log_reserve(sampler->log)});
    if (sampler->waiting.count == MAX_WAITING_SAMPLES)
        end_waiting(sampler);
}

static void add_sample(void *context, const struct sideband_event *recorded)
{
    struct sampler *sampler = context;
    if (recorded->kind != SIDEBAND_SAMPLE || !recorded->tid)
        return;
    struct timeline *timeline = sampler->timeline;
    struct sideband_event sample = *recorded;
    chains_unwind(&sampler->chains, &sample);
    uint32_t track = timeline_thread_track(timeline, sample.pid, sample.tid);
    struct timeline_event event = {.kind = TIMELINE_SAMPLE,
                                   .time = sample.time,
                                   .value = pace_weight(&sampler->pace, sample.period),
                                   .track = track,
                                   .thread = track,
                                   .cpu = sample.cpu};
    if (sample.kernel_length && sampler->loader) {
        wait_for_symbols(sampler, sample, event);
    } else {
        event.stack = chains_resolve(&sampler->chains, &sample);
        timeline_log_append(sampler->log, &event);
    }
    timeline->end =
        GREATER(timeline->end, sample.time + LESSER(sampler->pace.interval, ~sample.time));
}

bool samples_log(struct store *store, struct error *error)
{
    struct timeline *timeline = store->timeline;
    const struct recording *recording = timeline->recording;
    timeline->start = recording->perfdata->first_time;
    timeline->end = recording->perfdata->last_time;
    if (!timeline->start) {
        error_format(error, "%s has no times in its samples", recording->name);
        return error_hint(error, "record it again with 'perf record -T'");
    }
    struct sampler sampler = {timeline, timeline_log_new(timeline),
                              .chains = {.timeline = timeline, .options = &store->options}};
    struct sampling sampling = sideband_sampling(recording);
    if (!sampling.event) {
        timeline_add_caveat(timeline, "no branch trace and no samples: it shows no calls");
        return timeline_log_seal(sampler.log, error);
    }
    sampler.pace = pace_of(recording, &sampling);
    store->sample_interval = sampler.pace.interval;
    if (sampling.unit == PERIOD_EVENTS)
        timeline->counted_event = string_table_intern(&timeline->strings, sampling.event);
    caveats_of_sampling(timeline, &sampling, sampler.pace.interval);
    sampler.loader = work_queue_new(timeline->workers, (struct work){load_symbols, NULL, NULL, 1});
    sideband_each(recording, add_sample, &sampler);
    end_waiting(&sampler);
    caveats_of_unwinding(timeline, &sampling, &sampler.chains.unwinder);
    sampling_free(&sampling);
    chains_warn(&sampler.chains, &store->warnings);
    chains_free(&sampler.chains);
    return timeline_log_seal(sampler.log, error);
}
