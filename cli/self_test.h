/* Records a workload whose calls are known, decodes the recording, and compares the two. */
#ifndef CLI_SELF_TEST_H
#define CLI_SELF_TEST_H

#include "capture/record.h"
#include "cli/command.h"

struct self_test {
    enum record_source source;
    bool emulate; /* in place of `source` */

    size_t expected_calls, matched_calls;
};

/* Prints warnings and errors. Returns an exit code. */
int self_test_run(const struct command *command, struct self_test *test);

#endif
