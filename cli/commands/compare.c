#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "export/compare/comparison_output.h"
#include "export/description.h"
#include "export/exporter.h"
#include "export/viewer/rehearsal.h"
#include "query/budget.h"
#include "query/compare/side_by_side.h"
#include "query/request.h"

#define DEFAULT_TOLERANCE 0.5

enum {
    DEFAULT_LIMIT = 5,
    DIFFERENCES_DRAWN = 10000,
};

struct compare_job {
    bool json;
    const char *path, *tolerance_text;
    uint64_t limit;
    double tolerance;
    const struct export_format *format;

    struct analysis analysis;
    struct query query; /* of both timelines, side by side */
    struct join join;
    struct comparison comparison;
};

#define AT(field) offsetof(struct compare_job, field)

static const struct option option_table[] = {
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print JSON, for scripts"},
    {"tolerance", 0, OPTION_TEXT, AT(tolerance_text), "PERCENT",
     "exit 3 if more of the events, goroutines or time differ (0.5)"},
    {"limit", 0, OPTION_NUMBER, AT(limit), "N", "show the first N differences (5); 0 shows all"},
    {"output", 'o', OPTION_TEXT, AT(path), "FILE",
     "write both timelines side by side: .pftrace, .json or .json.gz"},
    {0},
};

static bool parse_percent(const char *text, double *percent)
{
    char *end;
    *percent = strtod(text, &end);
    return end > text && (!*end || strcmp(end, "%") == 0) && *percent >= 0 && *percent <= 100;
}

static int check_options(struct compare_job *job, const struct command *command)
{
    if (job->tolerance_text && !parse_percent(job->tolerance_text, &job->tolerance))
        return options_mistake(command, "--tolerance takes a percentage from 0 to 100, not '%s'",
                               job->tolerance_text);
    job->format = job->path ? export_format_of_path(job->path) : NULL;
    if (job->path && (!job->format || job->format->need != EXPORT_NEEDS_SLICES))
        return options_mistake(command, "-o takes a name that ends in .pftrace, .json or .json.gz");
    if (job->analysis.view.cpus.ids.count)
        return options_mistake(command, "a Go trace names no CPUs, so --cpu cannot apply");
    job->limit = job->limit ? job->limit : SIZE_MAX;
    return EXIT_DONE;
}

static int open_recording(struct compare_job *job, const struct command *command,
                          struct operands operands)
{
    struct analysis *analysis = &job->analysis;
    if (!analysis->go_trace && operands.count > !analysis->input.path)
        analysis->go_trace = operands.words[--operands.count];
    if (!analysis->go_trace || operands.count > 1)
        return options_mistake(command, "name a recording, and one Go trace of the same run");
    analysis->keeps_go_trace_apart = true;
    return analysis_open(analysis, command, operands.count ? operands.words[0] : NULL);
}

static bool write_file(const struct compare_job *job, const struct export_settings *settings,
                       struct error *error)
{
    const struct analysis *analysis = &job->analysis;
    if (!input_check_output(&analysis->input, job->path, error))
        return false;
    struct output *output = output_open(job->path, 0666, error);
    if (!output)
        return false;
    struct stream stream;
    stream_open(&stream, output, export_encoding(job->format, job->path), analysis->workers);
    struct exporter *exporter = job->format->open(settings, &stream);
    struct buffer summary = {0};
    query_play(&job->query, &exporter->sink);
    bool written = exporter->finish(exporter, &summary, error);
    stream_close(&stream);
    written = written && input_check_output(&analysis->input, job->path, error);
    if (!written)
        output_discard(output);
    written = written && output_commit(output, error);
    if (written)
        message_note("wrote %s: %s, %s", job->path, job->format->title, buffer_string(&summary));
    buffer_free(&summary);
    return written;
}

