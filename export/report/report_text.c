#include "base/memory.h"
#include "export/description.h"
#include "export/durations.h"
#include "export/report/firmware_report.h"
#include "export/report/report.h"

enum {
    REASONS_SHOWN = 3,
    FRAMES_SHOWN = 6,
    IDLERS_SHOWN = 4,
    ENDINGS_SHOWN = 2,
};

static void put_total(struct buffer *out, const char *name, uint64_t count)
{
    buffer_printf(out, "%15s  %s\n", text_count(count).text, name);
}

static void put_heading(struct buffer *out, const struct report *report)
{
    const struct recording *recording = report->timeline->recording;
    name_append(out, recording->name, NAME_LIMIT);
    buffer_printf(
        out, ": %s%s, %s", recording->emulated ? "emulated " : "",
        trace_source_title(recording->source),
        amount_text(report->timeline, report->query->plan.until - report->query->plan.from).text);
    if (recording->clock != TRACE_CLOCK_NS)
        buffer_printf(out, " %s (the unit of every time below)", clock_name(recording->clock));
    buffer_u8(out, '\n');
    description_append_caveats(out, report->timeline);
}

static void put_totals(struct buffer *out, const struct report *report)
{
    const struct totals *totals = report->totals;
    buffer_u8(out, '\n');
    if (recording_content(report->timeline->recording) == CONTENT_BRANCHES) {
        put_total(out, "instructions", totals->instructions);
        put_total(out, "calls", totals->calls);
        put_total(out, "returns", totals->returns);
        put_total(out, "exceptions", totals->exceptions);
    }
    if (totals->repairs)
        put_total(out, "stack repairs", totals->repairs);
    buffer_printf(out, "%15s  gaps", text_count(totals_gap_count(totals)).text);
    const char *separator = ": ";
    for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++)
        if (totals->gaps[cause]) {
            buffer_printf(out, "%s%s %s", separator, text_count(totals->gaps[cause]).text,
                          gap_cause_name(cause));
            separator = ", ";
        }
    buffer_u8(out, '\n');
}

static void put_gap_places(struct buffer *out, const struct report *report)
{
    size_t count = report_append_title(out, "Gaps", report->gap_places.count, report->limit);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%15s  ", text_count(report->gap_places.items[i].sort_key).text);
        name_append(out, report->gap_places.items[i].name, NAME_LIMIT);
        buffer_u8(out, '\n');
    }
}

static void put_idlers(struct buffer *out, const struct report *report, size_t passed)
{
    size_t shown = 0;
    for (size_t i = 0; i < passed && report->hides_idle; i++) {
        const struct function_row *row = &report->functions.items[i];
        if (!function_row_is_idle(row) || shown++ >= IDLERS_SHOWN)
            continue;
        buffer_text(out, shown == 1 ? "  Idle, and left out: " : ", ");
        name_append(out, row->name, NAME_LIMIT);
        buffer_printf(out, " %s", cost_text(report->timeline, row->columns[COLUMN_SELF]).text);
    }
    buffer_text(out, shown > IDLERS_SHOWN ? ", ...\n" : shown ? "\n" : "");
}

static void put_functions(struct buffer *out, const struct report *report)
{
    size_t count = report_append_title(out, "Functions", report->functions.count, report->limit),
           passed = 0;
    if (!count)
        return;
    for (size_t column = 0; column < FUNCTION_COLUMNS; column++)
        buffer_printf(out, " %*s", amount_width(report->timeline, column == COLUMN_CALLS),
                      function_column_names[column]);
    buffer_text(out, "  function\n");
    while (count && passed < report->functions.count) {
        const struct function_row *row = &report->functions.items[passed++];
        if (function_row_is_idle(row) && report->hides_idle)
            continue;
        count--;
        for (size_t column = 0; column < FUNCTION_COLUMNS; column++) {
            uint64_t value = row->columns[column];
            bool is_count = column == COLUMN_CALLS;
            buffer_printf(out, " %*s", amount_width(report->timeline, is_count),
                          is_count ? text_count(value).text
                                   : duration_text(report->timeline, value).text);
        }
        buffer_text(out, "  ");
        name_append(out, row->name, NAME_LIMIT);
        if (row->idle)
            buffer_printf(out, "  (%s idle)", cost_text(report->timeline, row->idle).text);
        buffer_u8(out, '\n');
    }
    put_idlers(out, report, passed);
}

static void put_reasons(struct buffer *out, const struct timeline *timeline,
                        const struct goroutine_time *sum)
{
    for (size_t i = 0; i < LESSER(sum->waits.count, REASONS_SHOWN); i++) {
        buffer_text(out, i ? ", " : "  (");
        name_append(out, sum->waits.items[i].reason, NAME_LIMIT);
        buffer_printf(out, " %s", amount_text(timeline, sum->waits.items[i].time).text);
    }
    buffer_text(out, sum->waits.count > REASONS_SHOWN ? ", ...)\n"
                     : sum->waits.count               ? ")\n"
                                                      : "\n");
}

