#include "reconstruct/survey/survey.h"

#include "base/memory.h"

static struct span_flow *reduce(void *context, unsigned worker, size_t span)
{
    struct survey *survey = context;
    if (!survey->folds[worker])
        survey->folds[worker] = fold_new(survey->store, worker);
    return &fold_for_totals(survey->folds[worker], span)->flow;
}

static void place(void *context, struct span_flow *flow, size_t span)
{
    struct survey *survey = context;
    struct folded_span *folded = (struct folded_span *)flow;
    const struct span_list *list = &survey->store->spans->list;
    if (list->is_counted)
        VECTOR_EACH (event, &folded->events)
            event->time += list->spans.items[span].origin;
    struct totals *totals = &survey->store->totals;
    totals->calls += folded->calls;
    totals->returns += folded->returns;
    totals->exceptions += folded->exceptions;
    totals->clamped_times += folded->clamped_times;
    if (survey->progress.update)
        survey->progress.update(survey->progress.context, span + 1, list->spans.count);
}

static void release(struct span_flow *flow)
{
    folded_span_free((struct folded_span *)flow);
}

void survey_begin(struct survey *survey, struct store *store, struct progress_listener progress)
{
    struct span_reducer reducer = {reduce, place, release, survey};
    *survey = (struct survey){flow_cursor_new(store->spans, reducer, NULL), store, progress,
                              xcalloc(workers_count(store->spans->workers), sizeof *survey->folds)};
}

void survey_finish(struct survey *survey, struct duration_tallies *tallies)
{
    flow_cursor_free(survey->cursor);
    for (unsigned i = 0; i < workers_count(survey->store->spans->workers); i++) {
        if (survey->folds[i])
            fold_take_totals(survey->folds[i], &survey->store->totals, tallies);
        fold_free(survey->folds[i]);
    }
    free(survey->folds);
}
