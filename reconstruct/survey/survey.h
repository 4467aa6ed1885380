/* Folds a recording's spans on several threads, and hands over their runs in order of time. */
#ifndef RECONSTRUCT_SURVEY_SURVEY_H
#define RECONSTRUCT_SURVEY_SURVEY_H

#include "base/heap.h"
#include "decode/decoder.h"
#include "reconstruct/survey/fold.h"

/* A stretch of one thread's flow. Its times are on the timeline's clock. */
struct flow_run {
    struct heap_node order;
    const struct flow_event *header;     /* FLOW_THREAD */
    const struct flow_event *next, *end; /* the last is FLOW_END */
    const struct folded_span *folded;    /* that it is part of */
    const struct folded_total *totals, *totals_end;
    size_t span;
    uint32_t trace_id;
    struct flow_run *later; /* for the thread's queue */
    struct surveyed_span *owner;
};

struct survey_options {
    struct decoder_options decoder;
    unsigned jobs;
    bool want_function_totals;
    bool bundles; /* see fold_new */
    /* The shortest call that is wanted of a span that covers these times. */
    uint64_t (*fold_limit)(void *context, uint64_t from, uint64_t until);
    void *context;
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
};

struct survey *survey_new(const struct survey_options *options, struct warnings *warnings,
                          struct error *error);
/* Adds what the folded calls came to, unless `totals` is NULL, and frees the survey. Every run must
 * have been released. */
void survey_finish(struct survey *survey, struct totals *totals);

/* Every run that starts before this time has been offered. UINT64_MAX at the end. */
uint64_t survey_horizon(const struct survey *survey);
/* Takes in one more span. Returns false if there is none. */
bool survey_advance(struct survey *survey);
/* The earliest run that starts by the horizon, or NULL. */
struct flow_run *survey_take_run(struct survey *survey);
void survey_release_run(struct survey *survey, struct flow_run *run);

/* How far a reader of `run`, at `time`, may look ahead. It depends on nothing else, so that no
 * answer follows the thread count. */
struct survey_reach {
    size_t span;   /* exclusive */
    uint64_t time; /* the latest start of a run */
};

struct survey_reach survey_reach(const struct survey *survey, const struct flow_run *run,
                                 uint64_t time);
/* As survey_advance, but only within `reach`. */
bool survey_advance_within(struct survey *survey, const struct survey_reach *reach);

#endif
