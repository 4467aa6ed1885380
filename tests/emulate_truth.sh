#!/bin/bash
# What the truth file says of goroutines, judged by Go's own execution trace of the same run.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

# observe PROGRAM ARGUMENT...: leaves the truth as text in the file events.
observe() {
    need qemu-x86_64 qemu-aarch64
    emulate branches=0 "$@"
    truth-dump run.truth "$1" >events
}

# Every stack ends where Go's do, and every goroutine is created before it is woken or runs.
expect_sound_events() {
    awk '$3 == "create" { known[$5]; next }
         !($5 in known) || ($3 == "resume" && $NF != "runtime.goexit") { print; exit 1 }' events ||
        fail "unsound truth"
}

check_pingpong() {
    observe "$1" pingpong 50
    expect_sound_events
    expect_match events ' resume [0-9a-f]+ 1 runtime.gopark .*main.main runtime.main runtime.goexit'
    (($(grep -c ' wake ' events) >= 100)) || fail "$1: fewer wakes than hand-overs"
}

test_old_and_new_releases_stripped() {
    local version
    for version in $(go_releases 1.18 1.22 1.24 recent); do
        workloads "$version" amd64 -ldflags=-s
        check_pingpong "$WORKLOADS"
    done
}

test_pie_marked_and_arm64() {
    workloads recent amd64 -buildmode=pie
    backtrail mark "$WORKLOADS" -o marked
    check_pingpong ./marked
    expect_no_match events ' resume 0 '
    workloads recent arm64
    check_pingpong "$WORKLOADS"
}

# Between the first and last event of the runtime's trace, both must list the same changes.
test_wakes_and_creations_match_the_runtime() {
    workloads recent amd64
    observe "$WORKLOADS" -trace go.trace pool 100
    go_trace_parse recent go.trace | awk '
        / StateTransition .*GoID=.* (Waiting->Runnable|NotExist->Runnable)/ {
            actor = substr($3, 3); match($0, /GoID=[0-9]+/)
            print (/NotExist/ ? "create" : "wake"), (actor < 0 ? 0 : actor), substr($0, RSTART + 5, RLENGTH - 5)
        }' >runtime
    awk '$3 != "resume" { print $3, $4, $5 }' events | sort >true
    (($(wc -l <runtime) > 50)) || fail "the runtime's trace is nearly empty"
    sort runtime | comm -23 - true >missing
    expect_no_match missing .
}

test_a_preempted_leaf_keeps_its_caller() {
    local arch
    for arch in amd64 arm64; do
        workloads recent $arch
        observe "$WORKLOADS" preempt 10
        expect_sound_events
        expect_match events 'runtime.asyncPreempt main.spin'
        expect_no_match events 'main.(spin|spinCalling) main.together'
    done
}

test_two_processes() {
    workloads recent amd64
    need qemu-x86_64
    # shellcheck disable=SC2016 # for the inner shell
    emulate branches=0 sh -c '"$0" pingpong 20 & "$0" pingpong 20; wait' "$WORKLOADS"
    truth-dump run.truth "$WORKLOADS" >events
    expect_equal "$(grep -c ' resume 0 1 runtime.main runtime.goexit' events)" 2 'main goroutines'
}

run_tests
