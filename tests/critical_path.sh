#!/bin/bash
# The critical path, on programs with a planted delay and a busy decoy.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

export GOMAXPROCS=4

# Links the perf.data and run.trace of one run.
delays() {
    need jq
    if [ ! -d "$FIXTURES/run" ]; then
        go_build 1.26 tests/programs/delays "$FIXTURES/delays"
        mkdir run
        (cd run && expect_exit 0 backtrail record --source=emulate -- "$FIXTURES/delays" run.trace)
        mv run "$FIXTURES"
    fi
    ln -s "$FIXTURES"/run/{perf.data,run.trace} .
}

# path ARGUMENT...: leaves it in stdout. Its segments must cover the call, end to end.
path() {
    expect_exit 0 backtrail calls --critical-path --json "$@"
    # shellcheck disable=SC2016
    expect_json stdout '.offset + .duration ==
        reduce .segments[] as $segment (.offset; if . == $segment.offset then . + $segment.duration else -1 end)'
    expect_json stdout 'all(.segments[].stack[]; .function | test("decoy") | not)'
}

# expect_time NANOSECONDS CONDITION: segments that meet the jq condition take that long at least.
expect_time() {
    expect_json stdout "def has(\$name): any(.stack[]; .function == \$name);
        [.segments[] | select($2).duration] | add >= $1"
}

test_work_two_goroutines_away() {
    delays
    path --around main.request --call 3
    expect_time 390e6 'has("main.plantedWork") and has("main.middle") and .goroutine != 1 and .link == "exact"'
    expect_json stdout '[.segments[].goroutine] | unique | length >= 4'
    local duration
    duration=$(jq .duration stdout)
    expect_exit 0 backtrail calls --json --around main.request --call 3
    expect_json stdout ".tracks[0].calls[0] | .name == \"main.request\" and .total == $duration"
}

test_system_call_three_goroutines_away() {
    delays
    path --around main.request
    expect_time 799e6 '.state == "syscall" and .reason == "nanosleep" and has("main.plantedCall")'
    expect_exit 0 backtrail calls --around main.request --critical-path
    expect_match stdout ' G[0-9]+ syscall: nanosleep in main.plantedCall$'
    [ "$(wc -l <stdout)" -le 36 ] || fail 'it does not fit a screen'
    expect_exit 0 backtrail report --function main.request --json
    expect_json stdout '.critical_path[0] | .name == "syscall: nanosleep in main.plantedCall" and .median.time == 0'
}

test_timer_ends_the_path() {
    delays
    path --around main.request --call 8
    expect_time 199e6 '.state == "waiting" and .reason == "sleep" and .goroutine == 1'
}

test_go_trace_alone() {
    delays
    local choice
    for choice in '--around request' '--region request' '--task order' '--task 6' '--around main.back'; do
        # shellcheck disable=SC2086
        path run.trace $choice
        expect_time 799e6 '.state == "syscall" and .reason == "nanosleep"'
    done
    path run.trace --around request --call 3
    expect_time 390e6 '(.state == "running" or .state == "runnable") and has("main.middle")'
    expect_exit 1 backtrail calls run.trace --around nothing --critical-path
    expect_match stderr "no goroutine, named 'nothing'"
}

test_guessed_links_are_labelled() {
    need jq
    go_build 1.26 tests/programs/workloads workloads
    backtrail record --source=emulate --no-mark -- ./workloads sleepers >/dev/null 2>&1
    path --around main.sleepers --call 1
    expect_json stdout 'any(.segments[]; .link == "guessed")'
    expect_exit 0 backtrail calls --around main.sleepers --call 1 --critical-path
    expect_match stdout 'by a guessed link'
}

test_assists_and_pauses_are_gc() {
    need jq
    go_build 1.26 tests/programs/workloads workloads
    backtrail record --source=emulate -- ./workloads gc >/dev/null 2>&1
    path --around main.main
    expect_time 1 '.state == "gc" and (.reason | test("GC"))'
}

test_native_threads() {
    need jq perf
    perf record -q -e sched:sched_switch -o /dev/null true 2>/dev/null || skip 'no scheduler tracepoints here'
    gcc -O0 -g -pthread "$ROOT/tests/programs/chain/chain.c" -o chain
    expect_exit 0 backtrail record --source=sample --sched -- ./chain
    path --around request
    expect_time 200e6 '.state == "running" and has("planted_work")'
    expect_json stdout '[.segments[].thread] | unique | length == 3'
}

test_last_calls_as_json() {
    need jq
    gcc -O0 -g "$ROOT/tests/programs/counted/counted.c" -o counted
    backtrail record --source=emulate -- ./counted 3 crash >/dev/null 2>&1 || true
    expect_exit 0 backtrail calls --last 5 --json
    expect_json stdout '[.calls[].name | select(. != "[interrupt]")] | index("digit") != null'
    expect_json stdout '[.open_calls[].name] | .[index("main") + 1] == "store"'
}

test_wrong_usage() {
    expect_exit 2 backtrail calls --critical-path
    expect_match stderr 'add --around FUNCTION'
    expect_exit 2 backtrail calls --critical-path --around main --follow
}

run_tests
