/* A set of perf events, each open on every traced thread and CPU. The kernel maps no ring for an
 * event that follows new threads unless it is bound to a CPU, so all threads share a CPU's rings.
 */
#ifndef CAPTURE_SYSTEM_EVENTS_H
#define CAPTURE_SYSTEM_EVENTS_H

#include "base/map.h"
#include "capture/system/host.h"
#include "capture/system/ring.h"

/* Each CPU has a ring for each role, so that a flood of one kind of record loses no other. */
enum event_role {
    ROLE_TRACE,    /* the source, switches and tracepoints */
    ROLE_TRACKING, /* mappings, names, forks and exits */
    ROLE_TRIGGER,
    EVENT_ROLES,
};

struct event_request {
    struct perf_event_attr attr;
    uint64_t config3; /* the files that we write lack it, since perf 6.1 would refuse them */
    const char *name;
    enum event_role role;
    const struct int_list *cpus;
    const char *filter; /* may be NULL */
    bool has_aux;       /* it must be the first of its role */
    bool needs_sink;    /* so ENOMEM can mean that the CPU cannot be traced */
    bool on_any_thread; /* not only on the recorded ones */
};

struct open_event {
    struct perf_event_attr attr;
    char *name;
    enum event_role role;
    bool on_any_thread;
    VECTOR(struct perf_event_id) ids;
    VECTOR(int) descriptors; /* one for each id */
};

struct cpu_ring {
    struct ring ring;
    enum event_role role;
    int32_t cpu, index;      /* `index` counts the rings of its role */
    VECTOR(int) descriptors; /* all that write to it */
    size_t finished;         /* how many of them, from the first, have no thread left */
    size_t on_threads;       /* how many are open on a thread, and not on the whole CPU */
    uint64_t lost;           /* records, by the LOST records that have been read */
};

struct event_settings {
    const struct int_list *threads; /* -1 alone for all that run on a CPU */
    bool start_at_exec;             /* otherwise at event_set_enable */
    bool monotonic;
    bool overwrite_aux;
    size_t ring_sizes[EVENT_ROLES], aux_size;
};

/* Start with only `settings` set. */
struct event_set {
    struct event_settings settings;
    VECTOR(struct open_event) events;
    VECTOR(struct cpu_ring *) rings;
    struct map rings_by_role_and_cpu;
    struct map events_by_id; /* to a place in `events`, from 1 */
    int32_t ring_counts[EVENT_ROLES];
    int failure;        /* errno of the last failure */
    bool lacked_memory; /* it was for want of memory for a ring */
    bool lacked_sink;   /* or of a sink for `failed_cpu` */
    int32_t failed_cpu;
};

/* Opens an event, disabled. Threads that have ended are passed over, unless all have. */
bool event_set_add(struct event_set *set, const struct event_request *request, struct error *error);
/* Leaves `set` empty, with its settings. */
void event_set_close(struct event_set *set);

/* The event that a record with this id came from, or NULL. */
const struct open_event *event_set_event_of(const struct event_set *set, uint64_t id);
/* Switch records, once enabled, go on: only they say who is running when a trace starts again. */
void event_set_enable(const struct event_set *set, enum event_role role, bool enabled);
/* The first event alone, on every CPU. */
void event_set_enable_source(const struct event_set *set, bool enabled);
/* The kernel disables a trace that fills its AUX ring. This starts it again. */
void event_set_restart_trace(const struct event_set *set, const struct cpu_ring *ring);
/* How many records have found no room in this ring; 0 before Linux 6.0. */
uint64_t event_set_count_lost(const struct event_set *set, const struct cpu_ring *ring);
/* Whether event_set_wait has seen the events of all recorded threads end. */
bool event_set_has_no_threads(const struct event_set *set);
/* Waits until a ring wants reading, `other` can be read, or the time is up. */
void event_set_wait(struct event_set *set, int other, int milliseconds);

/* An event that counts nothing and needs no privilege. */
struct perf_event_attr event_dummy_attr(void);
/* Returns a descriptor, or -1 with errno set. */
int event_open_one(struct perf_event_attr *attr, int32_t tid, int32_t cpu);
/* Each describes an errno, with the fix, and returns false. */
bool event_explain_failure(int failure, const char *name, const struct perf_event_attr *attr,
                           int32_t tid, struct error *error);
bool event_explain_map_failure(int failure, size_t size, struct error *error);

#endif
