#!/bin/bash
# What a recording says of how it ended, and two recorders that are given one output.
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"

# expect_in_every_output PATTERN: also once the recording has been packed.
expect_in_every_output() {
    backtrail pack -o run.tar.zst 2>/dev/null
    local input
    for input in perf.data run.tar.zst; do
        backtrail info "$input" --json >info.json
        expect_json info.json '.complete == false'
        backtrail report "$input" >report.txt
        backtrail report "$input" --json >report.json
        backtrail calls "$input" --last 1 >calls.txt 2>&1
        backtrail export "$input" -o out.json -o out.trace
        for output in report.txt report.json calls.txt out.json out.trace; do
            expect_match $output "$1"
        done
    done
}

expect_complete() {
    backtrail info "$1" --json >info.json 2>stderr
    expect_json info.json .complete
    backtrail report "$1" >>stderr 2>&1
    expect_no_match stderr 'killed|unfinished|ends early'
}

has_samples() {
    backtrail info --json | jq -e '.records.SAMPLE > 0' >/dev/null
}

is_settled() {
    cp perf.data copy.data && sleep 0.3 && cmp -s perf.data copy.data
}

test_killed_recorder_is_named_in_every_output() {
    need_perf_events
    serve
    start_recorder -p "$SERVER"
    await has_samples
    # The file now has its feature sections, and looks like a finished one in all but its status.
    kill -STOP "$SERVER"
    await is_settled
    kill -KILL "$RECORDER"
    wait "$RECORDER" || true
    perf script --header-only >header
    expect_match header 'cmdline : backtrail record'
    expect_in_every_output 'its recorder was killed'
    sample -- true
}

test_full_disk_is_named_in_every_output() {
    need_perf_events
    (
        ulimit -f 16
        expect_exit 1 sample -N -- busy spin 150
    )
    stacks perf.data
    expect_match stacks 'outer;inner$'
    expect_in_every_output 'ends early: its file could not be written \(File too large\)'
}

test_full_log_of_the_emulator_is_named_in_every_output() {
    need_namespaces
    need qemu-x86_64 cc
    cc -O1 -pthread -o program "$ROOT/tests/tools/busy.c"
    mkdir small
    # shellcheck disable=SC2016 # for the inner shell
    timeout 60 unshare --mount sh -c 'mount -t tmpfs -o size=4m small small &&
        TMPDIR=$PWD/small backtrail record -N --source=emulate -- ./program spin 300' 2>log
    expect_match log 'the recording ends early'
    expect_in_every_output "ends early: the emulator's log"
}

test_exec_of_a_program_that_may_not_be_recorded_is_named() {
    need_perf_events
    [ "$(id -u)" = 0 ] || skip "only root can give a file to another user"
    install -o 65534 -m 4755 "$(command -v sleep)" privileged
    install -o 65534 -m 4755 "$(command -v id)" id
    [ "$(./id -u)" = 65534 ] || skip "this file system ignores set-user-ID"
    # shellcheck disable=SC2016 # for the inner shell
    sample -- sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; exec ./privileged 1' 2>log
    expect_match log 'warning: the kernel stopped recording when a set-user-ID'
    expect_in_every_output 'ends early: the kernel stopped recording'
}

test_recordings_that_ended_as_asked_are_complete() {
    need_perf_events
    need qemu-x86_64
    sample -o exit.data -- busy family 5
    sample -o duration.data --duration 50ms -- busy serve ready
    sample -o snapshot.data --snapshot -- busy spin 5
    backtrail record -N --source=emulate -o emulated.data -- true
    perf record -q -N -e cpu-clock -o perf.data -- busy spin 5
    # Release 0.1.0 wrote no status.
    cp exit.data older.data
    dd if=/dev/zero of=older.data bs=1 seek=104 count=16 conv=notrunc status=none
    local file
    for file in *.data; do expect_complete "$file"; done
}

test_samples_lost_at_the_very_end_are_counted() {
    need_perf_events
    serve
    start_recorder -m 8K -F 10000 -p "$SERVER"
    kill -STOP "$RECORDER"
    let_run "$SERVER" 5
    kill -KILL "$SERVER"
    wait "$SERVER" || true
    kill -CONT "$RECORDER"
    wait "$RECORDER"
    local lost
    lost=$(perf script -G --show-lost-events 2>/dev/null | awk '/PERF_RECORD_LOST/ { n += $NF } END { print n + 0 }')
    [ "$lost" -gt 100 ]
    expect_match <(tr -d , <log) "ring was full \(records: $lost\)"
}

# expect_second_recorder_to_be_refused OPTION...: those of the first.
expect_second_recorder_to_be_refused() {
    echo precious >perf.data
    rm -f gate started
    mkfifo gate
    # shellcheck disable=SC2016 # the loop is there to be sampled
    backtrail record -N "$@" -- sh -c ': >started; read -r line <gate
        i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done' &
    await test -e started
    local source
    for source in sample emulate; do
        expect_exit 1 backtrail record --source=$source -o "$PWD/./perf.data" -- touch ran
        expect_match stderr 'perf.data: another recorder is using that name'
    done
    test ! -e ran
    sample -N -o other.data -- true
    echo >gate
    wait $!
    expect_equal "$(cat perf.data.old)" precious "the earlier recording after $*"
    expect_complete perf.data
}

test_two_recorders_with_one_output() {
    need_perf_events
    need qemu-x86_64
    expect_second_recorder_to_be_refused --source=sample
    expect_second_recorder_to_be_refused --source=sample --snapshot
    expect_second_recorder_to_be_refused --source=emulate
    expect_second_recorder_to_be_refused --source=emulate -o first.data --emulate also=perf.data
}

test_name_is_held_between_snapshots() {
    need_perf_events
    serve
    start_recorder --snapshot --max-snapshots 2 -p "$SERVER"
    kill -USR2 "$RECORDER"
    await grep -q 'wrote perf.data ' log
    expect_exit 1 sample -- true
    sample -o /dev/null -- backtrail record --source=sample -o /dev/null -- true
}

run_tests
