/* The totals of a run, as text or JSON. */
#ifndef EXPORT_REPORT_REPORT_H
#define EXPORT_REPORT_REPORT_H

#include "export/names.h"
#include "query/totals/goroutine_times.h"
#include "query/view.h"
#include "reconstruct/store/totals.h"

enum function_column {
    COLUMN_SELF,
    COLUMN_TOTAL,
    COLUMN_CALLS,
    COLUMN_P50,
    COLUMN_P99,
    COLUMN_MAX,
    FUNCTION_COLUMNS,
};

/* As JSON and --sort spell them. */
extern const char *const function_column_names[FUNCTION_COLUMNS];

struct function_row {
    const char *name;
    const char *file;                   /* NULL if it is not code */
    uint64_t sort_key;                  /* a column; or, for a place with gaps, how many */
    uint64_t columns[FUNCTION_COLUMNS]; /* the last three can be DURATION_UNKNOWN */
    uint64_t guessed;                   /* calls that span a guessed resume */
};

/* Start with all but the rows set. */
struct report {
    const struct timeline *timeline;
    const struct view_plan *plan;
    const struct totals *totals;
    const struct goroutine_times *goroutines;
    enum function_column order;
    size_t limit; /* rows in each table of the text */

    VECTOR(struct function_row) functions, gap_places; /* greatest first */
};

void report_make_rows(struct report *report);
void report_append_text(struct buffer *out, const struct report *report);
void report_append_json(struct buffer *out, const struct report *report);
void report_free(struct report *report);

#endif
