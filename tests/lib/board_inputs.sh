# shellcheck shell=bash
# One small Cortex-M trace, for tests of the forms that an input can have.

# shellcheck source=tests/lib/cortex_m.sh
. "$ROOT/tests/lib/cortex_m.sh"

# Leaves trace.bin with no frames, etb.bin with them, and a snapshot: 40 passes of 6 instructions.
make_inputs() {
    if [ ! -f "$FIXTURES/etb.bin" ]; then
        plain_firmware
        for _ in 1 2 3 4; do
            sync_at main
            for _ in {1..10}; do
                taken
                jump_to at_after_work
                taken
            done
        done >trace.bin
        # ITM, which has a sync of its own.
        bytes 0 0 0 0 0 0x80 1 79 1 110 0x17 0x10 2 0 8 >itm.bin
        frames itm.bin 1 trace.bin 0x10 itm.bin 1 >etb.bin
        snapshot
        cp ./* "$FIXTURES"
    fi
    cp "$FIXTURES"/* .
}

# expect_whole ARGUMENT...: the input gives all the instructions.
expect_whole() {
    backtrail report --json "$@" >report.json 2>stderr || fail "$*: $(cat stderr)"
    expect_equal "$(jq -c '[.instructions, .calls, (.gaps | add)]' report.json)" '[240,40,0]' "$*"
}

expect_whole_dump() {
    expect_whole "$@" --image firmware.elf --core cortex-m7
}
