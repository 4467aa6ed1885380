#include "decode/gotrace/summary.h"

#include "base/memory.h"
#include "base/text.h"
#include "decode/gotrace/reader.h"

#define AT(field) offsetof(struct gotrace_summary, field)

static const struct {
    const char *key, *title;
    size_t offset;
} counts[] = {
    {"generations", "generations", AT(generations)},
    {"events", "events", AT(events)},
    {"threads", "threads", AT(threads)},
    {"goroutines", "goroutines", AT(goroutines)},
    {"gc_cycles", "GC cycles", AT(cycles)},
    {"tasks", "tasks", AT(tasks)},
    {"regions", "regions", AT(regions)},
    {"logs", "logs", AT(logs)},
    {"samples", "CPU samples", AT(samples)},
};

static uint64_t count_at(const struct gotrace_summary *summary, size_t index)
{
    return *(const uint64_t *)((const char *)summary + counts[index].offset);
}

static void count_event(struct gotrace_summary *summary, const struct gotrace_event *event)
{
    enum go_event kind = event->kind;
    if (!summary->events++)
        summary->first_time = event->time;
    summary->last_time = GREATER(summary->last_time, event->time);
    summary->goroutines +=
        kind == GO_EVENT_CREATE || kind == GO_EVENT_CREATE_BLOCKED ||
        kind == GO_EVENT_CREATE_SYSCALL ||
        (summary->generations == 1 && (kind == GO_EVENT_STATUS || kind == GO_EVENT_STATUS_STACK));
    summary->cycles += kind == GO_EVENT_GC_BEGIN;
    summary->tasks += kind == GO_EVENT_TASK_BEGIN;
    summary->regions += kind == GO_EVENT_REGION_BEGIN;
    summary->logs += kind == GO_EVENT_LOG;
    summary->samples += kind == GO_EVENT_SAMPLE;
}

bool gotrace_summarize(const struct recording *recording, struct gotrace_summary *summary,
                       struct error *error)
{
    struct gotrace_reader *reader = gotrace_open(recording, error);
    if (!reader)
        return false;
    *summary = (struct gotrace_summary){.version = gotrace_version(reader)};
    struct map threads = {0};
    uint64_t generation = 0;
    for (struct gotrace_event event; gotrace_next(reader, &event);) {
        summary->generations += gotrace_generation(reader)->number != generation;
        generation = gotrace_generation(reader)->number;
        if (event.thread != GO_TRACE_NO_THREAD)
            map_set(&threads, event.thread, 0, 1);
        count_event(summary, &event);
    }
    summary->threads = threads.count;
    map_free(&threads);
    struct warnings warnings = {0};
    bool succeeded = gotrace_close(reader, &warnings, error);
    summary->is_cut = warnings.list.count > 0;
    warnings_free(&warnings);
    return succeeded;
}

void gotrace_describe(const struct gotrace_summary *summary, struct buffer *out)
{
    buffer_printf(out, "%-10s 1.%u%s\n", "Format", summary->version,
                  summary->is_cut ? ", cut short or damaged: only its start is read" : "");
    buffer_printf(out, "%-10s %s\n\nContents\n", "Duration",
                  text_duration(summary->last_time - summary->first_time).text);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        buffer_printf(out, "  %13s  %s\n", text_count(count_at(summary, i)).text, counts[i].title);
}

void gotrace_describe_json(const struct gotrace_summary *summary, struct json *json)
{
    json_bool(json, "complete", !summary->is_cut);
    json_number(json, "first_time", summary->first_time);
    json_number(json, "last_time", summary->last_time);
    json_begin_object(json, "go_trace");
    char *format = xasprintf("1.%u", summary->version);
    json_string(json, "format", format);
    free(format);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_number(json, counts[i].key, count_at(summary, i));
    json_end_object(json);
}
