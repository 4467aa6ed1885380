#!/bin/bash
# export, report and calls on a Go program with real goroutine ids.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/slices.sh
. "$ROOT/tests/lib/slices.sh"

# record_orders FILE [VARIANTS]
record_orders() {
    need qemu-x86_64 jq
    [ -f "$FIXTURES/marked" ] || {
        go_build early examples/orders "$FIXTURES/orders"
        backtrail mark "$FIXTURES/orders" -o "$FIXTURES/marked"
    }
    [ -f "$FIXTURES/$1" ] || GOMAXPROCS=4 backtrail record --source=emulate ${2:+--emulate "$2"} \
        -o "$FIXTURES/$1" -- "$FIXTURES/marked"
    ln -s "$FIXTURES/$1" perf.data
}

test_go_trace_agrees_with_the_report() {
    record_orders whole.data
    backtrail export -o out.trace
    backtrail report --json >report.json
    go_trace_parse recent out.trace >events
    go_trace_parse early out.trace >events
    expect_match events 'Reason="sleep".* Running->Waiting'
    expect_match events 'main.checkStock @'
    expect_json report.json '[.goroutines[] | select(.start == "main.clerk" and .identity == "exact")] | length == 3'
    local id
    for id in $(jq '.goroutines[] | select(.start == "main.clerk").id' report.json); do
        expect_match events "G=1 .*GoID=$id NotExist->Runnable"
        expect_equal "$(grep -c "GoID=$id Runnable->Running" events)" \
            "$(jq ".goroutines[] | select(.id == $id).slices" report.json)" "slices of G$id"
    done
}

test_parts_of_a_run_give_valid_go_traces() {
    record_orders holes.data start=40,overflow=3000
    local length options
    length=$(backtrail report --json | jq .duration)
    for options in '' "--regions=* --time=$((length / 2))ns,$((length * 9 / 10))ns" --goroutine=1; do
        set -f
        # shellcheck disable=SC2086 # several words
        backtrail export $options -o out.trace
        go_trace_parse early out.trace >events
        go_trace_parse recent out.trace >events
        expect_match events 'backtrail.caveat.*emulated'
    done
}

test_report_names_waits_and_wakers() {
    record_orders whole.data
    backtrail report --json --limit 1000 >report.json
    expect_json report.json '.start_functions[] | select(.start == "main.clerk")
        | .goroutines == 3 and .waiting == ([.waiting_by_reason[]] | add) and .waiting_by_reason.sleep > 0'
    expect_json report.json '[.longest_waits[].duration] | . == (sort | reverse)'
    expect_json report.json 'any(.longest_waits[]; .id == 1 and .reason == "sync" and .waker.link == "exact"
        and any(.stack[]; .function == "main.main") and any(.waker.stack[]; .function == "main.clerk"))'
    backtrail report --limit 1000 >text
    expect_match text '^    woken by G[0-9]+ main.clerk \[exact\], exact link$'
}

test_perfetto_has_each_call_once_and_arrows() {
    record_orders whole.data
    backtrail export -o out.pftrace
    perfetto_sql out.pftrace \
        "select name from stats where severity in ('error', 'data_loss') and value > 0" \
        "select count(*), min(t.name like 'G% main.clerk [exact]'),
                min(extract_arg(s.arg_set_id, 'source.file_name') like '%/main.go')
         from slice s join thread_track k on s.track_id = k.id join thread t using (utid)
         where s.name = 'main.(*ledger).enter'" \
        "select count(*) > 0 from flow join slice on slice.id = slice_out where name = 'wake G1'" >rows
    expect_equal "$(xargs <rows)" '24 1 1 1'
}

test_filters_equal_that_part_of_the_whole() {
    record_orders whole.data
    backtrail export --max-slices 0 -o all.json
    # A wake has a mark only if both goroutines are shown.
    chrome_slices all.json | grep '^G[0-9]' | grep -Ev $'\t(wake|go) G' >all
    local id from until
    id=$(awk -F '\t' '$5 == "main.(*ledger).audit" { print substr($1, 2) + 0 }' all)
    backtrail export --max-slices 0 --goroutine "$id" -o one.json
    chrome_slices one.json | grep '^G[0-9]' | diff - <(grep "^G$id " all)

    read -r from until < <(awk -F '\t' '$5 == "main.(*ledger).audit" { print $3 + 7, $4 + 7 }' all)
    backtrail export --max-slices 0 --time "${from}ns,${until}ns" -o part.json
    chrome_slices part.json | grep '^G[0-9]' | grep -Ev $'\t(wake|go) G' >part
    clip_slices "$from" "$until" <all | diff - part
}

test_budget_counts_states_and_arrows() {
    record_orders whole.data
    backtrail export --max-slices 200 -o out.json
    expect_json out.json '[.traceEvents[] | select(.ph == "B")] | length | . <= 200 and . > 100'
}

# record_workload NAME SCALE
record_workload() {
    need qemu-x86_64
    [ -f "$FIXTURES/workloads" ] || {
        go_build early tests/programs/workloads unmarked -tags nohttp
        backtrail mark unmarked -o "$FIXTURES/workloads"
    }
    GOMAXPROCS=2 backtrail record --source=emulate -- "$FIXTURES/workloads" "$@"
}

test_last_calls_stop_at_the_fault() {
    record_workload fault 3
    backtrail calls --last 3 >view
    expect_match view '^Fault at '
    expect_match view 'open +main.writeThroughNil'
    expect_match view '#0 +main.writeThroughNil'
    expect_no_match view 'runtime.sigreturn'
}

test_a_crowd_of_goroutines_gets_a_bounded_number_of_rows() {
    record_workload many 2100
    expect_exit 0 backtrail export --max-depth 1 -o out.json -o out.trace
    expect_match stderr 'only the 2,000 goroutines that ran longest have rows; 1[0-9][0-9] more'
    expect_match stderr 'Go trace, 2,1[0-9][0-9] goroutines'
    expect_equal "$(grep -c 'thread_name.*"G[0-9]* state' out.json)" 2000
    expect_match out.json '"caveats":.*only the 2,000'
    backtrail export --max-depth 1 --max-slices 0 -o all.json
    (($(grep -c 'thread_name.*"G[0-9]* state' all.json) > 2100)) || fail "rows are missing"
}

test_follow_goes_on_into_the_goroutines_that_a_call_started() {
    record_orders whole.data
    backtrail calls --around main.main >alone
    expect_no_match alone 'main.clerk'
    backtrail calls --around main.main --follow >tree
    expect_equal "$(grep -c -- '-> starts G[0-9]* main.clerk \[exact\]' tree)" 3
    expect_match tree 'main\.\(\*ledger\)\.audit'
    expect_match tree '-> wakes G1 '
}

# top_of_profile TRACE: the function that blocked most often, and how often.
top_of_profile() {
    need_go recent
    "$GO" tool trace -pprof=sync "$1" >sync.pprof
    go tool pprof -top -sample_index=contentions sync.pprof | awk 'found { print $1, $6; exit } /flat%/ { found = 1 }'
}

test_blocking_profile_equals_the_runtimes() {
    need go
    go_build recent tests/programs/workloads workloads
    GOMAXPROCS=4 backtrail record --source=emulate -- ./workloads -trace own.trace cond >/dev/null
    backtrail export -o ours.trace
    top_of_profile own.trace >wanted
    expect_match wanted '^[0-9]{3,} sync.\(\*Cond\).Wait$'
    expect_equal "$(top_of_profile ours.trace)" "$(cat wanted)"
}

run_tests