static void put_start(struct buffer *out, const struct goroutine_time *sum)
{
    if (sum->key) {
        name_append(out, sum->key, NAME_LIMIT);
        buffer_u8(out, '=');
        name_append(out, sum->value, NAME_LIMIT);
        buffer_printf(out, " [%s]", counted(sum->goroutines, "goroutine").text);
        return;
    }
    name_append(out, *sum->start ? sum->start : "[unknown]", NAME_LIMIT);
    const char *separator = " [";
    for (enum certainty i = CERTAINTY_EXACT; i <= CERTAINTY_GUESSED; i++)
        if (sum->identities[i]) {
            buffer_printf(out, "%s%s %s", separator, text_count(sum->identities[i]).text,
                          certainty_name(i));
            separator = ", ";
        }
    buffer_u8(out, ']');
}

static void put_times(struct buffer *out, const struct timeline *timeline,
                      const struct goroutine_time *sums, size_t count, bool by_start)
{
    const enum activity columns[] = {ACTIVITY_RUNNING, ACTIVITY_RUNNABLE, ACTIVITY_SYSCALL,
                                     ACTIVITY_WAITING};
    int width = amount_width(timeline, false);
    if (count)
        buffer_printf(out, " %*s %*s %*s %*s %11s\n", width, "running", width, "runnable", width,
                      "syscall", width, "waiting", "slices");
    for (const struct goroutine_time *sum = sums; count--; sum++) {
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            buffer_printf(out, " %*s", width, amount_text(timeline, sum->times[columns[i]]).text);
        buffer_printf(out, " %11s  ", text_count(sum->slices).text);
        if (by_start)
            put_start(out, sum);
        else
            name_append_track(out, timeline, (uint32_t)(sum->track - timeline->tracks.items));
        put_reasons(out, timeline, sum);
    }
}

static void put_goroutines(struct buffer *out, const struct report *report)
{
    const struct goroutine_times *times = &report->goroutines;
    put_times(out, report->timeline, times->starts.items,
              report_append_title(out, "Goroutines by start function", times->starts.count,
                                  report->limit),
              true);
    put_times(out, report->timeline, times->goroutines.items,
              report_append_title(out, "Goroutines", times->goroutines.count, report->limit),
              false);
    put_times(out, report->timeline, times->labels.items,
              report_append_title(out, "Labels", times->labels.count, report->limit), true);
}

static void put_spread_heading(struct buffer *out, const struct timeline *timeline,
                               const char *last)
{
    int width = amount_width(timeline, false);
    buffer_printf(out, " %*s %11s %*s %*s %*s  %s\n", width, "total", "count", width, "p50", width,
                  "p99", width, "max", last);
}

static void put_spread(struct buffer *out, const struct timeline *timeline, uint64_t total,
                       const struct histogram *durations)
{
    int width = amount_width(timeline, false);
    buffer_printf(out, " %*s %11s %*s %*s %*s  ", width, amount_text(timeline, total).text,
                  text_count(histogram_count(durations)).text, width,
                  amount_text(timeline, histogram_percentile(durations, 50)).text, width,
                  amount_text(timeline, histogram_percentile(durations, 99)).text, width,
                  amount_text(timeline, durations->max).text);
}

static void put_ranges(struct buffer *out, const struct report *report, bool are_users)
{
    const struct range_time *row = report->ranges.rows.items;
    size_t count = 0;
    VECTOR_EACH (range, &report->ranges.rows) {
        count += range_is_users(range->kind) == are_users;
        row += are_users && !range_is_users(range->kind);
    }
    count =
        report_append_title(out, are_users ? "Tasks and regions" : "Garbage collection and pauses",
                            count, report->limit);
    if (count)
        put_spread_heading(out, report->timeline, "what");
    for (; count--; row++) {
        put_spread(out, report->timeline, row->time, &row->durations);
        buffer_printf(out, "%s: ", range_kind_name(row->kind));
        name_append(out, row->name, NAME_LIMIT);
        buffer_u8(out, '\n');
    }
}

static void put_place(struct buffer *out, const struct source_frame *place)
{
    name_append(out, name_in_brief(place->function), NAME_LIMIT);
    name_append_position(out, place);
}

