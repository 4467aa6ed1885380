#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "export/diff/diff_report.h"
#include "export/names.h"

enum {
    DEFAULT_ROWS = 20
};

struct diff_options {
    bool json, show_runtime, show_inlined;
    const char *sort;
    uint64_t limit;
};

#define AT(field) offsetof(struct diff_options, field)

static const struct option diff_option_table[] = {
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print JSON, with every function"},
    {"sort", 's', OPTION_TEXT, AT(sort), "COLUMN",
     "self (the default), total, calls or instructions"},
    {"limit", 'n', OPTION_NUMBER, AT(limit), "N", "rows in each table (20); 0 for all"},
    {"show-runtime", 0, OPTION_FLAG, AT(show_runtime), NULL,
     "show Go's wrappers and scheduler frames in stacks"},
    {"inline", 0, OPTION_FLAG, AT(show_inlined), NULL, "count inlined calls as functions"},
    {0},
};

static int add_side(struct diff *diff, enum diff_side side, struct analysis *analysis)
{
    int exit_code = analysis_load(analysis);
    if (exit_code)
        return exit_code;
    if (analysis->gaps)
        timeline_add_caveat(analysis->timeline,
                            "the flow has gaps, so its counts are lower bounds");
    struct query query;
    struct call_tree tree;
    exit_code = detail_make_tree(analysis, analysis->view,
                                 (struct call_tree_options){.merges_tracks = true}, &query, &tree);
    if (!exit_code)
        diff_add(diff, side, &query, &tree);
    call_tree_free(&tree);
    query_close(&query);
    return exit_code;
}

static int check_alike(const struct analysis sides[DIFF_SIDES])
{
    const struct recording *old = sides[DIFF_OLD].recording, *new = sides[DIFF_NEW].recording;
    const char *old_unit = cost_unit(sides[DIFF_OLD].timeline),
               *new_unit = cost_unit(sides[DIFF_NEW].timeline);
    struct error error;
    if (recording_content(old) == CONTENT_GO_EVENTS ||
        recording_content(new) == CONTENT_GO_EVENTS) {
        error_format(&error, "%s is a Go trace, which holds no calls",
                     (recording_content(old) == CONTENT_GO_EVENTS ? old : new)->name);
        error_add_hint(&error, "to check a recording against it, use 'backtrail compare'");
    } else if (recording_content(old) != recording_content(new)) {
        error_format(&error, "one of %s and %s has samples, and the other branches", old->name,
                     new->name);
        error_add_hint(&error, "record both from the same source");
    } else if (strcmp(old_unit, new_unit) != 0) {
        error_format(&error, "%s counts in %s, and %s in %s", old->name, old_unit, new->name,
                     new_unit);
        error_add_hint(&error, "choose the same --event, or give both a clock with --clock-hz");
    } else {
        return EXIT_DONE;
    }
    return message_error(&error);
}

static int print_diff(struct analysis sides[DIFF_SIDES], const struct diff_options *options,
                      enum diff_measure order)
{
    struct diff diff = {0};
    int exit_code = EXIT_DONE;
    for (enum diff_side side = 0; !exit_code && side < DIFF_SIDES; side++)
        exit_code = add_side(&diff, side, &sides[side]);
    if (!exit_code)
        exit_code = check_alike(sides);
    if (!exit_code) {
        struct diff_report report = {&diff,
                                     {sides[DIFF_OLD].timeline, sides[DIFF_NEW].timeline},
                                     order,
                                     options->limit ? options->limit : SIZE_MAX};
        struct buffer out = {0};
        (options->json ? diff_append_json : diff_append_text)(&out, &report);
        exit_code = message_result(&out);
        buffer_free(&out);
    }
    diff_free(&diff);
    return exit_code;
}

/* Each side reads the options for itself, and so owns its lists. Returns false to stop. */
static bool open_side(struct analysis *analysis, enum diff_side side, struct diff_options *options,
                      const struct command *command, int argc, char **argv, int *exit_code)
{
    const struct option_group groups[] = {
        {"Options", diff_option_table, options}, ANALYSIS_OPTION_GROUPS(analysis), {0}};
    struct operands operands;
    if (!options_parse(command, argc, argv, groups, DIFF_SIDES, &operands, exit_code))
        return false;
    analysis->view.shows_runtime = options->show_runtime;
    analysis->options.has_inlined = options->show_inlined;
    if (!operands.words[DIFF_NEW])
        *exit_code = options_mistake(command, "name two recordings: the old one, then the new");
    else if (analysis->go_trace)
        *exit_code = options_mistake(command, "--go-trace belongs to one run, and diff has two");
    else
        *exit_code = analysis_open(analysis, command, operands.words[side]);
    return !*exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct analysis sides[DIFF_SIDES] = {0};
    struct diff_options options = {.sort = "self", .limit = DEFAULT_ROWS};
    int exit_code;
    if (open_side(&sides[DIFF_OLD], DIFF_OLD, &options, command, argc, argv, &exit_code) &&
        open_side(&sides[DIFF_NEW], DIFF_NEW, &options, command, argc, argv, &exit_code)) {
        enum diff_measure order = 0;
        while (order < DIFF_MEASURES && strcmp(options.sort, diff_measure_names[order]) != 0)
            order++;
        exit_code = order < DIFF_MEASURES
                        ? print_diff(sides, &options, order)
                        : options_mistake(
                              command, "--sort takes self, total, calls or instructions, not '%s'",
                              options.sort);
    }
    return analysis_close(&sides[DIFF_OLD], analysis_close(&sides[DIFF_NEW], exit_code));
}

COMMAND("diff", "OLD NEW [--json]", "Show what changed between two recordings", run);
