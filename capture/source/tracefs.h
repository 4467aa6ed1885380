/* The kernel's scheduler and system call tracepoints. */
#ifndef CAPTURE_SOURCE_TRACEFS_H
#define CAPTURE_SOURCE_TRACEFS_H

#include "base/buffer.h"
#include "capture/record.h"

#define TRACEFS "/sys/kernel/tracing"
#define WAKEUP_TRACEPOINT "sched_waking"

struct tracefs_event {
    const char *system, *name;
    uint64_t id;
};

/* Zeroed memory holds none. */
struct tracefs_events {
    VECTOR(struct tracefs_event) list;
    size_t woken_offset;   /* of the woken thread in the data of sched_waking */
    struct buffer formats; /* the TRACING_DATA feature */
};

/* Where tracefs is mounted and readable, or NULL. */
const char *tracefs_folder(void);
/* The same, but as root it mounts tracefs if need be. */
const char *tracefs_mount(void);
/* Says that it is not, and how to mount it. */
void tracefs_explain_absence(struct error *error);
/* Finds those that --sched and --syscalls ask for. */
bool tracefs_events_find(struct tracefs_events *tracepoints, const struct record_options *options,
                         struct error *error);
void tracefs_events_free(struct tracefs_events *tracepoints);

#endif
