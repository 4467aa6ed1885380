#include "reconstruct/survey/survey.h"

#include "base/memory.h"
#include "decode/spans.h"

#include <stdatomic.h>

/* Spans are weighed by their bytes, within bounds: one CoreSight fragment can be a few packets. */
enum {
    MIN_SPAN_WEIGHT = 256,
    MAX_SPAN_WEIGHT = 64 * 1024,
    LOOKAHEAD_WEIGHT = 12 * MAX_SPAN_WEIGHT,
    /* Damaged times could otherwise make every span wait in memory. */
    MAX_WAITING_WEIGHT = 128 * MAX_SPAN_WEIGHT,
};

struct surveyed_span {
    struct folded_span *folded;
    size_t open_runs;
    struct flow_run runs[];
};

struct survey {
    struct survey_options options;
    struct span_pool *pool;
    const struct span *spans;
    size_t span_count, taken, stream_count;
    uint64_t *weights; /* of all the spans before each */
    uint64_t waiting_weight;
    bool counts; /* the clock does, so spans are laid end to end */
    uint64_t counted, runs_seen;
    struct heap runs;
    struct fold **folds;                                /* by worker */
    uint64_t calls, returns, exceptions, clamped_times; /* of the folded calls */
    _Atomic uint64_t fold_limit;                        /* a hint for the workers */
};

static struct folded_span *fold_span(struct survey *survey, unsigned index, size_t span,
                                     uint64_t limit)
{
    struct fold **fold = &survey->folds[index];
    if (!*fold)
        *fold = fold_new(survey->options.want_function_totals, survey->options.bundles);
    uint64_t clamped = span_pool_decode(survey->pool, index, span, fold_begin(*fold, limit));
    struct folded_span *folded = fold_end(*fold);
    folded->clamped_times = clamped;
    return folded;
}

static void *run_job(void *context, unsigned worker, size_t span)
{
    struct survey *survey = context;
    return fold_span(survey, worker, span, survey->fold_limit);
}

static void discard_result(void *context, void *result)
{
    (void)context;
    folded_span_free(result);
}

struct survey *survey_new(const struct survey_options *options, struct warnings *warnings,
                          struct error *error)
{
    struct survey *survey = xcalloc(1, sizeof *survey);
    struct span_job job = {run_job, discard_result, survey, options->jobs};
    survey->pool = span_pool_new(&options->decoder, &job, warnings, error);
    if (!survey->pool) {
        free(survey);
        return NULL;
    }
    survey->options = *options;
    survey->folds = xcalloc(options->jobs, sizeof *survey->folds);
    const struct span_list *list = span_pool_spans(survey->pool);
    survey->spans = list->spans.items;
    survey->span_count = list->spans.count;
    survey->weights = xcalloc(survey->span_count + 1, sizeof *survey->weights);
    for (size_t i = 0; i < survey->span_count; i++) {
        const struct span *span = &survey->spans[i];
        survey->stream_count = GREATER(survey->stream_count, (size_t)span->stream + 1);
        survey->weights[i + 1] =
            survey->weights[i] +
            LESSER(GREATER(span->end - span->start, MIN_SPAN_WEIGHT), MAX_SPAN_WEIGHT);
    }
    survey->counts = list->is_counted;
    survey->fold_limit = options->fold_limit(options->context, 0, 0);
    return survey;
}

static void let_go(struct surveyed_span *span)
{
    folded_span_free(span->folded);
    free(span);
}

void survey_finish(struct survey *survey, struct totals *totals)
{
    span_pool_free(survey->pool);
    for (unsigned i = 0; i < survey->options.jobs; i++)
        fold_finish(survey->folds[i], totals);
    if (totals) {
        totals->calls += survey->calls;
        totals->returns += survey->returns;
        totals->exceptions += survey->exceptions;
        totals->clamped_times += survey->clamped_times;
    }
    vector_free(&survey->runs.nodes);
    free(survey->weights);
    free(survey->folds);
    free(survey);
}

static uint64_t weight_of(const struct survey *survey, size_t span)
{
    return survey->weights[span + 1] - survey->weights[span];
}

static uint64_t start_of(const struct survey *survey, size_t span)
{
    return span >= survey->span_count || survey->counts ? UINT64_MAX
                                                        : survey->spans[span].start_time;
}

uint64_t survey_horizon(const struct survey *survey)
{
    if (survey->counts && survey->taken < survey->span_count)
        return survey->counted;
    if (survey->waiting_weight > MAX_WAITING_WEIGHT + 2 * MAX_SPAN_WEIGHT * survey->stream_count)
        return UINT64_MAX;
    return start_of(survey, survey->taken);
}

