#!/bin/bash
# Firmware and dumps that were saved as text, and text that is neither.
# shellcheck disable=SC2016 # the dollars in single quotes are GDB's and sed's
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board_inputs.sh
. "$ROOT/tests/lib/board_inputs.sh"

test_hex_words() {
    make_inputs
    od -An -v -tx4 -w4 etb.bin | sed 's/ /0x/' >plain
    od -An -v -tx4 -w4 etb.bin | sed -E 's/ 0*(.)/$1 = 0x\1/' >printed
    od -Ax -v -tx4 etb.bin | sed -E '$d; s/ / 0x/g; s/^[0-9a-f]*/0x& <buffer+0>:/' >gdb
    od -Ax -v -tx4 etb.bin | sed -E '$d; s/^[0-9a-f]*/& =/; s/.*/\U&\r/; 1i J-Link>mem32 0 99' >jlink
    od -An -v -tx1 etb.bin | tr -d '\n' | tr ' ' , >listed
    printf '1651 1 0 0 100\n' | cat - plain >composer
    iconv -t UTF-16LE <(printf '\xef\xbb\xbf' | cat - plain) -f UTF-8 >powershell
    local file
    for file in plain printed gdb jlink listed composer powershell; do
        expect_whole_dump $file
        expect_no_match stderr skipped
    done
    sed '9i Cannot access memory' plain >interrupted
    expect_whole_dump interrupted
    expect_match stderr 'interrupted:9: skipped a line'
}

# Leaves memory.bin: the trace, after bytes whose text looks like words, addresses and comments, and
# after lines that repeat. Its last line is short.
make_memory() {
    make_inputs
    {
        printf '%s' '12345678 abcd ef' '#a: 12 = 34; |ab' '   ab   12345678'
        head -c 104 /dev/zero
        cat trace.bin
    } >memory.bin
}

# expect_memory FILE: it reads as memory.bin, to the byte.
expect_memory() {
    expect_whole_dump "$1"
    expect_no_match stderr "$1:"
    backtrail info --json "$1" --core cortex-m7 --image firmware.elf >info.json 2>stderr
    expect_json info.json ".trace_units[0].bytes == $(wc -c <memory.bin)"
}

test_columns() {
    need xxd hexdump
    make_memory
    local tool
    for tool in xxd 'xxd -g1' 'xxd -g4' 'xxd -e' 'xxd -u -c 32' 'xxd -p' hexdump 'hexdump -C' \
        'od -x' 'od -Ax -tx4z' 'od -Ad -tx1'; do
        $tool memory.bin >"${tool// /}"
        expect_memory "${tool// /}"
    done
    grep -qx '\*' hexdump-C
    # Debuggers' layouts, made from those.
    xxd -e -o 0x20040000 memory.bin >u-boot
    sed -E 's/^/0x/; s/^(.{47})  (.*)/\U\1\E   |\2|/' u-boot >nrfjprog
    xxd -u -g1 memory.bin | sed -E 's/^(.{8}):(.{24})/\1 =\2 /; 1i J-Link>mem 0 220' >jlink
    paste -d'\0' <(cut -c-45 u-boot | sed 's/:/: /') <(xxd -g4 memory.bin | cut -c48- | sed 's/.*/    |&|/') >pyocd
    od -An -v -tx4 -w4 memory.bin | sed 's/^/0x5c014010:/' >one-register
    for tool in u-boot nrfjprog jlink pyocd one-register; do
        expect_memory $tool
    done
}

test_line_ends_and_encodings() {
    need xxd
    make_memory
    od -An -v -tx4 memory.bin | sed '1i # ETB' >words
    xxd memory.bin >columns
    arm-none-eabi-objcopy -I binary -O ihex --change-addresses 0x2004ff80 memory.bin intel
    arm-none-eabi-objcopy -I binary -O srec memory.bin motorola
    local file
    for file in words columns intel motorola; do
        tr -d '\r' <$file >lf
        tr '\n' '\r' <lf >cr
        sed 's/$/\r/' lf | head -c -2 >crlf
        { printf '\xfe\xff' && iconv -t UTF-16BE lf; } >wide
        expect_memory cr
        expect_memory crlf
        expect_memory wide
    done
}

