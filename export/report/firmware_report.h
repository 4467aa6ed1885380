/* The parts of a report that only firmware has: its fault, interrupts and tasks. */
#ifndef EXPORT_REPORT_FIRMWARE_REPORT_H
#define EXPORT_REPORT_FIRMWARE_REPORT_H

#include "base/json.h"
#include "export/report/report.h"

void firmware_report_append_text(struct buffer *out, const struct report *report);
/* The keys "fault" and "interrupts". */
void firmware_report_write_json(struct json *json, const struct report *report);
/* More keys for the open object of a task. */
void firmware_report_write_task(struct json *json, const struct report *report,
                                const struct goroutine_time *task);

#endif