static struct surveyed_span *adopt(const struct survey *survey, struct folded_span *folded)
{
    if (survey->counts)
        VECTOR_EACH (event, &folded->events)
            event->time += survey->counted;
    struct surveyed_span *span =
        xmalloc(sizeof *span + folded->run_ends.count * sizeof *span->runs);
    span->folded = folded;
    return span;
}

/* Workers cannot know where a window falls on a clock that counts. They fold as the last span
 * allowed, and a span that was folded too far is decoded again. */
static struct surveyed_span *next_span(struct survey *survey)
{
    struct surveyed_span *span = adopt(survey, span_pool_next(survey->pool));
    uint64_t from = survey->counts ? survey->counted : survey->spans[survey->taken].start_time;
    uint64_t until = span->folded->end_time + (survey->counts ? survey->counted : 0);
    uint64_t limit = survey->options.fold_limit(survey->options.context, from, until);
    survey->fold_limit = limit;
    if (limit < span->folded->min_duration) {
        let_go(span);
        span = adopt(survey, fold_span(survey, 0, survey->taken, limit));
    }
    if (survey->counts)
        survey->counted = until;
    survey->calls += span->folded->calls;
    survey->returns += span->folded->returns;
    survey->exceptions += span->folded->exceptions;
    survey->clamped_times += span->folded->clamped_times;
    return span;
}

static void add_runs(struct survey *survey, struct surveyed_span *owner)
{
    const struct folded_span *folded = owner->folded;
    size_t count = owner->open_runs = folded->run_ends.count;
    survey->waiting_weight += weight_of(survey, survey->taken);
    const struct flow_event *events = folded->events.items, *header = events;
    const struct folded_total *total = folded->totals.items;
    const struct folded_total *totals_end = total ? total + folded->totals.count : NULL;
    for (struct flow_run *run = owner->runs; run < owner->runs + count; run++) {
        const struct flow_event *end = events + folded->run_ends.items[run - owner->runs];
        /* Tracing may have come on long after the span or the switch. */
        bool arrives = header[1].kind == FLOW_ON || header[1].kind == FLOW_GAP;
        *run = (struct flow_run){.order = {header[arrives].time, survey->runs_seen++, 0},
                                 .header = header,
                                 .next = header + 1,
                                 .end = end,
                                 .folded = folded,
                                 .totals = total,
                                 .span = survey->taken,
                                 .trace_id = survey->spans[survey->taken].trace_id,
                                 .owner = owner};
        while (total != totals_end && events + total->before < end)
            total++;
        run->totals_end = total;
        heap_place(&survey->runs, &run->order);
        header = end;
    }
}

bool survey_advance(struct survey *survey)
{
    if (survey->taken == survey->span_count)
        return false;
    struct surveyed_span *span = next_span(survey);
    if (span->folded->run_ends.count)
        add_runs(survey, span);
    else
        let_go(span);
    survey->taken++;
    if (survey->options.progress)
        survey->options.progress(survey->options.progress_context, survey->taken,
                                 survey->span_count);
    return true;
}

struct flow_run *survey_take_run(struct survey *survey)
{
    struct heap_node *first = heap_first(&survey->runs);
    if (!first || first->key > survey_horizon(survey))
        return NULL;
    heap_remove(&survey->runs, first);
    return (struct flow_run *)first;
}

void survey_release_run(struct survey *survey, struct flow_run *run)
{
    struct surveyed_span *owner = run->owner;
    if (--owner->open_runs)
        return;
    survey->waiting_weight -= weight_of(survey, run->span);
    let_go(owner);
}

struct survey_reach survey_reach(const struct survey *survey, const struct flow_run *run,
                                 uint64_t time)
{
    size_t low = run->span + 1, high = survey->counts ? low : survey->taken;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (survey->spans[middle].start_time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t weight = survey->weights[low] + LOOKAHEAD_WEIGHT;
    for (high = LESSER(low + LOOKAHEAD_WEIGHT / MIN_SPAN_WEIGHT, survey->span_count); low < high;) {
        size_t middle = (low + high) / 2;
        if (survey->weights[middle] < weight)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct survey_reach){low, start_of(survey, low)};
}

bool survey_advance_within(struct survey *survey, const struct survey_reach *reach)
{
    return survey->taken < reach->span && survey_advance(survey);
}
