#include "base/json.h"
#include "base/memory.h"
#include "export/description.h"
#include "export/durations.h"
#include "export/report/firmware_report.h"
#include "export/report/report.h"
#include "export/stack_json.h"

#include <stdio.h>

static void put_totals(struct json *json, const struct totals *totals)
{
    json_number(json, "instructions", totals->instructions);
    json_number(json, "calls", totals->calls);
    json_number(json, "returns", totals->returns);
    json_number(json, "exceptions", totals->exceptions);
    json_number(json, "repairs", totals->repairs);
    json_number(json, "clamped_times", totals->clamped_times);
    json_begin_object(json, "instructions_by_trace_id");
    for (size_t id = 0; id < COUNT_OF(totals->instructions_by_trace_id); id++) {
        char key[8];
        snprintf(key, sizeof key, "0x%zx", id);
        if (totals->instructions_by_trace_id[id])
            json_number(json, key, totals->instructions_by_trace_id[id]);
    }
    json_end_object(json);
    json_begin_object(json, "gaps");
    for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++)
        json_number(json, gap_cause_name(cause), totals->gaps[cause]);
    json_end_object(json);
}

static void put_functions(struct json *json, const struct report *report)
{
    json_begin_array(json, "gap_places");
    VECTOR_EACH (row, &report->gap_places) {
        json_begin_object(json, NULL);
        json_string(json, "name", row->name);
        json_number(json, "gaps", row->sort_key);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "functions");
    VECTOR_EACH (row, &report->functions) {
        json_begin_object(json, NULL);
        json_string(json, "name", row->name);
        for (size_t i = 0; i < FUNCTION_COLUMNS; i++)
            duration_json(json, function_column_names[i], row->columns[i]);
        json_number(json, "guessed_calls", row->guessed);
        json_string(json, "file", row->file);
        json_number(json, "idle", row->idle);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_certainties(struct json *json, const char *key, const uint64_t counts[3])
{
    json_begin_object(json, key);
    for (enum certainty i = CERTAINTY_EXACT; i <= CERTAINTY_GUESSED; i++)
        json_number(json, certainty_name(i), counts[i]);
    json_end_object(json);
}

static void put_times(struct json *json, const struct goroutine_time *sum)
{
    if (!sum->key)
        json_string(json, "start", sum->start);
    json_number(json, "slices", sum->slices);
    put_certainties(json, "links", sum->links);
    json_number(json, "running", sum->times[ACTIVITY_RUNNING]);
    json_number(json, "runnable", sum->times[ACTIVITY_RUNNABLE]);
    json_number(json, "syscall", sum->times[ACTIVITY_SYSCALL]);
    if (sum->track->kind == TRACK_TASK)
        json_number(json, "interrupted", sum->times[ACTIVITY_INTERRUPTED]);
    json_number(json, "unseen", sum->times[ACTIVITY_UNSEEN]);
    json_number(json, "waiting", sum->times[ACTIVITY_WAITING]);
    json_begin_object(json, "waiting_by_reason");
    VECTOR_EACH (wait, &sum->waits)
        json_number(json, wait->reason, wait->time);
    json_end_object(json);
}

static void put_identity(struct json *json, const struct track *track)
{
    json_number(json, "id", track->id);
    json_signed(json, "pid", track->pid);
    json_string(json, "identity", certainty_name(track->identity));
}

static void put_goroutines(struct json *json, const char *key, enum track_kind kind,
                           const struct report *report)
{
    const struct goroutine_times *times = &report->goroutines;
    json_begin_array(json, key);
    VECTOR_EACH (goroutine, &times->goroutines) {
        if (goroutine->track->kind != kind)
            continue;
        json_begin_object(json, NULL);
        put_identity(json, goroutine->track);
        put_times(json, goroutine);
        firmware_report_write_task(json, report, goroutine);
        if (goroutine->track->work)
            json_string(
                json, "launcher",
                string_table_text(&times->query->timeline->strings, goroutine->track->name));
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_starts(struct json *json, const struct goroutine_times *times)
{
    json_begin_array(json, "start_functions");
    VECTOR_EACH (start, &times->starts) {
        json_begin_object(json, NULL);
        json_number(json, "goroutines", start->goroutines);
        put_certainties(json, "identities", start->identities);
        put_times(json, start);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_labels(struct json *json, const struct goroutine_times *times)
{
    json_begin_array(json, "labels");
    VECTOR_EACH (label, &times->labels) {
        json_begin_object(json, NULL);
        json_string(json, "key", label->key);
        json_string(json, "value", label->value);
        json_number(json, "goroutines", label->goroutines);
        put_times(json, label);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_spread(struct json *json, uint64_t total, const struct histogram *durations)
{
    json_number(json, "count", histogram_count(durations));
    json_number(json, "total", total);
    json_number(json, "p50", histogram_percentile(durations, 50));
    json_number(json, "p99", histogram_percentile(durations, 99));
    json_number(json, "max", durations->max);
}

static void put_ranges(struct json *json, const struct range_times *ranges)
{
    json_begin_array(json, "ranges");
    VECTOR_EACH (row, &ranges->rows) {
        json_begin_object(json, NULL);
        json_string(json, "kind", range_kind_name(row->kind));
        json_string(json, "name", row->name);
        put_spread(json, row->time, &row->durations);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_amounts(struct json *json, const struct allocation_row *row)
{
    json_number(json, "count", row->count);
    duration_json(json, "bytes", row->bytes == SIZE_UNKNOWN ? DURATION_UNKNOWN : row->bytes);
}

static void put_allocations(struct json *json, const struct allocations *allocations)
{
    json_begin_array(json, "allocations");
    VECTOR_EACH (type, &allocations->types) {
        json_begin_object(json, NULL);
        json_string(json, "type", type->type);
        put_amounts(json, type);
        json_begin_array(json, "sites");
        for (size_t i = type->first; i < type->first + type->lines; i++) {
            json_begin_object(json, NULL);
            stack_json_write_place(json, &allocations->lines.items[i].place);
            put_amounts(json, &allocations->lines.items[i]);
            json_end_object(json);
        }
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_wait_site(struct json *json, const struct wait_site *site)
{
    json_begin_object(json, NULL);
    json_string(json, "reason", site->reason);
    stack_json_write_place(json, &site->place);
    json_bool(json, "idle", site->is_idle);
    put_spread(json, site->time, &site->durations);
    json_begin_array(json, "ended_by");
    VECTOR_EACH (ending, &site->endings) {
        json_begin_object(json, NULL);
        json_string(json, "start", ending->start);
        if (ending->start)
            stack_json_write_place(json, &ending->place);
        json_number(json, "count", ending->count);
        json_number(json, "total", ending->time);
        json_number(json, "guessed", ending->guessed);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_wait(struct json *json, const struct timeline *timeline, const struct wait *wait)
{
    json_begin_object(json, NULL);
    put_identity(json, &timeline->tracks.items[wait->track]);
    json_string(json, "reason", string_table_text(&timeline->strings, wait->reason));
    json_number(json, "offset", wait->time - timeline->start);
    json_number(json, "duration", wait->duration);
    stack_json_write(json, timeline, wait->stack);
    json_bool(json, "woken", wait->was_woken);
    if (wait->waker) {
        json_begin_object(json, "waker");
        put_identity(json, &timeline->tracks.items[wait->waker]);
        json_string(json, "link", certainty_name(wait->certainty));
        stack_json_write(json, timeline, wait->waker_stack);
        json_end_object(json);
    } else {
        json_string(json, "waker", NULL);
    }
    json_end_object(json);
}

void report_append_json(struct buffer *out, const struct report *report)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    description_json(&json, report->timeline);
    json_number(&json, "duration", report->query->plan.until - report->query->plan.from);
    put_totals(&json, report->totals);
    put_functions(&json, report);
    put_goroutines(&json, "goroutines", TRACK_GOROUTINE, report);
    put_goroutines(&json, "tasks", TRACK_TASK, report);
    firmware_report_write_json(&json, report);
    put_starts(&json, &report->goroutines);
    put_labels(&json, &report->goroutines);
    put_ranges(&json, &report->ranges);
    put_allocations(&json, &report->allocations);
    json_begin_array(&json, "wait_sites");
    VECTOR_EACH (site, &report->waits.sites)
        put_wait_site(&json, site);
    json_end_array(&json);
    json_begin_array(&json, "longest_waits");
    VECTOR_EACH (wait, &report->waits.longest)
        put_wait(&json, report->timeline, wait);
    json_end_array(&json);
    json_end_object(&json);
}
