/* What backtrail's recorder says of its own perf.data. The block lies between the file's header and
 * the events' ids, where no section points, so other readers pass over it. Its place is fixed, so
 * it can be rewritten on a full disk, and it survives a cut. Release 0.1.0 wrote none. */
#ifndef BASE_FORMATS_PERF_STATUS_H
#define BASE_FORMATS_PERF_STATUS_H

#include <stdint.h>

#define PERF_STATUS_MAGIC "BTSTATUS"

enum {
    PERF_STATUS_VERSION = 1 /* a later one only adds states, and fields at the end */
};

enum perf_state {
    PERF_STATE_UNFINISHED, /* the recorder is running, or was killed */
    PERF_STATE_FINISHED,
    PERF_STATE_ENDED_EARLY,
};

struct perf_status {
    char magic[8];
    uint32_t version, state;
    char caveats[1008]; /* texts that each end with a zero, up to an empty one */
};

#endif
