/* Turns what firmware wrote to the ITM's ports into lines of text, and numbers and watched data
 * into counters. */
#ifndef RECONSTRUCT_ITM_NOTES_H
#define RECONSTRUCT_ITM_NOTES_H

#include "decode/itm.h"
#include "reconstruct/store/store.h"

struct open_line {
    struct buffer text;
    struct timeline_event event;
    uint64_t position; /* in the log; 0 between lines */
    uint64_t last_event;
};

/* Start with the first three set. */
struct itm_notes {
    struct timeline *timeline;
    struct timeline_log *log;
    uint32_t core; /* its track */
    uint64_t events;
    struct open_line lines[256]; /* by port */
};

/* Give it every event in turn, but for the task watch's. Text goes on `track`. */
void itm_notes_add(struct itm_notes *notes, const struct itm_event *event, uint32_t track);
void itm_notes_finish(struct itm_notes *notes);

/* Adds a log of them to the store of an ETM's trace. */
bool itm_notes_add_beside(struct store *store, struct error *error);

#endif
