#include "base/json.h"
#include "base/memory.h"
#include "export/description.h"
#include "export/durations.h"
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
                           const struct goroutine_times *times)
{
    json_begin_array(json, key);
    VECTOR_EACH (goroutine, &times->goroutines) {
        if (goroutine->track->kind != kind)
            continue;
        json_begin_object(json, NULL);
        put_identity(json, goroutine->track);
        put_times(json, goroutine);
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
    json_number(&json, "duration", report->plan->until - report->plan->from);
    put_totals(&json, report->totals);
    put_functions(&json, report);
    put_goroutines(&json, "goroutines", TRACK_GOROUTINE, report->goroutines);
    put_goroutines(&json, "tasks", TRACK_TASK, report->goroutines);
    put_starts(&json, report->goroutines);
    json_begin_array(&json, "longest_waits");
    VECTOR_EACH (wait, &report->goroutines->longest_waits)
        put_wait(&json, report->timeline, wait);
    json_end_array(&json);
    json_end_object(&json);
}
