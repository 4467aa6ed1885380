/* Writes a small perf.data by hand, and opens it. */
#ifndef TESTS_SUPPORT_MADE_UP_H
#define TESTS_SUPPORT_MADE_UP_H

#include "capture/perfdata/writer.h"
#include "decode/recording.h"

struct made_up {
    char *path;
    struct perf_writer *writer;
    struct recording *recording;
    struct warnings warnings;
};

/* Every record gets a thread, a time and a CPU. */
void made_up_begin(struct made_up *file, struct perf_event_attr attr);
/* A per-CPU or per-thread Intel PT recording whose counter is in nanoseconds. */
void made_up_begin_pt(struct made_up *file, bool is_snapshot);
/* The same with a second event, whose id is 2. Its samples start with that. */
void made_up_begin_pt_with(struct made_up *file, struct perf_event_attr second);
const struct recording *made_up_open(struct made_up *file);
void made_up_free(struct made_up *file);

#endif
