/* One CPU's trace unit, with the kernel's side of its rings. */
#ifndef TESTS_PROGRAMS_STANDIN_UNIT_H
#define TESTS_PROGRAMS_STANDIN_UNIT_H

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

struct unit {
    int descriptor, tid, cpu;
    uint64_t id, watermark;
    bool is_pt, overwrites, is_started;
    struct perf_event_mmap_page *control;
    uint8_t *aux;
    const char *trace_path;
    pthread_t thread;

    pthread_mutex_t lock;
    bool is_enabled;
    unsigned restarts;
    uint64_t head, woken_at, time;
};

/* Produces the trace once the command opens the FIFO "running", and then closes that. */
void unit_start(struct unit *unit, const char *trace_path);
void unit_enable(struct unit *unit, bool enabled);

bool setting_is(const char *name, const char *value);

#endif
