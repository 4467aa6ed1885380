/* The kernel's software breakpoints, for the places that hardware ones do not suffice for.
 *
 * They are defined in tracefs. The uprobe PMU needs no definition, but a thread that inherits its
 * event cannot be created; and on whole CPUs it would trap every process that maps the file. */
#ifndef CAPTURE_FLIGHT_UPROBES_H
#define CAPTURE_FLIGHT_UPROBES_H

#include "capture/target/locate.h"

/* One tracepoint that any number of places hit. Zeroed memory has none. */
struct uprobes {
    char *name;
    uint64_t tracepoint;
};

/* They trap only in the threads that an event of `tracepoint` is open on. Fails with errno set. */
bool uprobes_add(struct uprobes *uprobes, const struct code_place *place);
/* Call it once their events are closed. */
void uprobes_free(struct uprobes *uprobes);

#endif
