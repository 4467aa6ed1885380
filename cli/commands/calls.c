#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "cli/pager.h"
#include "export/profile/last_calls_text.h"
#include "export/profile/tree_text.h"
#include "export/report/report.h"

#include <unistd.h>

struct calls_options {
    uint64_t last;
    bool follow, no_collapse, no_pager;
    const char *color;
};

#define AT(field) offsetof(struct calls_options, field)

static const struct option calls_option_table[] = {
    {"last", 0, OPTION_NUMBER, AT(last), "N", "the N calls before the fault, or before the end"},
    {"follow", 0, OPTION_FLAG, AT(follow), NULL,
     "with --around, go on into the goroutines that the call woke"},
    {"no-collapse", 0, OPTION_FLAG, AT(no_collapse), NULL, "a line for each call, in order"},
    {"color", 0, OPTION_TEXT, AT(color), "WHEN", "auto (the default), always or never"},
    {"no-pager", 0, OPTION_FLAG, AT(no_pager), NULL, "do not use $PAGER on a terminal"},
    {0},
};

#define NO_LAST UINT64_MAX

static bool wants_color(const char *when)
{
    if (strcmp(when, "auto") != 0)
        return strcmp(when, "always") == 0;
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

/* Shows either `tree`, which answers `query`, or `last`. */
static int show(const struct analysis *analysis, const struct calls_options *options,
                const struct query *query, const struct call_tree *tree,
                const struct last_calls *last)
{
    struct page page = {.has_color = wants_color(options->color)};
    pid_t pager = options->no_pager ? 0 : pager_start();
    struct error error;
    page.output = output_open("-", 0, &error);
    if (page.output) {
        report_append_caveats(&page.text, analysis->timeline);
        if (query && query->plan.thinned) {
            char *caveat = detail_thinning_caveat(query, "slice");
            buffer_printf(&page.text, "note: %s\n", caveat);
            free(caveat);
        }
        if (tree)
            tree_text_write(&page, tree);
        else
            last_calls_write(&page, last, analysis->timeline);
        output_drain(page.output, &page.text);
        buffer_free(&page.text);
    }
    bool written = page.output && output_commit(page.output, &error);
    pager_wait(pager);
    return written ? EXIT_DONE : message_error(&error);
}

static int show_tree(struct analysis *analysis, const struct calls_options *options,
                     const struct detail *detail)
{
    /* Collapsed, a tree is small whatever it holds, and its counts are exact. */
    analysis->view.max_slices = options->no_collapse ? detail->max_slices : 0;
    struct call_tree_options shape = {.keeps_repeats = options->no_collapse,
                                      .only = detail->around ? &detail->call : NULL,
                                      .follows = options->follow};
    struct query query;
    struct call_tree tree;
    int exit_code = detail_make_tree(analysis, analysis->view, shape, &query, &tree);
    if (!exit_code)
        exit_code = show(analysis, options, &query, &tree, NULL);
    call_tree_free(&tree);
    query_close(&query);
    return exit_code;
}

static int show_last(struct analysis *analysis, const struct calls_options *options)
{
    struct last_calls last = {0};
    struct error error;
    int exit_code = last_calls_find(&last, options->last, analysis->store, &analysis->view, &error)
                        ? show(analysis, options, NULL, NULL, &last)
                        : message_error(&error);
    last_calls_free(&last);
    return exit_code;
}

static int check_options(const struct command *command, const struct calls_options *options,
                         const struct detail *detail)
{
    if (strcmp(options->color, "auto") != 0 && strcmp(options->color, "always") != 0 &&
        strcmp(options->color, "never") != 0)
        return options_mistake(command, "--color takes auto, always or never, not '%s'",
                               options->color);
    if (options->follow && !detail->around)
        return options_mistake(command,
                               "--follow needs a call to start from: add --around FUNCTION");
    if (options->follow && options->last != NO_LAST)
        return options_mistake(command, "--follow and --last cannot be used together");
    return EXIT_DONE;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct analysis analysis = {0};
    struct calls_options options = {.last = NO_LAST, .color = "auto"};
    struct detail detail = {.max_slices = DEFAULT_MAX_SLICES};
    const struct option_group groups[] = {{"Options", calls_option_table, &options},
                                          {"Detail", detail_option_table, &detail},
                                          ANALYSIS_OPTION_GROUPS(&analysis),
                                          {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        return analysis_close(&analysis, exit_code);
    exit_code = check_options(command, &options, &detail);
    if (!exit_code)
        exit_code = detail_open(&detail, &analysis, command, operands.words[0]);
    if (!exit_code)
        exit_code = detail_load(&detail, &analysis);
    if (options.follow)
        analysis.view.until = detail.until; /* what the call woke runs on after it */
    if (!exit_code)
        exit_code = options.last == NO_LAST ? show_tree(&analysis, &options, &detail)
                                            : show_last(&analysis, &options);
    return analysis_close(&analysis, exit_code);
}

COMMAND("calls", "[INPUT]", "Print the call tree", run);
