# shellcheck shell=bash
# record --probe and the GDB script, through a real OpenOCD, against tests/lib/chip_model.py.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board.sh
. "$ROOT/tests/lib/board.sh"

# plug_in SINK [OPTION...]: sets PROBE and OPENOCD, and leaves the whole run in whole.pack.
plug_in() {
    need openocd python3
    example_firmware
    record_board whole.pack --protocol "$([ "$1" = mtb ] && echo mtb || echo etm)"
    unpack_trace whole.pack whole.bin
    arm-none-eabi-objcopy -O binary firmware.elf flash.bin
    : >chip.log
    python3 "$ROOT/tests/lib/chip_model.py" flash.bin whole.bin "$@" >port &
    trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT
    wait_for_line port '^[0-9]'
    openocd -c "adapter driver remote_bitbang; remote_bitbang host 127.0.0.1; remote_bitbang port $(cat port)
        transport select jtag; jtag newtap chip cpu -irlen 4; dap create chip.dap -chain-position chip.cpu
        target create chip.cpu cortex_m -dap chip.dap; cortex_m reset_config sysresetreq
        gdb_port 0; telnet_port disabled; tcl_port disabled" >>openocd.log 2>&1 &
    OPENOCD=$!
    wait_for_line openocd.log 'Listening on port .* gdb'
    PROBE=127.0.0.1:$(sed -n 's/.*Listening on port \([0-9]*\) for gdb.*/\1/p' openocd.log)
}

# probe STATUS OPTION...: returns once OpenOCD has done all that it was asked.
probe() {
    : >openocd.log
    expect_exit "$1" backtrail record --probe "$PROBE" --image firmware.elf -o run.pack "${@:2}"
    ! grep -qa "accepting 'gdb'" openocd.log || wait_for_line openocd.log "dropped 'gdb'"
}

# expect_ending INPUT...: it holds the last instructions of the run, and its fault.
expect_ending() {
    expect_equal "$(backtrail dump --ips "$@" | tail -n 500 | cksum)" "$(backtrail dump --ips whole.pack | tail -n 500 | cksum)"
    backtrail report --json "$@" >report.json
    expect_json report.json '(.gaps | add) == 0 and any(.interrupts[]; .name == "HardFault")'
}

expect_fault() {
    expect_match stderr 'the core faulted: UsageFault: division by zero'
    rm firmware.elf
    expect_ending run.pack
    expect_json report.json '.fault | test("division by zero")'
    expect_equal "$(cat chip.log)" resumed "what was done to the board"
    expect_equal "$(stat -c %a run.pack)" 600
}

test_an_etf() {
    plug_in etf
    probe 0
    expect_fault
}

test_an_etb() {
    plug_in etb
    probe 0
    expect_fault
}

test_an_etr_takes_only_the_ram_that_it_is_given() {
    plug_in etr
    probe 1
    expect_match stderr "ETR writes to RAM, and none is set aside"
    : >chip.log
    probe 0 --trace-buffer 0x20008000,4K
    expect_fault
}

test_an_mtb() {
    plug_in mtb
    probe 1 --trace-buffer 0x20008100,4K
    expect_match stderr 'align it to its size'
    probe 1 --trace-buffer 0x30008000,4K
    expect_match stderr 'the MTB cannot reach'
    : >chip.log
    probe 0 --trace-buffer 0x20008000,4K
    expect_fault
}

test_an_empty_buffer_and_the_table_of_chips() {
    plug_in etf gated
    echo earlier >run.pack
    probe 1
    expect_match stderr 'the trace buffer is empty'
    expect_equal "$(cat run.pack)" earlier
    probe 1 --chip stm32h743
    expect_match stderr 'already in \[HardFault\].*'
    expect_no_match chip.log reset
    probe 0 --chip STM32H743 --reset
    expect_match chip.log reset
    expect_ending run.pack
}

test_a_chip_of_the_user() {
    plug_in etf gated
    export XDG_CONFIG_HOME=$PWD
    probe 1 --chip mine
    expect_match stderr "not in the table, which has: stm32h7"
    mkdir backtrail
    printf '\xef\xbb\xbf[Mine]\r\nset = 0x5c001004, 0x100000 ; the clock\r\nwrite = 0x5c001003 1\r\n' >backtrail/chips.ini
    probe 1 --chip mine
    expect_match stderr "chips.ini:3: cannot read"
    sed -i 3d backtrail/chips.ini
    probe 0 --chip mine
    expect_fault
}

test_the_wrong_firmware() {
    plug_in etf
    example_firmware -O2
    probe 1
    expect_match stderr 'the board does not hold firmware.elf: its code differs at 0x'
    expect_no_match chip.log 'reset|programmed'
    [ ! -e run.pack ] || fail "it left a file"
}

test_a_trigger_a_duration_and_ctrl_c() {
    plug_in etf healthy
    probe 0 --trigger empty_window
    expect_match stderr 'the core reached empty_window'
    probe 0 --duration 0.2
    expect_match stderr 'the time is up'
    backtrail record --probe "$PROBE" --image firmware.elf -o run.pack 2>log &
    wait_for_line log 'stop with Ctrl-C'
    kill -TERM $!
    wait $!
    expect_match log interrupted
    expect_ending run.pack
}

# interfere SIGNAL: sends it to OpenOCD while the core runs.
interfere() {
    local status=0
    plug_in etf healthy
    backtrail record --probe "$PROBE" --image firmware.elf -o run.pack --duration 2 2>log &
    wait_for_line log 'stop with Ctrl-C'
    kill "-$1" $OPENOCD
    wait $! || status=$?
    expect_equal $status 1
}

test_a_server_that_hangs_up() {
    interfere KILL
    expect_match log "$PROBE hung up"
    probe 1
    expect_match stderr "cannot connect to $PROBE"
}

test_a_server_that_stalls() {
    interfere STOP
    expect_match log "$PROBE did not answer within 10 seconds"
}

# run_script SETTING...
run_script() {
    need gdb-multiarch
    # shellcheck disable=SC2016 # these are GDB's variables
    gdb-multiarch -nx -batch firmware.elf -ex "target extended-remote $PROBE" \
        -ex 'set $sink = 0xe0045000' -ex 'set $funnel = 0xe0044000' "$@" -ex 'set language rust' \
        -ex "source $ROOT/docs/coresight.gdb" -ex trace-arm -ex continue -ex trace-save >log 2>&1
    expect_no_match log 'stuck|rror'
}

test_the_gdb_script() {
    plug_in etr
    # shellcheck disable=SC2016
    run_script -ex 'set $etr_buffer = 0x20008000' -ex 'set $etr_size = 4096'
    expect_ending trace.bin --etm etm.ini --write-pointer "$(cat write-pointer.txt)" --image firmware.elf
}

test_the_gdb_script_with_an_empty_buffer() {
    plug_in etb gated
    run_script
    expect_match log 'The trace buffer is empty'
}

run_tests
