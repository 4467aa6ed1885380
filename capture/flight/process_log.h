/* The flight recorder's memory of processes. Recent changes are kept one by one; older ones are
 * folded into the state that they led to, so that memory follows what is alive, not what has been.
 */
#ifndef CAPTURE_FLIGHT_PROCESS_LOG_H
#define CAPTURE_FLIGHT_PROCESS_LOG_H

#include "base/map.h"
#include "capture/target/change.h"

/* Zeroed memory is an empty log. */
struct process_log {
    VECTOR(struct logged_change) recent;
    uint64_t added;
    struct map processes;  /* pid -> struct logged_process */
    uint64_t folded_until; /* before this time, the log no longer knows how things were */
};

/* Takes changes in any order, within the last few thousand. */
void process_log_add(struct process_log *log, const struct process_change *change);
/* Folds all changes before `start`; then visits the state, at time 0, and the later changes. */
void process_log_replay(struct process_log *log, uint64_t start, change_visitor *visit,
                        void *context);
void process_log_free(struct process_log *log);

#endif
