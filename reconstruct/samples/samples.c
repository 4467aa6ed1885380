#include "reconstruct/samples/samples.h"

#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "reconstruct/samples/caveats.h"
#include "reconstruct/samples/chains.h"
#include "reconstruct/samples/pace.h"
#include "reconstruct/samples/unwound_samples.h"

struct sampler {
    struct timeline *timeline;
    struct timeline_log *log;
    struct chains chains;
    struct pace pace;
};

static void add_sample(void *context, const struct sideband_event *event)
{
    struct sampler *sampler = context;
    struct timeline *timeline = sampler->timeline;
    uint32_t track = timeline_thread_track(timeline, event->pid, event->tid);
    timeline_log_append(
        sampler->log, &(struct timeline_event){.kind = TIMELINE_SAMPLE,
                                               .time = event->time,
                                               .value = pace_weight(&sampler->pace, event->period),
                                               .track = track,
                                               .thread = track,
                                               .cpu = event->cpu,
                                               .stack = chains_resolve(&sampler->chains, event)});
    timeline->end =
        GREATER(timeline->end, event->time + LESSER(sampler->pace.interval, ~event->time));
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
    caveats_of_unwinding(timeline, &sampling,
                         unwound_samples_each(recording, timeline->workers, add_sample, &sampler));
    sampling_free(&sampling);
    chains_warn(&sampler.chains, &store->warnings);
    chains_free(&sampler.chains);
    return timeline_log_seal(sampler.log, error);
}
