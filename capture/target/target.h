/* What is recorded: a command, running processes, or whole CPUs. */
#ifndef CAPTURE_TARGET_TARGET_H
#define CAPTURE_TARGET_TARGET_H

#include "capture/record.h"
#include "capture/target/change.h"
#include "capture/target/launch.h"
#include "capture/target/locate.h"

struct target {
    const struct record_options *options;
    struct launch launch;
    bool is_at_entry;
    struct int_list processes; /* empty for whole CPUs */
    struct int_list threads;   /* as for struct event_settings */
};

/* A command is forked, but does not run yet. After a failure too, call target_free. */
bool target_open(struct target *target, const struct record_options *options,
                 const sigset_t *command_mask, struct error *error);
void target_free(struct target *target);

/* Refuses to write over the command, or the program of a process. */
bool target_check_output(const struct target *target, const char *path, struct error *error);
/* False only if every program is known, and none is Go's. */
bool target_may_run_go(const struct target *target);
/* Whether the recording should begin when the command calls exec. */
bool target_starts_at_exec(const struct target *target);
/* As `locate`. A command is run as far as it takes for the code to be loaded. */
bool target_locate(struct target *target, struct location *location, const char *text,
                   const char *purpose, struct error *error);
/* Lists the threads again. Returns how many are new since the last time. */
size_t target_list_threads(struct target *target);
/* Visits the names and mappings that are already there. */
void target_describe(const struct target *target, change_visitor *visit, void *context);
/* Whether the command, or else every process, has ended. */
bool target_has_ended(struct target *target);

#endif
