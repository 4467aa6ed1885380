#!/bin/bash
# Asking about one function: which function a name means, and which of its durations are known.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

# record_requests [OPTION]: copies in perf.data, the program's run.trace, and the bounds it printed.
record_requests() {
    need qemu-x86_64 jq
    local folder=$FIXTURES/run$*
    [ -x "$FIXTURES/requests" ] || go_build recent tests/programs/requests "$FIXTURES/requests"
    [ -d "$folder" ] || (
        mkdir "$folder"
        cd "$folder"
        GOMAXPROCS=4 backtrail record --source=emulate "$@" -- "$FIXTURES/requests" >bounds
    )
    cp "$folder"/* .
}

# expect_true_figures FILE NAME...: a percentile is the middle of a bucket, so within 3.2%.
expect_true_figures() {
    local name least most
    for name in "${@:2}"; do
        read -r _ least most < <(grep "^$name " bounds)
        expect_json "$1" ".$name >= $least * 0.96 and .$name <= $most * 1.04"
    done
}

# expect_true_reports [OPTION...]
expect_true_reports() {
    backtrail report --json --function main.request "$@" >function.json
    expect_json function.json '.calls == 240 and .guessed_calls == 0 and .slowest.duration == .max'
    expect_true_figures function.json p50 p90 p99 max
    backtrail report --json "$@" | jq '.functions[] | select(.name == "main.request")' >row.json
    expect_true_figures row.json p50 p99 max
    expect_json row.json ".calls == 240 and .total == $(jq .sum function.json)"
}

test_a_marked_program_has_true_durations() {
    record_requests
    expect_true_reports
}

test_a_go_trace_gives_true_durations() {
    record_requests --no-mark
    expect_true_reports --go-trace run.trace
}

test_a_guess_gives_no_durations() {
    record_requests --no-mark
    backtrail report --json --function main.request >function.json
    expect_json function.json '.calls == 240 and .guessed_calls > 120 and
        ([.min, .p50, .p90, .p99, .max, .median, .slowest] | all(. == null)) and
        (.caveats | any(test("guessed resume")))'
    backtrail report --json >report.json
    expect_json report.json '.functions[] | select(.name == "main.request") |
        .p50 == null and .p99 == null and .max == null and .guessed_calls > 120'
    expect_json report.json '.functions[] | select(.name == "main.(*Conn).Read") | .max != null'
    backtrail report --function main.request >text
    expect_match text 'p50 unknown .* max unknown'
    expect_match text '^note: some durations are unknown'
}

test_views_mark_a_guessed_duration() {
    record_requests --no-mark
    local guessed
    guessed=$(backtrail report --json --function main.request | jq .guessed_calls)
    backtrail export -o trace.json
    expect_json trace.json "[.traceEvents[] | select(.name == \"main.request\" and
        .args.duration == \"guessed\")] | length == $guessed"
    backtrail calls >tree
    expect_match tree '^ *unknown .* main\.request .*\(spans a guessed resume\)'
    # Whether any call is left to choose depends on the schedule.
    if ((guessed == 240)); then
        expect_exit 1 backtrail calls --around main.request
        expect_match stderr 'cannot show which call of main.request was slowest'
    else
        expect_exit 0 backtrail calls --around main.request
        expect_match stderr "slowest call of known duration; $guessed of 240 calls"
        expect_no_match stdout 'unknown|spans a guessed'
    fi
}

# expect_calls NAME COUNT [TITLE]
expect_calls() {
    backtrail report --json --function "$1" >function.json
    expect_equal "$(jq -r '"\(.calls) \(.function)"' function.json)" "$2 ${3:-$1}" "$1"
}

test_names_as_people_type_them() {
    record_requests
    expect_calls 'main.(*Conn).Read' 2
    expect_calls '(*Conn).Read' 2 'main.(*Conn).Read'
    expect_calls 'main.(*).Read' 3
    expect_calls 'main.Sum[...]' 2
    expect_calls Sum 2 'main.Sum[...]'
    expect_calls 'main.Sum[go.shape.int]' 1
    expect_exit 1 backtrail report --function 'main.(*Conn).Flush'
    expect_match stderr 'has no call of'
    expect_exit 1 backtrail report --function Read
    expect_match stderr "'Read' could be any of"
    expect_match stderr 'hint: +main\.\(\*TLSConn\)\.Read'
    expect_exit 1 backtrail calls --around 'main.(*Conn).Read' --call 3
    backtrail export -o regions.trace --regions 'main.(*Conn).Read'
    go_trace_parse recent regions.trace >events
    expect_equal "$(grep -c 'RegionBegin.*Read' events)" 2 regions
}

test_depth_counts_from_the_call() {
    record_requests
    backtrail calls --around main.outer --max-depth 2 >tree
    expect_equal "$(awk '$NF ~ /^main\./ { print $NF }' tree | xargs)" 'main.outer main.middle main.inner'
    backtrail export --around main.outer --max-depth 1 -o trace.json
    expect_json trace.json '[.traceEvents[].name | select(. and startswith("main."))] |
        unique == ["main.main", "main.middle", "main.outer"]'
}

run_tests