static void put_ending(struct buffer *out, const struct timeline *timeline,
                       const struct wait_ending *ending)
{
    buffer_printf(out, " %*s %11s    ended by ", amount_width(timeline, false),
                  amount_text(timeline, ending->time).text, text_count(ending->count).text);
    if (!ending->start) {
        buffer_text(out, "the runtime\n");
        return;
    }
    name_append(out, *ending->start ? name_in_brief(ending->start) : "[unknown]", NAME_LIMIT);
    buffer_text(out, ", in ");
    put_place(out, &ending->place);
    if (ending->guessed)
        buffer_printf(out, "  (%s guessed)", text_count(ending->guessed).text);
    buffer_u8(out, '\n');
}

/* Each takes up to three lines. */
static void put_wait_sites(struct buffer *out, const struct report *report)
{
    const struct timeline *timeline = report->timeline;
    size_t count = 0;
    VECTOR_EACH (site, &report->waits.sites)
        count += !site->is_idle || !report->hides_idle;
    size_t shown =
        report_append_title(out, "Waits by site", count, report->limit - report->limit / 2);
    if (shown)
        put_spread_heading(out, timeline, "where");
    for (size_t i = 0; i < shown; i++) {
        const struct wait_site *site = &report->waits.sites.items[i];
        put_spread(out, timeline, site->time, &site->durations);
        name_append(out, site->reason, NAME_LIMIT);
        buffer_text(out, " in ");
        put_place(out, &site->place);
        buffer_text(out, site->is_idle ? "  (idle)\n" : "\n");
        for (size_t j = 0; j < LESSER(site->endings.count, ENDINGS_SHOWN); j++)
            put_ending(out, timeline, &site->endings.items[j]);
    }
    if (count < report->waits.sites.count)
        buffer_printf(
            out, "%sLeft out: %s where goroutines wait for work. --show-runtime lists them.\n",
            shown ? "  " : "\n", counted(report->waits.sites.count - count, "idle site").text);
}

static void put_allocations(struct buffer *out, const struct report *report)
{
    const struct allocations *allocations = &report->allocations;
    size_t count =
        report_append_title(out, "Allocations by type", allocations->types.count, report->limit);
    if (count)
        buffer_printf(out, " %11s %10s  type, and its busiest line\n", "count", "bytes");
    for (size_t i = 0; i < count; i++) {
        const struct allocation_row *type = &allocations->types.items[i];
        const struct allocation_row *line = &allocations->lines.items[type->first];
        buffer_printf(out, " %11s %10s  ", text_count(type->count).text,
                      type->bytes == SIZE_UNKNOWN ? "varies" : text_size(type->bytes).text);
        name_append(out, type->type, NAME_LIMIT);
        buffer_printf(out, "  (%s in ", type->lines > 1 ? text_count(line->count).text : "all");
        put_place(out, &line->place);
        buffer_text(out, ")\n");
    }
}

static void put_stack(struct buffer *out, const struct timeline *timeline, uint32_t stack)
{
    struct source_frame frames[FRAMES_SHOWN + 1];
    size_t count = stack_frames_in_brief(timeline, stack, frames, COUNT_OF(frames));
    for (size_t i = 0; i < LESSER(count, FRAMES_SHOWN); i++) {
        buffer_text(out, "        ");
        name_append(out, frames[i].function, NAME_LIMIT);
        name_append_position(out, &frames[i]);
        buffer_u8(out, '\n');
    }
    if (count > FRAMES_SHOWN)
        buffer_text(out, "        ...\n");
}

static void put_wait(struct buffer *out, const struct timeline *timeline, const struct wait *wait)
{
    buffer_printf(out, "  %s at %s: ", amount_text(timeline, wait->duration).text,
                  amount_text(timeline, wait->time - timeline->start).text);
    name_append_track(out, timeline, wait->track);
    buffer_text(out, ", ");
    name_append_activity(out, timeline, ACTIVITY_WAITING, wait->reason);
    buffer_u8(out, '\n');
    put_stack(out, timeline, wait->stack);
    if (!wait->waker) {
        buffer_text(out, wait->was_woken ? "    woken by the runtime\n" : "    no wake was seen\n");
        return;
    }
    buffer_text(out, "    woken by ");
    name_append_track(out, timeline, wait->waker);
    buffer_printf(out, ", %s link\n", certainty_name(wait->certainty));
    put_stack(out, timeline, wait->waker_stack);
}

void report_append_text(struct buffer *out, const struct report *report)
{
    put_heading(out, report);
    put_totals(out, report);
    put_gap_places(out, report);
    put_functions(out, report);
    if (report->firmware.tasks.count) {
        firmware_report_append_text(out, report);
        return;
    }
    put_goroutines(out, report);
    put_ranges(out, report, false);
    put_ranges(out, report, true);
    put_allocations(out, report);
    put_wait_sites(out, report);
    size_t count = report->waits.longest.count;
    report_append_title(out, "Longest waits", count, SIZE_MAX);
    for (size_t i = 0; i < count; i++)
        put_wait(out, report->timeline, &report->waits.longest.items[i]);
}
