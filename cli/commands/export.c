#include "base/files/file.h"
#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "cli/zoom.h"
#include "export/description.h"
#include "export/exporter.h"
#include "export/names.h"
#include "export/source_loader.h"
#include "export/viewer/rehearsal.h"
#include "query/budget.h"
#include "query/calls/state_tree.h"
#include "query/code/code_counts.h"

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

#define SUFFIXES ".trace, .json, .json.gz, .pftrace, .pprof, .otlp, .folded, .lcov, .pgo or .prof"
#define FORMATS "gotrace, chrome, perfetto, pprof, otlp, folded, lcov, pgo or llvm"
#define AT(field) offsetof(struct export_options, field)

static const struct option export_option_table[] = {
    {"output", 'o', OPTION_TEXTS, AT(paths), "FILE", SUFFIXES "; repeatable"},
    {"format", 0, OPTION_TEXT, AT(format), "NAME", FORMATS ", whatever the suffix"},
    {"regions", 0, OPTION_TEXT, AT(regions), "PATTERN",
     "in a Go trace, write the calls of matching functions as regions"},
    {"max-regions", 0, OPTION_NUMBER, AT(max_regions), "N",
     "keep the longest N of those (100000); 0 keeps all"},
    {0},
};

struct target {
    const char *path;
    const struct export_format *format;
    struct output *output;
    struct stream stream;
    struct exporter *exporter;
    struct buffer summary;
};

struct export_job {
    struct export_options options;
    struct detail detail;
    struct analysis analysis;
    VECTOR(struct target) targets;
    struct critical_path path;
    struct cast cast;
    struct warnings warnings;
    char **arguments; /* as they were typed */
};

