#include "reconstruct/reconstruct.h"

#include "base/memory.h"
#include "reconstruct/builder.h"
#include "reconstruct/diagnose.h"
#include "reconstruct/go/code/launchers.h"
#include "reconstruct/itm/itm_alone.h"
#include "reconstruct/itm/notes.h"
#include "reconstruct/join/go_trace.h"
#include "reconstruct/kernel_events.h"
#include "reconstruct/samples/samples.h"
#include "reconstruct/survey/inliner.h"

struct store *store_new(const struct recording *recording, const struct store_options *options,
                        struct workers *workers)
{
    struct store *store = xcalloc(1, sizeof *store);
    store->options = *options;
    store->timeline = timeline_new(recording, workers);
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    spans_free(store->spans);
    watches_free(store->watches);
    inliner_free(store->inliner);
    timeline_free(store->timeline);
    totals_free(&store->totals);
    warnings_free(&store->warnings);
    vector_free(&store->traits.by_function);
    vector_free(&store->longest_folded);
    file_unmap(&store->index);
    free(store);
}

bool reconstruct_open_spans(struct store *store, const struct span_list *known, struct error *error)
{
    struct timeline *timeline = store->timeline;
    store->watches = watches_new(builder_declare_watches, store);
    if (store->options.has_inlined)
        store->inliner =
            inliner_new(timeline->recording, timeline->functions, store->options.has_wrappers);
    struct decoder_options options = {timeline->recording, timeline->functions, store->watches,
                                      store->options.reference};
    store->spans = spans_new(&options, timeline->workers, known, &store->warnings, error);
    return store->spans;
}

struct frame_timer {
    struct timeline_sink sink;
    struct totals *totals;
    struct duration_tallies *durations;
};

static void time_frames(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct frame_timer *timer = (struct frame_timer *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (event->kind == TIMELINE_ENTER)
            duration_tallies_add(timer->durations, timer->totals, event->function, event->time,
                                 event->duration, event->certainty == CERTAINTY_GUESSED);
}

/* A Go trace can pair calls with other returns, so frames are timed after the merge. */
static bool merge_go_trace(struct store *store, struct duration_tallies *durations,
                           struct error *error)
{
    if (!go_trace_merge(store, error))
        return false;
    struct frame_timer timer = {{time_frames}, &store->totals, durations};
    log_play(store->timeline->logs.items[0], log_all(LOG_CALLS | LOG_FAULTS), &timer.sink);
    return true;
}

static void finish_durations(struct store *store, struct duration_tallies *folded,
                             struct duration_tallies *unfolded)
{
    for (uint32_t id = 0; id < unfolded->by_function.count; id++)
        duration_tally_merge(duration_tally_of(folded, id), &unfolded->by_function.items[id], NULL);
    for (uint32_t id = 0; id < folded->by_function.count; id++)
        duration_tally_finish(&folded->by_function.items[id],
                              totals_of_function(&store->totals, id));
    vector_free(&folded->by_function);
    vector_free(&unfolded->by_function);
}

static bool from_branches(struct store *store, struct progress_listener progress,
                          struct error *error)
{
    struct timeline *timeline = store->timeline;
    if (!reconstruct_open_spans(store, NULL, error))
        return false;
    struct duration_tallies folded = {0}, unfolded = {0};
    struct survey survey;
    survey_begin(&survey, store, progress);
    builder_run(store, survey.cursor, store->options.go_trace ? NULL : &unfolded);
    survey_finish(&survey, &folded);
    diagnose_flow(timeline, &store->totals, &store->warnings);
    bool succeeded =
        timeline_log_seal(timeline->logs.items[0], error) &&
        (!kernel_events_cover(timeline->recording) || kernel_events_add(timeline, error)) &&
        (!timeline->recording->itm || itm_notes_add_beside(store, error)) &&
        (!store->options.go_trace || merge_go_trace(store, &unfolded, error));
    finish_durations(store, &folded, &unfolded);
    return succeeded;
}

static bool from_samples(struct store *store, struct progress_listener progress,
                         struct error *error)
{
    (void)progress;
    return samples_log(store, error) && kernel_events_add(store->timeline, error) &&
           (!store->options.go_trace || go_trace_merge(store, error));
}

static bool from_go_trace(struct store *store, struct progress_listener progress,
                          struct error *error)
{
    struct timeline *timeline = store->timeline;
    bool succeeded = go_trace_translate(timeline, progress, &store->warnings, error);
    store->go_overlap = (struct go_overlap){.from = timeline->start, .until = timeline->end};
    if (succeeded)
        launchers_read_stacks(timeline);
    return succeeded;
}

static bool from_itm(struct store *store, struct progress_listener progress, struct error *error)
{
    (void)progress;
    return itm_alone_log(store, error);
}

bool reconstruct(struct store *store, struct progress_listener progress, struct error *error)
{
    static bool (*const producers[])(struct store *, struct progress_listener, struct error *) = {
        [CONTENT_NONE] = from_branches, /* which says that there are none */
        [CONTENT_BRANCHES] = from_branches,  [CONTENT_SAMPLES] = from_samples,
        [CONTENT_GO_EVENTS] = from_go_trace, [CONTENT_ITM_EVENTS] = from_itm,
    };
    diagnose_recording(store->timeline);
    if (!producers[recording_content(store->timeline->recording)](store, progress, error))
        return false;
    traits_complete(&store->traits, store->timeline->functions);
    return true;
}
