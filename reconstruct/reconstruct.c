#include "reconstruct/reconstruct.h"

#include "base/memory.h"
#include "decode/schedule.h"
#include "reconstruct/builder.h"
#include "reconstruct/diagnose.h"

bool reconstruct_has_kernel_events(const struct recording *recording)
{
    bool has_switches = false;
    VECTOR_EACH (stream, &recording->streams)
        has_switches |= schedule_count_switches(recording->schedule, stream->cpu) > 1;
    return recording->shares_kernel_clock && (recording->has_kernel_events || has_switches);
}

bool reconstruct_flow(struct timeline *timeline, const struct reconstruct_options *wanted,
                      struct totals *totals, struct warnings *warnings, struct error *error)
{
    struct reconstruct_options options = *wanted;
    struct ledger ledger;
    ledger_init(&ledger, timeline, &options, totals);
    struct watches *watches = watches_new(builder_declare_watches, &options);
    struct survey_options survey_options = {
        .decoder = {timeline->recording, timeline->functions, watches, options.reference},
        .jobs = GREATER(options.jobs, 1),
        .want_function_totals = options.want_totals && !ledger.filters_totals,
        .bundles = ledger_takes_bundles(&ledger),
        .fold_limit = ledger_fold_limit,
        .context = &ledger,
        .progress = options.progress,
        .progress_context = options.progress_context,
    };
    struct survey *survey = survey_new(&survey_options, warnings, error);
    if (survey)
        builder_run(&ledger, survey, warnings);
    bool succeeded = survey && timeline_log_check(ledger.log, error) &&
                     bundle_store_check(timeline->bundles, error);
    if (survey) {
        survey_finish(survey, ledger.filters_totals ? NULL : totals);
        diagnose_flow(timeline, totals, warnings);
    }
    watches_free(watches);
    ledger_release(&ledger);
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
