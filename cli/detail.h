/* The options with which export and calls choose how much to show, and zooming in on one call. */
#ifndef CLI_DETAIL_H
#define CLI_DETAIL_H

#include "cli/analysis.h"
#include "query/budget.h"
#include "query/path/cast.h"

/* Start with `max_slices` set. */
struct detail {
    uint64_t max_slices, min_duration, max_depth;
    const char *around;
    uint64_t nth_call;
    bool follow, critical_path, show_runtime, show_inlined;
    struct call call; /* the one that --around found */
};

/* Its target is a struct detail. */
extern const struct option detail_option_table[];

/* These print their own errors, and return an exit code. */

/* Opens the analysis with these options. */
int detail_open(struct detail *detail, struct analysis *analysis, const struct command *command,
                const char *operand);
/* Loads its store, and puts the options in its view. With --around, the window becomes that call.
 */
int detail_load(struct detail *detail, struct analysis *analysis);

/* Sets `detail->call`, if --around has not, and finds its path, which the caller frees. */
int detail_find_path(struct detail *detail, const struct analysis *analysis,
                     struct critical_path *path);

/* Runs `finder`, which the caller frees. It fails if there are too few calls. */
int detail_find_calls(const struct analysis *analysis, const char *function, uint64_t nth,
                      struct call_finder *finder);
/* The error for a function that has only `count` calls. */
int detail_refuse_call(const struct analysis *analysis, const char *function, uint64_t count);
/* Narrows a view's window to a call. */
void detail_zoom(struct view *view, const struct call *call);
/* Makes the tree of a view. The caller frees the tree and closes the query, even if this fails. */
int detail_make_tree(const struct analysis *analysis, struct view view,
                     struct call_tree_options options, struct query *query, struct call_tree *tree);

#endif
