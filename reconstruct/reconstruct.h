/* Turns a recording into a timeline, and into totals. */
#ifndef RECONSTRUCT_RECONSTRUCT_H
#define RECONSTRUCT_RECONSTRUCT_H

#include "reconstruct/store/totals.h"
#include "reconstruct/view.h"

struct reconstruct_options {
    /* Frames that this view would not show are left out. Its window counts from the timeline's
     * start where these say so. */
    const struct view *view;
    bool from_is_offset, until_is_offset;

    bool want_frames;          /* otherwise only states, ranges and gaps are logged */
    bool want_bundles;         /* frames may come as TIMELINE_BUNDLE */
    const char *only_function; /* log only faults, and frames whose names fit this at all */
    bool want_call_sites;      /* an ENTER has the `stack` of its callers */
    bool want_totals;          /* of functions; the other totals are always made */
    bool show_runtime;         /* keep wrappers and scheduler frames */
    bool show_inlined;
    bool ids_follow; /* a Go trace will supply the goroutines' ids */
    /* With the last and with `want_frames`: log only the calls that folding leaves, and leave their
     * durations out of the totals, since the Go trace can pair them with other returns. */
    bool defers_durations;
    bool reference; /* use libipt or OpenCSD throughout */
    unsigned jobs;

    /* Called on the caller's thread, with how much of the work is done. May be NULL. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
    /* The same, with each function of a branch trace whose frames may be logged. */
    void (*meet_function)(void *context, const struct function *function);
    void *meeting_context;
};

static inline bool reconstruct_follows_inlined(const struct reconstruct_options *options)
{
    return options->show_inlined && (options->want_frames || options->want_totals);
}

/* Whether `only_function`, which is set, takes in this name. */
bool reconstruct_wants_function(const struct reconstruct_options *options, const char *name);

/* Runs the recording's producer. `totals` starts empty. Returns NULL on failure. */
struct timeline *reconstruct(const struct recording *recording, struct reconstruct_options options,
                             struct totals *totals, struct warnings *warnings, struct error *error);

/* Each producer fills `timeline`, sets its start and end, and adds to `totals`. */
bool reconstruct_flow(struct timeline *timeline, const struct reconstruct_options *wanted,
                      struct totals *totals, struct warnings *warnings, struct error *error);
bool reconstruct_samples(struct timeline *timeline, const struct reconstruct_options *options,
                         struct totals *totals, struct warnings *warnings, struct error *error);
bool reconstruct_go_trace(struct timeline *timeline, const struct reconstruct_options *options,
                          struct totals *totals, struct warnings *warnings, struct error *error);

/* Whether the kernel's records say when threads ran. If not, the flow's own extent does. */
bool reconstruct_has_kernel_events(const struct recording *recording);

/* These add a log to a timeline that is already filled. */
bool reconstruct_kernel_events(struct timeline *timeline, struct error *error);
/* Takes ids, tasks, regions, logs and counters from the runtime's trace of the same run. `task`
 * and `region`, unless NULL, narrow `view` to one request. */
bool reconstruct_merge_go_trace(struct timeline *timeline, const char *path, const char *task,
                                const char *region, struct view *view, struct warnings *warnings,
                                struct error *error);

#endif
