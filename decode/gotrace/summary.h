/* What a Go trace holds, for `info`. */
#ifndef DECODE_GOTRACE_SUMMARY_H
#define DECODE_GOTRACE_SUMMARY_H

#include "base/json.h"
#include "decode/recording.h"

struct gotrace_summary {
    unsigned version; /* the N of format 1.N */
    bool is_cut;
    uint64_t first_time, last_time;
    uint64_t generations, events, threads, goroutines, cycles, tasks, regions, logs, samples;
};

/* Reads the whole trace. */
bool gotrace_summarize(const struct recording *recording, struct gotrace_summary *summary,
                       struct error *error);
void gotrace_describe(const struct gotrace_summary *summary, struct buffer *out);
/* Adds keys to the open object. */
void gotrace_describe_json(const struct gotrace_summary *summary, struct json *json);

#endif
