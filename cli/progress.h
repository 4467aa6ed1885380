/* A progress bar on standard error, if that is a terminal and the work takes a while. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    bool is_terminal, is_drawn;
    uint64_t next_draw;
};

struct progress progress_begin(const char *label);
/* The context is a struct progress. */
void progress_update(void *context, uint64_t done, uint64_t total);
/* Wipes the bar. */
void progress_end(struct progress *progress);

#endif
