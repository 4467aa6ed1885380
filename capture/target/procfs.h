/* Running processes, as /proc shows them. */
#ifndef CAPTURE_TARGET_PROCFS_H
#define CAPTURE_TARGET_PROCFS_H

#include "capture/system/host.h"
#include "capture/target/change.h"

struct int_list procfs_processes(void);
/* Appends the threads of a process. */
void procfs_threads(int32_t pid, struct int_list *threads);
/* A number in a thread's status file; 0 if there is none. */
int32_t procfs_status_number(int64_t tid, const char *key);
/* The process that has this thread; 0 if there is none. */
int32_t procfs_process_of(uint64_t tid);
/* Whether any of its threads is still running. */
bool procfs_is_alive(int32_t pid);
/* Whether its first thread has not even begun to exit. */
bool procfs_is_running(int32_t pid);
/* The entry point of its program; 0 if it cannot be read. */
uint64_t procfs_entry_point(int32_t pid);

/* Visits the executable mappings. */
void procfs_each_mapping(int32_t pid, change_visitor *visit, void *context);
/* Whether any of these addresses is mapped, as code or not. */
bool procfs_has_mapped(int32_t pid, uint64_t start, uint64_t size);
/* These visit the name of one thread, and of each. */
void procfs_visit_name(int32_t pid, int32_t tid, change_visitor *visit, void *context);
void procfs_each_name(int32_t pid, change_visitor *visit, void *context);

#endif
