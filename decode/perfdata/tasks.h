/* The records that say which processes, threads, mappings and kernel code there were. CPUs write
 * them out of order, so they are gathered first and applied by time. */
#ifndef DECODE_PERFDATA_TASKS_H
#define DECODE_PERFDATA_TASKS_H

#include "decode/perfdata/perfdata.h"
#include "decode/recording.h"
#include "image/search/code_files.h"

/* Zeroed memory is an empty list. */
struct task_records {
    VECTOR(struct task_record) list;
    bool ignores_time; /* the trace has no clock in common with them, so all hold for all time */
};

/* Takes any record. Returns false if it is one of these, and damaged. */
bool task_records_add(struct task_records *tasks, const struct perf_record *record,
                      const struct perf_sample *sample);
/* Fills the recording's processes, and adds the files that they map to `code`. */
void task_records_apply(struct task_records *tasks, struct recording *recording,
                        struct code_files *code);
void task_records_free(struct task_records *tasks);

#endif
