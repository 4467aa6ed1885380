/* Reads QEMU's log into steps. Our plugin logs each run of instructions as the next one begins. So
 * QEMU's own lines about an exception come before that of the run which it interrupted, and wait
 * for it. An entry is then held until the trampoline has said where it will resume. */
#ifndef CAPTURE_EMULATE_BOARD_QEMU_LOG_H
#define CAPTURE_EMULATE_BOARD_QEMU_LOG_H

#include "capture/emulate/board/history.h"
#include "capture/emulate/board/trampoline.h"

struct open_entry {
    uint64_t step;              /* its number */
    unsigned exception, values; /* how many the trampoline has given */
};

/* Start with the first five set. */
struct qemu_log {
    int descriptor; /* that does not block */
    struct spool *steps;
    const struct vector_table *vectors;
    const struct trampoline *trampoline;
    struct error *error;
    bool has_failed, has_ended, is_returning;
    char complaint[256]; /* QEMU's last */

    struct buffer text;
    VECTOR(struct step) waiting, held;
    uint64_t written; /* steps before the held ones */
    VECTOR(struct open_entry) entries;
};

/* Takes in what is there. Returns whether there was anything. */
bool qemu_log_read(struct qemu_log *log);
/* Gives the innermost open exception the next of its two values. */
void qemu_log_complete_entry(struct qemu_log *log, uint32_t value);
/* Writes all that is left, and `end`, and frees the log. */
void qemu_log_finish(struct qemu_log *log, struct step end);

#endif
