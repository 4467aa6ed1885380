#!/bin/bash
# compare and --go-trace, on runs that were recorded both ways. tests/bench/compare has every workload.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$(dirname "$0")/lib/emulate.sh"

# recorded plain|marked VERSION WORKLOAD: records it once. Links run.data and run.trace to it, and
# coarse.data, late.data and gaps.data to variants of the same run.
recorded() {
    need jq
    local folder=$FIXTURES/$1-$2-$3 program
    if [ ! -d "$folder" ]; then
        workloads "$2" amd64
        program=$WORKLOADS
        if [ "$1" = marked ]; then
            program=$WORKLOADS.marked
            [ -x "$program" ] || backtrail mark "$WORKLOADS" -o "$program" 2>/dev/null
        fi
        mkdir recording
        (cd recording && expect_exit 0 timeout 300 backtrail record --source=emulate --no-mark -o run.data \
            --emulate also=coarse.data,coarse=1000,also=late.data,start=15,also=gaps.data,overflow=5000 \
            -- "$program" -trace run.trace "$3")
        mv recording "$folder"
    fi
    ln -sf "$folder"/*.data "$folder/run.trace" .
}

# compared RECORDING TRACE FILE [OPTION...]: saves the JSON, whatever the verdict.
compared() {
    backtrail compare "$1" "$2" --json --limit 0 "${@:4}" >"$3" 2>stderr || [ $? = 3 ] || fail "$(cat stderr)"
}

expect_close_match() {
    expect_json "$1" ".matched > $2 and .only_software + .only_hardware <= .matched * 0.005"
}

# ids_of FUNCTION: the goroutines that start in it, by Go's reader.
ids_of() {
    go_trace_parse recent run.trace | grep -A2 'NotExist->Runnable' | grep -B2 -F "$1" |
        sed -n 's/.*GoID=\([0-9]*\).*/\1/p'
}

test_workloads_match() {
    local run
    for run in 'marked recent pool' 'plain recent tasks' 'plain early pipeline'; do
        # shellcheck disable=SC2086
        recorded $run
        compared run.data run.trace out.json
        expect_close_match out.json 600
        expect_json out.json '.unseen == 0 and (.clock.fitted | not) and .threads.same_ids'
        expect_json out.json '.goroutines | .matched > 8 and .percent_different == 0'
        expect_json out.json '.state_times | .hardware.running > 0 and .software.waiting > 0 and .percent_different < 5'
        expect_json out.json '.reasons | .compared > 100 and .agreed == .compared'
        expect_json out.json '.stacks | .compared > 200 and .agreed >= .compared * 0.9'
        # Every one of the runtime's blocks is accounted for.
        expect_json out.json ".kinds.block | .matched + .only_software == $(go_trace_parse recent run.trace | grep -c 'Running->Waiting')"
    done
}

test_text_and_verdict() {
    recorded marked recent pool
    expect_exit 0 backtrail compare run.data run.trace
    local pattern
    for pattern in 'note: emulated' '^  wake +[0-9,]+ ' 'goroutines +100.00%' 'timestamps +apart by' \
        'Cost of the software tracer' ' GoUnpark$' 'within the tolerance of 0.5%'; do
        expect_match stdout "$pattern"
    done
}

test_another_run_is_refused() {
    recorded marked recent pool
    workloads recent amd64
    expect_exit 0 timeout 300 backtrail record --source=emulate --no-mark -o again.data -- "$WORKLOADS" -trace again.trace pool
    expect_exit 1 backtrail compare run.data again.trace
    expect_match stderr 'run.data and again.trace are not of the same run'
    expect_exit 1 backtrail export again.data --go-trace run.trace -o out.json
    expect_match stderr 'not of the same run'
}

# expect_one_more DIFFERENCE KIND: edited.trace adds that one difference to those of run.trace.
expect_one_more() {
    go_trace_parse recent edited.trace >/dev/null
    compared run.data run.trace before.json
    expect_exit 3 backtrail compare run.data edited.trace --json --limit 0 --tolerance 0
    expect_json stdout ".differences == $(jq .differences before.json) + 1"
    expect_json stdout "any(.first_differences[]; .difference == \"$1\" and .kind == \"$2\")"
}

