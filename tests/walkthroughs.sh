#!/bin/bash
# Runs the commands of docs/walkthroughs.md as they stand on the page.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/cortex_m.sh
. "$(dirname "$0")/lib/cortex_m.sh"

# walk_through HEADING: runs that section's sh blocks, with their output in the file stdout.
walk_through() {
    awk -v heading="## $1" '/^## / { is_wanted = $0 == heading }
        /^```/ { is_command = $0 == "```sh"; next }
        is_wanted && is_command' "$ROOT/docs/walkthroughs.md" >commands
    expect_match commands '^backtrail '
    expect_exit 0 bash -e commands
}

# expect_slice FILE NAME
expect_slice() {
    perfetto_sql "$1" "select distinct name from slice" >names
    grep -qF -- "$2" names || fail "Perfetto finds no slice named $2 in $1"
}

test_slow_go_request() {
    need go qemu-x86_64
    cp -r --no-preserve=mode "$ROOT/examples" "$ROOT/go.mod" .
    GOMAXPROCS=4 walk_through 'A slow Go request'
    expect_match stdout '^main\.\(\*ledger\)\.enter: 24 calls'
    expect_match stdout 'G[0-9]+ main\.clerk \[exact\]'
    expect_match stdout ' main\.\(\*ledger\)\.audit$'
    expect_match stdout ' main\.checkStock'
    expect_slice audit.pftrace 'main.(*ledger).audit'
}

test_firmware_crash() {
    firmware <<'END'
function main
        bl start_clocks
at_main_poll:
        bl poll_sensor
        b at_main_poll
function start_clocks
        bx lr
function poll_sensor
        push {lr}
        bl read_register
        pop {pc}
function read_register
        movs r0, #1
at_load:
        ldr r0, [r0]
        bx lr
function HardFault_Handler
        b HardFault_Handler
END
    {
        sync_at main
        taken
        jump_to at_main_poll
        taken
        taken
        exception HardFault at_load HardFault_Handler
        taken
    } >trace.bin
    snapshot
    walk_through 'A firmware crash'
    expect_match stdout '#[0-9] +read_register'
    expect_match stdout '#[0-9] +poll_sensor'
    expect_match stdout 'movs +r0, #1'
    expect_slice crash.pftrace '[HardFault]'
}

test_firmware_commands_on_a_real_dump() {
    need_corpus
    ln -s "$CORPUS"/coresight/r5-threadx/{etm.ini,firmware.elf} .
    ln -s "$CORPUS/coresight/r5-threadx/etb.bin" trace.bin
    walk_through 'A firmware crash'
    expect_match stdout '#1 +tm_receiver_thread_entry +message_isr_test.c:137'
    expect_slice crash.pftrace tm_receiver_thread_entry
}

test_perf_data_from_another_machine() {
    need gcc qemu-x86_64
    mkdir elsewhere
    gcc -O0 -o elsewhere/server "$ROOT/tests/programs/counted/counted.c"
    PERF_BUILDID_DIR=$PWD/elsewhere/debug backtrail record --source=emulate -- elsewhere/server 5
    mv elsewhere/server .
    rm -r elsewhere
    expect_exit 3 backtrail report --strict
    walk_through 'A perf.data from another machine'
    expect_match stdout 'missing +.*/elsewhere/server'
    expect_match stdout ' 0  gaps'
    expect_match run.folded 'main;handle;parse'
    rm server perf.data
    expect_exit 0 backtrail report run.tar.zst --strict
}

run_tests
