#!/bin/bash
# The critical path, its picture and the report of waits, on programs with a planted delay and a busy decoy.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

export GOMAXPROCS=4

# Links the perf.data and run.trace of one run.
delays() {
    need jq
    if [ ! -d "$FIXTURES/run" ]; then
        go_build recent tests/programs/delays "$FIXTURES/delays"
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

rows_of() {
    jq -r '[.traceEvents[] | select(.name == "thread_name")] | sort_by(.tid)[].args.name' "$1" | sed -E 's/G[0-9]+ //'
}

test_picture_holds_only_those_that_took_part() {
    delays
    backtrail export --around main.request --critical-path -o out.json -o out.pftrace -o out.trace 2>/dev/null
    rows_of out.json >rows
    expect_equal "$(sed -n 1,3p rows | paste -sd ,)" 'caveats,critical path,state 1: runtime.main [exact]'
    expect_equal "$(sed -n 's/^work .: \([^ ]*\) .exact.$/\1/p' rows | sort -u | xargs)" 'main.back main.front main.middle runtime.main'
    go_trace_parse recent out.trace >/dev/null
    perfetto_sql out.pftrace "select name from stats where severity in ('error', 'data_loss') and value > 0" \
        "select count(*) from slice join thread_track on track_id = thread_track.id" \
        "select sum(dur * (depth = 0)) = sum(dur * (depth = 2)), sum(dur * (s.name like '%nanosleep in main.plantedCall')) > 799e6
         from slice s join process_track t on s.track_id = t.id where t.name = 'critical path'" >rows
    expect_equal "$(xargs <rows)" '0 1 1'

    backtrail export --around main.request --follow -o out.json 2>/dev/null
    jq -r '.traceEvents[] | select(.name == "thread_name").args.name' out.json | sed -n 's/^state [0-9]*: \(G[0-9]*\) .*/\1/p' | sort >rows
    backtrail calls --around main.request --follow | grep -oE '(self  |-> [a-z]+ )G[0-9]+' | grep -oE 'G[0-9]+' | sort -u | diff rows -
    backtrail export run.trace --task order --critical-path -o out.json 2>/dev/null
    expect_json out.json 'any(.traceEvents[]; .name | startswith("syscall: nanosleep"))'
}

test_any_two_calls_are_contrasted() {
    delays
    expect_exit 0 backtrail report --function main.request --list --json
    expect_json stdout '.slowest.number == 6 and ([.slowest_calls[].number] | .[0] == 6 and sort == [range(1; 10)])'
    local median
    median=$(jq -c '.median | [.number, .duration]' stdout)
    expect_exit 0 backtrail report --function main.request --json --call 8 --against "$(jq '.[0]' <<<"$median")"
    expect_json stdout "(.median | [.number, .duration]) == $median and .slowest.number == 8"
    expect_json stdout '.callees[0] | .name == "time.Sleep" and .extra >= 199e6'
    expect_exit 1 backtrail report --function main.request --against 10
    expect_match stderr 'has 9 calls of'
    expect_exit 2 backtrail report --call 1
}

test_waits_by_site_say_who_ended_them() {
    delays
    local input
    for input in 'perf.data --go-trace run.trace' run.trace; do
        # shellcheck disable=SC2086
        expect_exit 0 backtrail report --json $input
        expect_json stdout '[.wait_sites[] | select(.function == "main.ask" and .reason == "chan receive" and (.idle | not)).ended_by[].start] |
            index("main.front") and index("main.middle")'
        expect_json stdout '[.wait_sites[] | select(.function == "main.decoy" and .reason == "sleep").idle] == [true]'
        expect_json stdout 'all(.longest_waits[].stack[]; .function != "main.decoy")'
        expect_json stdout '[.ranges[] | select(.kind == "task" or .kind == "region") | [.kind, .name, .count, .max > 799e6]] | sort ==
            [["region", "request", 9, true], ["task", "order", 9, true]]'
    done
}

test_idle_threads_stay_out_of_the_top_rows() {
    delays
    expect_exit 0 backtrail report
    expect_match stdout '^  Idle, and left out: .*\[syscall\] futex'
    expect_no_match stdout '^ .*s  \[syscall\] futex'
    expect_match stdout '^ .*s  \[syscall\]( |$)'
    expect_exit 0 backtrail report --show-runtime
    expect_match stdout '^ .*s  \[syscall\] futex'
}

test_go_trace_gives_profiles() {
    delays
    backtrail export run.trace -o out.pprof -o out.folded 2>/dev/null
    awk '/^main.back;main.plantedCall;/ { call += $NF } /^main.middle;\[running\] / { work += $NF }
         /^main.main;main.request;time.Sleep;\[waiting: sleep\] / { sleep += $NF }
         END { exit !(call >= 799e6 && work >= 100e6 && sleep >= 199e6) }' out.folded || fail "$(cat out.folded)"
    need_go recent
    "$GO" tool pprof -top -lines -sample_index=waiting out.pprof >top 2>/dev/null
    expect_match top "main.ask .*main.go:$(grep -n -m 1 -F '<-done' "$ROOT/tests/programs/delays/main.go" | cut -d: -f1)$"
}

test_guessed_links_are_labelled() {
    need jq
    go_build recent tests/programs/workloads workloads
    backtrail record --source=emulate --no-mark -- ./workloads sleepers >/dev/null 2>&1
    path --around main.sleepers --call 1
    expect_json stdout 'any(.segments[]; .link == "guessed")'
    expect_exit 0 backtrail calls --around main.sleepers --call 1 --critical-path
    expect_match stdout 'by a guessed link'
}

test_assists_and_pauses_are_gc() {
    need jq
    go_build recent tests/programs/workloads workloads
    backtrail record --source=emulate -- ./workloads gc >/dev/null 2>&1
    path --around main.main
    expect_time 1 '.state == "gc" and (.reason | test("GC"))'
    expect_exit 0 backtrail report --json
    expect_json stdout '[.functions[] | select(.name == "runtime.gcBgMarkStartWorkers").calls] ==
        [.ranges[] | select(.kind == "cycle").count] and any(.ranges[]; .kind == "pause")'
}

test_native_threads() {
    need jq perf
    perf record -q -e sched:sched_switch -o /dev/null true 2>/dev/null || skip 'no scheduler tracepoints here'
    gcc -O0 -g -pthread "$ROOT/tests/programs/chain/chain.c" -o chain
    # By frame pointers, a sample in libc can lack its caller, and would split the call in two.
    expect_exit 0 backtrail record --source=sample --call-graph dwarf --sched -- ./chain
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
