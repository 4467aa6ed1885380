#include "base/files/file.h"
#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "cli/zoom.h"
#include "export/budget.h"
#include "export/names.h"
#include "export/relay.h"
#include "export/source_loader.h"

#include <unistd.h>

enum {
    /* Go's viewer takes about a second and 130 MB for each 100,000. */
    DEFAULT_MAX_REGIONS = 100000
};

struct export_options {
    VECTOR(const char *) paths;
    const char *format, *regions;
    uint64_t max_regions;
};

#define AT(field) offsetof(struct export_options, field)

static const struct option export_option_table[] = {
    {"output", 'o', OPTION_TEXTS, AT(paths), "FILE",
     ".trace, .json, .json.gz, .pftrace, .pprof or .folded; repeatable"},
    {"format", 0, OPTION_TEXT, AT(format), "NAME",
     "gotrace, chrome, perfetto, pprof or folded, whatever the suffix"},
    {"regions", 0, OPTION_TEXT, AT(regions), "PATTERN",
     "in a Go trace, write the calls of matching functions as regions"},
    {"max-regions", 0, OPTION_NUMBER, AT(max_regions), "N",
     "keep the longest N of those (100000); 0 keeps all"},
    {0},
};

struct target {
    const char *path;
    const struct export_format *format;
    enum export_need pass; /* targets with the same one share a run of the analysis */
    struct output *output;
    struct stream stream;
    struct export_settings settings;
    struct exporter *exporter;
    struct timeline_sink *relay; /* NULL if the exporter runs on this thread */
    struct buffer summary;
};

struct export_job {
    struct export_options options;
    struct detail detail;
    struct analysis analysis;
    VECTOR(struct target) targets;
    struct warnings warnings;
    char **arguments; /* as they were typed */
};

static int add_target(struct export_job *job, const struct command *command, const char *path)
{
    const char *name = job->options.format;
    struct target target = {
        .path = path, .format = name ? export_format_named(name) : export_format_of_path(path)};
    if (!target.format && name)
        return options_mistake(
            command, "--format takes gotrace, chrome, perfetto, pprof or folded, not '%s'", name);
    if (!target.format)
        return options_mistake(command,
                               "cannot tell the format of '%s': end its name with .trace, .json, "
                               ".json.gz, .pftrace, .pprof or .folded, or pass --format",
                               path);
    VECTOR_EACH (earlier, &job->targets)
        if (strcmp(earlier->path, path) == 0 || file_is_same(earlier->path, path))
            return options_mistake(command, "-o names '%s' twice", path);
    if (strcmp(path, "-") == 0 && !target.format->is_text && isatty(STDOUT_FILENO))
        return options_mistake(command, "a %s is not text: send it to a file or a pipe",
                               target.format->title);
    target.pass = target.format->need;
    vector_push(&job->targets, target);
    return EXIT_DONE;
}

static int choose_targets(struct export_job *job, const struct command *command)
{
    if (!job->options.paths.count)
        return options_mistake(command, "name a file to write, such as -o trace.pftrace");
    VECTOR_EACH (path, &job->options.paths) {
        int exit_code = add_target(job, command, *path);
        if (exit_code)
            return exit_code;
    }
    /* Every pass has the states. */
    enum export_need first = EXPORT_NEEDS_STATES;
    bool has_go_trace = false;
    VECTOR_EACH (target, &job->targets) {
        first = LESSER(first, target->pass);
        has_go_trace |= target->pass == EXPORT_NEEDS_STATES;
    }
    VECTOR_EACH (target, &job->targets)
        if (target->pass == EXPORT_NEEDS_STATES && !job->options.regions)
            target->pass = first;
    if (job->options.regions && !has_go_trace)
        return options_mistake(command, "--regions is for a Go trace: add -o FILE.trace");
    return EXIT_DONE;
}

static int open_outputs(struct export_job *job)
{
    struct error error;
    VECTOR_EACH (target, &job->targets)
        if (!input_check_output(&job->analysis.input, target->path, &error) ||
            !(target->output = output_open(target->path, 0666, &error)))
            return message_error(&error);
    return EXIT_DONE;
}

