/* Tries each thing that the recorder needs of this machine, and says how to fix what fails. */
#ifndef CAPTURE_LIVE_CHECKUP_H
#define CAPTURE_LIVE_CHECKUP_H

#include "capture/record.h"

enum finding_status {
    FINDING_OK,
    FINDING_LIMITED,
    FINDING_MISSING,
};

struct finding {
    const char *key; /* for scripts */
    enum finding_status status;
    struct error text; /* the message says what was found, and the hint is the fix */
};

struct checkup {
    VECTOR(struct finding) findings;
    enum record_source hardware; /* RECORD_SAMPLE if there is none */
    bool can_trace, can_emulate, can_sample;
};

/* Changes nothing on the machine. The caller frees `findings`. */
void checkup_run(struct checkup *checkup);

#endif
