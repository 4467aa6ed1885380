#!/bin/bash
# Every command has the same clock, and gives the date where the recording has one.
# shellcheck disable=SC2119 # the flags of record_names are optional
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

test_dump_and_report_agree_on_a_counted_clock() {
    need_corpus
    local options=("$CORPUS/coresight/cc1-etmv4" --clock-hz 1000000000 --time '5ms,6ms')
    backtrail report --json "${options[@]}" >report.json
    expect_json report.json '.calls == 15237'
    backtrail dump --branches "${options[@]}" >branches
    expect_equal "$(awk '$4 == "call"' branches | wc -l)" 15237 "calls listed"
    expect_equal "$(awk '$3 < 0.005 || $3 > 0.006 || $3 < last; { last = $3 }' branches)" "" "out of place"
}

nanoseconds() {
    date +%s%N ${1:+-d "$1"}
}

# expect_between DATE BEFORE AFTER
expect_between() {
    local time
    time=$(nanoseconds "$1")
    ((time >= $2 && time <= $3)) || fail "$1 is not from $2 to $3"
}

test_outputs_give_the_date() {
    local before after date
    before=$(nanoseconds)
    record_names
    after=$(nanoseconds)
    date=$(backtrail info --json | jq -r .date)
    expect_between "$date" "$before" "$after"
    backtrail info >text
    expect_match text "^Date +$date"

    date=$(backtrail report --json | jq -r .date)
    expect_between "$date" "$before" "$after"
    backtrail export -o trace.json -o trace.pftrace -o profile.pprof
    expect_json trace.json ".otherData.date == \"$date\""
    need_go system
    TZ=UTC "$GO" tool pprof -raw profile.pprof >raw
    expect_match raw "^Time: ${date:0:10} ${date:11:8}"
    perfetto_sql trace.pftrace 'select abs_time_str(0)' >rows
    expect_match rows "${date%Z}"
}

test_a_go_trace_gives_its_date() {
    local before after
    go_build 1.26 tests/programs/requests requests # before 1.25, a trace has no date
    before=$(nanoseconds)
    ./requests >/dev/null
    after=$(nanoseconds)
    expect_between "$(backtrail info --json run.trace | jq -r .date)" "$before" "$after"
}

test_no_wall_clock_gives_no_date() {
    need_corpus
    backtrail report --json "$CORPUS/coresight/m55-loop-branches" >report.json
    expect_json report.json 'has("date") and .date == null'
}

run_tests
