#!/bin/bash
# Go's own execution traces as an input, judged by Go's own reader.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$(dirname "$0")/lib/emulate.sh"

# trace VERSION FILE ARGUMENT...: runs a workload natively, with a new generation every 2 ms.
trace() {
    workloads "$1" ''
    GODEBUG=traceadvanceperiod=2000000${MORE_DEBUG:-} "$WORKLOADS" -trace "${@:2}" >/dev/null
}

# Prints Go's account of a trace as go-events would: an event on each line, with its time first.
events_by_go() {
    go_trace_parse recent "$1" | sed -E 's/=Uint64\(([0-9]+)\)/=\1/g' | awk '
        function flush() { if (line != "") print line; line = "" }
        /^M=/ {
            flush()
            if ($4 == "Sync") next
            time = substr($5, 6); $5 = ""
            if ($4 == "Experimental") $0 = $1 " " $2 " " $3 " " $4
            gsub(/Value\{Uint64\(|\)\}| (Scope|Resource)=[^ ]*| StateTransition|Attributes=\[|\]$/, "")
            if ($4 == "TaskEnd") sub(/ Parent=.*/, "")
            if ($4 == "RangeEnd") sub(/stop-the-world [^"]*/, "stop-the-world")
            split($5, state, "->")
            if ($4 ~ /ID=/ && (state[1] == "Undetermined" || state[1] == state[2] ||
                               state[2] == "Idle" || ($4 ~ /^Proc/ && state[1] == "NotExist")))
                $0 = $4 " " state[2]
            gsub(/ +/, " "); sub(/ $/, "")
            line = time " " $0
            next
        }
        /^TransitionStack=/ { is_repeated = line !~ /NotExist->/; next }
        /^Stack=/ { is_repeated = 0; next }
        NF && !is_repeated { sub(/^\t+/, ""); line = line " " $0 }
        END { flush() }'
}

# expect_same_events FILE: Go breaks ties by a nanosecond each, in an order of its own.
expect_same_events() {
    events_by_go "$1" | LC_ALL=C sort -s -k2 >wanted
    go-events "$1" | LC_ALL=C sort -s -k2 >got
    [ -s wanted ] || fail "Go reads no events in $1"
    diff <(cut -d' ' -f2- got) <(cut -d' ' -f2- wanted) >differences ||
        fail "$1: $(head -c 2000 differences)"
    paste -d' ' <(cut -d' ' -f1 got) wanted |
        awk '$1 - $2 >= 64 || $2 - $1 >= 64 { print; exit 1 }' || fail "$1: times differ"
    cat got >>all
}

agrees_with_go() {
    trace "$1" tasks.trace tasks 20
    trace "$1" gc.trace -cpuprofile /dev/null gc 20
    trace "$1" syscall.trace syscall 5
    [ "$1" = 1.22 ] || trace "$1" pull.trace pull 20
    local file kind
    for file in *.trace; do
        expect_same_events "$file"
    done
    for kind in TaskBegin RegionEnd Log Label 'mark phase' 'Running->Syscall' 'chan receive'; do
        expect_match all "$kind"
    done
}

test_agrees_with_go_1_22() { agrees_with_go 1.22; }
test_agrees_with_go_1_23() { agrees_with_go 1.23; }
test_agrees_with_go_1_24() { agrees_with_go 1.24; }
test_agrees_with_go_1_25() { agrees_with_go 1.25; }
test_agrees_with_go_1_26() { agrees_with_go 1.26; }

test_allocation_experiment() {
    MORE_DEBUG=,traceallocfree=1 trace recent in.trace tasks 5
    expect_same_events in.trace
    expect_match all Experimental
}

test_flight_recorder() {
    local version
    need_go 1.25
    for version in 1.25 recent; do
        go_build $version tests/programs/flightrecorder flightrecorder
        ./flightrecorder >in.trace
        expect_same_events in.trace
        expect_no_match got 'TaskBegin|RegionBegin'
        expect_exit 0 backtrail export in.trace -o out.json -o out.trace
        expect_match out.json outlasting
        expect_match out.json 'begun before the trace'
        go_trace_parse recent out.trace >/dev/null
    done
}

test_info_report_and_export() {
    need jq
    need_go recent
    trace recent in.trace tasks 10
    expect_exit 0 backtrail info in.trace --json
    expect_json stdout '.complete and (.go_trace | [.format, .tasks, .regions, .logs] == ["'"${GO_RELEASE/1.24/1.23}"'", 20, 60, 20])'
    expect_exit 0 backtrail report - --json <in.trace
    expect_json stdout '[.goroutines[] | select(.start == "main.lookUp" and .identity == "exact")] | length == 20'
    expect_exit 0 backtrail export in.trace -o out.trace -o out.pftrace
    local pattern
    for pattern in 'Running->Waiting Reason="chan receive"' 'Running->NotExist' RegionBegin TaskEnd 'Category="id"'; do
        expect_equal "$(events_by_go out.trace | grep -c -- "$pattern")" \
            "$(events_by_go in.trace | grep -c -- "$pattern")" "$pattern"
    done
    expect_equal "$(perfetto_sql out.pftrace "select count(*) from slice where name = 'render'" | tail -n 1)" 20
}

test_one_request() {
    trace recent in.trace tasks 10
    expect_exit 0 backtrail export in.trace --task 7 -o task.json
    expect_equal "$(grep -c '"ph":"B","name":"lookup"' task.json)" 1
    expect_exit 0 backtrail export in.trace --region render -o region.json
    expect_match stderr "20 regions are named 'render'; showing the slowest"
    expect_no_match region.json '"name":"lookup"'
    expect_exit 1 backtrail export in.trace --task absent -o none.json
    expect_match stderr "in.trace has no task 'absent'"
}

# Whatever the cut, the events are those of the generations before it.
test_cut_files() {
    local version size cut warned
    for version in early recent; do
        trace $version in.trace sleepers 100
        go-events in.trace >whole
        size=$(stat -c %s in.trace) warned=0
        for cut in $((size - 1)) $((size - 300)) $((size * 7 / 8)) $((size * 3 / 4)); do
            head -c $cut in.trace >cut.trace
            expect_exit 0 backtrail report cut.trace
            ! grep -q 'cut.trace is cut short: read [0-9]* whole generation' stderr || warned=$((warned + 1))
            go-events cut.trace >part
            (($(wc -l <part) > 0 && $(wc -l <part) < $(wc -l <whole))) || fail "cut at $cut: wrong length"
            cmp -n "$(stat -c %s part)" part whole
        done
        ((warned >= 3)) || fail "only $warned warnings" # one cut may fall between two generations
        head -c 100 in.trace >cut.trace
        expect_exit 1 backtrail report cut.trace
        expect_match stderr 'cut.trace ends before its first generation is whole'
    done
}

test_other_formats() {
    trace 1.18 old.trace tasks 2
    expect_exit 1 backtrail report old.trace
    expect_match stderr 'old.trace is a Go trace in format 1.11; backtrail reads 1.22 to 1.26'
    printf 'go 1.31 trace\0\0\0' >new.trace
    expect_exit 1 backtrail info new.trace
    expect_match stderr 'format 1.31'
    expect_match stderr 'newer backtrail'
}

test_damaged_file() {
    trace recent in.trace tasks 2
    printf '\377' | dd of=in.trace bs=1 seek=16 conv=notrunc status=none
    expect_exit 1 backtrail export in.trace -o out.json
    expect_match stderr 'in.trace is damaged near byte 16'
    [ ! -e out.json ]
}

test_damage_keeps_the_generations_before_it() {
    trace 1.26 in.trace tasks 2 # the first to mark the end of a generation
    go-events in.trace >whole
    printf '\377' >>in.trace
    expect_exit 0 backtrail export in.trace -o out.json
    expect_match stderr 'warning: in.trace is damaged near byte'
    go-events in.trace | cmp - whole
    expect_exit 0 backtrail info in.trace --json
    expect_json stdout '.complete == false'
}

run_tests
