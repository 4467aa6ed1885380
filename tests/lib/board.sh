# shellcheck shell=bash
# For tests on the example firmware, under QEMU. Source it after test.sh.

# example_firmware [CFLAGS]: builds firmware.elf.
example_firmware() {
    need arm-none-eabi-gcc qemu-system-arm jq
    make -s -f "$ROOT/examples/firmware/Makefile" VPATH="$ROOT/examples/firmware" -B ${1:+CFLAGS="$1"}
}

# record_board OUTPUT [OPTION...]: also writes truth.txt.
record_board() {
    expect_exit 0 backtrail record --source=emulate --board mps2-an385 \
        --emulate truth=truth.txt,task-pointer=current_task -o "$@" -- firmware.elf
}

# unpack_trace PACK OUTPUT
unpack_trace() {
    need zstd
    tar -xOf "$1" recording/data >"$2"
}

# debug INPUT COMMAND...: runs GDB on a replay, with its output in gdb.log.
debug() {
    need gdb-multiarch
    local commands=(-ex "target remote | backtrail replay --stdio $1") command
    for command in "${@:2}"; do
        commands+=(-ex "$command")
    done
    gdb-multiarch -nx -batch -iex 'set debuginfod enabled off' -iex 'set print frame-arguments none' \
        -x "$ROOT/tests/lib/board_truth.py" "${commands[@]}" >gdb.log 2>&1 || true
}

# The entries of each exception in truth.txt, by its number.
true_interrupts() {
    awk '$2 == "enter" || $2 == "chain" { n[$5]++ } END { for (i in n) print i, n[i] }' truth.txt | sort -n
}

reported_interrupts() {
    backtrail report --json "$@" | jq -r '.interrupts[] | "\({HardFault: 3, SVC: 11, PendSV: 14, SysTick: 15}[.name]
        // (.name[4:] | tonumber + 16)) \(.count)"' | sort -n
}
