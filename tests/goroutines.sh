#!/bin/bash
# The goroutine model, judged by the emulator's truth and by Go's trace readers. It is the short form
# of tests/bench/accuracy, on workloads whose figures do not hang on the machine's load.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"
# shellcheck source=tests/lib/goroutines.sh
. "$ROOT/tests/lib/goroutines.sh"

test_stacks_follow_goroutines_across_threads() {
    workloads recent amd64
    local name
    for name in pingpong pipeline pool http1; do
        run_program '' "$WORKLOADS" $name
        expect_scores perf.data stacks=99 certain_links=99.5
        [[ $name != pi* ]] || expect_scores perf.data labelled_certain=95
        expect_valid_go_trace perf.data
    done
    expect_match parsed 'Reason="network"'
    expect_match parsed 'Running->Syscall'
}

test_marked_ids_and_wakers_are_exact() {
    workloads recent amd64
    mark_workloads
    local name
    for name in http1 locked goexit mutex; do
        run_program also=late.data,start=50 "$WORKLOADS" $name
        expect_scores perf.data ids=100 stacks=99.9 wakers=99.9
        expect_scores late.data ids=100 frames=99
        expect_valid_go_trace late.data
    done
    expect_exit 0 backtrail report --json perf.data
    expect_json stdout '[.goroutines[].identity] | unique == ["exact"]'
    expect_json stdout '[.functions[].name | select(test("\\+0x"))] == []'
}

# The program writes ids of up to 64 bits into its own goroutines, and prints them.
test_large_ids_are_exact() {
    go_build recent tests/programs/introspect original
    backtrail mark original -o copy 2>/dev/null
    run_program '' ./copy ids "$(go-tables original g.goid)"
    mv stdout ids
    expect_equal "$(wc -l <ids)" 12
    expect_exit 0 backtrail report --json
    local id
    while read -r id; do
        expect_match stdout "\"id\": $id,.*\"identity\": \"exact\""
    done <ids
}

test_rough_time_is_repaired_by_cause() {
    workloads recent amd64
    run_program also=coarse.data,coarse=1000 "$WORKLOADS" pipeline
    expect_scores coarse.data stacks=95
    expect_valid_go_trace coarse.data
}

test_marked_is_exact_in_rough_time() {
    workloads recent amd64
    mark_workloads
    local name
    for name in panic mutex pool; do
        run_program also=coarse.data,coarse=1000 "$WORKLOADS" $name
        expect_scores coarse.data ids=100 stacks=99.9 wakers=99.9
    done
    expect_valid_go_trace coarse.data
}

# Switches whose ids fall in a gap are inferred, among others that are spelled.
test_marked_survives_dense_gaps() {
    workloads recent amd64
    mark_workloads
    run_program overflow=300,timing=tsc,also=other.data,overflow=1000 "$WORKLOADS" http4
    expect_valid_go_trace perf.data
    expect_valid_go_trace other.data
}

test_marking_of_format_1_is_still_read() {
    local architecture
    for architecture in amd64 arm64; do
        workloads recent $architecture
        mark_workloads_without_counts
        run_program '' "$WORKLOADS" pool 50
        expect_scores perf.data ids=100 stacks=99.9 wakers=99.9
    done
}

test_panics_faults_and_coroutines() {
    workloads recent amd64
    mark_workloads
    local name
    for name in fault pull2; do
        run_program '' "$WORKLOADS" $name
        expect_scores perf.data ids=100 stacks=99.9
        expect_valid_go_trace perf.data
    done
    # A coroutine is born blocked, so it is woken once for each of its 150 values, and once to end.
    local id
    id=$(backtrail report --json | jq 'first(.goroutines[] | select(.start == "runtime.corostart")).id')
    expect_equal "$(grep -c "GoID=$id Waiting->Runnable" parsed)" 151 wakes
}

