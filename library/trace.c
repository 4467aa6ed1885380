/* The life of a trace: its errors, its opening, and the building of its timeline. */
#include "library/trace.h"

#include "base/cancel.h"
#include "base/memory.h"
#include "config.h"
#include "export/names.h"
#include "query/totals/view_totals.h"
#include "reconstruct/diagnose.h"
#include "reconstruct/index/index.h"
#include "reconstruct/join/go_trace.h"

#include <stdarg.h>
#include <stdio.h>

const char *bt_version(void)
{
    return PACKAGE_VERSION;
}

enum bt_status trace_fail(struct bt_trace *trace, enum bt_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trace->message, sizeof trace->message, format, arguments);
    va_end(arguments);
    return status;
}

enum bt_status trace_outcome(struct bt_trace *trace, bool is_whole)
{
    if (!is_whole)
        return trace_fail(trace, BT_BROKEN, "%s", trace->crew.failure.message);
    if (trace->status == BT_CANCELLED) {
        trace->is_cancelled = false;
        return trace_fail(trace, BT_CANCELLED, "the call was cancelled");
    }
    const struct error *error = &trace->error;
    return trace->status >= BT_OK ? trace->status
                                  : trace_fail(trace, trace->status, "%s%s%s", error->message,
                                               *error->hint ? "\n" : "", error->hint);
}

static bool is_cancelled(void *trace)
{
    return ((struct bt_trace *)trace)->is_cancelled;
}

static void do_work(void *context)
{
    struct bt_trace *trace = context;
    struct cancel_scope scope;
    cancel_begin(&scope, is_cancelled, trace);
    trace->status = trace->work(trace);
    if (cancel_end(&scope))
        trace->status = BT_CANCELLED;
}

enum bt_status trace_run(struct bt_trace *trace, enum bt_status (*work)(struct bt_trace *trace))
{
    if (!trace->crew.is_broken)
        trace->work = work;
    return trace_outcome(trace, task_resume(&trace->task));
}

enum bt_status trace_give(struct bt_trace *trace, void *out, const void *own, size_t own_size)
{
    size_t size;
    memcpy(&size, out, sizeof size);
    if (size <= sizeof size || size % sizeof size)
        return trace_fail(trace, BT_BAD_ARGUMENT, "a struct's size was not set");
    memset(out, 0, size);
    memcpy(out, own, LESSER(size, own_size));
    memcpy(out, &size, sizeof size);
    return BT_OK;
}

struct bt_trace *bt_trace_new(void)
{
    struct bt_trace *trace = calloc(1, sizeof *trace);
    if (trace) {
        crew_init(&trace->crew);
        trace->task = (struct task){&trace->crew, do_work, .context = trace};
    }
    return trace;
}

const char *bt_trace_error(const struct bt_trace *trace)
{
    return trace->message;
}

void bt_trace_cancel(struct bt_trace *trace)
{
    trace->is_cancelled = true;
}

double bt_trace_progress(const struct bt_trace *trace)
{
    return trace->progress;
}

void trace_add_warnings(struct bt_trace *trace, const struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list)
        string_table_intern(&trace->caveats, warning->message);
}

static void add_caveats(struct bt_trace *trace, const struct timeline *timeline,
                        const struct warnings *warnings)
{
    VECTOR_EACH (caveat, &timeline->caveats)
        string_table_intern(&trace->caveats, string_table_text(&timeline->strings, *caveat));
    trace_add_warnings(trace, warnings);
}

const char *bt_trace_caveat(const struct bt_trace *trace, size_t index)
{
    return !trace->crew.is_broken && index < trace->caveats.texts.count
               ? trace->caveats.texts.items[index]
               : NULL;
}

