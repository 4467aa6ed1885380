/* Where a branch trace and the Go runtime's own trace of one run agree and differ. */
#ifndef QUERY_COMPARE_COMPARISON_H
#define QUERY_COMPARE_COMPARISON_H

#include "base/buffer.h"
#include "query/compare/goroutines.h"
#include "query/compare/tracer_cost.h"
#include "query/view.h"
#include "reconstruct/join/join.h"
#include "reconstruct/store/histogram.h"

struct event_tally {
    uint64_t matched, only_hardware, only_software, unseen;
};

enum aspect {
    ASPECT_REASON,
    ASPECT_IDENTITY, /* where our side is sure of it */
    ASPECT_GUESS,    /* identity, where it is not */
    ASPECT_STACK,
    ASPECTS,
};

struct agreement {
    uint64_t compared, agreed;
};

enum difference_kind {
    DIFFERENCE_ONLY_HARDWARE,
    DIFFERENCE_ONLY_SOFTWARE,
    DIFFERENCE_REASON,
    DIFFERENCE_IDENTITY,
    DIFFERENCE_STACK, /* does not count against the tolerance */
};

struct difference {
    enum difference_kind kind;
    uint64_t time;                          /* on the recording's clock */
    const struct step *hardware, *software; /* one may be NULL */
};

struct comparison {
    const struct join *join;
    uint64_t from, until;
    struct event_tally kinds[STEP_KINDS], all;
    uint64_t inferred_wakes;
    uint64_t paired_threads, unpaired_threads; /* of the Go trace */
    struct agreement aspects[ASPECTS];
    struct histogram distances;            /* between the timestamps of a match */
    uint64_t difference_count;             /* all but those of stacks */
    VECTOR(struct difference) differences; /* the first in time; those of stacks come last */
    struct goroutine_comparison goroutines;
    struct tracer_cost cost;
};

/* Counts the events and goroutines that `view` selects; its goroutines are the runtime's. Keeps
 * `limit` differences. It leaves `cost` zeroed. */
void comparison_make(struct comparison *comparison, const struct join *join,
                     const struct view *view, size_t limit);
void comparison_free(struct comparison *comparison);

/* The differences, as a share of the events that were compared. */
double comparison_event_percent(const struct comparison *comparison);
/* The largest share that differs: of the events, of the goroutines, or of their time. */
double comparison_percent(const struct comparison *comparison);

/* As the JSON spells them. */
const char *step_kind_name(enum step_kind kind);
const char *difference_kind_name(enum difference_kind kind);

#endif
