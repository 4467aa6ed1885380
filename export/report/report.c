#include "export/report/report.h"

#include "base/memory.h"
#include "export/durations.h"
#include "query/totals/idle_functions.h"
#include "query/totals/view_totals.h"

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

static void make_rows(struct report *report, enum function_column order)
{
    uint64_t *idle = idle_functions_find(report->query, report->totals);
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
            .idle = idle[id],
        };
        uint64_t key = row.columns[order];
        if (report->hides_idle && order <= COLUMN_TOTAL && !function_row_is_idle(&row))
            key -= LESSER(key, row.idle);
        row.sort_key = totals->gaps ? totals->gaps : key == DURATION_UNKNOWN ? 0 : key;
        if (totals->gaps)
            vector_push(&report->gap_places, row);
        else
            vector_push(&report->functions, row);
    }
    vector_sort(&report->functions, compare_rows);
    vector_sort(&report->gap_places, compare_rows);
    free(idle);
}

void report_make(struct report *report, const struct query *query, struct report_shape shape)
{
    *report = (struct report){query, query->timeline, shape.limit, .hides_idle = shape.hides_idle};
    report->totals = view_totals(query, &report->recounted);
    make_rows(report, shape.order);
    allocations_make(&report->allocations, query->timeline, &report->totals->allocations);
    goroutine_times_begin(&report->goroutines, query);
    waits_begin(&report->waits, query, shape.wait_limit);
    range_times_begin(&report->ranges, query);
    struct timeline_sink *sinks[] = {&report->goroutines.sink, &report->waits.sink,
                                     &report->ranges.sink};
    query_play_states_to_all(query, sinks, COUNT_OF(sinks));
    goroutine_times_finish(&report->goroutines);
    waits_finish(&report->waits);
    range_times_finish(&report->ranges);
    firmware_times_make(&report->firmware, query);
}

void report_free(struct report *report)
{
    totals_free(&report->recounted);
    goroutine_times_free(&report->goroutines);
    waits_free(&report->waits);
    range_times_free(&report->ranges);
    firmware_times_free(&report->firmware);
    allocations_free(&report->allocations);
    vector_free(&report->functions);
    vector_free(&report->gap_places);
}

size_t report_append_title(struct buffer *out, const char *title, size_t count, size_t limit)
{
    if (count > limit)
        buffer_printf(out, "\n%s (%s of %s)\n", title, text_count(limit).text,
                      text_count(count).text);
    else if (count)
        buffer_printf(out, "\n%s\n", title);
    return LESSER(count, limit);
}
