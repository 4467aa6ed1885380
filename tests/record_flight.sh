#!/bin/bash
# The flight recorder and its triggers, with the real kernel.
# shellcheck disable=SC2119 # the file to read is optional
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"

need_breakpoints() {
    need_perf_events
    need_check breakpoints
}

# The first and last time in a file, in microseconds.
time_span() {
    perf script -i "$1" -G -F time | tr -d ' .:' | sed -n '1p;$p' | xargs
}

# The name of the thread that the log says fired the trigger.
firing_thread() {
    local tid
    tid=$(sed -nE 's/.*snapshot: .*thread ([0-9]+).*/\1/p' log | tail -n 1)
    perf script -i "${1:-perf.data}" -G -F comm --tid "$tid" | tail -n 1 | tr -d ' '
}

test_exit_saves_only_the_last_moments() {
    need_perf_events
    sample --snapshot -m 8K -- busy family 150 2>log
    stacks
    expect_match stacks '^child;.*outer;inner$'
    expect_no_match stacks '^worker'
    expect_match log 'snapshot: the program ended'
    expect_match log 'it covers the last [0-9.]+m?s$'
    folded
    expect_match out.folded 'outer;inner'
}

test_crash_saves() {
    need_perf_events
    ulimit -c 0
    expect_exit 134 sample --snapshot -- busy crash 20
    expect_match stderr 'snapshot: a signal killed the program'
    stacks
    expect_match stacks 'outer;inner$'
}

test_signals_save_files_that_stand_alone() {
    need_perf_events
    serve
    start_recorder --snapshot --max-snapshots 0 -z -p "$SERVER"
    let_run "$SERVER" 3
    test ! -e perf.data
    local file first_end start
    for file in perf.data perf.data.2; do
        kill -USR2 "$RECORDER"
        await grep -q "wrote $file " log
        let_run "$SERVER" 3
    done
    kill -INT "$RECORDER"
    wait "$RECORDER"
    expect_equal "$(grep -c 'got SIGUSR2' log) $(grep -c interrupted log)" '2 1'
    first_end=0
    for file in perf.data perf.data.2 perf.data.3; do
        stacks "$file"
        expect_match stacks '^worker;.*outer;inner$'
        start=$(time_span "$file")
        [ "${start% *}" -gt "$first_end" ]
        first_end=${start#* }
    done
}

test_kernel_events_are_in_a_snapshot() {
    need_perf_events
    need_namespaces
    need_check tracepoints
    timeout 60 unshare --mount backtrail record --source=sample -S --sched --syscalls -- busy wake
    perf script -G -F comm,event,trace >events
    expect_match events 'busy +sched:sched_waking: comm=sleeper'
    expect_match events 'sys_exit: NR [0-9]+ = -2$'
}

test_trigger_on_a_thread_that_starts_later() {
    need_breakpoints
    serve
    start_recorder --trigger rare --max-snapshots 2 -p "$SERVER"
    kill -USR1 "$SERVER"
    await grep -q 'wrote perf.data ' log
    expect_equal "$(firing_thread)" latecomer
    kill -USR1 "$SERVER"
    wait "$RECORDER"
    expect_equal "$(firing_thread perf.data.2)" latecomer
    expect_equal "$(grep -o 'thread [0-9]* called rare' log | sort -u | wc -l)" 2 threads
    kill -0 "$SERVER"
}

test_trigger_on_a_very_hot_function() {
    need_breakpoints
    busy hot &
    local hot=$!
    let_run "$hot" 1
    sample --trigger inner --max-snapshots 3 -p "$hot" 2>log
    kill "$hot"
    expect_equal "$(grep -c "thread $hot called inner" log)" 3 snapshots
    stacks perf.data.3
}

test_trigger_on_the_first_call_in_a_pie_and_in_a_library() {
    need_breakpoints
    need cc
    cc -O1 -fPIE -pie -pthread -o program "$ROOT/tests/tools/busy.c"
    sample --trigger main -- ./program spin 1 2>log
    expect_match log 'called main'
    sample --trigger usleep -- ./program slow 2>log
    expect_equal "$(firing_thread)" client
}

test_slow_call_fires_and_quick_ones_do_not() {
    need_breakpoints
    sample --trigger request --slower-than 250ms -- busy slow 2>log
    expect_match log 'request took ([2-9][0-9]{2}ms|[0-9.]+s) on thread'
    expect_equal "$(firing_thread)" client
    sample --trigger request --slower-than 50s -- busy slow 2>log
    expect_match log 'the program ended; the trigger did not fire'
}

test_go_calls_are_paired_by_goroutine() {
    go_build system tests/programs/slowcalls slowcalls -ldflags '-s -w' -buildmode=pie
    need_breakpoints
    export GOMAXPROCS=4
    sample --trigger main.handle --slower-than 590ms -- ./slowcalls slow 2>log
    expect_match log 'main.handle took ([5-9][0-9]{2}ms|[0-9.]+s) on thread'
    stacks
    sample --trigger main.handle --slower-than 50s -- ./slowcalls quick 2>log
    expect_match log 'the trigger did not fire'
}

test_unknown_trigger_stops_before_the_command_runs() {
    need_breakpoints
    expect_exit 1 sample --trigger nner -- busy serve ran
    expect_match stderr "no function 'nner' in the program or its libraries"
    expect_match stderr 'similar names: inner'
    test ! -e ran -a ! -e perf.data
}

test_exec_that_removes_the_trigger_is_reported() {
    need_breakpoints
    sample --trigger usleep -- env busy slow 2>log
    expect_match log 'called exec, which removed the trigger'
    expect_match log 'the trigger did not fire'
}

run_tests
