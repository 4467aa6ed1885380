/* Finds the calls of a function: how many, how long, and one in particular. */
#ifndef QUERY_CALLS_CALL_FINDER_H
#define QUERY_CALLS_CALL_FINDER_H

#include "query/pattern.h"
#include "query/query.h"

struct call {
    uint32_t function, track;
    uint64_t time, duration;
    uint64_t order; /* among the calls as they were played */
    bool has_unseen_entry, is_guessed;
    uint64_t number; /* from 1, in order of time; 0 if they were not counted */
};

struct call_list {
    VECTOR(struct call) calls;
};

/* Whether `event` enters the call, in a view that holds all of it. */
bool call_is(const struct call *call, const struct timeline_event *event);

struct call_spread {
    uint64_t count, sum;
    uint64_t guessed; /* calls that span a guessed resume, which the next two leave out */
    uint64_t min;
    struct histogram durations;
};

struct call_finder {
    const struct store *store;
    struct view view;
    struct pattern pattern;
    struct call_spread spread;
    const struct function_totals *sole_totals; /* the store's, if they are the whole spread */
    bool has_call;
    struct call call;
};

/* Counts the calls of `function` in the view, and finds the slowest of known duration; or, unless
 * `nth` is 0, that one in order of time. Fails if `function` is ambiguous. The finder must not
 * move, and needs freeing even then. */
bool call_finder_run(struct call_finder *finder, const struct store *store, const struct view *view,
                     const char *function, uint64_t nth, struct error *error);
/* Finds the call whose duration is nearest to the median. Some call must have a known duration. */
bool call_finder_median(struct call_finder *finder, struct call *call, struct error *error);
/* Finds an early call whose duration is known, and from `least` to `most`. It decodes no further.
 */
bool call_finder_between(struct call_finder *finder, uint64_t least, uint64_t most,
                         struct call *call, struct error *error);
/* Finds one more call by its number. There must be that many. */
bool call_finder_nth(struct call_finder *finder, uint64_t nth, struct call *call,
                     struct error *error);
/* Lists the `limit` slowest calls of known duration, the slowest first. */
bool call_finder_list(struct call_finder *finder, size_t limit, struct call_list *list,
                      struct error *error);
/* Gives these calls their numbers. Like the last two, it looks at every call in the view. */
bool call_finder_number(struct call_finder *finder, struct call *const *calls, size_t count,
                        struct error *error);
void call_finder_free(struct call_finder *finder);

#endif
