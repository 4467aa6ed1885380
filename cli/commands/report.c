#include "export/report/report.h"
#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "export/durations.h"
#include "export/report/function_report.h"

#include <inttypes.h>

enum {
    DEFAULT_ROWS = 20,
    /* Each wait takes several lines. */
    ROWS_FOR_EACH_WAIT = 4,
    /* Numbering calls decodes the whole trace again, so past about 16 MiB it is done on request. */
    MAX_SPANS_TO_NUMBER = 256,
};

struct report_options {
    bool json, list;
    uint64_t numbers[COMPARED_CALLS];
    const char *function, *sort;
    uint64_t limit;
    bool show_runtime, show_inlined;
};

#define AT(field) offsetof(struct report_options, field)

static const struct option report_option_table[] = {
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print JSON, with every function and goroutine"},
    {"function", 0, OPTION_TEXT, AT(function), "NAME",
     "its durations, and why its slowest call was slow"},
    {"call", 0, OPTION_NUMBER, AT(numbers[SLOWEST_CALL]), "N",
     "with --function, explain its Nth call instead"},
    {"against", 0, OPTION_NUMBER, AT(numbers[MEDIAN_CALL]), "N",
     "with --function, contrast with its Nth call, not the median"},
    {"list", 0, OPTION_FLAG, AT(list), NULL,
     "with --function, list its slowest calls with their numbers"},
    {"sort", 's', OPTION_TEXT, AT(sort), "COLUMN",
     "self (the default), total, calls, p50, p99 or max"},
    {"limit", 'n', OPTION_NUMBER, AT(limit), "N", "rows in each table (20); 0 for all"},
    {"show-runtime", 0, OPTION_FLAG, AT(show_runtime), NULL,
     "show Go's wrappers and scheduler frames, idle loops and idle waits"},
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
    size_t rows = options->limit == UINT64_MAX ? DEFAULT_ROWS : options->limit;
    struct report report;
    report_make(&report, &query,
                (struct report_shape){order, options->limit,
                                      options->json ? rows : (rows - 1) / ROWS_FOR_EACH_WAIT + 1,
                                      !options->json && !options->show_runtime &&
                                          options->limit != UINT64_MAX});
    VECTOR_EACH (function, &report.totals->functions)
        if (function->guessed)
            timeline_add_caveat(analysis->timeline, durations_guessed_caveat);
    (options->json ? report_append_json : report_append_text)(out, &report);
    report_free(&report);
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

static int choose_calls(const struct analysis *analysis, const struct report_options *options,
                        struct call_finder *finder, struct function_report *report)
{
    struct error error;
    for (enum compared_call which = 0; which < COMPARED_CALLS; which++) {
        uint64_t number = options->numbers[which];
        struct call *call = &report->calls[which];
        report->is_chosen[which] = number;
        if (number ? !call_finder_nth(finder, number, call, &error)
                   : which == MEDIAN_CALL && !call_finder_median(finder, call, &error))
            return message_error(&error);
        if (!call->is_guessed)
            continue;
        error_format(&error,
                     "%s cannot show how long call %" PRIu64
                     " of %s took: it spans a guessed resume",
                     analysis->recording->name, number, options->function);
        error_add_hint(&error,
                       "choose one from --list, record the program marked, or pass --go-trace");
        return message_error(&error);
    }
    return EXIT_DONE;
}

static int number_calls(const struct analysis *analysis, const struct report_options *options,
                        struct call_finder *finder, struct function_report *report)
{
    const struct spans *spans = analysis->store->spans;
    if (!options->list && spans && spans->list.spans.count > MAX_SPANS_TO_NUMBER)
        return EXIT_DONE;
    struct error error;
    bool succeeded =
        !options->list || call_finder_list(finder, options->limit, &report->slowest, &error);
    VECTOR(struct call *) calls = {0};
    for (enum compared_call which = 0; which < COMPARED_CALLS; which++)
        vector_push(&calls, &report->calls[which]);
    VECTOR_EACH (call, &report->slowest.calls)
        vector_push(&calls, call);
    succeeded = succeeded && call_finder_number(finder, calls.items, calls.count, &error);
    vector_free(&calls);
    return succeeded ? EXIT_DONE : message_error(&error);
}

static int report_function(struct analysis *analysis, const struct report_options *options,
                           struct buffer *out)
{
    struct call_finder finder;
    int exit_code = detail_find_calls(analysis, options->function, 0, &finder);
    const struct call_spread *spread = &finder.spread;
    if (!exit_code &&
        GREATER(options->numbers[MEDIAN_CALL], options->numbers[SLOWEST_CALL]) > spread->count)
        exit_code = detail_refuse_call(analysis, options->function, spread->count);
    struct durations durations = {analysis->timeline, &spread->durations, spread->guessed};
    bool has_other = options->numbers[MEDIAN_CALL]
                         ? timeline_has_durations(analysis->timeline)
                         : durations_percentile(durations, 50) != DURATION_UNKNOWN;
    struct function_report report = {
        .spread = spread,
        .limit = options->limit,
        .has_calls = !exit_code && has_other && finder.has_call,
        .calls[SLOWEST_CALL] = finder.call,
    };
    if (report.has_calls)
        exit_code = choose_calls(analysis, options, &finder, &report);
    if (report.has_calls && !exit_code)
        exit_code = number_calls(analysis, options, &finder, &report);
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
    if (!options.function &&
        (options.list || options.numbers[MEDIAN_CALL] || options.numbers[SLOWEST_CALL]))
        return analysis_close(
            &analysis,
            options_mistake(command, "--call, --against and --list need --function NAME"));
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
