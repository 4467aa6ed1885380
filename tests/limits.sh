#!/bin/bash
# Past each limit in docs/inputs.md, the answer is quick, takes little memory, and names the limit.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/cortex_m.sh
. "$ROOT/tests/lib/cortex_m.sh"

PSB='\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82'

# AddressSanitizer reserves terabytes, so only the timeout holds for it.
confined() (
    [[ $(ldd "$BUILD/backtrail") == *asan* ]] || ulimit -v 1000000
    timeout 60 backtrail "$@"
)

# expect_refusal INPUT PATTERN
expect_refusal() {
    expect_exit 1 confined report -j1 "$1"
    expect_match stderr "$2"
    expect_match stderr 'hint: '
}

# repeated COUNT BYTES, with printf's escapes.
repeated() {
    # shellcheck disable=SC2046,SC2059
    printf "$2%.0s" $(seq "$1")
}

pipe_header() {
    printf PERFILE2 && little_endian 8 16
}

test_compressed_records() {
    need zstd
    head -c 256M /dev/zero | zstd -q -1 >zeros.zst
    { pipe_header && perf_record 81 <zeros.zst; } >perf.data
    expect_refusal perf.data 'compressed records expand too far: the limit for their size is [0-9.]+ MiB'
}

test_types_of_record() {
    pipe_header >perf.data
    local high low
    for high in {1..5}; do
        for low in {0..255}; do
            printf -v low %02x "$low"
            printf '%b' "\x$low\x0$high\0\0\0\0\x08\0"
        done
    done >>perf.data
    expect_refusal perf.data 'more than 1,024 types of record'
}

test_trace_units_of_a_recording() {
    { pipe_header && little_endian 8 3 1 4097 0 | perf_record 70; } >perf.data
    expect_refusal perf.data 'describes 4097 CPUs, not 1 to 4096'
}

test_expansion_of_an_archive() {
    need zstd
    truncate -s 256M big
    tar c big | zstd -q -1 >big.tar.zst
    expect_refusal big.tar.zst 'expands too far: the limit for its size is [0-9.]+ MiB'
}

test_members_of_an_archive() {
    need gzip
    : >empty
    tar c empty | head -c 512 >members
    for _ in {1..10}; do
        cat members members >twice && mv twice members
    done
    gzip members
    for _ in {0..256}; do cat members.gz; done >many.tar.gz
    expect_refusal many.tar.gz 'holds more than 262,144 files'
}

test_contents_of_a_pack() {
    printf '[pack]\nversion = 1\n' >backtrail-pack.ini
    mkdir snapshot
    (cd snapshot && touch {0..4096})
    tar cf many.tar backtrail-pack.ini snapshot
    expect_refusal many.tar 'more than 4,096 files'
    tar cf deep.tar --transform "s|^snapshot/|&$(repeated 15 a/)|" backtrail-pack.ini snapshot/0
    expect_refusal deep.tar 'more than 16 deep'
    truncate -s 1025K backtrail-pack.ini
    tar cf large.tar backtrail-pack.ini
    expect_refusal large.tar 'backtrail-pack.ini is larger than 1 MiB'
}

test_files_of_a_snapshot() {
    snapshot
    truncate -s 900M firmware.bin
    printf '[dump%d]\nfile=firmware.bin\naddress=0x%d00000000\n' 1 1 2 2 3 3 4 4 >>core.ini
    expect_refusal . 'more than 4 GiB of memory'
    echo "file=$(repeated 5000 a)" >>core.ini
    expect_refusal . 'core.ini:21: the line is longer than [0-9]+ bytes'
    truncate -s 1025K core.ini
    expect_refusal . 'core.ini is larger than 1 MiB'
    { echo '[device_list]' && printf '%d=core.ini\n' {0..1024} && printf '[trace]\nmetadata=trace.ini\n'; } >snapshot.ini
    expect_refusal . '1 to 1024 files'
}

# Thread 1 notes the heap's size 16,000 times. The others each wait to start a goroutine.
test_threads_that_wait_in_a_go_trace() {
    local thread
    {
        printf 'go 1.22 trace\0\0\0\x01\x01\0\0\x02\x08\x01\x01\x01\x01\x01\x80\xf7\x02'
        repeated 16000 '\x25\x01\x01'
        for thread in {128..2000}; do
            printf -v thread '\\x%02x\\x%02x' $((thread & 127 | 128)) $((thread >> 7))
            printf '%b' "\x01\x01$thread\0\x04\x10\0\x07\x01"
        done
    } >run.trace
    expect_refusal run.trace 'more than 256 threads'
}

# recursion BYTES: jz over a call of itself. Each branch that is not taken makes the stack one deeper,
# and a byte of trace holds six.
recursion() {
    printf '\x74\x05\xe8\xf9\xff\xff\xff\xc3' >code
    { printf '%b' "$PSB\x02\x23\x51\0\x10\0\0" && head -c "$1" /dev/zero | tr '\0' '\200'; } >trace.pt
}

test_depth_of_a_profile() {
    recursion 100
    expect_exit 0 confined export trace.pt --image code@0x1000 -o out.folded
    expect_equal "$(awk -F';' 'NF > most { most = NF } END { print most }' out.folded)" 512 frames
}

test_depth_of_a_stack() {
    recursion 200000
    expect_exit 0 confined report -j1 --json trace.pt --image code@0x1000
    expect_json stdout '.calls >= 1199999 and .calls - .repairs == 1048575'
    expect_match stderr 'more than 1,048,576 calls deep'
}

test_loops_that_consume_no_intel_pt() {
    printf '%b' "$PSB\x02\x23\x51\0\x10\0\0\x06" >trace.pt
    local code decoder
    # A jump to itself, two that lead to each other, and a call of itself.
    for code in '\xeb\xfe' '\xeb\0\x90\xeb\xfb' '\x90\xe8\xfa\xff\xff\xff'; do
        printf '%b' "$code" >code
        for decoder in auto reference; do
            expect_exit 0 confined report -j1 --json trace.pt --image code@0x1000 --decoder $decoder
            expect_json stdout '.gaps.mismatch == 1'
        done
    done
}

# Every branch takes an atom, so only code with no branch can run on. An exception that resumes
# behind flow would have it run to the end of memory.
test_code_that_consumes_no_coresight_trace() {
    snapshot
    sed -i 's/ARMv7-M/ARMv8-A/; s/0x8000000/0x1000/' core.ini
    sed -i 's/TRCIDR2=.*/TRCIDR2=0x488/' etm.ini
    printf '\x01\0\0\x14' >firmware.bin
    truncate -s 64M firmware.bin
    local ending decoder
    for ending in '\xf7' '\x06\x1d\x9a\0\0\0\0' '\x06\x1d\x9a\0\0\0\x03'; do
        repeated 20 "\0\0\0\0\0\0\0\0\0\0\0\x80\x01\x01\0\x04\x82\0\x08\0\0\x10\xf7$ending" >trace.bin
        for decoder in auto reference; do
            expect_exit 0 confined report -j1 --json . --decoder $decoder
            expect_json stdout '.instructions >= 20 and .instructions <= 20 * 65537'
        done
    done
}

run_tests
