/* What export, report, calls and compare share: their options, and the way from a recording to its
 * store and a view of that. */
#ifndef CLI_ANALYSIS_H
#define CLI_ANALYSIS_H

#include "cli/input.h"
#include "cli/time_range.h"
#include "query/query.h"
#include "reconstruct/survey/survey.h"

/* Start zeroed. */
struct analysis {
    struct input_options input;
    const char *decoder, *time, *go_trace, *task, *region;
    uint64_t jobs;
    bool strict, no_index;
    struct view view;
    struct time_range window;          /* until the store has put it in the view */
    struct store_options options;      /* the command says whether it needs inlined calls */
    bool keeps_go_trace_apart;         /* it is opened, but not merged */
    struct progress_listener listener; /* in place of the terminal's bar, if it is set */

    struct workers *workers;
    struct recording *recording, *go_recording;
    struct store *store;
    struct timeline *timeline; /* the store's */
    uint64_t gaps;             /* for --strict */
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
/* Reads the store from the index, or builds it with a progress bar on a terminal. Then it narrows
 * the view to --time, --task and --region. */
int analysis_load(struct analysis *analysis);
/* Opens a query of the store, which the caller closes even if this fails. */
int analysis_ask(const struct analysis *analysis, const struct view *view, struct query *query);
/* Frees everything. Returns `exit_code`, or EXIT_DIFFERS if --strict met a gap. */
int analysis_close(struct analysis *analysis, int exit_code);

#endif
