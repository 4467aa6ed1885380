/* The survey's work on one span, on the thread that decodes it. A short call that returns to its
 * caller, with nothing unusual inside, needs no knowledge of what came before: it is added to the
 * totals and dropped, or put in a bundle. What is left is flow again, so folding changes speed and
 * never an answer. */
#ifndef RECONSTRUCT_SURVEY_FOLD_H
#define RECONSTRUCT_SURVEY_FOLD_H

#include "reconstruct/store/totals.h"
#include "reconstruct/survey/folded_span.h"

struct fold;

/* `wants_totals`: of functions. `bundles`: it folds calls of any length, and bundles the long. */
struct fold *fold_new(bool wants_totals, bool bundles);
/* Adds those to `totals`, unless it is NULL, and frees the fold. Takes NULL. */
void fold_finish(struct fold *fold, struct totals *totals);

/* Returns where the decoder is to write. */
struct flow_buffer *fold_begin(struct fold *fold, uint64_t min_duration);
/* The caller owns the result. */
struct folded_span *fold_end(struct fold *fold);

#endif
