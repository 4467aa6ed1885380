/* What an emulated core did, as a run leaves it for the encoder. */
#ifndef CAPTURE_EMULATE_BOARD_HISTORY_H
#define CAPTURE_EMULATE_BOARD_HISTORY_H

#include "capture/board/board.h"

enum step_kind {
    STEP_RUN,    /* the instructions from `address` to `detail` began, one after another */
    STEP_ENTRY,  /* into exception `detail`; `address` is where it will resume, or 0 if unknown */
    STEP_CHAIN,  /* the same, straight from the STEP_RETURN before it */
    STEP_RETURN, /* `address` is the EXC_RETURN */
    STEP_END,    /* `address` would have run next */
};

struct step {
    uint32_t kind, address, detail;
    uint32_t task; /* the task pointer's value, at an entry, a chain and the end; or 0 */
};

/* Runs the firmware to its end, and appends its steps. `task_pointer` is an address, or 0. It sets
 * the capture's ending, fault and exit code. */
bool history_record(struct spool *steps, const struct board_options *options,
                    const struct image *firmware, uint32_t task_pointer,
                    struct board_capture *capture, struct warnings *warnings, struct error *error);

#endif
