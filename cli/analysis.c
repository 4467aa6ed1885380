#include "cli/analysis.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/progress.h"
#include "query/request.h"
#include "reconstruct/index/index.h"
#include "reconstruct/join/go_trace.h"
#include "reconstruct/reconstruct.h"

#include <inttypes.h>

#define AT(field) offsetof(struct analysis, field)

const struct option decoding_option_table[] = {
    {"decoder", 0, OPTION_TEXT, AT(decoder), "auto|reference",
     "reference uses libipt or OpenCSD throughout"},
    {"jobs", 'j', OPTION_NUMBER, AT(jobs), "N", "threads to use (all cores)"},
    {"strict", 0, OPTION_FLAG, AT(strict), NULL, "exit 3 if the flow has any gap"},
    {"no-index", 0, OPTION_FLAG, AT(no_index), NULL, "neither read nor write the index"},
    {"go-trace", 0, OPTION_TEXT, AT(go_trace), "FILE",
     "take ids, tasks, regions and logs from the runtime's trace"},
    {0},
};

const struct option filter_option_table[] = {
    {"time", 0, OPTION_TEXT, AT(time), "A,B",
     "offsets (1.5ms; -40ms from the end), perf's seconds, or dates"},
    {"pid", 0, OPTION_NUMBERS, AT(view.pids), "LIST", "only these processes"},
    {"tid", 0, OPTION_NUMBERS, AT(view.tids), "LIST", "only these threads"},
    {"cpu", 0, OPTION_NUMBERS, AT(view.cpus), "LIST", "only these CPUs"},
    {"goroutine", 0, OPTION_NUMBERS, AT(view.goroutines), "LIST", "only these goroutines"},
    {"label", 0, OPTION_TEXTS, AT(view.labels), "KEY=VALUE",
     "only what ran under this pprof label; repeatable"},
    {"task", 0, OPTION_TEXT, AT(task), "NAME|ID", "only this task of the Go trace"},
    {"region", 0, OPTION_TEXT, AT(region), "NAME", "only this region of the Go trace"},
    {0},
};

static bool is_go_trace(const struct analysis *analysis)
{
    return recording_content(analysis->recording) == CONTENT_GO_EVENTS;
}

int analysis_open(struct analysis *analysis, const struct command *command, const char *operand)
{
    const char *decoder = analysis->decoder ? analysis->decoder : "auto";
    analysis->options.reference = strcmp(decoder, "reference") == 0;
    if (!analysis->options.reference && strcmp(decoder, "auto") != 0)
        return options_mistake(command, "--decoder takes auto or reference, not '%s'", decoder);
    if (analysis->time && !time_range_parse(analysis->time, &analysis->window))
        return options_mistake(command, "--time takes two times, such as 1ms,2.5ms, not '%s'",
                               analysis->time);
    VECTOR_EACH (label, &analysis->view.labels.texts)
        if (!strchr(*label, '='))
            return options_mistake(command, "--label takes KEY=VALUE, not '%s'", *label);
    if (analysis->jobs > WORKERS_MAX)
        return options_mistake(command, "-j takes at most %d", WORKERS_MAX);
    analysis->input.workers = analysis->workers =
        workers_new(analysis->jobs ? (unsigned)analysis->jobs : workers_for_all_cores());

    analysis->recording = input_open(&analysis->input, operand);
    if (!analysis->recording)
        return EXIT_FAILED;
    if (!analysis->go_trace && !is_go_trace(analysis) && (analysis->task || analysis->region))
        return options_mistake(command, "--task and --region need --go-trace FILE");
    struct error error;
    return time_range_adapt(&analysis->window, analysis->recording, &error) ? EXIT_DONE
                                                                            : message_error(&error);
}

static bool open_go_trace(struct analysis *analysis, struct warnings *warnings, struct error *error)
{
    if (!analysis->go_trace || (is_go_trace(analysis) && !analysis->keeps_go_trace_apart))
        return true;
    analysis->go_recording = go_trace_open(analysis->go_trace, warnings, error);
    if (!analysis->keeps_go_trace_apart)
        analysis->options.go_trace = analysis->go_recording;
    return analysis->go_recording;
}

