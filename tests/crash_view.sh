#!/bin/bash
# Which thread `calls --last` shows when a program with several crashes.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

test_the_thread_that_crashed_is_shown() {
    need qemu-x86_64
    ulimit -c 0
    gcc -O0 -static -pthread -o crashing "$ROOT/tests/programs/crashing/crashing.c"
    local how
    for how in fault:139 abort:134; do
        expect_exit "${how#*:}" backtrail record --source=emulate -- ./crashing "${how%:*}"
        backtrail calls --last 5 >view
        expect_match view '#[0-9]+ +culprit'
        expect_no_match view count_round
    done
}

run_tests