static bool write_timelines(struct compare_job *job, struct warnings *warnings, struct error *error)
{
    struct query *query = &job->query;
    struct pattern tracer = {.functions = job->analysis.timeline->functions,
                             .text = TRACER_FUNCTIONS};
    struct view view = {job->comparison.from, job->comparison.until, .shows_runtime = true,
                        .only = &tracer, .max_slices = DEFAULT_MAX_SLICES};
    bool is_open = side_by_side(&job->comparison, error) &&
                   query_open(query, job->analysis.store, &view, error);
    pattern_free(&tracer);
    if (!is_open)
        return false;
    struct row_budget rows = budget_fit_rows(query);
    budget_fit_slices(query, &rows, rehearsal_count_slices);
    char *thinning = query->plan.thinned ? description_of_thinning(query, "slice") : NULL;
    struct export_settings settings = {
        .timeline = query->timeline,
        .plan = &query->plan,
        .thinning = thinning,
        .crowding = rows.left_out ? "only the goroutines that ran longest have rows" : NULL,
        .rowless = rows.rowless,
        .warnings = warnings,
    };
    if (thinning || settings.crowding)
        warnings_add(warnings, "narrow it with --time", "%s",
                     thinning ? thinning : settings.crowding);
    bool written = write_file(job, &settings, error);
    free(thinning);
    free(rows.rowless);
    return written;
}

static bool compare(struct compare_job *job, struct warnings *warnings, struct error *error)
{
    struct analysis *analysis = &job->analysis;
    struct comparison *comparison = &job->comparison;
    struct join *join = &job->join;
    if (!join_open(join, analysis->timeline, analysis->go_recording, warnings, error) ||
        !request_select(join->go_trace, &(struct go_overlap){join->clock, join->from, join->until},
                        analysis->task, analysis->region, &analysis->view, warnings, error))
        return false;
    comparison_make(comparison, &job->join, &analysis->view,
                    job->path ? GREATER(job->limit, DIFFERENCES_DRAWN) : job->limit);
    const struct event_tally *all = &comparison->all;
    if (!all->matched && !all->only_hardware && !all->only_software) {
        error_format(error, "the filters select no event that both %s and %s cover",
                     analysis->recording->name, analysis->go_trace);
        return error_hint(error, "widen them, or leave them out");
    }
    comparison->cost.recorded_instructions = analysis->store->totals.instructions;
    return tracer_cost_measure(&comparison->cost, analysis->store, job->join.pid, error) &&
           (!job->path || write_timelines(job, warnings, error));
}

static int compare_and_print(struct compare_job *job)
{
    struct warnings warnings = {0};
    struct error error;
    bool succeeded = compare(job, &warnings, &error);
    message_warnings(&warnings);
    if (!succeeded)
        return message_error(&error);
    struct buffer result = {0};
    (job->json ? comparison_write_json : comparison_write_text)(&job->comparison, job->limit,
                                                                job->tolerance, &result);
    int exit_code = message_result(&result);
    return !exit_code && comparison_percent(&job->comparison) > job->tolerance ? EXIT_DIFFERS
                                                                               : exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct compare_job job = {.limit = DEFAULT_LIMIT, .tolerance = DEFAULT_TOLERANCE};
    const struct option_group groups[] = {
        {"Options", option_table, &job}, ANALYSIS_OPTION_GROUPS(&job.analysis), {0}};
    struct operands operands;
    int exit_code;
    if (options_parse(command, argc, argv, groups, 2, &operands, &exit_code)) {
        exit_code = check_options(&job, command);
        if (!exit_code)
            exit_code = open_recording(&job, command, operands);
        if (!exit_code)
            exit_code = analysis_load(&job.analysis);
        if (!exit_code)
            exit_code = compare_and_print(&job);
    }
    query_close(&job.query);
    comparison_free(&job.comparison);
    join_free(&job.join);
    return analysis_close(&job.analysis, exit_code);
}

COMMAND("compare", "INPUT GO_TRACE", "Match a recording against the Go runtime's trace of the run",
        run);
