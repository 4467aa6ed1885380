#!/bin/bash
# Intel PT from real hardware, and what is said when it cannot be decoded.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/bytes.sh
. "$ROOT/tests/lib/bytes.sh"

expected() {
    jq ".[] | select(.case == \"pt/$1\") | .$2" "$CORPUS/expected.json"
}

# report_case NAME [OPTION...]: leaves the JSON report in the file stdout.
report_case() {
    need_corpus
    expect_exit "${STATUS:-0}" backtrail report --json "$CORPUS/pt/$1/perf.data" --symfs "$CORPUS/pt/$1" "${@:2}"
}

expect_counts_of() {
    expect_equal "$(jq -c '[.instructions, .calls, .returns, .gaps.overflow, (.gaps | add)]' stdout)" \
        "[$(expected "$1" instructions),$(expected "$1" calls),$(expected "$1" returns),$(expected "$1" overflows),$(expected "$1" overflows)]" "counts of $1"
}

test_both_decoders_give_the_known_counts() {
    local name decoder
    for name in mruby qemu unzip; do
        for decoder in auto reference; do
            report_case $name --decoder $decoder
            expect_counts_of $name
        done
        expect_exit 0 backtrail report --json "$CORPUS/pt/$name/trace.pt" --image "$CORPUS/pt/$name/image.elf"
        expect_counts_of $name
    done
}

test_both_decoders_give_equal_events() {
    need_corpus
    local name
    for name in mruby qemu unzip laptop-echo; do
        flow-events auto "$CORPUS/pt/$name/perf.data" "$CORPUS/pt/$name" >tuned
        flow-events reference "$CORPUS/pt/$name/perf.data" "$CORPUS/pt/$name" >libipt
        [ -s tuned ]
        cmp tuned libipt
    done
}

test_missing_code_is_named() {
    report_case laptop-echo
    expect_json stdout '.gaps.no_code > 0 and .gaps.mismatch == 0 and .instructions == 0'
    expect_match stderr 'no code for /lib64/libc-2.23.so'
    expect_match stderr 'no code for /usr/bin/coreutils'
    expect_match stderr 'hint: pass --symfs'
}

test_strict_fails_only_at_a_gap() {
    report_case unzip --strict
    STATUS=3 report_case mruby --strict
    STATUS=3 report_case mruby --strict --time 0,100
}

test_wrong_code_is_called_out() {
    report_case mruby
    expect_no_match stderr 'WRONG'
    # Another program's code, at the addresses that this trace uses.
    expect_exit 0 backtrail report "$CORPUS/pt/mruby/trace.pt" --image "$CORPUS/pt/unzip/image.elf"
    expect_match stderr 'THE CODE IS PROBABLY WRONG.*unzip/image.elf'
}

test_a_recording_with_no_branch_trace_says_so() {
    need_corpus
    expect_exit 1 backtrail dump --branches "$CORPUS/perf/zstd.data"
    expect_match stderr 'zstd.data.*no branch trace'
}

test_damage_costs_only_the_stretch_to_the_next_psb() {
    need_corpus
    local decoder
    cat "$CORPUS/pt/mruby/trace.pt" >damaged.pt
    printf '\x02\xff%.0s' {1..50} | dd of=damaged.pt bs=1 seek=300000 conv=notrunc status=none
    for decoder in auto reference; do
        expect_exit 0 backtrail report --json damaged.pt --image "$CORPUS/pt/mruby/image.elf" --decoder $decoder
        expect_json stdout ".gaps.lost == 1 and .instructions > 0.99 * $(expected mruby instructions)"
    done
}

test_a_cut_trace_gives_what_came_before() {
    need_corpus
    local size image=$CORPUS/pt/unzip/image.elf
    backtrail dump --ips "$CORPUS/pt/unzip/trace.pt" --image "$image" >whole 2>/dev/null
    for size in 500 501 502 503 4097 9999 16000; do
        head -c $size "$CORPUS/pt/unzip/trace.pt" >cut.pt
        expect_exit 0 backtrail dump --ips cut.pt --image "$image"
        [ -s stdout ]
        cmp -n "$(stat -c %s stdout)" stdout whole
    done
}

test_output_does_not_follow_the_thread_count() {
    need_corpus
    local jobs
    for jobs in 1 2 7; do
        backtrail export "$CORPUS/pt/qemu/perf.data" --symfs "$CORPUS/pt/qemu" -j $jobs --max-slices 9000 \
            -o out.json -o out.pftrace 2>/dev/null
        report_case qemu -j $jobs
        cat out.json out.pftrace stdout | sha256sum >>sums
    done
    expect_equal "$(sort -u sums | wc -l)" 1 "different outputs"
}

test_progress_shows_on_a_terminal_only() {
    need script
    report_case qemu
    expect_no_match stderr 'decoding \['
    script -qec "backtrail report '$CORPUS/pt/qemu/perf.data' --symfs '$CORPUS/pt/qemu' >/dev/null" terminal
    expect_match terminal 'decoding \[#+\.+\] +[0-9]+%'
}

# Tracing ends with no target, at a call out of the first six bytes.
# 1000 call 1006   1005 ret   1006 ret
filtered_case() {
    bytes 0xe8 1 0 0 0 0xc3 0xc3 >code.bin
    bytes 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x82 2 0x23 0x51 0 0x10 0 0 1 >trace.pt
}

# as_perf_data CPUID FILTER: wraps trace.pt in the pipe form.
as_perf_data() {
    printf PERFILE2
    little_endian 8 16
    { little_endian 8 9 && little_endian 4 28 && printf %s "$1" | dd bs=28 conv=sync status=none; } | perf_record 80
    {
        little_endian 8 1 8 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 ${#2}
        printf %s "$2" | dd bs=32 conv=sync status=none
    } | perf_record 70
    { little_endian 8 "$(wc -c <trace.pt)" 0 0 && little_endian 4 0 1 -1 0; } | perf_record 71
    cat trace.pt
}

expect_addresses() {
    expect_exit 0 backtrail dump --ips "${@:2}"
    expect_equal "$(xargs <stdout)" "$1" "addresses with ${*:2}"
}

test_the_recorded_processor_chooses_the_errata() {
    filtered_case
    as_perf_data GenuineIntel,6,94,3 'filter 0x1000/0x6' >skylake.data
    as_perf_data GenuineIntel,6,151,2 'filter 0x1000/0x6' >alder-lake.data
    expect_addresses 1000 skylake.data --image code.bin@0x1000
    expect_addresses '1000 1006' alder-lake.data --image code.bin@0x1000
    expect_addresses 1000 alder-lake.data --image code.bin@0x1000 --core 6/94
}

test_the_user_describes_the_processor_of_a_raw_trace() {
    filtered_case
    local raw=(trace.pt --image code.bin@0x1000) filter=(--address-filter 'filter 0x1000/6')
    expect_addresses '1000 1006' "${raw[@]}"
    expect_addresses 1000 "${raw[@]}" "${filter[@]}"
    expect_addresses '1000 1006' "${raw[@]}" "${filter[@]}" --core 6/151
    expect_addresses 1000 "${raw[@]}" "${filter[@]}" --core skylake
    expect_match stderr 'skylake is no Intel processor'
    expect_exit 1 backtrail dump --ips "${raw[@]}" --address-filter 0x1000-0x1006
    expect_match stderr "hint: .*'filter START/SIZE'"
    expect_exit 0 backtrail pack "${raw[@]}" "${filter[@]}" --core 6/94 -o trace.pack
    expect_addresses 1000 trace.pack
}

run_tests