# The workload yields up to 220 calls deep.
test_a_go_trace_keeps_the_innermost_128_frames() {
    workloads recent amd64
    run_program '' "$WORKLOADS" recursion 10
    expect_valid_go_trace perf.data
    expect_equal "$(awk '/ @ 0x/ { if (++depth > most) most = depth } /^[A-Z]|^$/ { depth = 0 } END { print most }' parsed)" 128
    expect_match parsed 'runtime\.Gosched'
}

test_gc_has_cycles_and_pauses() {
    workloads recent amd64
    mark_workloads
    GODEBUG=gctrace=1 run_program '' "$WORKLOADS" gc 10
    local cycles
    cycles=$(grep -c '^gc [0-9]' stderr)
    expect_scores perf.data ids=100 stacks=99.9
    expect_valid_go_trace perf.data
    # A cycle can be under way, or done but not yet printed, when the program exits.
    local ours
    ours=$(grep -c 'RangeBegin.*GC concurrent mark phase' parsed)
    ((cycles > 0 && ours >= cycles && ours <= cycles + 1)) || fail "$ours cycles, and the runtime says $cycles"
    expect_match parsed 'stop-the-world \(GC mark termination\)'
}

# RELEASES='1.18 system 1.22 1.23 1.24 1.25 1.26' tries them all.
on_both_machines() {
    local release architecture
    for release in ${RELEASES:-recent}; do
        for architecture in amd64 arm64; do
            echo "Go $release on $architecture"
            workloads "$release" $architecture
            "$1"
        done
    done
    workloads 1.18 amd64
    "$1"
}

expect_no_phantoms() {
    run_program '' "$WORKLOADS" starts 4
    expect_exit 0 backtrail report --json --limit 0
    expect_starts main.{consume,produce,pass,starts.func1,starts.func2}=4 main.left=8 main.right=12 main.idle=0
}

test_each_go_statement_makes_one_goroutine() {
    on_both_machines expect_no_phantoms
}

expect_blocked_syscall() {
    run_program '' "$WORKLOADS" handoff 200
    expect_exit 0 backtrail report --json --limit 0
    expect_json stdout '.goroutines[] | select(.start == "os/signal.loop") | .syscall > 190e6 and .running < .syscall / 2'
}

test_a_system_call_that_hands_off_its_p_lasts() {
    on_both_machines expect_blocked_syscall
    mark_workloads
    expect_blocked_syscall
}

expect_stack_growth() {
    run_program '' "$WORKLOADS" growth 9
    expect_exit 0 backtrail calls --around main.growth.func1
    awk 'column && substr($0, column, 1) != " " { exit }
         column { print substr($0, column + 2) }
         / main.bigFrame/ { column = index($0, "main.bigFrame") }' stdout >below
    expect_match below '^\[stack growth\]$'
    expect_exit 0 backtrail report --json --function main.growth.func1
    expect_json stdout '.self_times[] | select(.name == "[stack growth]") | .slowest | .calls >= 1 and .time > 0'
}

test_stack_growth_has_its_own_row() {
    on_both_machines expect_stack_growth
}

test_every_release() {
    local release
    for release in $(go_releases 1.18 system 1.22 1.23 1.24 1.25); do
        workloads "$release" amd64
        run_program '' "$WORKLOADS" pipeline 50
        expect_scores perf.data stacks=99 labelled_certain=95
    done
}

# A missing one would only show as worse guesses.
test_every_release_has_every_site() {
    local release architecture site
    for release in $(go_releases 1.18 system 1.22 1.23 1.24 1.25 recent); do
        for architecture in amd64 arm64; do
            GOARCH=$architecture go_build "$release" tests/programs/introspect program
            go-sites program >sites
            for site in gogo {put,get}-{next,ring,global,assist} steal-{next,ring,copy} \
                wake-to-{run,batch} batch-to-global put-batch; do
                grep -qx "$site" sites || fail "Go $release on $architecture lacks $site"
            done
            [[ $release != 1.2* ]] || expect_match sites '^unwind$'
            rm -f copy
            backtrail mark program -o copy 2>/dev/null
            expect_equal "$(go-sites copy | grep -c count-stop)" 1 "Go $release on $architecture"
        done
    done
}

