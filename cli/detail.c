#include "cli/detail.h"

#include "base/memory.h"
#include "cli/message.h"
#include "cli/suggest.h"
#include "export/names.h"
#include "query/path/named_work.h"

#define AT(field) offsetof(struct detail, field)

const struct option detail_option_table[] = {
    {"around", 0, OPTION_TEXT, AT(around), "FUNCTION", "only the time of its slowest call"},
    {"call", 0, OPTION_NUMBER, AT(nth_call), "N", "with --around, its Nth call instead"},
    {"follow", 0, OPTION_FLAG, AT(follow), NULL,
     "with --around, go on into the goroutines that the call woke"},
    {"critical-path", 0, OPTION_FLAG, AT(critical_path), NULL,
     "with --around, --task or --region, what it waited for at each moment"},
    {"min-duration", 0, OPTION_TICKS, AT(min_duration), "TIME",
     "fold shorter calls into their callers"},
    {"max-depth", 0, OPTION_NUMBER, AT(max_depth), "N",
     "fold deeper calls into their callers; with --around, count from that call"},
    {"max-slices", 0, OPTION_NUMBER, AT(max_slices), "N",
     "keep the longest N slices (2000000); 0 keeps all"},
    {"show-runtime", 0, OPTION_FLAG, AT(show_runtime), NULL,
     "show Go's wrappers and scheduler frames"},
    {"inline", 0, OPTION_FLAG, AT(show_inlined), NULL, "show inlined calls as frames"},
    {0},
};

