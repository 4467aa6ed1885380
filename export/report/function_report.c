#include "export/report/function_report.h"

#include "base/json.h"
#include "base/memory.h"
#include "export/description.h"
#include "export/durations.h"
#include "export/path/path_names.h"
#include "export/profile/node_name.h"
#include "export/report/report.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BAR_WIDTH = 40,
    OCTAVES = 65, /* durations of 0, 1, 2 to 3, 4 to 7 and so on */
};

static const char *const call_names[COMPARED_CALLS] = {"median", "slowest"};
static const struct {
    const char *name;
    unsigned percent;
} figures[] = {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

static void add_row(struct differences *table, const char *name, enum compared_call which,
                    uint64_t calls, uint64_t time)
{
    uint32_t id = string_table_intern(&table->names, *name ? name : "[unknown]");
    vector_cover(&table->rows, id - 1);
    struct difference *row = &table->rows.items[id - 1];
    row->name = string_table_text(&table->names, id);
    row->calls[which] += calls;
    row->time[which] += time;
}

void function_report_add(struct function_report *report, enum compared_call which,
                         const struct call_tree *tree)
{
    struct buffer name = {0};
    VECTOR_EACH (node, &tree->nodes) {
        if (!node->depth || node->kind == NODE_NOTE || node->kind == NODE_LABELS)
            continue;
        name.size = 0;
        node_name_append(&name, tree, node);
        add_row(&report->places, buffer_string(&name), which, node->count, node->self);
        if (node->depth == 1)
            add_row(&report->callees, "[self]", which, node->count, node->self);
        else if (node->depth == 2)
            add_row(&report->callees, buffer_string(&name), which, node->count, node->total);
    }
    buffer_free(&name);
}

void function_report_add_path(struct function_report *report, enum compared_call which,
                              const struct critical_path *path)
{
    struct buffer name = {0};
    VECTOR_EACH (segment, &path->segments) {
        name.size = 0;
        path_append_place(&name, path, segment);
        buffer_text(&name, segment->link == CERTAINTY_GUESSED ? "  (by a guessed link)" : "");
        add_row(&report->path, buffer_string(&name), which, 1, segment->duration);
        report->has_waited |= segment->track != path->call.track;
    }
    buffer_free(&name);
}

static int64_t extra_time(const struct difference *row)
{
    return (int64_t)(row->time[SLOWEST_CALL] - row->time[MEDIAN_CALL]);
}

static int compare_rows(const void *a, const void *b)
{
    const struct difference *left = a, *right = b;
    int order = COMPARE(extra_time(right), extra_time(left));
    return order ? order : strcmp(left->name, right->name);
}

static uint64_t octave_start(size_t octave)
{
    return octave ? UINT64_C(1) << (octave - 1) : 0;
}

static uint64_t figure_of(const struct call_spread *spread, const struct timeline *timeline,
                          unsigned percent)
{
    if (percent)
        return durations_percentile(
            (struct durations){timeline, &spread->durations, spread->guessed}, percent);
    return spread->guessed || !timeline_has_durations(timeline) ? DURATION_UNKNOWN : spread->min;
}

/* Samples of page faults, say, tell nothing of time. */
static uint64_t sum_of(const struct call_spread *spread, const struct timeline *timeline)
{
    return timeline->counted_event ? DURATION_UNKNOWN : spread->sum;
}

static void count_octaves(const struct function_report *report, uint64_t counts[OCTAVES])
{
    const struct histogram *histogram = &report->spread->durations;
    for (uint32_t i = 0; report->has_calls && i < histogram->length; i++) {
        uint64_t start = histogram_bucket_start(histogram->first + i);
        if (histogram->counts[i])
            counts[start ? 64 - __builtin_clzll(start) : 0] += histogram->counts[i];
    }
}

static void put_figures(struct buffer *out, const struct function_report *report,
                        const struct timeline *timeline)
{
    const struct call_spread *spread = report->spread;
    name_append(out, report->title, NAME_LIMIT);
    buffer_printf(out, ": %s, %s in all\n", counted(spread->count, "call").text,
                  duration_text(timeline, sum_of(spread, timeline)).text);
    description_append_caveats(out, timeline);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        buffer_printf(
            out, "%s  %s %s", i ? " " : "\n", figures[i].name,
            duration_text(timeline, figure_of(spread, timeline, figures[i].percent)).text);
    buffer_u8(out, '\n');
    if (spread->guessed)
        buffer_printf(out, "\nThe duration of %s is unknown.%s\n",
                      counted(spread->guessed, "call").text,
                      report->has_calls ? " What follows is of the others alone." : "");
}

static void put_spread(struct buffer *out, const struct function_report *report,
                       const struct timeline *timeline)
{
    uint64_t counts[OCTAVES] = {0}, most = 1;
    count_octaves(report, counts);
    for (size_t i = 0; i < OCTAVES; i++)
        most = GREATER(most, counts[i]);
    uint64_t known = histogram_count(&report->spread->durations), left = known;
    for (size_t i = 0; i < OCTAVES && left; i++) {
        if (!counts[i] && left == known)
            continue;
        left -= counts[i];
        buffer_printf(out, "  from %*s %11s", amount_width(timeline, false),
                      amount_text(timeline, octave_start(i)).text, text_count(counts[i]).text);
        for (uint64_t mark = 0; mark * most < counts[i] * BAR_WIDTH; mark++)
            buffer_text(out, mark ? "#" : "  #");
        buffer_u8(out, '\n');
    }
}

static struct short_text name_of(const struct function_report *report, enum compared_call which)
{
    struct short_text name;
    if (report->is_chosen[which])
        snprintf(name.text, sizeof name.text, "call %" PRIu64, report->calls[which].number);
    else
        snprintf(name.text, sizeof name.text, "%s", call_names[which]);
    return name;
}

static void put_call(struct buffer *out, const struct call *call, const struct timeline *timeline)
{
    const struct track *track = &timeline->tracks.items[call->track];
    buffer_printf(out, "%s, at %s on %s %" PRIu64, amount_text(timeline, call->duration).text,
                  amount_text(timeline, call->time - timeline->start).text,
                  track_kind_name(track->kind), track->id);
    if (track_is_scheduled(track))
        buffer_printf(out, " [%s]", certainty_name(track->identity));
    if (call->number)
        buffer_printf(out, "  (--call %" PRIu64 ")", call->number);
    buffer_u8(out, '\n');
}

static void put_table(struct buffer *out, const char *title, const char *counted_noun,
                      const struct differences *table, const struct function_report *report,
                      const struct timeline *timeline)
{
    size_t limit = report->limit;
    int width = amount_width(timeline, false);
    buffer_printf(out, "\n%s\n %*s %*s %9s %*s %9s\n", title, width + 1, "extra", width,
                  name_of(report, SLOWEST_CALL).text, counted_noun, width,
                  name_of(report, MEDIAN_CALL).text, counted_noun);
    for (size_t i = 0; i < LESSER(table->rows.count, limit); i++) {
        const struct difference *row = &table->rows.items[i];
        int64_t extra = extra_time(row);
        struct short_text size = amount_text(timeline, (uint64_t)llabs(extra));
        buffer_printf(out, " %*s%s", GREATER(width + 1 - (int)strlen(size.text), 1),
                      extra < 0 ? "-" : "+", size.text);
        for (size_t which = COMPARED_CALLS; which--;)
            buffer_printf(out, " %*s %9s", width, amount_text(timeline, row->time[which]).text,
                          text_count(row->calls[which]).text);
        buffer_printf(out, "  %s\n", row->name);
    }
}

static void put_text(struct buffer *out, const struct function_report *report,
                     const struct timeline *timeline)
{
    put_figures(out, report, timeline);
    if (!report->has_calls)
        return;
    buffer_u8(out, '\n');
    put_spread(out, report, timeline);
    buffer_u8(out, '\n');
    for (size_t which = COMPARED_CALLS; which--;) {
        if (report->is_chosen[which])
            buffer_printf(out, "Call %" PRIu64 " took ", report->calls[which].number);
        else
            buffer_printf(out, "The %s call took ", call_names[which]);
        put_call(out, &report->calls[which], timeline);
    }
    if (!report->calls[SLOWEST_CALL].number)
        buffer_text(out, "--list numbers the calls, for --call.\n");
    buffer_text(out, report->slowest.calls.count ? "\nSlowest calls\n" : "");
    VECTOR_EACH (call, &report->slowest.calls) {
        buffer_text(out, "  ");
        put_call(out, call, timeline);
    }
    put_table(out, "By callee", "calls", &report->callees, report, timeline);
    put_table(out, "By self time, at any depth", "calls", &report->places, report, timeline);
    if (report->has_waited)
        put_table(out, "Along the critical path", "segments", &report->path, report, timeline);
}

static void put_json_table(struct json *json, const char *key, const struct differences *table)
{
    json_begin_array(json, key);
    VECTOR_EACH (row, &table->rows) {
        json_begin_object(json, NULL);
        json_string(json, "name", row->name);
        json_signed(json, "extra", extra_time(row));
        for (size_t which = 0; which < COMPARED_CALLS; which++) {
            json_begin_object(json, call_names[which]);
            json_number(json, "calls", row->calls[which]);
            json_number(json, "time", row->time[which]);
            json_end_object(json);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_json_spread(struct json *json, const struct function_report *report,
                            const struct timeline *timeline)
{
    const struct call_spread *spread = report->spread;
    json_string(json, "function", report->title);
    json_number(json, "calls", spread->count);
    json_number(json, "guessed_calls", spread->guessed);
    duration_json(json, "sum", sum_of(spread, timeline));
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        duration_json(json, figures[i].name, figure_of(spread, timeline, figures[i].percent));
    uint64_t counts[OCTAVES] = {0};
    count_octaves(report, counts);
    json_begin_array(json, "spread");
    for (size_t i = 0; i < OCTAVES; i++) {
        if (!counts[i])
            continue;
        json_begin_object(json, NULL);
        json_number(json, "from", octave_start(i));
        json_number(json, "calls", counts[i]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_json_call(struct json *json, const char *key, const struct call *call,
                          const struct timeline *timeline)
{
    json_begin_object(json, key);
    duration_json(json, "number", call->number ? call->number : DURATION_UNKNOWN);
    json_number(json, "offset", call->time - timeline->start);
    json_number(json, "duration", call->duration);
    description_json_track(json, &timeline->tracks.items[call->track]);
    json_end_object(json);
}

static void put_json(struct buffer *out, const struct function_report *report,
                     const struct timeline *timeline)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    description_json(&json, timeline);
    put_json_spread(&json, report, timeline);
    for (size_t which = 0; which < COMPARED_CALLS; which++) {
        if (report->has_calls)
            put_json_call(&json, call_names[which], &report->calls[which], timeline);
        else
            json_string(&json, call_names[which], NULL);
    }
    json_begin_array(&json, "slowest_calls");
    VECTOR_EACH (call, &report->slowest.calls)
        put_json_call(&json, NULL, call, timeline);
    json_end_array(&json);
    put_json_table(&json, "callees", &report->callees);
    put_json_table(&json, "self_times", &report->places);
    put_json_table(&json, "critical_path", &report->path);
    json_end_object(&json);
}

void function_report_append(struct buffer *out, struct function_report *report,
                            const struct timeline *timeline, bool as_json)
{
    vector_sort(&report->callees.rows, compare_rows);
    vector_sort(&report->places.rows, compare_rows);
    vector_sort(&report->path.rows, compare_rows);
    (as_json ? put_json : put_text)(out, report, timeline);
}

void function_report_free(struct function_report *report)
{
    string_table_free(&report->callees.names);
    string_table_free(&report->places.names);
    string_table_free(&report->path.names);
    vector_free(&report->path.rows);
    vector_free(&report->slowest.calls);
    vector_free(&report->callees.rows);
    vector_free(&report->places.rows);
}
