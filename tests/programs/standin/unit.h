/* One CPU's trace unit, with the kernel's side of its rings. */
#ifndef TESTS_PROGRAMS_STANDIN_UNIT_H
#define TESTS_PROGRAMS_STANDIN_UNIT_H

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum unit_kind {
    UNIT_PT,
    UNIT_CORESIGHT,
    UNIT_CYCLES, /* a counter with LBR */
    UNIT_CLOCK,
};

struct unit {
    enum unit_kind kind;
    struct perf_event_attr attr;
    int descriptor, tid, cpu;
    int thread_id; /* of the thread that runs on it */
    uint64_t id;
    bool overwrites, is_started;
    struct perf_event_mmap_page *control;
    uint8_t *aux;
    const char *trace_path;
    pthread_t thread;

    pthread_mutex_t lock;
    bool is_enabled;
    unsigned restarts;
    uint64_t head, woken_at, time;

    bool has_sink, is_tracing, has_announced_id;
    uint64_t room_at_start;
};

/* Produces the trace once the command opens the FIFO "running", and then closes that. */
void unit_start(struct unit *unit, const char *trace_path);
void unit_enable(struct unit *unit, bool enabled);
/* Writes one sample, with the address and the calls that `addresses` lists in hex: IP FROM TO... */
void unit_add_lbr_sample(struct unit *unit, const char *addresses);

void unit_add_record(struct unit *unit, uint32_t type, const uint64_t *body, size_t count);
/* ITRACE_START. */
void unit_add_start(struct unit *unit);
uint64_t unit_room(const struct unit *unit);
/* As perf_aux_output_end, for `size` bytes that lie at the head. */
void unit_end_output(struct unit *unit, uint64_t size, uint64_t flags);

void sink_connect(struct unit *unit);
void sink_disconnect(const struct unit *unit);
void sink_enable(struct unit *unit, bool enabled);
/* Runs the program for this long. Returns false if there is none to run. */
bool sink_wait(int milliseconds);

uint64_t clock_now(void);
/* From the first call, the clock moves only by these. */
void clock_advance(uint64_t nanoseconds);
/* The recorder's own event. Takes NULL. */
void clock_set_reader(struct unit *unit);

bool setting_is(const char *name, const char *value);
void write_note(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