int detail_make_tree(const struct analysis *analysis, struct view view,
                     struct call_tree_options options, struct query *query, struct call_tree *tree)
{
    *tree = (struct call_tree){0};
    call_tree_adapt_view(&view, options);
    int exit_code = analysis_ask(analysis, &view, query);
    if (!exit_code)
        call_tree_make(tree, query, options);
    return exit_code;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A name that holds what was typed, such as main.worker for work; or else the nearest spelling. */
static const char *similar_function(const struct functions *functions, const char *typed)
{
    VECTOR(const char *) names = {0};
    for (uint32_t id = 1; id < functions_count(functions); id++)
        vector_push(&names, functions_get(functions, id)->name);
    vector_sort(&names, compare_names);
    struct suggestion nearest = {.typed = typed};
    const char *shortest = NULL;
    VECTOR_EACH (name, &names) {
        suggest_consider(&nearest, *name);
        if (strstr(*name, typed) && (!shortest || strlen(*name) < strlen(shortest)))
            shortest = *name;
    }
    vector_free(&names);
    return shortest ? shortest : nearest.best;
}

int detail_refuse_call(const struct analysis *analysis, const char *function, uint64_t count)
{
    struct error error;
    error_format(&error, "%s has %s of %s", analysis->recording->name,
                 count ? counted(count, "call").text : "no call", function);
    const char *similar = similar_function(analysis->timeline->functions, function);
    if (count)
        error_add_hint(&error, "--call counts from 1 to that number");
    else if (similar && strcmp(similar, function) != 0)
        error_add_hint(&error, "did you mean '%s'?", similar);
    else
        error_add_hint(&error, "'backtrail report --limit 0' lists the functions that were called; "
                               "one that was inlined needs --inline");
    return message_error(&error);
}

int detail_find_calls(const struct analysis *analysis, const char *function, uint64_t nth,
                      struct call_finder *finder)
{
    struct error error;
    if (!call_finder_run(finder, analysis->store, &analysis->view, function, nth, &error))
        return message_error(&error);
    return finder->spread.count < GREATER(nth, 1)
               ? detail_refuse_call(analysis, function, finder->spread.count)
               : EXIT_DONE;
}

static int choose_call(struct detail *detail, const struct analysis *analysis,
                       const struct call_finder *finder)
{
    detail->call = finder->call;
    if (!finder->has_call) {
        struct error error;
        error_format(&error,
                     "%s cannot show which call of %s was slowest: each spans a guessed "
                     "resume, so its duration is unknown",
                     analysis->recording->name, detail->around);
        error_add_hint(&error,
                       "record the program marked, pass --go-trace, or choose with --call N");
        return message_error(&error);
    }
    if (finder->spread.guessed && !detail->nth_call)
        message_note(
            "note: this is the slowest call of known duration; %s of %s span a guessed resume",
            text_count(finder->spread.guessed).text, counted(finder->spread.count, "call").text);
    return EXIT_DONE;
}

void detail_zoom(struct view *view, const struct call *call)
{
    view->from = call->time;
    view->until = GREATER(call->time + call->duration, 1);
}

int detail_open(struct detail *detail, struct analysis *analysis, const struct command *command,
                const char *operand)
{
    if (detail->nth_call && !detail->around)
        return options_mistake(command, "--call needs --around FUNCTION");
    if (detail->follow && !detail->around)
        return options_mistake(command,
                               "--follow needs a call to start from: add --around FUNCTION");
    if (detail->critical_path && !detail->around && !analysis->task && !analysis->region)
        return options_mistake(command, "--critical-path needs a call: add --around FUNCTION");
    if (detail->critical_path && detail->follow)
        return options_mistake(command, "--critical-path cannot be used with --follow");
    analysis->view.joins_samples = detail->critical_path;
    analysis->view.shows_runtime = detail->show_runtime;
    analysis->options.has_inlined = detail->show_inlined;
    return analysis_open(analysis, command, operand);
}

static int find_call(struct detail *detail, const struct analysis *analysis)
{
    struct call_finder finder;
    int exit_code = detail_find_calls(analysis, detail->around, detail->nth_call, &finder);
    if (!exit_code)
        exit_code = choose_call(detail, analysis, &finder);
    call_finder_free(&finder);
    return exit_code;
}

/* Sets `detail->call` to a region, a task or a goroutine of a Go trace. */
static int find_work(struct detail *detail, const struct analysis *analysis, const char *name)
{
    struct view view = analysis->view;
    view.calls = VIEW_NO_CALLS;
    struct query query;
    int exit_code = analysis_ask(analysis, &view, &query);
    uint64_t count = exit_code ? 0 : named_work_find(&query, name, detail->nth_call, &detail->call);
    query_close(&query);
    if (exit_code || count >= GREATER(detail->nth_call, 1))
        return exit_code;
    struct error error;
    if (count) {
        error_format(&error, "%s has only %s named '%s'", analysis->recording->name,
                     text_count(count).text, name);
        error_add_hint(&error, "--call counts from 1 to that number");
    } else {
        error_format(&error, "%s has no finished region or task, and no goroutine, named '%s'",
                     analysis->recording->name, name);
        error_add_hint(&error,
                       "a Go trace holds no calls; 'backtrail report' lists start functions");
    }
    return message_error(&error);
}

int detail_load(struct detail *detail, struct analysis *analysis)
{
    int exit_code = analysis_load(analysis);
    if (!exit_code && detail->around) {
        exit_code = recording_content(analysis->recording) == CONTENT_GO_EVENTS
                        ? find_work(detail, analysis, detail->around)
                        : find_call(detail, analysis);
        uint64_t until = analysis->view.until;
        detail_zoom(&analysis->view, &detail->call);
        if (detail->follow)
            analysis->view.until = until; /* what the call woke runs on after it */
        analysis->view.depth_origin =
            (struct view_origin){true, detail->call.time, detail->call.duration};
    }
    analysis->view.min_duration = detail->min_duration;
    analysis->view.max_depth = detail->max_depth;
    return exit_code;
}

static const char *title_of(const struct detail *detail, const struct analysis *analysis)
{
    if (detail->call.function)
        return functions_get(analysis->timeline->functions, detail->call.function)->name;
    return detail->around ? detail->around : analysis->region ? analysis->region : analysis->task;
}

int detail_find_path(struct detail *detail, const struct analysis *analysis,
                     struct critical_path *path)
{
    *path = (struct critical_path){0};
    int exit_code =
        detail->around ? EXIT_DONE : find_work(detail, analysis, title_of(detail, analysis));
    struct error error;
    if (!exit_code && !critical_path_find(path, analysis->store, &detail->call, &error))
        exit_code = message_error(&error);
    path->title = title_of(detail, analysis);
    return exit_code;
}
