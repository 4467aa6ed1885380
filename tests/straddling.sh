#!/bin/bash
# Code that is cut in two, at any byte, decodes as it does whole.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/cortex_m.sh
. "$ROOT/tests/lib/cortex_m.sh"

# expect_any_cut FILE ADDRESS INPUT...: the instructions must be those in the file "whole".
expect_any_cut() {
    local file=$1 address=$2 cut decoder
    for ((cut = 1; cut < $(wc -c <"$file"); cut++)); do
        head -c $cut "$file" >first.bin
        tail -c +$((cut + 1)) "$file" >second.bin
        for decoder in auto reference; do
            expect_exit 0 backtrail dump --ips --strict "${@:3}" --decoder $decoder \
                --image "first.bin@$address" --image "second.bin@$((address + cut))"
            expect_equal "$(xargs <stdout)" "$(<whole)" "cut at $cut, with $decoder"
        done
    done
}

# 1000 mov eax, 1   1005 call 100c   100a jmp rax   100c ret
x86_case() {
    bytes 0xb8 1 0 0 0 0xe8 2 0 0 0 0xff 0xe0 0xc3 >code.bin
    {
        bytes 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x23
        bytes 0x51 0 0x10 0 0 6 1 # TIP.PGE, a compressed return and TIP.PGD
    } >trace.pt
}

test_x86() {
    x86_case
    echo 1000 1005 100c 100a >whole
    expect_any_cut code.bin 0x1000 trace.pt
}

test_an_instruction_that_lacks_its_end_is_missing_code() {
    x86_case
    head -c 7 code.bin >first.bin
    expect_exit 0 backtrail report --json trace.pt --image first.bin@0x1000
    expect_json stdout '.instructions == 1 and .gaps.no_code == 1 and .gaps.mismatch == 0'
}

test_thumb() {
    firmware <<'EOF'
function main
        movw r0, #1
        bl work
at_back:
        b main
function work
        bx lr
EOF
    {
        sync_at main
        taken
        jump_to at_back
        taken
    } >trace.bin
    echo 8000000 8000004 800000a 8000008 >whole
    expect_any_cut firmware.bin 0x8000000 trace.bin --core cortex-m7
}

run_tests
