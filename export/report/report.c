#include "export/report/report.h"

#include "base/memory.h"
#include "export/durations.h"

const char *const function_column_names[FUNCTION_COLUMNS] = {"self", "total", "calls",
                                                             "p50",  "p99",   "max"};

/* Function ids differ from run to run, so every tie is broken by what is printed. */
static int compare_rows(const void *a, const void *b)
{
    const struct function_row *left = a, *right = b;
    int order = COMPARE(right->sort_key, left->sort_key);
    if (!order)
        order = strcmp(left->name, right->name);
    for (size_t i = 0; !order && i < FUNCTION_COLUMNS; i++)
        order = COMPARE(right->columns[i], left->columns[i]);
    return order ? order : strcmp(left->file ? left->file : "", right->file ? right->file : "");
}

void report_make_rows(struct report *report)
{
    for (uint32_t id = 0; id < report->totals->functions.count; id++) {
        const struct function_totals *totals = &report->totals->functions.items[id];
        if (!totals->calls && !totals->total && !totals->self && !totals->gaps)
            continue;
        const struct function *function = functions_get(report->timeline->functions, id);
        struct durations durations = {report->timeline, &totals->durations, totals->guessed};
        struct function_row row = {
            .name = function->name,
            .file = function->image ? image_path(function->image) : NULL,
            .columns = {totals->self, totals->total, totals->calls,
                        durations_percentile(durations, 50), durations_percentile(durations, 99),
                        durations_percentile(durations, 100)},
            .guessed = totals->guessed,
        };
        uint64_t key = row.columns[report->order];
        row.sort_key = totals->gaps ? totals->gaps : key == DURATION_UNKNOWN ? 0 : key;
        if (totals->gaps)
            vector_push(&report->gap_places, row);
        else
            vector_push(&report->functions, row);
    }
    vector_sort(&report->functions, compare_rows);
    vector_sort(&report->gap_places, compare_rows);
}

void report_free(struct report *report)
{
    vector_free(&report->functions);
    vector_free(&report->gap_places);
}