/* Warns of what a budget left out. Returns the caveat for it, which the caller frees, or NULL. */
static char *note_thinning(struct export_job *job, enum export_need pass)
{
    const struct analysis *analysis = &job->analysis;
    if (!analysis->plan.thinned)
        return NULL;
    bool has_slices = pass == EXPORT_NEEDS_SLICES;
    char *caveat = detail_thinning_caveat(analysis, has_slices ? "slice" : "region");
    char *hint = has_slices ? zoom_hint(analysis, job->arguments)
                            : xstrdup("narrow --regions or --time, or raise --max-regions");
    warnings_add(&job->warnings, hint, "%s", caveat);
    free(hint);
    return caveat;
}

/* The same for goroutines that have no rows. */
static char *note_crowding(struct export_job *job, const struct row_budget *rows)
{
    if (!rows->left_out)
        return NULL;
    char *caveat = xasprintf("only the %s goroutines that ran longest have rows; %s more are shown "
                             "only on their threads",
                             text_count(rows->kept).text, text_count(rows->left_out).text);
    warnings_add(&job->warnings, "--goroutine picks others, and --max-slices 0 shows all", "%s",
                 caveat);
    return caveat;
}

static bool write_pass(struct export_job *job, enum export_need pass,
                       struct export_settings settings, struct error *error)
{
    struct analysis *analysis = &job->analysis;
    VECTOR(struct timeline_sink *) sinks = {0};
    VECTOR_EACH (target, &job->targets) {
        if (target->pass != pass)
            continue;
        target->settings = settings;
        if (target->format->need != pass)
            target->settings.thinning = target->settings.crowding = NULL;
        stream_open(&target->stream, target->output, export_encoding(target->format, target->path),
                    analysis->wanted.jobs);
        target->exporter = target->format->open(&target->settings, &target->stream);
        if (analysis->wanted.jobs > 1 && target->format->need == EXPORT_NEEDS_CALLS)
            target->relay = relay_start(&target->exporter->sink);
        vector_push(&sinks, target->relay ? target->relay : &target->exporter->sink);
    }
    bool written = view_play(analysis->timeline, &analysis->view, &analysis->plan, sinks.items,
                             sinks.count, error);
    vector_free(&sinks);
    VECTOR_EACH (target, &job->targets)
        if (target->pass == pass)
            relay_finish(target->relay);
    VECTOR_EACH (target, &job->targets) {
        if (target->pass != pass)
            continue;
        written &= target->exporter->finish(target->exporter, &target->summary, error);
        stream_close(&target->stream);
    }
    return written;
}

static bool fit_and_write_pass(struct export_job *job, enum export_need pass,
                               struct pattern *regions, struct error *error)
{
    struct analysis *analysis = &job->analysis;
    struct row_budget rows = {0};
    bool fits =
        pass != EXPORT_NEEDS_SLICES ||
        (budget_fit_rows(analysis->timeline, &analysis->view, &analysis->plan, &rows, error) &&
         budget_fit_slices(analysis->timeline, &analysis->view, &analysis->plan, &rows,
                           job->detail.show_runtime, error));
    char *thinning = note_thinning(job, pass), *crowding = note_crowding(job, &rows);
    struct export_settings settings = {
        analysis->timeline,        &analysis->plan, thinning, crowding, rows.rowless, regions,
        .warnings = &job->warnings};
    bool written = fits && write_pass(job, pass, settings, error);
    free(thinning);
    free(crowding);
    free(rows.rowless);
    return written;
}

/* A filter may leave out whole images, whose debug information is then never needed. */
static int analyse(struct export_job *job, enum export_need pass)
{
    struct analysis *analysis = &job->analysis;
    bool needs_sources = false;
    VECTOR_EACH (target, &job->targets)
        needs_sources |= target->pass == pass && target->format->has_sources;
    bool is_filtered = analysis->time || analysis->view.until || view_has_ids(&analysis->view);
    struct source_loader *loader =
        needs_sources && !is_filtered && analysis->wanted.jobs > 1 ? source_loader_start() : NULL;
    analysis->wanted.meet_function = loader ? source_loader_add : NULL;
    analysis->wanted.meeting_context = loader;
    int exit_code = analysis_run(analysis);
    analysis->wanted.meet_function = NULL;
    source_loader_stop(loader);
    return exit_code;
}

