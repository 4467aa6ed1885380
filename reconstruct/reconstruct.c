#include "reconstruct/reconstruct.h"

#include "base/memory.h"
#include "decode/schedule.h"
#include "reconstruct/builder.h"
#include "reconstruct/diagnose.h"

enum {
    MAX_PASSES = 3,
    /* Another pass is only worth its time if it mends more than one slice in this many. */
    SLICES_PER_MISTAKE = 300,
};

bool reconstruct_has_kernel_events(const struct recording *recording)
{
    bool has_switches = false;
    VECTOR_EACH (stream, &recording->streams)
        has_switches |= schedule_count_switches(recording->schedule, stream->cpu) > 1;
    return recording->shares_kernel_clock && (recording->has_kernel_events || has_switches);
}

static bool may_repeat(void *context)
{
    const struct ledger *ledger = context;
    return ledger->options->hindsight->slices;
}

static void start_again(struct ledger *ledger, struct survey *survey, size_t caveats)
{
    struct ledger last = *ledger;
    ledger_release(ledger);
    timeline_clear(last.timeline);
    last.timeline->caveats.count = caveats;
    totals_free(last.totals);
    *last.totals = (struct totals){0};
    last.options->hindsight->slices = last.options->hindsight->wrong_slices = 0;
    ledger_init(ledger, last.timeline, last.options, last.totals);
    survey_rewind(survey);
}

static bool make_passes(struct ledger *ledger, struct survey *survey, struct warnings *warnings,
                        struct error *error)
{
    const struct hindsight *hindsight = ledger->options->hindsight;
    size_t caveats = ledger->timeline->caveats.count;
    for (unsigned pass = 1;; pass++) {
        struct warnings found = {0};
        builder_run(ledger, survey, &found);
        bool succeeded = timeline_log_check(ledger->log, error) &&
                         bundle_store_check(ledger->timeline->bundles, error);
        bool is_final = !succeeded || pass == MAX_PASSES ||
                        hindsight->wrong_slices * SLICES_PER_MISTAKE <= hindsight->slices;
        for (size_t i = 0; is_final && i < found.list.count; i++)
            warnings_add(warnings, found.list.items[i].hint, "%s", found.list.items[i].message);
        warnings_free(&found);
        if (is_final)
            return succeeded;
        start_again(ledger, survey, caveats);
    }
}

bool reconstruct_flow(struct timeline *timeline, const struct reconstruct_options *wanted,
                      struct totals *totals, struct warnings *warnings, struct error *error)
{
    struct hindsight hindsight = {0};
    struct reconstruct_options options = *wanted;
    options.hindsight = &hindsight;
    struct ledger ledger;
    ledger_init(&ledger, timeline, &options, totals);
    struct watches *watches = watches_new(builder_declare_watches, &options);
    struct survey_options survey_options = {
        .decoder = {timeline->recording, timeline->functions, watches, options.reference},
        .jobs = GREATER(options.jobs, 1),
        .want_function_totals = options.want_totals && !ledger.filters_totals,
        .bundles = ledger_takes_bundles(&ledger),
        .fold_limit = ledger_fold_limit,
        .may_rewind = may_repeat,
        .context = &ledger,
        .progress = options.progress,
        .progress_context = options.progress_context,
    };
    struct survey *survey = survey_new(&survey_options, warnings, error);
    bool succeeded = survey && make_passes(&ledger, survey, warnings, error);
    if (survey) {
        survey_finish(survey, ledger.filters_totals ? NULL : totals);
        diagnose_flow(timeline, totals, warnings);
    }
    watches_free(watches);
    ledger_release(&ledger);
    map_free(&hindsight.corrections);
    map_free(&hindsight.delays);
    return succeeded;
}

struct timeline *reconstruct(const struct recording *recording, struct reconstruct_options options,
                             struct totals *totals, struct warnings *warnings, struct error *error)
{
    struct timeline *timeline = timeline_new(recording);
    diagnose_recording(timeline);
    if ((recording->source == SOURCE_SAMPLE ? reconstruct_samples
         : recording->source == SOURCE_GO_TRACE
             ? reconstruct_go_trace
             : reconstruct_flow)(timeline, &options, totals, warnings, error))
        return timeline;
    timeline_free(timeline);
    totals_free(totals);
    *totals = (struct totals){0};
    return NULL;
}
