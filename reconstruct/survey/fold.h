/* A worker's part of reconstruction. A call that returns to its caller, with nothing unusual
 * inside, needs no knowledge of what came before it. So it is folded: taken out of the flow. What
 * is left is flow again, so folding changes speed and never an answer.
 *
 * Which calls are folded depends on the span alone. The survey folds a span to add those calls to
 * the totals, and a query folds it again to get the calls themselves. */
#ifndef RECONSTRUCT_SURVEY_FOLD_H
#define RECONSTRUCT_SURVEY_FOLD_H

#include "reconstruct/store/duration_tally.h"
#include "reconstruct/store/store.h"
#include "reconstruct/survey/folded_span.h"
#include "reconstruct/survey/span_calls.h"

/* One serves one worker. */
struct fold *fold_new(const struct store *store, unsigned worker);
/* Takes NULL. */
void fold_free(struct fold *fold);

/* Decodes a span, and counts its folded calls. The caller owns the result. */
struct folded_span *fold_for_totals(struct fold *fold, size_t span);
/* Hands over what those counts came to. */
void fold_take_totals(struct fold *fold, struct totals *totals, struct duration_tallies *tallies);

/* A call is kept if it is wanted, or if one inside it is kept. */
struct wanted_calls {
    uint64_t min_duration;
    const uint8_t *traits; /* by function; those with TRAIT_UNWANTED are not wanted */
    size_t function_count;
    bool has_details;
};

/* Decodes a span for its folded calls. The caller owns the result. */
struct span_calls *fold_for_calls(struct fold *fold, size_t span,
                                  const struct wanted_calls *wanted);

#endif