test_dropped_event() {
    recorded marked recent pool
    local id
    id=$(ids_of main. | sed -n 2p)
    go-edit run.trace "drop=$id" >edited.trace
    expect_one_more only_hardware create
    expect_json stdout "any(.first_differences[]; .hardware.goroutine == $id and .software == null)"
    expect_exit 0 backtrail compare run.data edited.trace --tolerance 5%
    expect_match stdout 'create: only in the branch trace'
}

test_changed_reason() {
    recorded marked recent pool
    go-edit run.trace reason=100 >edited.trace
    expect_one_more reason block
    expect_json stdout 'any(.first_differences[]; .difference == "reason" and .hardware.reason != .software.reason)'
}

test_swapped_goroutines() {
    recorded marked recent pool
    local ids
    mapfile -t ids < <(ids_of main.)
    go-edit run.trace "swap=${ids[0]}" "with=${ids[1]}" >edited.trace
    compared run.data edited.trace out.json --limit 0
    expect_json out.json "[.first_differences[] | select(.difference == \"identity\") | [.hardware.goroutine, .software.goroutine] | sort] | unique == [[${ids[0]}, ${ids[1]}] | sort]"
    expect_exit 3 backtrail compare run.data edited.trace --tolerance 0
    expect_match stdout 'the goroutines differ'
}