test_cgo_in_a_stripped_pie() {
    CGO_ENABLED=1 go_build recent tests/programs/cgocalls program -buildmode=pie -ldflags='-s -w'
    run_program '' ./program all 40
    expect_scores perf.data stacks=99
    expect_valid_go_trace perf.data
    expect_exit 0 backtrail report --json perf.data
    expect_json stdout 'any(.goroutines[]; .start == "runtime.cgocallback")'
}

test_arm64() {
    workloads recent arm64
    run_program '' "$WORKLOADS" pipeline 50
    expect_scores perf.data stacks=99 labelled_certain=95
    mark_workloads
    run_program '' "$WORKLOADS" pool 50
    expect_scores perf.data ids=100 stacks=99.9 wakers=99.9
    expect_valid_go_trace perf.data
}

# Its asyncPreempt leaves by a jump.
test_arm64_before_go_1_25() {
    workloads 1.24 arm64
    run_program also=late.data,start=40 "$WORKLOADS" preempt
    expect_scores perf.data stacks=99
    expect_scores late.data frames=98
}

test_holes_still_give_a_valid_trace() {
    workloads recent amd64
    local settings=overflow=20000,also=lost.data,lose=100000 program
    for program in "$WORKLOADS" "$(mark_workloads && echo "$WORKLOADS")"; do
        run_program $settings "$program" pool
        expect_valid_go_trace perf.data
        expect_match stderr 'overflowed'
        expect_valid_go_trace lost.data
        expect_match stderr 'lost'
    done
}

test_guesses_are_labelled_and_marking_is_suggested() {
    workloads recent amd64
    run_program '' "$WORKLOADS" sleepers
    expect_exit 0 backtrail report --json perf.data
    expect_json stdout 'any(.goroutines[]; .identity == "guessed") and all(.goroutines[]; .identity != "exact")'
    expect_match stderr 'backtrail mark'
}

test_scheduler_frames_are_hidden_unless_asked_for() {
    workloads recent amd64
    run_program '' "$WORKLOADS" pingpong 20
    backtrail export perf.data -o hidden.json 2>/dev/null
    backtrail export perf.data --show-runtime -o shown.json 2>/dev/null
    expect_match hidden.json '"runtime.chansend"'
    expect_no_match hidden.json '"runtime\.(findRunnable|mcall)"|"ph":"B"[^}]*gowrap'
    expect_match shown.json '"runtime.findRunnable"'
    expect_match shown.json '"runtime.mcall"'
}

test_output_does_not_follow_the_thread_count() {
    workloads recent amd64
    run_program coarse=1000 "$WORKLOADS" http4 20
    local jobs
    for jobs in 1 2 5; do
        backtrail export perf.data -j $jobs --max-slices 20000 -o out.json -o out.trace 2>/dev/null
        cat out.json out.trace <(backtrail report --json -j $jobs 2>&1) | sha256sum >>sums
    done
    expect_equal "$(sort -u sums | wc -l)" 1 "different outputs"
}

# These change a name and a version in the binary's own tables; the program runs as before.
test_unknown_runtime_falls_back_to_threads() {
    go_build recent examples/orders orders -ldflags=-s
    LC_ALL=C sed 's/runtime\.park_m/runtime.perk_m/' orders >changed
    chmod +x changed
    expect_exit 0 backtrail record --source=emulate --no-mark -- ./changed
    expect_exit 0 backtrail report --json
    expect_match stderr 'lacks the scheduler functions'
    expect_json stdout '.goroutines == [] and any(.functions[]; .name == "main.takeOrders")'

    LC_ALL=C sed "s/go$GO_RELEASE/go1.99/g" orders >changed
    expect_exit 0 backtrail record --source=emulate --no-mark -- ./changed
    expect_exit 0 backtrail report --json
    expect_match stderr 'built with Go 1.99'
    expect_json stdout 'any(.goroutines[]; .start == "main.takeOrders")'
}

run_tests
