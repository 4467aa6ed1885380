#!/bin/bash
# Samples and kernel events from perf's own recordings, judged by perf script.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# slices FILE NAME: how many there are in Chrome JSON.
slices() {
    jq --arg name "$2" '[.traceEvents[] | select(.name == $name and (.ph == "B" or .ph == "X"))] |
        length' "$1"
}

test_samples_have_the_functions_of_perf() {
    need_perf_record -g -e cpu-clock:u
    build_names names -O0
    perf record -q -N -g -e cpu-clock:u -c 200000 ./names 200000
    backtrail report --json >report.json
    expect_json report.json '.source == "sample" and any(.caveats[]; startswith("sampled"))'
    local samples
    samples=$(perf script -G -F ip,sym | grep -cE ' work(_alias)?$')
    # Each sample lasts at most an interval and a half, and few come early.
    expect_json report.json ".functions[] | select(.name == \"work\").self / 200000 / $samples |
        . > 0.5 and . <= 1.5"
    backtrail export -o stacks.folded
    expect_match stacks.folded ';main;work [0-9]+$'
    backtrail report --json --function 'wor?' >report.json
    expect_json report.json '.calls > 0'
    backtrail export --inline -o stacks.folded
    expect_match stacks.folded ';main;work;middle;inner [0-9]+$'
}

test_every_export_takes_real_samples() {
    need_corpus
    expect_exit 0 backtrail export "$CORPUS/perf/callgraph-3.8.data" -o t.json -o t.pftrace -o t.pprof \
        -o t.folded -o t.trace
    expect_match stderr 'sampled on cycles'
    expect_match stderr 'no symbols for'
    expect_match t.folded '^\[[^]]+\];.*\[kernel.kallsyms\] [0-9]+$'
    # shellcheck disable=SC2016
    expect_json t.json '[.traceEvents[].ph] | (map(select(. == "B")) | length) as $begun |
        $begun > 1000 and $begun == (map(select(. == "E")) | length)'
}

# A least duration makes the export go through every frame of every sample.
test_summed_samples_equal_their_frames() {
    need_corpus
    local options
    for options in '' '--time 300ms,700ms' '--cpu 1' '--max-depth 3' '--time 1s, --max-depth 2'; do
        # shellcheck disable=SC2086 # several words
        backtrail export "$CORPUS/perf/callgraph-3.8.data" $options -o summed.folded
        # shellcheck disable=SC2086
        backtrail export "$CORPUS/perf/callgraph-3.8.data" $options --min-duration 1ns -o drawn.folded
        (($(wc -l <summed.folded) > 10)) || fail "next to no stacks with '$options'"
        diff <(sort summed.folded) <(sort drawn.folded)
    done
}

test_system_calls_have_their_names_and_results() {
    local events
    for events in 'raw_syscalls:*' 'syscalls:sys_*_mkdir*'; do
        need_perf_record -e "$events"
        perf record -q -N -e "$events" -- mkdir -p made made 2>/dev/null
        backtrail export -o trace.json
        expect_equal "$(slices trace.json mkdir)" "$(perf script | grep -cE 'NR 83 \(|enter_mkdir:')"
        expect_match trace.json '"result":-17'
    done
}

# expect_sleep_and_wake PERF_COMMAND...
expect_sleep_and_wake() {
    # The reader is asleep when the word comes, however slow the machine.
    # shellcheck disable=SC2016
    "$@" -q -N -e sched:sched_switch -e sched:sched_waking -- bash -c 'mkfifo pipe; cat pipe &
        until [[ $(</proc/$!/stat) == *"(cat) S"* ]]; do sleep 0.01; done; echo word >pipe; wait'
    rm pipe
    backtrail export -o trace.json
    expect_match trace.json '"woken".*"by":"bash [0-9]+"'
    local sleeps
    sleeps=$(perf script | grep -c 'prev_state=[SD]')
    [ "$(slices trace.json sleeping)" -le "$sleeps" ] || fail "more than $sleeps sleeps"
    [ "$(slices trace.json sleeping)" -gt 0 ] || fail 'no sleep'
}

test_threads_sleep_and_wake_as_perf_says() {
    need_perf_record -e sched:sched_switch
    expect_sleep_and_wake perf record
    expect_sleep_and_wake perf record --switch-events
}

test_wakes_recorded_inside_a_pid_namespace() {
    need_perf_record -e sched:sched_switch
    unshare --pid --fork --mount-proc true || skip 'no PID namespaces here'
    expect_sleep_and_wake unshare --pid --fork --mount-proc perf record --switch-events
}

test_scheduler_tracepoints_of_another_kernel() {
    need_corpus
    backtrail export "$CORPUS/perf/tracepoints.data" -o trace.json
    [ "$(slices trace.json sleeping)" -gt 0 ] || fail 'no sleep'
}

run_tests
