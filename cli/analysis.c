#include "cli/analysis.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/progress.h"

#include <inttypes.h>
#include <sched.h>

#define AT(field) offsetof(struct analysis, field)

enum {
    MAX_JOBS = 256
};

const struct option decoding_option_table[] = {
    {"decoder", 0, OPTION_TEXT, AT(decoder), "auto|reference",
     "reference uses libipt or OpenCSD throughout"},
    {"jobs", 'j', OPTION_NUMBER, AT(jobs), "N", "threads to use (all cores)"},
    {"strict", 0, OPTION_FLAG, AT(strict), NULL, "exit 3 if the flow has any gap"},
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
    {"task", 0, OPTION_TEXT, AT(task), "NAME|ID", "only this task of the Go trace"},
    {"region", 0, OPTION_TEXT, AT(region), "NAME", "only this region of the Go trace"},
    {0},
};

static unsigned core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
}

int analysis_open(struct analysis *analysis, const struct command *command, const char *operand)
{
    const char *decoder = analysis->decoder ? analysis->decoder : "auto";
    analysis->wanted.reference = strcmp(decoder, "reference") == 0;
    if (!analysis->wanted.reference && strcmp(decoder, "auto") != 0)
        return options_mistake(command, "--decoder takes auto or reference, not '%s'", decoder);
    if (analysis->time && !time_range_parse(analysis->time, &analysis->window))
        return options_mistake(command, "--time takes two times, such as 1ms,2.5ms, not '%s'",
                               analysis->time);
    if (analysis->jobs > MAX_JOBS)
        return options_mistake(command, "-j takes at most %d", MAX_JOBS);
    if (!analysis->jobs)
        analysis->jobs = LESSER(core_count(), MAX_JOBS);
    analysis->wanted.jobs = (unsigned)analysis->jobs;

    analysis->recording = input_open(&analysis->input, operand);
    if (!analysis->recording)
        return EXIT_FAILED;
    if (analysis->recording->source == SOURCE_GO_TRACE && !analysis->go_trace &&
        (analysis->task || analysis->region))
        analysis->go_trace = analysis->input.path;
    if (!analysis->go_trace && (analysis->task || analysis->region))
        return options_mistake(command, "--task and --region need --go-trace FILE");
    struct error error;
    return time_range_adapt(&analysis->window, analysis->recording, &error) ? EXIT_DONE
                                                                            : message_error(&error);
}

/* Replaces the timeline and the totals. */
static bool produce(struct analysis *analysis, struct reconstruct_options options,
                    struct warnings *warnings, struct error *error)
{
    timeline_free(analysis->timeline);
    totals_free(&analysis->totals);
    analysis->totals = (struct totals){0};
    struct progress progress = progress_begin("decoding");
    options.progress = progress_update;
    options.progress_context = &progress;
    analysis->timeline =
        reconstruct(analysis->recording, options, &analysis->totals, warnings, error);
    progress_end(&progress);
    return analysis->timeline != NULL;
}

static bool resolve_window(struct analysis *analysis, struct error *error)
{
    const struct timeline *timeline = analysis->timeline;
    struct time_range window = analysis->window;
    struct view *view = &analysis->view;
    if (!window.from.origin && !window.until.origin)
        return true;
    analysis->window = (struct time_range){0};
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

static bool merge_go_trace(struct analysis *analysis, struct warnings *warnings,
                           struct error *error)
{
    bool succeeded =
        !analysis->go_trace ||
        reconstruct_merge_go_trace(analysis->timeline, analysis->go_trace, analysis->task,
                                   analysis->region, &analysis->view, warnings, error);
    analysis->task = analysis->region = NULL;
    return succeeded;
}

/* Some views can only be placed once the whole timeline is known, which takes a quick first pass.
 */
static bool place_view(struct analysis *analysis, struct warnings *warnings, struct error *error)
{
    const struct time_range *window = &analysis->window;
    bool needs_start = analysis->recording->source != SOURCE_PT &&
                       analysis->recording->source != SOURCE_CORESIGHT &&
                       (window->from.origin || window->until.origin);
    if (window->from.origin != TIME_FROM_END && window->until.origin != TIME_FROM_END &&
        !needs_start && !analysis->task && !analysis->region)
        return true;
    struct reconstruct_options options = {.view = &(struct view){0},
                                          .reference = analysis->wanted.reference,
                                          .jobs = analysis->wanted.jobs};
    struct warnings repeated = {0};
    bool succeeded = produce(analysis, options, &repeated, error) &&
                     resolve_window(analysis, error) && merge_go_trace(analysis, warnings, error);
    warnings_free(&repeated);
    return succeeded;
}

static bool run(struct analysis *analysis, struct warnings *warnings, struct error *error)
{
    if (!place_view(analysis, warnings, error))
        return false;
    struct view view = analysis->view;
    struct reconstruct_options options = analysis->wanted;
    options.view = &view;
    if (analysis->window.from.origin || analysis->window.until.origin) {
        view.from = analysis->window.from.value;
        view.until = analysis->window.until.value;
        options.from_is_offset = analysis->window.from.origin == TIME_FROM_START;
        options.until_is_offset = analysis->window.until.origin == TIME_FROM_START;
    }
    /* The runtime's trace renumbers the goroutines afterwards. */
    options.ids_follow = analysis->go_trace && analysis->recording->source != SOURCE_GO_TRACE;
    if (options.ids_follow)
        view.goroutines = (struct id_list){0};
    return produce(analysis, options, warnings, error) && resolve_window(analysis, error) &&
           ((analysis->recording->source != SOURCE_SAMPLE &&
             !reconstruct_has_kernel_events(analysis->recording)) ||
            reconstruct_kernel_events(analysis->timeline, error)) &&
           (analysis->recording->source == SOURCE_GO_TRACE ||
            merge_go_trace(analysis, warnings, error)) &&
           view_plan(analysis->timeline, &analysis->view, &analysis->plan, error);
}

int analysis_run(struct analysis *analysis)
{
    struct warnings warnings = {0};
    struct error error;
    bool is_first = !analysis->timeline;
    bool succeeded = run(analysis, &warnings, &error);
    if (is_first)
        message_warnings(&warnings);
    warnings_free(&warnings);
    return succeeded ? EXIT_DONE : message_error(&error);
}

int analysis_close(struct analysis *analysis, int exit_code)
{
    uint64_t gaps = totals_gap_count(&analysis->totals);
    if (exit_code == EXIT_DONE && analysis->strict && gaps) {
        message_note("--strict: the flow has %s gap%s", text_count(gaps).text,
                     gaps == 1 ? "" : "s");
        exit_code = EXIT_DIFFERS;
    }
    totals_free(&analysis->totals);
    timeline_free(analysis->timeline);
    recording_close(analysis->recording);
    input_options_free(&analysis->input);
    struct view *view = &analysis->view;
    vector_free(&view->pids.ids);
    vector_free(&view->tids.ids);
    vector_free(&view->cpus.ids);
    vector_free(&view->goroutines.ids);
    return exit_code;
}
