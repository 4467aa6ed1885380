/* The survey: every span is folded on the workers, and a cursor hands over what is left. */
#ifndef RECONSTRUCT_SURVEY_SURVEY_H
#define RECONSTRUCT_SURVEY_SURVEY_H

#include "reconstruct/survey/fold.h"

/* Told, on the caller's thread, how much of the work is done. Zeroed memory tells nobody. */
struct progress_listener {
    void (*update)(void *context, uint64_t done, uint64_t total);
    void *context;
};

struct survey {
    /* Each run is part of a struct folded_span, whose times are on the recording's clock. */
    struct flow_cursor *cursor;
    struct store *store;
    struct progress_listener progress;
    struct fold **folds; /* by worker */
};

/* `survey` must not move until it is finished. */
void survey_begin(struct survey *survey, struct store *store, struct progress_listener progress);
/* Adds the folded calls to the store's totals, and their durations to `tallies`. */
void survey_finish(struct survey *survey, struct duration_tallies *tallies);

#endif