static enum bt_status open_recording(struct bt_trace *trace)
{
    struct trace_options *options = &trace->options;
    struct warnings warnings = {0};
    struct recording *recording = recording_open(&options->input, &warnings, &trace->error);
    if (recording && options->go_trace && recording_content(recording) != CONTENT_GO_EVENTS &&
        !(trace->go_trace = go_trace_open(options->go_trace, &warnings, &trace->error))) {
        recording_close(recording);
        recording = NULL;
    }
    if (recording) {
        struct timeline *timeline = timeline_new(recording, NULL);
        diagnose_recording(timeline);
        add_caveats(trace, timeline, &warnings);
        timeline_free(timeline);
        trace->recording = recording;
        trace->workers =
            workers_new(options->jobs ? (unsigned)options->jobs : workers_for_all_cores());
        trace->flow_numbers.table = trace->flow_functions = functions_new();
        function_number(&trace->functions, &trace->flow_numbers, 0);
    }
    warnings_free(&warnings);
    return recording ? BT_OK : BT_BAD_INPUT;
}

enum bt_status bt_trace_open(struct bt_trace *trace, const char *path)
{
    enum bt_status status = bt_trace_set(trace, "input", path);
    return status ? status : trace_run(trace, open_recording);
}

enum bt_status trace_need_recording(struct bt_trace *trace)
{
    if (trace->crew.is_broken)
        return trace_outcome(trace, false);
    return trace->recording ? BT_OK : trace_fail(trace, BT_BAD_ARGUMENT, "the trace is not open");
}

enum bt_status bt_trace_info(struct bt_trace *trace, struct bt_info *info)
{
    enum bt_status status = trace_need_recording(trace);
    if (status)
        return status;
    const struct recording *recording = trace->recording;
    struct bt_info own = {0, trace_source_name(recording->source), clock_name(recording->clock),
                          recording->emulated, recording_content(recording) == CONTENT_BRANCHES};
    return trace_give(trace, info, &own, sizeof own);
}

static void note_progress(void *context, uint64_t done, uint64_t total)
{
    ((struct bt_trace *)context)->progress = total ? (double)done / (double)total : 0;
}

static void unload(struct bt_trace *trace)
{
    totals_free(&trace->scratch_totals);
    trace->scratch_totals = (struct totals){0};
    query_close(&trace->whole);
    store_free(trace->store);
    trace->store = NULL;
}

static enum bt_status load(struct bt_trace *trace)
{
    const struct trace_options *options = &trace->options;
    bool has_samples = recording_content(trace->recording) == CONTENT_SAMPLES;
    struct index_request request = {
        trace->recording,
        {trace->go_trace, options->has_inlined,
         .has_wrappers = options->shows_runtime && (options->has_inlined || has_samples),
         .reference = trace_uses_reference(trace)},
        trace->workers,
        {note_progress, trace},
        !options->no_index};
    bool is_loaded =
        index_open_store(&request, &trace->store, &trace->error) &&
        query_open(&trace->whole, trace->store,
                   &(struct view){.shows_runtime = options->shows_runtime}, &trace->error);
    if (is_loaded)
        trace->totals = view_totals(&trace->whole, &trace->scratch_totals);
    if (!is_loaded || cancel_is_requested()) {
        unload(trace);
        return BT_BAD_INPUT;
    }
    const struct timeline *timeline = trace->store->timeline;
    add_caveats(trace, timeline, &trace->store->warnings);
    trace->store_numbers = (struct numbering){timeline->functions, .is_store = true};
    for (uint32_t id = 0; id < functions_count(timeline->functions); id++)
        function_number(&trace->functions, &trace->store_numbers, id);
    trace->progress = 1;
    return BT_OK;
}

enum bt_status trace_need_timeline(struct bt_trace *trace)
{
    enum bt_status status = trace_need_recording(trace);
    return status || trace->store ? status : trace_run(trace, load);
}

void bt_trace_free(struct bt_trace *trace)
{
    /* The threads of a broken trace can still use its memory. */
    if (!trace || trace->crew.is_broken)
        return;
    unload(trace);
    workers_free(trace->workers);
    if (trace->flow_functions)
        functions_free(trace->flow_functions);
    recording_close(trace->go_trace);
    recording_close(trace->recording);
    function_numbers_free(&trace->functions);
    vector_free(&trace->flow_numbers.numbers);
    vector_free(&trace->store_numbers.numbers);
    vector_free(&trace->options.input.images);
    vector_free(&trace->options.input.etm);
    vector_free(&trace->frames);
    string_table_free(&trace->texts);
    string_table_free(&trace->caveats);
    free(trace);
}
