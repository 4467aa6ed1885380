/* What export, report, calls and compare share: their options, and the way from a recording to a
 * planned view of its timeline. */
#ifndef CLI_ANALYSIS_H
#define CLI_ANALYSIS_H

#include "cli/input.h"
#include "cli/time_range.h"
#include "reconstruct/reconstruct.h"

/* Start zeroed. */
struct analysis {
    struct input_options input;
    const char *decoder, *time, *go_trace, *task, *region;
    uint64_t jobs;
    bool strict;
    struct view view;
    struct time_range window;          /* until a run has put it in the view */
    struct reconstruct_options wanted; /* the command says what it needs */

    struct recording *recording;
    struct timeline *timeline;
    struct totals totals;
    struct view_plan plan;
};

/* The target of each is a struct analysis. */
extern const struct option decoding_option_table[], filter_option_table[];

#define ANALYSIS_OPTION_GROUPS(analysis)                                                           \
    {"Input", input_option_table, &(analysis)->input},                                             \
        {"Decoding", decoding_option_table, (analysis)},                                           \
    {                                                                                              \
        "Filters", filter_option_table, (analysis)                                                 \
    }

/* These print their own warnings and errors, and return an exit code. */

/* Checks the options and opens the recording. `operand` may be NULL. */
int analysis_open(struct analysis *analysis, const struct command *command, const char *operand);
/* Fills `timeline`, `totals` and `plan`, with a progress bar on a terminal. The first run turns
 * --time into the view's window; a command may then change the view or `wanted` and run again. */
int analysis_run(struct analysis *analysis);
/* Frees everything. Returns `exit_code`, or EXIT_DIFFERS if --strict met a gap. */
int analysis_close(struct analysis *analysis, int exit_code);

#endif