test_goroutine_on_one_side() {
    recorded marked recent pool
    local id
    id=$(ids_of main. | sed -n 2p)
    go-edit run.trace "swap=$id" with=9999 >edited.trace
    compared run.data edited.trace out.json
    expect_json out.json '.goroutines | .only_hardware == 1 and .only_software == 1 and .percent_different > 5'
    expect_json out.json "[.goroutine_differences[:2][] | [.difference, .hardware.goroutine, .software.goroutine]] ==
        [[\"only_hardware\", $id, null], [\"only_software\", null, 9999]]"
    # A recording that starts late may just have missed it.
    compared late.data run.trace out.json
    expect_json out.json '.goroutines | .matched > 8 and .percent_different == 0'
}

test_other_start_function() {
    recorded marked recent pool
    go-edit run.trace "swap=$(ids_of main. | sed -n 2p)" "with=$(ids_of runtime.traceStartReadCPU)" >edited.trace
    compared run.data edited.trace out.json
    expect_json out.json '.goroutines | .other_start == 2 and .only_hardware == 0'
    expect_json out.json '.goroutine_differences[0] | .difference == "start" and .hardware.start != .software.start'
    expect_exit 3 backtrail compare run.data edited.trace
    expect_match stdout 'the start functions differ'
}

# Under another name, the model misses where os/signal.loop enters its system call. That is one event,
# and 300 ms.
test_time_in_the_wrong_state() {
    workloads recent amd64
    LC_ALL=C sed 's/runtime\.entersyscallblock/runtime.entersyscallblack/g' "$WORKLOADS" >blind
    chmod +x blind
    # It keeps its build ID, so the script's cache of code would give back the true names.
    export PERF_BUILDID_DIR=$PWD/debug
    backtrail mark blind -o blind.marked 2>/dev/null
    local program
    for program in blind.marked blind; do
        expect_exit 0 timeout 300 backtrail record --source=emulate --no-mark -o run.data -- ./$program -trace run.trace handoff 300
        expect_exit 3 backtrail compare run.data run.trace --json --tolerance 10
        expect_json stdout '.state_times.misplaced > 250e6 and .percent_different == .state_times.percent_different'
        expect_json stdout '.goroutine_differences[0] | .difference == "times" and .hardware.running > 290e6 and .software.syscall > 290e6'
    done
    expect_exit 3 backtrail compare run.data run.trace
    expect_match stdout 'the times differ, by'
}

test_merge_takes_start_functions() {
    recorded plain recent tasks
    LC_ALL=C sed 's/main\.lookUp/main.lookIn/g' run.trace >renamed.trace
    expect_exit 0 backtrail report run.data --go-trace renamed.trace --json --limit 0
    expect_json stdout '[.goroutines[].start] | any(. == "main.lookIn") and all(. != "main.lookUp") and any(. == "runtime.main")'
}

test_other_clock_and_thread_ids() {
    recorded plain early pipeline
    go-edit run.trace shift=12345 drift=200 tids=0x15555 >moved.trace
    local recording
    for recording in run late coarse; do
        compared $recording.data moved.trace out.json
        expect_json out.json '.clock.fitted and (.threads.same_ids | not) and .clock.offset < -12345e9'
        expect_json out.json '.matched > 1000 and .only_software <= .matched * 0.02'
    done
}

test_rough_time() {
    recorded marked recent pool
    compared coarse.data run.trace out.json
    expect_close_match out.json 2000
    expect_json out.json '.identity.agreed >= .identity.compared * 0.995'
}

test_gaps_count_apart() {
    recorded marked recent pool
    compared run.data run.trace whole.json
    compared gaps.data run.trace out.json
    expect_json out.json '.goroutines.percent_different == 0 and .state_times.percent_different < 5'
    expect_json out.json '.identity.agreed >= .identity.compared * 0.99'
    expect_json out.json '.unseen > 10 and .unseen < .matched / 2 and .only_software < .unseen / 2'
    expect_json out.json ".matched + .only_software + .unseen == $(jq '.matched + .only_software' whole.json)"
}

# The runtime calls one function of its tracer for each event that it writes.
test_tracer_cost() {
    recorded plain recent tasks
    compared run.data run.trace out.json
    expect_json out.json '.tracer_cost.kinds.GoEnd.calls == (.kinds.exit | .matched + .only_software)'
    expect_json out.json '.tracer_cost.kinds | .UserLog.calls == 100 and .UserRegion.calls == 600'
    expect_json out.json '.tracer_cost | .time > 0 and .instructions > .calls * 20 and .instructions < .recorded_instructions'
    expect_json out.json '.tracer_cost.kinds.GoPark | .instructions / .calls | . > 100 and . < 5000'
}

# kinds_in RECORDING: our changes of state, each with its reason, as Go's reader names them.
kinds_in() {
    backtrail export "$1" -o ours.trace 2>/dev/null
    go_trace_parse recent ours.trace | sed -n 's/.* GoID=[0-9]* \(.*->.*\)/\1/p'
}

test_same_events_with_the_tracer_off() {
    recorded plain early pipeline
    workloads early amd64
    expect_exit 0 timeout 300 backtrail record --source=emulate --no-mark -o off.data -- "$WORKLOADS" pipeline
    expect_exit 0 backtrail report off.data --json --limit 0
    expect_json stdout 'all(.functions[]; .name | startswith("runtime.traceLocker.Go") | not)'
    kinds_in run.data >on
    kinds_in off.data >off
    local kind
    for kind in 'NotExist->Runnable' 'Running->NotExist' 'Running->Syscall' 'Waiting->Runnable' \
        'Runnable->Running' 'Waiting Reason="chan send"' 'Waiting Reason="chan receive"'; do
        expect_match on "$kind"
        expect_match off "$kind"
    done
    # Each value that passes an unbuffered channel blocks one of its two ends.
    local on off
    on=$(grep -c 'Reason="chan' on) off=$(grep -c 'Reason="chan' off)
    ((off > 500 && on - off < 30 && off - on < 30)) || fail "$on blocks with the tracer, $off without"
}

test_side_by_side() {
    recorded marked recent pool
    go-edit run.trace reason=100 >edited.trace
    compared run.data edited.trace out.json -o both.pftrace
    perfetto_sql both.pftrace "select count(*) from process where name like 'Go%software tracer'" \
        "select count(*) from slice where name = 'difference: reason'" \
        "select count(*) from stats where severity = 'error' and value > 0" | grep -E '^[0-9]+$' >counts
    expect_equal "$(xargs <counts)" '1 1 0'
    expect_exit 1 backtrail compare run.data edited.trace -o absent/both.json
}

# Flow alone can only guess which of these goroutines runs.
test_the_index_changes_no_answer() {
    recorded plain recent tasks
    export BACKTRAIL_INDEX_FROM=0 BACKTRAIL_INDEX_DIR=$PWD/index
    local question run
    for question in compare report 'report --task request'; do
        for run in cold warm; do
            # shellcheck disable=SC2086 # a question is several words
            backtrail $question run.data --go-trace run.trace --json >$run 2>&1 || [ $? = 3 ]
        done
        cmp cold warm
    done
    expect_equal "$(find index -type f | wc -l)" 2 "indexes, with the Go trace merged and without"
}

test_merge_takes_real_ids() {
    recorded plain recent tasks
    expect_exit 0 backtrail export run.data --go-trace run.trace -o merged.trace -o merged.json
    local file
    for file in run merged; do
        go_trace_parse recent $file.trace >$file.txt
        grep -E ' (Region|Task)(Begin|End) | Log .*Category="id"' $file.txt | cut -d' ' -f3,4,6- | sort >$file.notes
        grep -F 'Running->Waiting Reason="chan receive"' $file.txt | cut -d' ' -f3 | sort >$file.blocks
    done
    [ "$(wc -l <run.notes)" = 900 ]
    diff run.notes merged.notes
    expect_equal "$(comm -23 run.blocks merged.blocks)" '' 'blocks on other goroutines'
    expect_match merged.json 'heap goal|GOMAXPROCS'
    expect_exit 0 backtrail report run.data --go-trace run.trace --json
    expect_equal "$(jq '.goroutines[] | select(.start == "main.lookUp" and .identity == "exact") | .id' stdout | sort)" \
        "$(ids_of main.lookUp | sort)"
}

test_merge_selects_one_request() {
    recorded plain recent tasks
    expect_exit 0 backtrail calls run.data --go-trace run.trace --task 7
    expect_equal "$(grep -c ' main.lookUp$' stdout)" 1
    expect_exit 0 backtrail export run.data --go-trace run.trace --task 7 --region lookup -o out.json
    expect_equal "$(grep -c '"ph":"B","name":"main.work"' out.json)" 1
    expect_exit 0 backtrail export run.data --go-trace run.trace --task request -o out.json
    expect_match stderr "100 tasks are named 'request'; showing the slowest: task [0-9]+"
    compared run.data run.trace out.json --task 7
    expect_json out.json '.matched >= 3 and .matched < 60'
}

# With a marked binary, the builder can narrow its own totals.
test_merged_report_counts_only_the_chosen_goroutines() {
    recorded marked recent pool
    local id rows='[.functions[] | select(.name | test("^main\\.|chanrecv$")) |
        select(.name | contains("wrap") | not) | [.name, .calls, .total]] | sort'
    id=$(ids_of main. | sed -n 2p)
    backtrail report run.data --goroutine "$id" --json | jq "$rows" >wanted
    expect_json wanted 'length > 1'
    backtrail report run.data --goroutine "$id" --go-trace run.trace --json | jq "$rows" | diff - wanted
    recorded plain recent tasks
    expect_exit 0 backtrail report run.data --go-trace run.trace --task 7 --json
    expect_json stdout '.functions[] | select(.name == "main.lookUp") | .calls == 1 and .self < .total'
}

test_wrong_usage() {
    recorded plain recent tasks
    expect_exit 2 backtrail compare
    expect_exit 2 backtrail compare run.data run.trace --tolerance much
    expect_exit 2 backtrail compare run.data run.trace -o out.pprof
    expect_exit 1 backtrail compare run.data run.data
    expect_match stderr 'run.data is not a Go execution trace'
    expect_exit 1 backtrail compare run.trace run.trace
    expect_match stderr 'holds no branch trace'
    expect_exit 1 backtrail compare run.data absent.trace
    expect_match stderr 'absent.trace'
}

run_tests
