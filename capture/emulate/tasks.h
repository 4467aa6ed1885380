/* Writes what the kernel would say of threads and their mappings. */
#ifndef CAPTURE_EMULATE_TASKS_H
#define CAPTURE_EMULATE_TASKS_H

#include "capture/emulate/files.h"
#include "capture/emulate/replay.h"
#include "capture/perfdata/writer.h"

struct tasks;

struct tasks *tasks_new(const struct journal *journal, struct run_files *files,
                        struct perf_writer *writer);
void tasks_free(struct tasks *tasks);

/* Follows a STEP_NOTE or STEP_EXIT. Its records get `origin`; if that is NULL, none is written. */
void tasks_follow(struct tasks *tasks, const struct step *step, const struct perf_origin *origin);
/* Describes the threads that live now, at time 0, as perf does when it attaches to a process. */
void tasks_describe(struct tasks *tasks);

#endif
