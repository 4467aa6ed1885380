/* One function: the spread of its durations, and how one call differs from another:
 * by default, the slowest from the median. */
#ifndef EXPORT_REPORT_FUNCTION_REPORT_H
#define EXPORT_REPORT_FUNCTION_REPORT_H

#include "query/calls/call_tree.h"
#include "query/path/critical_path.h"

enum compared_call {
    MEDIAN_CALL,
    SLOWEST_CALL,
    COMPARED_CALLS,
};

struct difference {
    const char *name;
    uint64_t calls[COMPARED_CALLS], time[COMPARED_CALLS];
};

/* Its rows are matched by name, since each call has a tree of its own. */
struct differences {
    struct string_table names;
    VECTOR(struct difference) rows;
};

/* Start with `title`, `spread` and `limit` set. */
struct function_report {
    const char *title;
    const struct call_spread *spread;
    size_t limit;   /* rows in each table of the text */
    bool has_calls; /* to compare: the median is known */
    struct call calls[COMPARED_CALLS];
    bool is_chosen[COMPARED_CALLS]; /* by its number */
    struct call_list slowest;
    struct differences callees; /* what the function called, and the time of each in all */
    struct differences places;  /* every function below it, and the time of each alone */
    struct differences path;    /* the places on its critical path */
    bool has_waited;            /* that path leaves the call's own track */
};

/* `tree` is that of the one call. */
void function_report_add(struct function_report *report, enum compared_call which,
                         const struct call_tree *tree);
void function_report_add_path(struct function_report *report, enum compared_call which,
                              const struct critical_path *path);
/* Sorts the rows, and appends the report. */
void function_report_append(struct buffer *out, struct function_report *report,
                            const struct timeline *timeline, bool as_json);
void function_report_free(struct function_report *report);

#endif
