#include "export/report/firmware_report.h"

#include "base/memory.h"
#include "export/durations.h"

enum {
    PREEMPTORS_SHOWN = 3
};

struct interrupt_columns {
    uint64_t of[6];
};

static const char *const interrupt_keys[] = {"self",     "nested", "max",
                                             "max_self", "period", "jitter"};

/* The period is the mean time between entries, and the jitter their whole spread. An ITM with no
 * timestamps only counts. */
static struct interrupt_columns columns_of(const struct report *report,
                                           const struct interrupt_time *row)
{
    const struct recording *recording = report->timeline->recording;
    struct interrupt_columns columns = {
        {row->self, row->nested, row->max, row->max_self,
         row->intervals ? row->interval_sum / row->intervals : DURATION_UNKNOWN,
         row->intervals > 1 ? row->most_interval - row->least_interval : DURATION_UNKNOWN}};
    for (size_t i = 0; i < COUNT_OF(columns.of); i++)
        if (recording->source == SOURCE_ITM && !recording->itm->has_timestamps)
            columns.of[i] = DURATION_UNKNOWN;
    return columns;
}

static const struct task_time *times_of(const struct report *report,
                                        const struct goroutine_time *task)
{
    return &report->firmware.tasks.items[task->track - report->timeline->tracks.items];
}

static double share_of(const struct report *report, const struct goroutine_time *task)
{
    return (double)task->times[ACTIVITY_RUNNING] /
           (double)GREATER(report->query->plan.until - report->query->plan.from, 1);
}

static void put_interrupts(struct buffer *out, const struct report *report)
{
    static const char *const titles[] = {"own time",  "nested", "worst",
                                         "worst own", "period", "jitter"};
    int width = amount_width(report->timeline, false);
    size_t count =
        report_append_title(out, "Interrupts", report->firmware.interrupts.count, report->limit);
    if (!count)
        return;
    buffer_printf(out, " %11s", "count");
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        buffer_printf(out, " %*s", width, titles[i]);
    buffer_text(out, "  interrupt\n");
    for (const struct interrupt_time *row = report->firmware.interrupts.items; count--; row++) {
        struct interrupt_columns columns = columns_of(report, row);
        buffer_printf(out, " %11s", text_count(row->count).text);
        for (size_t i = 0; i < COUNT_OF(columns.of); i++)
            buffer_printf(out, " %*s", width, duration_text(report->timeline, columns.of[i]).text);
        buffer_printf(out, "  %s\n", row->name.text);
    }
}

static void put_task(struct buffer *out, const struct report *report,
                     const struct goroutine_time *task)
{
    const struct timeline *timeline = report->timeline;
    const struct task_time *times = times_of(report, task);
    const uint64_t columns[] = {task->times[ACTIVITY_RUNNING], task->times[ACTIVITY_INTERRUPTED],
                                task->times[ACTIVITY_RUNNABLE], task->times[ACTIVITY_WAITING],
                                times->longest_run};
    buffer_printf(out, " %5.1f%%", 100 * share_of(report, task));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        buffer_printf(out, " %*s", amount_width(timeline, false),
                      amount_text(timeline, columns[i]).text);
    buffer_text(out, "  ");
    name_append_track(out, timeline, (uint32_t)(task->track - timeline->tracks.items));
    for (size_t i = 0; i < LESSER(times->preemptors.count, PREEMPTORS_SHOWN); i++) {
        buffer_text(out, i ? ", " : "; preempted by ");
        name_append_track_id(out, timeline, times->preemptors.items[i].track);
        buffer_printf(out, " (%s)", text_count(times->preemptors.items[i].count).text);
    }
    buffer_text(out, times->preemptors.count > PREEMPTORS_SHOWN ? ", ...\n" : "\n");
}

static void put_tasks(struct buffer *out, const struct report *report)
{
    static const char *const titles[] = {"running", "handlers", "preempted", "waiting",
                                         "longest run"};
    size_t count =
        report_append_title(out, "Tasks", report->goroutines.goroutines.count, report->limit);
    if (!count)
        return;
    buffer_printf(out, " %6s", "share");
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        buffer_printf(out, " %*s", amount_width(report->timeline, false), titles[i]);
    buffer_text(out, "  task\n");
    for (size_t i = 0; i < count; i++)
        put_task(out, report, &report->goroutines.goroutines.items[i]);
}

void firmware_report_append_text(struct buffer *out, const struct report *report)
{
    put_interrupts(out, report);
    put_tasks(out, report);
    if (report->timeline->recording->fault)
        buffer_printf(out, "\nFault\n  %s\n", report->timeline->recording->fault);
}

void firmware_report_write_json(struct json *json, const struct report *report)
{
    json_string(json, "fault", report->timeline->recording->fault);
    json_begin_array(json, "interrupts");
    VECTOR_EACH (row, &report->firmware.interrupts) {
        struct interrupt_columns columns = columns_of(report, row);
        json_begin_object(json, NULL);
        json_string(json, "name", row->name.text);
        json_number(json, "count", row->count);
        for (size_t i = 0; i < COUNT_OF(columns.of); i++)
            duration_json(json, interrupt_keys[i], columns.of[i]);
        json_end_object(json);
    }
    json_end_array(json);
}

void firmware_report_write_task(struct json *json, const struct report *report,
                                const struct goroutine_time *task)
{
    if (!report->firmware.tasks.count)
        return;
    json_real(json, "share", share_of(report, task));
    json_number(json, "longest_run", times_of(report, task)->longest_run);
    json_begin_array(json, "preempted_by");
    VECTOR_EACH (preemptor, &times_of(report, task)->preemptors) {
        json_begin_object(json, NULL);
        json_number(json, "id", report->timeline->tracks.items[preemptor->track].id);
        json_number(json, "count", preemptor->count);
        json_end_object(json);
    }
    json_end_array(json);
}