test_missing_lines_are_named() {
    need xxd
    make_memory
    xxd memory.bin | sed 20d >short
    backtrail report short --image firmware.elf --core cortex-m7 >stdout 2>stderr
    expect_match stderr 'short:20: the address is 0x140, but the line before ends at 0x130'
    od -An -tx4 memory.bin >starred
    expect_exit 1 backtrail report starred --image firmware.elf --core cortex-m7
    expect_match stderr 'starred:5: a \* stands for repeated lines, but no address says how many'
    arm-none-eabi-objcopy -I binary -O ihex memory.bin whole.hex
    sed 20d whole.hex >holed.hex
    expect_exit 1 backtrail report holed.hex --image firmware.elf --core cortex-m7
    expect_match stderr 'holed.hex is not one buffer: it has nothing at 0x130'
}

test_firmware_as_records() {
    make_inputs
    backtrail dump --ips etb.bin --etm etm.ini --image firmware.elf >wanted
    arm-none-eabi-objcopy -O ihex firmware.elf firmware.hex
    arm-none-eabi-objcopy -O srec --srec-len 3 firmware.elf firmware.srec
    arm-none-eabi-objcopy -O ihex --change-addresses -0x7f00000 firmware.elf low.hex
    tr 'A-F\n' 'a-f\r' <firmware.hex >lower.hex
    grep ^S3 firmware.srec | tac >reversed.srec
    cat low.hex firmware.hex firmware.hex >joined.hex
    local image
    for image in firmware.{hex,srec} firmware.hex@{0,0x8000000} low.hex@0x7f00000 lower.hex \
        reversed.srec joined.hex; do
        backtrail dump --ips etb.bin --etm etm.ini --image "$image" | cmp - wanted
    done
    sed -i s/firmware.bin/firmware.srec/ core.ini
    expect_whole .
    backtrail pack etb.bin --etm etm.ini --image joined.hex -o "$SCRATCH/hex.tar.zst"
    backtrail pack etb.bin --etm etm.ini --image firmware.srec@0x8000000 -o "$SCRATCH/srec.tar.zst"
    rm ./*
    expect_whole "$SCRATCH/hex.tar.zst"
    expect_whole "$SCRATCH/srec.tar.zst"
}

# expect_refused IMAGE PATTERN
expect_refused() {
    expect_exit 1 backtrail report etb.bin --etm etm.ini --image "$1"
    expect_match stderr "$2"
}

test_damaged_records() {
    make_inputs
    arm-none-eabi-objcopy -O ihex firmware.elf good
    sed -E '2s/^(.{9})../\155/' good >sum
    expect_refused sum "sum:2: the record's checksum is wrong"
    sed -E '3s/^(.{9})../\1/' good >length
    expect_refused length 'length:3: the record is not as long as it says'
    sed '3s/^:/?/' good >line
    expect_refused line 'line:3: the line is no record'
    head -n 3 good >short
    expect_refused short 'short is cut short'
    arm-none-eabi-objcopy -O ihex --change-addresses 2 firmware.elf moved
    cat good moved >clash
    expect_refused clash 'clash gives two contents for the memory at or after 0x8000002'
}

test_other_text_is_called_text() {
    make_inputs
    seq 1000 >numbers
    printf '%s\n' 'Error: target not halted' add 'Polling failed' >log
    iconv -t UTF-16 -o wide etm.ini
    local file
    for file in numbers log wide "$ROOT/README.md"; do
        expect_exit 1 backtrail report "$file" --core cortex-m7 --image firmware.elf
        expect_match stderr 'is not a recording: it is text'
        expect_refused "$file@0x8000000" 'is text, not code'
    done
    od -Ax -tx1 firmware.bin >listing
    expect_refused listing@0x8000000 'listing is text, not code'
    sed -i s/firmware.bin/listing/ core.ini
    expect_exit 1 backtrail report .
    expect_match stderr 'listing is text, not a copy of memory'
}

run_tests
