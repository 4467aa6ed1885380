#ifndef RECONSTRUCT_GOTRACE_PLAYING_H
#define RECONSTRUCT_GOTRACE_PLAYING_H

#include "reconstruct/timeline_log.h"

/* Sends every event of one log to `sink`, as it was written. */
static inline bool timeline_log_play(const struct timeline_log *log, struct timeline_sink *sink,
                                     struct error *error)
{
    struct timeline_reader *reader = timeline_reader_new(log);
    const struct timeline_event *events;
    for (size_t count; (count = timeline_reader_next(reader, &events));)
        sink->events(sink, events, count);
    return timeline_reader_close(reader, error);
}

#endif
