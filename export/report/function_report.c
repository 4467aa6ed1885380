#include "export/report/function_report.h"

#include "base/json.h"
#include "base/memory.h"
#include "export/report/report.h"

enum {
    BAR_WIDTH = 40,
    OCTAVES = 65, /* durations of 0, 1, 2 to 3, 4 to 7 and so on */
};

static const char *const call_names[COMPARED_CALLS] = {"median", "slowest"};
static const unsigned percents[] = {50, 90, 99};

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
        if (!node->depth || node->kind == NODE_NOTE)
            continue;
        name.size = 0;
        call_tree_append_name(&name, tree, node);
        add_row(&report->places, buffer_string(&name), which, node->count, node->self);
        if (node->depth == 1)
            add_row(&report->callees, "[self]", which, node->count, node->self);
        else if (node->depth == 2)
            add_row(&report->callees, buffer_string(&name), which, node->count, node->total);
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

static void count_octaves(const struct histogram *histogram, uint64_t counts[OCTAVES])
{
    for (uint32_t i = 0; i < histogram->length; i++) {
        uint64_t start = histogram_bucket_start(histogram->first + i);
        if (histogram->counts[i])
            counts[start ? 64 - __builtin_clzll(start) : 0] += histogram->counts[i];
    }
}

static void put_spread(struct buffer *out, const struct call_finder *spread,
                       const struct timeline *timeline)
{
    name_append(out, spread->pattern.text, NAME_LIMIT);
    buffer_printf(out, ": %s, %s in all\n", counted(spread->count, "call").text,
                  amount_text(timeline, spread->sum).text);
    report_append_caveats(out, timeline);
    buffer_printf(out, "\n  min %s", amount_text(timeline, spread->min).text);
    for (size_t i = 0; i < COUNT_OF(percents); i++)
        buffer_printf(
            out, "   p%u %s", percents[i],
            amount_text(timeline, histogram_percentile(&spread->durations, percents[i])).text);
    buffer_printf(out, "   max %s\n\n", amount_text(timeline, spread->durations.max).text);

    uint64_t counts[OCTAVES] = {0}, most = 1;
    count_octaves(&spread->durations, counts);
    for (size_t i = 0; i < OCTAVES; i++)
        most = GREATER(most, counts[i]);
    uint64_t left = spread->count;
    for (size_t i = 0; i < OCTAVES && left; i++) {
        if (!counts[i] && left == spread->count)
            continue;
        left -= counts[i];
        buffer_printf(out, "  from %*s %11s", amount_width(timeline, false),
                      amount_text(timeline, octave_start(i)).text, text_count(counts[i]).text);
        for (uint64_t mark = 0; mark * most < counts[i] * BAR_WIDTH; mark++)
            buffer_text(out, mark ? "#" : "  #");
        buffer_u8(out, '\n');
    }
}

static void put_table(struct buffer *out, const char *title, const struct differences *table,
                      size_t limit, const struct timeline *timeline)
{
    int width = amount_width(timeline, false);
    buffer_printf(out, "\n%s\n %*s %*s %9s %*s %9s\n", title, width + 1, "extra", width, "slowest",
                  "calls", width, "median", "calls");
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
    put_spread(out, report->spread, timeline);
    buffer_u8(out, '\n');
    for (size_t which = COMPARED_CALLS; which--;) {
        const struct call *call = &report->calls[which];
        buffer_printf(out, "The %s call took %s, at %s on %s %llu", call_names[which],
                      amount_text(timeline, call->duration).text,
                      amount_text(timeline, call->time - timeline->start).text,
                      track_kind_name(call->track.kind), (unsigned long long)call->track.id);
        if (track_is_scheduled(&call->track))
            buffer_printf(out, " [%s]", certainty_name(call->track.identity));
        buffer_u8(out, '\n');
    }
    put_table(out, "By callee", &report->callees, report->limit, timeline);
    put_table(out, "By self time, at any depth", &report->places, report->limit, timeline);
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

static void put_json_spread(struct json *json, const struct call_finder *spread)
{
    json_string(json, "function", spread->pattern.text);
    json_number(json, "calls", spread->count);
    json_number(json, "sum", spread->sum);
    json_number(json, "min", spread->min);
    json_number(json, "p50", histogram_percentile(&spread->durations, 50));
    json_number(json, "p90", histogram_percentile(&spread->durations, 90));
    json_number(json, "p99", histogram_percentile(&spread->durations, 99));
    json_number(json, "max", spread->durations.max);
    uint64_t counts[OCTAVES] = {0};
    count_octaves(&spread->durations, counts);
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

static void put_json(struct buffer *out, const struct function_report *report,
                     const struct timeline *timeline)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    report_json_description(&json, timeline);
    put_json_spread(&json, report->spread);
    for (size_t which = 0; which < COMPARED_CALLS; which++) {
        const struct call *call = &report->calls[which];
        json_begin_object(&json, call_names[which]);
        json_number(&json, "offset", call->time - timeline->start);
        json_number(&json, "duration", call->duration);
        json_signed(&json, "pid", call->track.pid);
        json_number(&json, track_kind_name(call->track.kind), call->track.id);
        if (track_is_scheduled(&call->track))
            json_string(&json, "identity", certainty_name(call->track.identity));
        json_end_object(&json);
    }
    put_json_table(&json, "callees", &report->callees);
    put_json_table(&json, "self_times", &report->places);
    json_end_object(&json);
}

void function_report_append(struct buffer *out, struct function_report *report,
                            const struct timeline *timeline, bool as_json)
{
    vector_sort(&report->callees.rows, compare_rows);
    vector_sort(&report->places.rows, compare_rows);
    (as_json ? put_json : put_text)(out, report, timeline);
}

void function_report_free(struct function_report *report)
{
    string_table_free(&report->callees.names);
    string_table_free(&report->places.names);
    vector_free(&report->callees.rows);
    vector_free(&report->places.rows);
}
