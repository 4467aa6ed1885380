/* The flight recorder: the last moments of a recording, in bounded memory. */
#ifndef CAPTURE_FLIGHT_FLIGHT_H
#define CAPTURE_FLIGHT_FLIGHT_H

#include "capture/file/record_file.h"
#include "capture/flight/process_log.h"

/* Start with `limit` and `since` set. */
struct flight {
    size_t limit;   /* bytes of records for each CPU; it holds at most twice that */
    uint64_t since; /* when tracing last began */
    struct process_log processes;
    struct buffer kernel_changes; /* all since its code was copied, as records */
    bool lacks_kernel_changes;
    VECTOR(struct cpu_history) histories; /* by the index of the ring */
};

/* Takes a record from a ring of ROLE_TRACE. */
void flight_add(struct flight *flight, const struct cpu_ring *ring,
                const struct kernel_record *record);
/* Takes a TEXT_POKE, KSYMBOL or BPF_EVENT record, which every later snapshot needs. */
void flight_add_kernel_change(struct flight *flight, const struct kernel_record *record);
/* With the trace disabled at `end` and the rings read: writes the last moments, and forgets them.
 * Returns how long they last. */
struct coverage flight_write(struct flight *flight, struct record_file *file, uint64_t end);
void flight_free(struct flight *flight);

#endif
