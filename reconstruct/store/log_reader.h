/* Reads part of a sealed log, in the order in which it was written. */
#ifndef RECONSTRUCT_STORE_LOG_READER_H
#define RECONSTRUCT_STORE_LOG_READER_H

#include "reconstruct/store/timeline_log.h"

/* An event is read if it, or what it ends, touches the window. So both ends of a frame or a range
 * are read, or neither. */
struct log_selection {
    unsigned classes;     /* enum log_class */
    uint64_t from, until; /* inclusive */
    uint64_t min_call;    /* the least duration in LOG_CALLS */
    uint64_t min_state;   /* and in LOG_STATES */
};

struct log_reader *log_reader_new(const struct timeline_log *log, struct log_selection selection);
/* Gives the next events, valid until the next call. Returns how many; 0 at the end. */
size_t log_reader_next(struct log_reader *reader, const struct timeline_event **events);
void log_reader_free(struct log_reader *reader);

/* Sends all that it selects to `sink`. */
void log_play(const struct timeline_log *log, struct log_selection selection,
              struct timeline_sink *sink);

/* Events of these classes, at any time. */
static inline struct log_selection log_all(unsigned classes)
{
    return (struct log_selection){classes, .until = UINT64_MAX};
}

#endif
