#!/bin/bash
# Which thread `calls --last` shows when a program with several crashes.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

# If the host stops the other thread first, and for good, QEMU's trace ends both threads alike.
record_a_fault_that_the_other_thread_outlives() {
    local _
    for _ in {1..20}; do
        expect_exit 139 backtrail record --source=emulate -- ./crashing fault
        backtrail dump --branches | awk '$4 == "exception" { last = $0 } END { print last }' >last
        grep -q culprit last || return 0
    done
    skip 'the other thread never ran after the fault'
}

expect_culprit() {
    backtrail calls --last 5 >view
    expect_match view '#[0-9]+ +culprit'
    expect_no_match view count_round
}

test_the_thread_that_crashed_is_shown() {
    need qemu-x86_64
    ulimit -c 0
    gcc -O0 -static -pthread -o crashing "$ROOT/tests/programs/crashing/crashing.c"
    record_a_fault_that_the_other_thread_outlives
    expect_culprit
    expect_exit 134 backtrail record --source=emulate -- ./crashing abort
    expect_culprit
}

run_tests