static bool load_store(struct analysis *analysis, struct warnings *warnings, struct error *error)
{
    /* Wrappers are left out at once only where they have no frame of their own to hide. */
    analysis->options.has_wrappers =
        analysis->view.shows_runtime && (analysis->options.has_inlined ||
                                         recording_content(analysis->recording) == CONTENT_SAMPLES);
    struct progress progress = progress_begin("decoding");
    struct index_request request = {analysis->recording, analysis->options, analysis->workers,
                                    analysis->listener.update
                                        ? analysis->listener
                                        : (struct progress_listener){progress_update, &progress},
                                    !analysis->no_index};
    bool succeeded = index_open_store(&request, &analysis->store, error);
    progress_end(&progress);
    analysis->timeline = analysis->store->timeline;
    analysis->gaps = totals_gap_count(&analysis->store->totals);
    VECTOR_EACH (warning, &analysis->store->warnings.list)
        warnings_add(warnings, warning->hint, "%s", warning->message);
    return succeeded;
}

static bool resolve_window(struct analysis *analysis, struct error *error)
{
    const struct timeline *timeline = analysis->timeline;
    struct time_range window = analysis->window;
    struct view *view = &analysis->view;
    if (!window.from.origin && !window.until.origin)
        return true;
    view->from = time_point_resolve(window.from, timeline->start, timeline->end);
    view->until = time_point_resolve(window.until, timeline->start, timeline->end);
    if (view->from <= timeline->end &&
        (!window.until.origin ||
         (view->until >= GREATER(view->from, timeline->start) && view->until)))
        return true;
    error_format(error, "--time %s selects nothing of %s", analysis->time,
                 analysis->recording->name);
    if (analysis->recording->clock != TRACE_CLOCK_NS)
        return error_hint(error, "its clock runs from 0 to %" PRIu64,
                          timeline->end - timeline->start);
    return error_hint(error, "it lasts %s, from %" PRIu64 ".%09" PRIu64 "; an offset needs a unit",
                      text_duration(timeline->end - timeline->start).text,
                      timeline->start / 1000000000, timeline->start % 1000000000);
}

static bool select_request(struct analysis *analysis, struct warnings *warnings,
                           struct error *error)
{
    const struct recording *go_trace =
        is_go_trace(analysis) ? analysis->recording : analysis->go_recording;
    return !go_trace || analysis->keeps_go_trace_apart ||
           request_select(go_trace, &analysis->store->go_overlap, analysis->task, analysis->region,
                          &analysis->view, warnings, error);
}

/* An empty answer would look like a fact, where a label was mistyped or never recorded. */
static bool check_labels(const struct analysis *analysis, struct error *error)
{
    const struct label_list *labels = &analysis->view.labels;
    if (!labels->texts.count || query_finds_labels(analysis->store, labels))
        return true;
    if (analysis->timeline->has_labels) {
        error_format(error, "nothing in %s ran under %s%s", analysis->recording->name,
                     labels->texts.items[0],
                     labels->texts.count > 1 ? " and the other labels" : "");
        return error_hint(error, "'backtrail report --limit 0' lists its labels");
    }
    error_format(error, "%s shows no pprof labels", analysis->recording->name);
    return error_hint(error, "only a branch trace of a marked Go program does, and only those that "
                             "were set while it was recorded");
}

int analysis_load(struct analysis *analysis)
{
    struct warnings warnings = {0};
    struct error error;
    bool succeeded = open_go_trace(analysis, &warnings, &error) &&
                     load_store(analysis, &warnings, &error) && resolve_window(analysis, &error) &&
                     select_request(analysis, &warnings, &error) && check_labels(analysis, &error);
    message_warnings(&warnings);
    warnings_free(&warnings);
    return succeeded ? EXIT_DONE : message_error(&error);
}

int analysis_ask(const struct analysis *analysis, const struct view *view, struct query *query)
{
    struct error error;
    return query_open(query, analysis->store, view, &error) ? EXIT_DONE : message_error(&error);
}

int analysis_close(struct analysis *analysis, int exit_code)
{
    uint64_t gaps = analysis->gaps;
    if (exit_code == EXIT_DONE && analysis->strict && gaps) {
        message_note("--strict: the flow has %s gap%s", text_count(gaps).text,
                     gaps == 1 ? "" : "s");
        exit_code = EXIT_DIFFERS;
    }
    store_free(analysis->store);
    workers_free(analysis->workers);
    recording_close(analysis->go_recording);
    recording_close(analysis->recording);
    input_options_free(&analysis->input);
    struct view *view = &analysis->view;
    vector_free(&view->pids.ids);
    vector_free(&view->tids.ids);
    vector_free(&view->cpus.ids);
    vector_free(&view->goroutines.ids);
    vector_free(&view->labels.texts);
    return exit_code;
}
