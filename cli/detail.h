/* The options with which export and calls choose how much to show, and zooming in on one call. */
#ifndef CLI_DETAIL_H
#define CLI_DETAIL_H

#include "cli/analysis.h"
#include "export/profile/call_tree.h"

enum {
    /* A browser tab has about 2 GB, and a viewer needs up to 300 bytes for each slice. */
    DEFAULT_MAX_SLICES = 2000000
};

/* Start with `max_slices` set. */
struct detail {
    uint64_t max_slices, min_duration, max_depth;
    const char *around;
    uint64_t nth_call;
    bool show_runtime, show_inlined;
    struct call call; /* the one that --around found */
    uint64_t until;   /* the end of the window that it was found in */
};

/* Its target is a struct detail. */
extern const struct option detail_option_table[];

/* These print their own errors, and return an exit code. */

/* Opens the analysis with these options. With --around, its window becomes that call. */
int detail_open(struct detail *detail, struct analysis *analysis, const struct command *command,
                const char *operand);

/* Runs the analysis for the calls of `function` alone, and plays them to `finder`, which the caller
 * frees. `nth` is as in struct call_finder. It fails if there are too few calls. */
int detail_find_calls(struct analysis *analysis, const char *function, uint64_t nth,
                      struct call_finder *finder);
/* Narrows the window of the next run to a call. */
void detail_zoom(struct analysis *analysis, const struct call *call);
/* Plays the last run to one sink. */
int detail_play(struct analysis *analysis, struct timeline_sink *sink);
/* Makes the tree of the last run, which the caller frees. */
int detail_make_tree(struct analysis *analysis, struct call_tree_options options,
                     struct call_tree *tree);

/* The caveat for a run that was thinned to its budget of `noun`s; the caller frees it. */
char *detail_thinning_caveat(const struct analysis *analysis, const char *noun);

#endif
