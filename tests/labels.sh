#!/bin/bash
# pprof labels, judged by Go's own goroutine profile.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/orders.sh
. "$ROOT/tests/lib/orders.sh"

# Each prints a line for each parked goroutine: its function, and its labels.
labels_by_go() {
    awk -v RS= '/main\.park/ { labels = match($0, /# labels: [^\n]*/) ? substr($0, RSTART + 10, RLENGTH - 10) : "{}"
                               match($0, /main\.(inherits|overrides|is[A-Za-z]*|has[A-Za-z]*)/)
                               print substr($0, RSTART, RLENGTH), labels }' goroutine.profile |
        sed -E 's/":"/=/g; s/[{}"]//g' | sort
}

labels_by_us() {
    backtrail export -o out.folded 2>/dev/null
    sed -nE 's/^(\[labels: ([^;]*)\];)?main\.\(\*group\)\.Go\.func1;(main\.[A-Za-z]*);.*runtime\.gopark.*/\3 \2/p' out.folded |
        sed 's/\\x3b/;/g' | sort -u
}

# expect_labels_of_go RELEASE ARCHITECTURE SPELLED: the last is how many of 30 labels are.
expect_labels_of_go() {
    orders "$1" "$2"
    labels_by_go >theirs
    labels_by_us >ours
    expect_equal "$(wc -l <theirs)" 6 'parked goroutines'
    diff <(grep -v 'isLong\|hasMany' theirs) <(grep -v 'isLong\|hasMany' ours)
    expect_match ours '^main.isLong long=x{128}\.\.\.$'
    expect_match ours "^main.hasMany (many[0-9]+=yes, ){$3}\[more labels\]=left out$"
}

test_labels_in_a_slice() {
    expect_labels_of_go recent amd64 16
    expect_labels_of_go 1.24 arm64 16
}

test_labels_in_a_map() {
    expect_labels_of_go 1.18 amd64 0
    expect_labels_of_go 1.23 arm64 0
}

test_marked_copy_runs_natively() {
    go_build recent tests/programs/orders orders
    expect_exit 0 backtrail mark orders -o marked
    LC_ALL=C grep -qaP 'backtrail\0{3}\x04' marked || fail 'the copy is not in format 4'
    ./orders
    labels_by_go >wanted
    ./marked
    labels_by_go | diff wanted -
}

calls_of() {
    backtrail report --json "${@:2}" | jq --arg name "$1" '[.functions[] | select(.name == $name).calls] | add // 0'
}

test_filter_selects_what_ran_under_a_label() {
    orders recent amd64
    expect_equal "$(calls_of main.place) $(calls_of main.place --label route=/put) $(calls_of main.place --label route=/get)" '321 300 20'
    expect_equal "$(calls_of main.park --label route=/put) $(calls_of main.park --label route=/put --label user=7)" '2 1'
    expect_exit 0 backtrail report --json --label route=/get
    expect_json stdout '[.allocations[] | select(.type == "main.order").count] == [20]'
    # shellcheck disable=SC2016
    expect_json stdout '.goroutines as [$main] | (.goroutines | length) == 1 and .labels[0].running == $main.running and
        ([.functions[] | select(.name == "main.main").total] == [$main | .running + .runnable + .waiting + .syscall])'
    expect_exit 0 backtrail report --json --function main.fill --label route=/get
    expect_json stdout '.calls == 1'

    backtrail export --label route=/get -o out.json -o out.lcov 2>/dev/null
    expect_json out.json '[.traceEvents[] | select(.ph == "B" and .name == "main.place")] | length == 20'
    expect_match out.lcov '^FNDA:20,main.place$'
    expect_exit 0 backtrail calls --json --label route=/get
    expect_json stdout '.tracks | length == 1 and [.[0].calls[] | select(.name == "main.place").count] == [20]'
}

test_labels_are_in_every_output() {
    orders recent amd64
    backtrail export -o out.pprof -o out.json -o out.trace 2>/dev/null
    pprof -top -sample_index=calls -tagfocus route=/get out.pprof >top
    expect_match top '^ +20 .* main.place$'
    expect_json out.json 'any(.traceEvents[]; .ph == "B" and .name == "route=/put, user=7")'
    go_trace_parse recent out.trace >events
    expect_match events 'Category="backtrail.labels" Message="route=/put, user=7"'
    expect_exit 0 backtrail calls --around main.fill --call 2 --max-depth 1
    expect_match stdout '\[labels: route=/get\]'
    expect_exit 0 backtrail report --limit 0
    expect_match stdout ' a=b=\\x1b\[31m;é \[1 goroutine\]'
    expect_equal "$(calls_of main.park --label empty=)" 1
}

# Cutting frames at each change must not add or lose anything.
test_profile_adds_up_to_the_report() {
    orders recent amd64
    backtrail export -o out.pprof 2>/dev/null
    pprof -top -sample_index=calls out.pprof | awk '$6 ~ /^main\./ && $1 { print $6, $1 }' | sort >ours
    backtrail report --json | jq -r '.functions[] | select(.name | test("^main\\.")) | "\(.name) \(.calls)"' | sort | diff ours -
}

test_goroutines_go_by_the_function_that_they_were_given() {
    orders recent amd64
    expect_exit 0 backtrail report --json
    expect_json stdout '[.goroutines[] | select(.launcher == "main.(*group).Go.func1").start] | sort ==
        ["main.hasMany", "main.hasOddText", "main.inherits", "main.isCleared", "main.isLong", "main.overrides"]'
}

test_unknown_label_is_an_error() {
    orders recent amd64
    expect_exit 1 backtrail report --label route=/post
    expect_match stderr 'nothing in perf.data ran under route=/post'
    expect_exit 2 backtrail report --label route
    rm goroutine.profile
    backtrail record --source=emulate --no-mark -o plain.data -- "$FIXTURES/orders-recent-amd64.program" 2>/dev/null
    expect_exit 1 backtrail report plain.data --label route=/put
    expect_match stderr 'shows no pprof labels'
}

run_tests
