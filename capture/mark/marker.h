/* Marks the Go programs of a recording in memory, and has the recording name the code that runs. */
#ifndef CAPTURE_MARK_MARKER_H
#define CAPTURE_MARK_MARKER_H

#include "capture/mark/guardian.h"
#include "capture/target/target.h"

struct marked_process {
    int32_t pid;
    struct code_lock lock;
    struct guardian guardian;
    char *path; /* of the copy; NULL if the process is recorded unmarked */
    struct build_id build_id;
    struct perf_mapping text, stubs;
};

/* Zeroed memory marks nothing. */
struct marker {
    VECTOR(struct marked_process) processes;
    bool wants_all; /* Go programs that the command starts should have been marked too */
};

/* Call it before any event is opened. A Go command is left held at its exec. What cannot be marked
 * gets a warning, so this fails only if the command cannot be run. */
bool marker_start(struct marker *marker, struct target *target, struct warnings *warnings,
                  struct error *error);
/* Makes a mapping that target_describe gave name the marked copy, if that is what it holds. */
void marker_rename(const struct marker *marker, struct process_change *change);
/* Warns, once, that the recording has met this Go program unmarked. Takes NULL. */
void marker_note_unmarked(struct marker *marker, const char *path, struct warnings *warnings);
/* Restores the processes that were attached to. Call it once nothing is traced any more. */
void marker_finish(struct marker *marker, struct warnings *warnings);

#endif
