/* The totals of a run, as text or JSON. */
#ifndef EXPORT_REPORT_REPORT_H
#define EXPORT_REPORT_REPORT_H

#include "export/names.h"
#include "query/totals/allocations.h"
#include "query/totals/firmware_times.h"
#include "query/totals/goroutine_times.h"
#include "query/totals/range_times.h"
#include "query/totals/waits.h"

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
    uint64_t idle;                      /* of its total */
};

static inline bool function_row_is_idle(const struct function_row *row)
{
    return row->idle && row->idle >= row->columns[COLUMN_TOTAL] - row->columns[COLUMN_TOTAL] / 10;
}

struct report {
    const struct query *query;
    const struct timeline *timeline;
    size_t limit; /* rows in each table of the text */
    bool hides_idle;

    const struct totals *totals;
    struct totals recounted;
    VECTOR(struct function_row) functions, gap_places; /* greatest first */
    struct goroutine_times goroutines;
    struct waits waits;
    struct range_times ranges;
    struct allocations allocations;
    struct firmware_times firmware;
};

struct report_shape {
    enum function_column order;
    size_t limit, wait_limit;
    bool hides_idle; /* the text leaves out what is idle, and ranks the rest without it */
};

/* The report must not move. */
void report_make(struct report *report, const struct query *query, struct report_shape shape);
void report_append_text(struct buffer *out, const struct report *report);
/* The title of a table with `count` rows. Returns how many to show. */
size_t report_append_title(struct buffer *out, const char *title, size_t count, size_t limit);
void report_append_json(struct buffer *out, const struct report *report);
void report_free(struct report *report);

#endif
