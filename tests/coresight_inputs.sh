#!/bin/bash
# Snapshots and raw dumps as people really save them, and what is said when they are no good.
# shellcheck disable=SC2016 # the dollars in single quotes are GDB's
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board_inputs.sh
. "$ROOT/tests/lib/board_inputs.sh"

test_frames_and_their_alignment() {
    make_inputs
    expect_whole_dump trace.bin
    expect_whole_dump etb.bin
    expect_json report.json '.instructions_by_trace_id == {"0x10": 240}'
    local shift
    for shift in 1 2 5 8 14; do
        tail -c +$((shift + 1)) etb.bin >shifted.bin
        expect_whole_dump shifted.bin
    done
    head -c 65536 /dev/zero | cat - etb.bin >late.bin
    expect_whole_dump late.bin
}

test_damage_costs_only_the_stretch_to_the_next_sync() {
    make_inputs
    local stretch=$(($(wc -c <trace.bin) / 4))
    bytes 0 1 0 1 | dd of=trace.bin bs=1 seek=$((stretch * 3 / 2)) conv=notrunc status=none
    backtrail report --json . >report.json
    expect_json report.json '.calls >= 33 and .calls < 40 and .gaps.lost == 1'
}

test_a_cut_dump_gives_what_came_before() {
    make_inputs
    backtrail dump --ips . >whole
    local size file
    for file in trace.bin etb.bin; do
        for size in 81 82 83 84 85 86 87 200 300; do
            head -c $size $file >cut.bin
            expect_exit 0 backtrail dump --ips cut.bin --image firmware.elf --etm etm.ini
            (($(wc -l <stdout) > size / 8)) || fail "too little of $size bytes of $file"
            cmp -n "$(stat -c %s stdout)" stdout whole
        done
    done
}

test_trace_port_syncs() {
    make_inputs
    split -b 16 etb.bin frame.
    local frame
    for frame in frame.*; do
        head -c 6 "$frame"
        bytes 0xff 0x7f
        tail -c 10 "$frame"
        bytes 0xff 0xff 0xff 0x7f
    done | tail -c +4 >port.bin
    expect_whole_dump port.bin
}

# without OFFSET COUNT FILE
without() {
    head -c "$1" "$3"
    tail -c +$(($1 + $2 + 1)) "$3"
}

# As a TPIU sends to SWO: a few bytes at a time, each lot padded to a frame.
swo_frames() {
    local part parts=()
    split -a 3 -b 5 trace.bin part.
    for part in part.*; do
        parts+=("$part" 2)
    done
    frames "${parts[@]}"
}

# expect_one_gap FILE: the stretch up to the next sync is lost, and nothing else is lost or made up.
expect_one_gap() {
    expect_exit 3 backtrail report --json --strict "$1" --image firmware.elf --core cortex-m7
    expect_json stdout '.calls >= 29 and .calls < 40 and .gaps.lost == 1 and (.gaps | add) == 1'
    expect_json stdout '.instructions_by_trace_id | length == 1'
}

test_frames_are_found_again_after_dropped_bytes() {
    make_inputs
    swo_frames >swo.bin
    expect_whole_dump swo.bin
    local size drop
    size=$(wc -c <swo.bin)
    for drop in $((size / 8)):1 $((size * 3 / 8)):{1,2,3} $((size * 5 / 8 + 5)):{1,6}; do
        without "${drop%:*}" "${drop#*:}" swo.bin >dropped.bin
        expect_one_gap dropped.bin
        expect_match stderr 'dropped.bin lacks bytes in 1 place:'
    done
    without $(($(wc -c <etb.bin) * 3 / 8)) 1 etb.bin >dense.bin
    expect_one_gap dense.bin
}

test_a_byte_dropped_between_two_port_syncs() {
    make_inputs
    split -b 48 etb.bin frames.
    local part
    for part in frames.*; do
        bytes 0xff 0xff 0xff 0x7f
        cat "$part"
    done >port.bin
    without $((52 * 3 + 10)) 1 port.bin >dropped.bin
    expect_one_gap dropped.bin
}

test_the_layout_is_found_without_code() {
    make_inputs
    swo_frames >swo.bin
    local shift wanted
    wanted=$(backtrail info --json . | jq '.trace_units[0].bytes')
    for shift in 0 5 10; do
        head -c $shift etb.bin | cat - swo.bin >shifted.bin
        backtrail info --json shifted.bin --core cortex-m7 >info.json 2>stderr
        expect_json info.json "[.trace_units[] | .trace_id, .bytes] == [2, $wanted]"
    done
    backtrail info --json trace.bin --core cortex-m7 >info.json 2>stderr
    expect_json info.json "[.trace_units[] | .trace_id, .bytes] == [0, $wanted]"
}

