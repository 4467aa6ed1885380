#!/bin/bash
# Intel PT from real hardware, and what is said when it cannot be decoded.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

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

run_tests
