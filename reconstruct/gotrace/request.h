/* Finds what --task and --region name in a Go trace. */
#ifndef RECONSTRUCT_GOTRACE_REQUEST_H
#define RECONSTRUCT_GOTRACE_REQUEST_H

#include "decode/recording.h"

struct request {
    uint64_t from, until;        /* on the Go trace's clock */
    VECTOR(uint64_t) goroutines; /* the ids of those that worked on it; the caller frees them */
};

/* `task` is a name or an id, and takes in its subtasks. Either it or `region` may be NULL; with
 * both, the region is one of that task. Of several that fit within `from` and `until` it takes the
 * slowest, and warns. */
bool request_find(const struct recording *go_trace, const char *task, const char *region,
                  struct request *request, struct warnings *warnings, struct error *error);

#endif