test_write_pointer() {
    make_inputs
    local size
    size=$(wc -c <etb.bin)
    cat <(tail -c 176 etb.bin) <(head -c $((size - 176)) etb.bin) >ring.bin
    expect_whole_dump ring.bin --write-pointer 0xb0
    backtrail report --json ring.bin --image firmware.elf --core cortex-m7 >report.json 2>stderr
    expect_json report.json '.instructions != 240'
    expect_exit 1 backtrail report ring.bin --core cortex-m7 --write-pointer 0x80000000
    expect_match stderr 'not an offset in the [0-9]+ bytes'
}

test_registers_from_etm() {
    make_inputs
    expect_whole etb.bin --image firmware.elf --etm etm.ini
    expect_no_match stderr warning
    expect_whole etb.bin --image firmware.elf \
        --etm 'trcconfigr=1, TRCIDR0=0x080006e1,TRCIDR1=0x4100f400,TRCIDR2=4'
    expect_whole etb.bin --image firmware.elf --etm etm.ini --etm TRCTRACEIDR=0x22
    expect_match stderr 'no trace with ID 0x22; using ID 0x10'
    expect_exit 1 backtrail report etb.bin --etm TRCCONFIGR=1,TRCIDR0=1,TRCIDR1=0x400
    expect_match stderr 'the register TRCIDR2 is missing'
    expect_exit 1 backtrail report etb.bin --etm TRCCONFIG=1
    expect_match stderr 'TRCCONFIG=1 sets nothing'
    expect_exit 1 backtrail report etb.bin --core cortex-m7 --etm TRCCONFIGR=0x30007
    expect_match stderr 'data or conditional tracing'
    expect_exit 1 backtrail report etb.bin --core cortex-m4 --etm etm.ini
    expect_match stderr 'does not describe the ETMv3 of --core cortex-m4'
    expect_exit 1 backtrail report etb.bin --core cortex-m0
    expect_match stderr 'not a known core'
}

# variant SED_SCRIPT: applies it to every INI file of a fresh snapshot.
variant() {
    make_inputs
    sed -i -E "$1" ./*.ini
    expect_whole .
    expect_no_match stderr warning
}

test_ini_files_as_people_save_them() {
    variant ''
    variant 's/$/\r/'
    variant '1s/^/\xef\xbb\xbf/'
    variant 's/.*/\U&/'
    variant 's/.*/\L&/'
    variant 's/^/; a comment\n\n# another\n/'
    variant 's/=(.*)/ = \1  ; a remark/'
    variant 's/^/\t /; s/=(.*)/="\1" # a remark/'
    variant 's/0x8000000/134217728/; s/0x4100f400/1090581504/; s/=0x10$/=016/'
    variant 's/^file=/file=C:\\Users\\me\\capture\\/'
    mkdir -p Code/ARM
    make_inputs
    mv firmware.bin Code/ARM/
    sed -i 's/firmware.bin/.\\code\\arm\\firmware.bin/' core.ini
    iconv -t UTF-16 -o wide etm.ini
    mv wide etm.ini
    expect_whole "$PWD/snapshot.ini"
}

test_what_a_snapshot_lacks_is_named() {
    make_inputs
    sed -i /TRCIDR0/d etm.ini
    expect_exit 1 backtrail report .
    expect_match stderr 'etm.ini: the register TRCIDR0 is missing'
    sed -i 's/TRCIDR1=0x/TRCIDR1=/' etm.ini
    expect_exit 1 backtrail report .
    expect_match stderr "etm.ini:8: TRCIDR1 is '4100f400', which is not a number"
    make_inputs
    sed -i s/name=etb/name=other/ trace.ini
    expect_exit 1 backtrail report .
    expect_match stderr "etm wrote to 'etb', but no buffer has that name"
    local file
    for file in trace.bin core.ini trace.ini firmware.bin; do
        make_inputs
        rm $file
        expect_exit 1 backtrail report .
        expect_match stderr "$file"
    done
    expect_whole . --image firmware.elf
    expect_match stderr 'warning: .*firmware.bin'
}

test_decoding_to_nothing_is_an_error() {
    make_inputs
    expect_exit 1 backtrail export etb.bin --core cortex-m7 -o out.json
    expect_match stderr 'decodes to no instructions: there is no code at any address'
    expect_match stderr 'pass --image'
    [ ! -e out.json ]
    expect_exit 1 backtrail report etb.bin --core cortex-m7 --image firmware.bin@0x1000
    expect_match stderr 'registers may be wrong'
    head -c 4096 /dev/zero >blank.bin
    expect_exit 1 backtrail report blank.bin --core cortex-m7 --image firmware.elf
    expect_match stderr 'holds no ETMv4 synchronisation'
    expect_exit 1 backtrail report etb.bin --image firmware.elf
    expect_match stderr 'pass --core NAME'
}

test_pack() {
    make_inputs
    backtrail pack . -o "$SCRATCH/snapshot.tar.zst"
    backtrail pack etb.bin --image firmware.elf --etm etm.ini -o "$SCRATCH/dump.tar.zst"
    rm ./*
    expect_whole "$SCRATCH/snapshot.tar.zst"
    expect_whole "$SCRATCH/dump.tar.zst"
}

run_tests
