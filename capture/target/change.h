/* A change to a process that decoding must know of: a mapping, a name, a fork or an exit. */
#ifndef CAPTURE_TARGET_CHANGE_H
#define CAPTURE_TARGET_CHANGE_H

#include "capture/system/kernel_record.h"

struct process_change {
    uint32_t type;             /* PERF_RECORD_MMAP2, _COMM, _FORK or _EXIT */
    struct perf_origin origin; /* at time 0 for what was so before the recording */
    struct perf_mapping mapping;
    char name[16];
    bool is_exec;
    int32_t parent_pid, parent_tid;
};

/* The change, and its mapping's path, last only as long as the call. */
typedef void change_visitor(void *context, struct process_change *change);

/* Returns false if the record is of another kind. The path points into the record. */
bool process_change_parse(const struct kernel_record *record, struct process_change *change);
void process_change_write(const struct process_change *change, struct perf_writer *writer);

#endif
