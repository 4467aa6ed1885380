/* Counts what the kernel says that it could not record. Zeroed memory has lost nothing. */
#ifndef CAPTURE_FILE_LOSSES_H
#define CAPTURE_FILE_LOSSES_H

#include "base/warnings.h"
#include "capture/system/kernel_record.h"

struct losses {
    uint64_t records, process_changes;
    uint64_t truncations, collisions, partials;
    uint64_t throttles;
    bool was_started; /* the kernel tried to start a branch trace */
};

/* Returns whether the record says that the kernel stopped the trace for want of room. */
bool losses_count(struct losses *losses, const struct kernel_record *record, bool is_tracking);
/* Warns of each kind, with advice, and starts the counts again. */
void losses_report(struct losses *losses, bool has_trace, struct warnings *warnings);

#endif
