#include "export/report/report.h"
#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "export/durations.h"
#include "export/report/function_report.h"
#include "query/totals/view_totals.h"

enum {
    DEFAULT_ROWS = 20,
    /* Each wait takes several lines. */
    ROWS_FOR_EACH_WAIT = 4,
};

struct report_options {
    bool json;
    const char *function, *sort;
    uint64_t limit;
    bool show_runtime, show_inlined;
};

#define AT(field) offsetof(struct report_options, field)

static const struct option report_option_table[] = {
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print JSON, with every function and goroutine"},
    {"function", 0, OPTION_TEXT, AT(function), "NAME",
     "its durations, and why its slowest call was slow"},
    {"sort", 's', OPTION_TEXT, AT(sort), "COLUMN",
     "self (the default), total, calls, p50, p99 or max"},
    {"limit", 'n', OPTION_NUMBER, AT(limit), "N", "rows in each table (20); 0 for all"},
    {"show-runtime", 0, OPTION_FLAG, AT(show_runtime), NULL,
     "show Go's wrappers, scheduler frames and idle goroutines' waits"},
    {"inline", 0, OPTION_FLAG, AT(show_inlined), NULL, "count inlined calls as functions"},
    {0},
};

static int report_all(struct analysis *analysis, const struct report_options *options,
                      enum function_column order, struct buffer *out)
{
    struct query query;
    analysis->view.calls = VIEW_NO_CALLS;
    int exit_code = analysis_ask(analysis, &analysis->view, &query);
    if (exit_code) {
        query_close(&query);
        return exit_code;
    }
    struct totals scratch = {0};
    const struct totals *totals = view_totals(&query, &scratch);
    VECTOR_EACH (function, &totals->functions)
        if (function->guessed)
            timeline_add_caveat(analysis->timeline, durations_guessed_caveat);
    struct goroutine_times times;
    size_t rows = options->limit == UINT64_MAX ? DEFAULT_ROWS : options->limit;
    goroutine_times_make(&times, &query,
                         options->json ? rows : (rows - 1) / ROWS_FOR_EACH_WAIT + 1);
    struct report report = {analysis->timeline,     &query.plan, totals, &times, order,
                            .limit = options->limit};
    report_make_rows(&report);
    (options->json ? report_append_json : report_append_text)(out, &report);
    report_free(&report);
    goroutine_times_free(&times);
    totals_free(&scratch);
    query_close(&query);
    return EXIT_DONE;
}

static int add_call(const struct analysis *analysis, struct function_report *report,
                    enum compared_call which)
{
    struct view view = analysis->view;
    detail_zoom(&view, &report->calls[which]);
    struct query query;
    struct call_tree tree;
    int exit_code = detail_make_tree(
        analysis, view, (struct call_tree_options){.only = &report->calls[which]}, &query, &tree);
    function_report_add(report, which, &tree);
    call_tree_free(&tree);
    query_close(&query);
    if (exit_code)
        return exit_code;
    struct critical_path path;
    struct error error;
    bool has_path = critical_path_find(&path, analysis->store, &report->calls[which], &error);
    function_report_add_path(report, which, &path);
    critical_path_free(&path);
    return has_path ? EXIT_DONE : message_error(&error);
}

static int report_function(struct analysis *analysis, const struct report_options *options,
                           struct buffer *out)
{
    struct call_finder finder;
    int exit_code = detail_find_calls(analysis, options->function, 0, &finder);
    const struct call_spread *spread = &finder.spread;
    struct durations durations = {analysis->timeline, &spread->durations, spread->guessed};
    struct function_report report = {
        .spread = spread,
        .limit = options->limit,
        .has_calls = !exit_code && durations_percentile(durations, 50) != DURATION_UNKNOWN &&
                     finder.has_call,
        .calls[SLOWEST_CALL] = finder.call,
    };
    struct error error;
    if (report.has_calls && !call_finder_median(&finder, &report.calls[MEDIAN_CALL], &error))
        exit_code = message_error(&error);
    for (enum compared_call which = 0; report.has_calls && !exit_code && which < COMPARED_CALLS;
         which++)
        exit_code = add_call(analysis, &report, which);
    if (!exit_code && spread->guessed)
        timeline_add_caveat(analysis->timeline, durations_guessed_caveat);
    if (!exit_code) {
        report.title = name_match_title(&finder.pattern.match);
        function_report_append(out, &report, analysis->timeline, options->json);
    }
    function_report_free(&report);
    call_finder_free(&finder);
    return exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct analysis analysis = {0};
    struct report_options options = {.sort = "self", .limit = DEFAULT_ROWS};
    const struct option_group groups[] = {
        {"Options", report_option_table, &options}, ANALYSIS_OPTION_GROUPS(&analysis), {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        return analysis_close(&analysis, exit_code);

    enum function_column order = 0;
    while (order < FUNCTION_COLUMNS && strcmp(options.sort, function_column_names[order]) != 0)
        order++;
    if (!options.limit)
        options.limit = UINT64_MAX;
    analysis.view.shows_runtime = options.show_runtime;
    analysis.options.has_inlined = options.show_inlined;
    exit_code =
        order < FUNCTION_COLUMNS
            ? analysis_open(&analysis, command, operands.words[0])
            : options_mistake(command, "--sort takes self, total, calls, p50, p99 or max, not '%s'",
                              options.sort);
    if (!exit_code)
        exit_code = analysis_load(&analysis);
    struct buffer out = {0};
    if (!exit_code)
        exit_code = options.function ? report_function(&analysis, &options, &out)
                                     : report_all(&analysis, &options, order, &out);
    if (!exit_code)
        exit_code = message_result(&out);
    buffer_free(&out);
    return analysis_close(&analysis, exit_code);
}

COMMAND("report", "[INPUT] [--json]", "Print totals, gaps, functions and goroutines", run);