static int run_pass(struct export_job *job, enum export_need pass)
{
    struct analysis *analysis = &job->analysis;
    const char *regions = pass == EXPORT_NEEDS_STATES ? job->options.regions : NULL;
    analysis->wanted.want_frames = pass != EXPORT_NEEDS_STATES || regions;
    /* A bundle could hold the call from which depth counts. */
    analysis->wanted.want_bundles =
        pass == EXPORT_NEEDS_SLICES && !(job->detail.around && job->detail.max_depth);
    analysis->wanted.only_function = regions && strcmp(regions, "*") != 0 ? regions : NULL;
    struct view *view = &analysis->view;
    view->max_slices = pass == EXPORT_NEEDS_SLICES ? job->detail.max_slices
                       : regions                   ? job->options.max_regions
                                                   : 0;
    view->max_reserve = pass == EXPORT_NEEDS_SLICES ? budget_max_reserve(view->max_slices) : 0;
    int exit_code = analyse(job, pass);
    if (exit_code)
        return exit_code;
    struct error error;
    struct pattern pattern = {.functions = analysis->timeline->functions, .text = regions};
    bool written = (!regions || pattern_resolve(&pattern, &error)) &&
                   fit_and_write_pass(job, pass, regions ? &pattern : NULL, &error);
    pattern_free(&pattern);
    return written ? EXIT_DONE : message_error(&error);
}

static int commit(struct target *target)
{
    struct error error;
    bool committed = output_commit(target->output, &error);
    target->output = NULL;
    return committed ? EXIT_DONE : message_error(&error);
}

/* No file is put in place unless all were written. */
static int commit_outputs(struct export_job *job)
{
    struct error error;
    VECTOR_EACH (target, &job->targets) {
        if (output_has_failed(target->output))
            return commit(target);
        if (!input_check_output(&job->analysis.input, target->path, &error))
            return message_error(&error);
    }
    const struct timeline *timeline = job->analysis.timeline;
    VECTOR_EACH (caveat, &timeline->caveats)
        message_note("note: %s", string_table_text(&timeline->strings, *caveat));
    message_warnings(&job->warnings);
    VECTOR_EACH (target, &job->targets) {
        int exit_code = commit(target);
        if (exit_code)
            return exit_code;
        message_note("wrote %s: %s, %s, %s",
                     strcmp(target->path, "-") ? target->path : "standard output",
                     target->format->title, buffer_string(&target->summary),
                     text_size(target->stream.size).text);
    }
    return EXIT_DONE;
}

static int export_all(struct export_job *job, const struct command *command, const char *operand)
{
    int exit_code = choose_targets(job, command);
    if (!exit_code)
        exit_code = detail_open(&job->detail, &job->analysis, command, operand);
    if (!exit_code)
        exit_code = open_outputs(job);
    for (enum export_need pass = 0; !exit_code && pass <= EXPORT_NEEDS_STATES; pass++) {
        bool is_needed = false;
        VECTOR_EACH (target, &job->targets)
            is_needed |= target->pass == pass;
        if (is_needed)
            exit_code = run_pass(job, pass);
    }
    return exit_code ? exit_code : commit_outputs(job);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct export_job job = {
        .options = {.max_regions = DEFAULT_MAX_REGIONS},
        .detail = {.max_slices = DEFAULT_MAX_SLICES},
        .arguments = xcalloc((size_t)argc + 1, sizeof *argv),
    };
    memcpy(job.arguments, argv, (size_t)argc * sizeof *argv);
    const struct option_group groups[] = {{"Options", export_option_table, &job.options},
                                          {"Detail", detail_option_table, &job.detail},
                                          ANALYSIS_OPTION_GROUPS(&job.analysis),
                                          {0}};
    struct operands operands;
    int exit_code;
    if (options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        exit_code = export_all(&job, command, operands.words[0]);
    VECTOR_EACH (target, &job.targets) {
        output_discard(target->output);
        buffer_free(&target->summary);
    }
    vector_free(&job.targets);
    vector_free(&job.options.paths);
    warnings_free(&job.warnings);
    free(job.arguments);
    return analysis_close(&job.analysis, exit_code);
}

COMMAND("export", "[INPUT] -o FILE... [OPTIONS]",
        "Write a Go trace, Perfetto trace, Chrome JSON or profile", run);
