#include "base/memory.h"
#include "cli/detail.h"
#include "cli/message.h"
#include "cli/pager.h"
#include "export/description.h"
#include "export/path/path_report.h"
#include "export/profile/calls_json.h"
#include "export/profile/last_calls_text.h"
#include "export/profile/tree_text.h"

#include <unistd.h>

struct calls_options {
    uint64_t last;
    bool json, no_collapse, no_pager;
    const char *color;
};

#define AT(field) offsetof(struct calls_options, field)

static const struct option calls_option_table[] = {
    {"last", 0, OPTION_NUMBER, AT(last), "N", "the N calls before the fault, or before the end"},
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print JSON"},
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

/* Where an answer goes. */
struct screen {
    struct page page;
    pid_t pager;
    struct error error;
};

static bool screen_open(struct screen *screen, const struct analysis *analysis,
                        const struct calls_options *options)
{
    screen->page = (struct page){.has_color = !options->json && wants_color(options->color)};
    screen->pager = options->no_pager || options->json ? 0 : pager_start();
    screen->page.output = output_open("-", 0, &screen->error);
    if (screen->page.output && !options->json)
        description_append_caveats(&screen->page.text, analysis->timeline);
    return screen->page.output;
}

static int screen_close(struct screen *screen)
{
    struct page *page = &screen->page;
    if (page->output)
        output_drain(page->output, &page->text);
    buffer_free(&page->text);
    bool written = page->output && output_commit(page->output, &screen->error);
    pager_wait(screen->pager);
    return written ? EXIT_DONE : message_error(&screen->error);
}

static int show_tree(struct analysis *analysis, const struct calls_options *options,
                     const struct detail *detail)
{
    /* Collapsed, a tree is small whatever it holds, and its counts are exact. */
    analysis->view.max_slices = options->no_collapse ? detail->max_slices : 0;
    struct call_tree_options shape = {.keeps_repeats = options->no_collapse,
                                      .only = detail->around ? &detail->call : NULL,
                                      .follows = detail->follow};
    struct query query;
    struct call_tree tree;
    int exit_code = detail_make_tree(analysis, analysis->view, shape, &query, &tree);
    if (!exit_code && query.plan.thinned) {
        char *caveat = description_of_thinning(&query, "slice");
        timeline_add_caveat(analysis->timeline, caveat);
        free(caveat);
    }
    if (!exit_code && tree.is_flattened)
        timeline_add_caveat(analysis->timeline, call_tree_flattened_caveat);
    if (!exit_code) {
        struct screen screen;
        if (screen_open(&screen, analysis, options))
            (options->json ? calls_json_write_tree : tree_text_write)(&screen.page, &tree);
        exit_code = screen_close(&screen);
    }
    call_tree_free(&tree);
    query_close(&query);
    return exit_code;
}

static int show_last(struct analysis *analysis, const struct calls_options *options)
{
    struct last_calls last = {0};
    struct error error;
    struct screen screen;
    bool is_found = last_calls_find(&last, options->last, analysis->store, &analysis->view, &error);
    if (is_found && screen_open(&screen, analysis, options))
        (options->json ? calls_json_write_last : last_calls_write)(&screen.page, &last,
                                                                   analysis->timeline);
    last_calls_free(&last);
    return is_found ? screen_close(&screen) : message_error(&error);
}

static int show_path(struct analysis *analysis, const struct calls_options *options,
                     struct detail *detail)
{
    struct critical_path path;
    struct screen screen;
    int exit_code = detail_find_path(detail, analysis, &path);
    if (!exit_code && screen_open(&screen, analysis, options))
        (options->json ? path_json_write : path_text_write)(&screen.page, &path);
    critical_path_free(&path);
    return exit_code ? exit_code : screen_close(&screen);
}

static int check_options(const struct command *command, const struct calls_options *options,
                         const struct detail *detail)
{
    if (strcmp(options->color, "auto") != 0 && strcmp(options->color, "always") != 0 &&
        strcmp(options->color, "never") != 0)
        return options_mistake(command, "--color takes auto, always or never, not '%s'",
                               options->color);
    if ((detail->follow || detail->critical_path) && options->last != NO_LAST)
        return options_mistake(command, "%s and --last cannot be used together",
                               detail->follow ? "--follow" : "--critical-path");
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
    if (!exit_code)
        exit_code = detail.critical_path      ? show_path(&analysis, &options, &detail)
                    : options.last == NO_LAST ? show_tree(&analysis, &options, &detail)
                                              : show_last(&analysis, &options);
    return analysis_close(&analysis, exit_code);
}

COMMAND("calls", "[INPUT]", "Print the call tree", run);
