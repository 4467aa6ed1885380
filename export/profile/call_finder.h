/* Picks one call of a function, in a way that finds it again in another run over the recording. */
#ifndef EXPORT_PROFILE_CALL_FINDER_H
#define EXPORT_PROFILE_CALL_FINDER_H

#include "export/pattern.h"
#include "reconstruct/store/histogram.h"
#include "reconstruct/store/timeline.h"

struct call {
    const char *function; /* what was typed to find it */
    enum name_fit fit;    /* of its name to that */
    struct track track;
    uint64_t time, duration;
    uint64_t order; /* among the calls as they were played */
    bool has_unseen_entry;
};

/* Whether `event` enters the call, in a view that holds all of it. */
bool call_is(const struct call *call, const struct timeline *timeline,
             const struct timeline_event *event);

struct call_finder {
    struct timeline_sink sink;
    /* From 1, in order of time; or 0 for the call of known duration that is nearest to `target`. */
    uint64_t nth;
    uint64_t target; /* a duration */

    uint64_t count, sum;
    uint64_t guessed; /* calls that span a guessed resume, which the next two leave out */
    uint64_t min;
    struct histogram durations;

    const struct timeline *timeline;
    struct pattern pattern;
    VECTOR(struct call) best;
};

/* As it starts, it finds the slowest call. Fails if `function` is ambiguous; the finder needs
 * freeing even then. */
bool call_finder_init(struct call_finder *finder, const struct timeline *timeline,
                      const char *function, struct error *error);
/* Returns false if there were too few calls. */
bool call_finder_result(struct call_finder *finder, struct call *call);
void call_finder_free(struct call_finder *finder);

#endif