static int add_target(struct export_job *job, const struct command *command, const char *path)
{
    const char *name = job->options.format;
    struct target target = {
        .path = path, .format = name ? export_format_named(name) : export_format_of_path(path)};
    if (!target.format && name)
        return options_mistake(command, "--format takes " FORMATS ", not '%s'", name);
    if (!target.format)
        return options_mistake(command,
                               "cannot tell the format of '%s': end its name with " SUFFIXES
                               ", or pass --format",
                               path);
    VECTOR_EACH (earlier, &job->targets)
        if (strcmp(earlier->path, path) == 0 || file_is_same(earlier->path, path))
            return options_mistake(command, "-o names '%s' twice", path);
    if (strcmp(path, "-") == 0 && !target.format->is_text && isatty(STDOUT_FILENO))
        return options_mistake(command, "a %s is not text: send it to a file or a pipe",
                               target.format->title);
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
    bool has_go_trace = false;
    VECTOR_EACH (target, &job->targets)
        has_go_trace |= target->format->need == EXPORT_NEEDS_STATES;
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
static char *note_thinning(struct export_job *job, const struct query *query, enum export_need need)
{
    if (!query->plan.thinned)
        return NULL;
    bool has_slices = need == EXPORT_NEEDS_SLICES;
    char *caveat = description_of_thinning(query, has_slices ? "slice" : "region");
    char *hint = has_slices ? zoom_hint(query, job->arguments)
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
    char *caveat = description_of_crowding(rows);
    warnings_add(&job->warnings, "--goroutine picks others, and --max-slices 0 shows all", "%s",
                 caveat);
    return caveat;
}

static void open_stream(const struct export_job *job, struct target *target)
{
    stream_open(&target->stream, target->output, export_encoding(target->format, target->path),
                job->analysis.workers);
}

/* Plays the query once, to every target with this need. */
static bool play_to_targets(struct export_job *job, enum export_need need,
                            const struct query *query, const struct export_settings *settings,
                            struct error *error)
{
    VECTOR(struct timeline_sink *) sinks = {0};
    VECTOR_EACH (target, &job->targets) {
        if (target->format->need != need)
            continue;
        open_stream(job, target);
        target->exporter = target->format->open(settings, &target->stream);
        vector_push(&sinks, &target->exporter->sink);
    }
    query_play_to_all(query, sinks.items, sinks.count);
    vector_free(&sinks);
    bool written = true;
    VECTOR_EACH (target, &job->targets) {
        if (target->format->need != need)
            continue;
        written &= target->exporter->finish(target->exporter, &target->summary, error);
        stream_close(&target->stream);
    }
    return written;
}

static int write_events(struct export_job *job, enum export_need need, const struct view *view)
{
    struct query query;
    int exit_code = analysis_ask(&job->analysis, view, &query);
    struct row_budget rows = {0};
    if (!exit_code && need == EXPORT_NEEDS_SLICES) {
        rows = budget_fit_rows(&query);
        budget_fit_slices(&query, &rows, rehearsal_count_slices);
    }
    char *thinning = note_thinning(job, &query, need), *crowding = note_crowding(job, &rows);
    struct export_settings settings = {query.timeline,
                                       &query.plan,
                                       thinning,
                                       crowding,
                                       rows.rowless,
                                       view->only,
                                       .warnings = &job->warnings};
    struct error error;
    if (!exit_code && !play_to_targets(job, need, &query, &settings, &error))
        exit_code = message_error(&error);
    free(thinning);
    free(crowding);
    free(rows.rowless);
    query_close(&query);
    return exit_code;
}

static int write_slices(struct export_job *job)
{
    struct view view = job->analysis.view;
    /* A bundle could hold the call from which depth counts. */
    view.folding =
        job->detail.around && job->detail.max_depth ? FOLDED_AS_FRAMES : FOLDED_AS_BUNDLES;
    view.max_slices = job->detail.max_slices;
    view.max_reserve = budget_max_reserve(view.max_slices);
    return write_events(job, EXPORT_NEEDS_SLICES, &view);
}

static int write_states(struct export_job *job)
{
    struct view view = job->analysis.view;
    struct pattern regions = {.functions = job->analysis.timeline->functions,
                              .text = job->options.regions};
    view.calls = regions.text ? VIEW_ALL_CALLS : VIEW_NO_CALLS;
    view.only = regions.text ? &regions : NULL;
    view.max_slices = regions.text ? job->options.max_regions : 0;
    struct error error;
    int exit_code = !regions.text || pattern_resolve(&regions, &error)
                        ? write_events(job, EXPORT_NEEDS_STATES, &view)
                        : message_error(&error);
    pattern_free(&regions);
    return exit_code;
}

static int write_tree(struct export_job *job, struct target *target)
{
    struct query query;
    struct call_tree tree;
    int exit_code = detail_make_tree(
        &job->analysis, job->analysis.view,
        (struct call_tree_options){.merges_tracks = target->format->has_only_sums,
                                   .needs_no_counts = target->format->has_only_sums,
                                   .is_profile = true,
                                   .has_positions = target->format->has_sources},
        &query, &tree);
    if (!exit_code) {
        struct export_settings settings = {query.timeline, &query.plan,
                                           tree.is_of_states ? state_tree_caveat : NULL,
                                           .warnings = &job->warnings};
        open_stream(job, target);
        target->format->write_tree(&settings, &tree, &target->stream, &target->summary);
        stream_close(&target->stream);
    }
    call_tree_free(&tree);
    query_close(&query);
    return exit_code;
}

static int write_counts(struct export_job *job)
{
    const struct store *store = job->analysis.store;
    if (!store->spans) {
        struct error error;
        error_format(&error, "%s is no branch trace, so it does not show which lines ran",
                     job->analysis.recording->name);
        error_add_hint(&error, "record with Intel PT, CoreSight or --source=emulate");
        return message_error(&error);
    }
    struct view view = job->analysis.view;
    view.calls = VIEW_NO_CALLS;
    struct query query;
    int exit_code = analysis_ask(&job->analysis, &view, &query);
    struct code_counts counts = {0};
    if (!exit_code)
        code_counts_make(&counts, &query);
    char *gaps = xasprintf("the flow has %s, so every count is a lower bound",
                           counted(job->analysis.gaps, "gap").text);
    struct export_settings settings = {
        query.timeline, &query.plan, job->analysis.gaps ? gaps : NULL, .warnings = &job->warnings};
    VECTOR_EACH (target, &job->targets) {
        if (exit_code || target->format->need != EXPORT_NEEDS_COUNTS)
            continue;
        open_stream(job, target);
        target->format->write_counts(&settings, &counts, &target->stream, &target->summary);
        stream_close(&target->stream);
    }
    free(gaps);
    code_counts_free(&counts);
    query_close(&query);
    return exit_code;
}

static int follow_call(struct export_job *job)
{
    struct view *view = &job->analysis.view, outline = *view;
    outline.max_depth = 1;
    struct query query;
    struct call_tree tree;
    int exit_code = detail_make_tree(
        &job->analysis, outline,
        (struct call_tree_options){.only = &job->detail.call, .follows = true}, &query, &tree);
    if (!exit_code) {
        cast_of_tree(&job->cast, &tree);
        view->until =
            GREATER(GREATER(tree.last_time, job->detail.call.time + job->detail.call.duration), 1);
    }
    call_tree_free(&tree);
    query_close(&query);
    return exit_code;
}

/* Narrows the view to the goroutines that took part in the call. */
static int choose_cast(struct export_job *job)
{
    int exit_code = job->detail.follow ? follow_call(job)
                                       : detail_find_path(&job->detail, &job->analysis, &job->path);
    if (!exit_code && job->detail.critical_path) {
        cast_of_path(&job->cast, &job->path);
        job->analysis.view.goroutines.ids.count = 0; /* the path may leave those of --task */
    }
    job->analysis.view.cast = &job->cast;
    return exit_code;
}

static int write_targets(struct export_job *job)
{
    bool is_needed[EXPORT_NEEDS_STATES + 1] = {0}, needs_sources = false;
    VECTOR_EACH (target, &job->targets) {
        is_needed[target->format->need] = true;
        needs_sources |= target->format->has_sources;
    }
    /* A filter may leave out whole images, whose debug information is then never needed. */
    struct work_queue *loader = needs_sources && !view_is_filtered(&job->analysis.view)
                                    ? source_loader_start(job->analysis.store)
                                    : NULL;
    int exit_code = is_needed[EXPORT_NEEDS_SLICES] ? write_slices(job) : EXIT_DONE;
    VECTOR_EACH (target, &job->targets)
        if (!exit_code && target->format->need == EXPORT_NEEDS_TREE)
            exit_code = write_tree(job, target);
    if (!exit_code && is_needed[EXPORT_NEEDS_COUNTS])
        exit_code = write_counts(job);
    if (!exit_code && is_needed[EXPORT_NEEDS_STATES])
        exit_code = write_states(job);
    work_queue_abandon(loader);
    return exit_code;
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
    if (!exit_code)
        exit_code = detail_load(&job->detail, &job->analysis);
    if (!exit_code && (job->detail.follow || job->detail.critical_path))
        exit_code = choose_cast(job);
    if (!exit_code)
        exit_code = write_targets(job);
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
    cast_free(&job.cast);
    critical_path_free(&job.path);
    free(job.arguments);
    return analysis_close(&job.analysis, exit_code);
}

COMMAND("export", "[INPUT] -o FILE... [OPTIONS]",
        "Write a Go trace, Perfetto trace, Chrome JSON, profile or coverage", run);
