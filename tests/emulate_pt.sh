#!/bin/bash
# Emulated Intel PT recordings, judged by perf's own decoder against what QEMU ran.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

# record SETTINGS SCENE...
record() {
    need qemu-x86_64 perf
    scenes gcc
    emulate "$1" "$SCENES" "${@:2}"
    true_branches >wanted
}

# packets FILE: perf's listing of its records and packets.
packets() {
    perf script -D -i "$1" --itrace=e >"$1.listing" 2>/dev/null
}

# calls_to NAME: how often perf says that perf.data calls that function.
calls_to() {
    perf script -i perf.data --itrace=c -F addr,sym,ip | awk -v name="$1" '$NF == name' | wc -l
}

test_default_is_laid_out_as_hardware_does() {
    record '' compute threads signals faults library forks execs
    expect_perf_decodes perf.data
    expect_match perf.script 'tr end  syscall'
    expect_match perf.script 'tr end  async'
    expect_equal "$(stat -c %a perf.data)" 600 mode

    packets perf.data
    local item
    for item in PSB TSC TMA MTC CYC 'SWITCH IN' 'SWITCH OUT' 'RECORD_AUX offset' ITRACE_START FORK \
        EXIT 'COMM exec: scenes' 'COMM: worker' 'MMAP2.*libm.so'; do
        expect_match perf.data.listing "$item"
    done
    awk '/SWITCH IN/ { print $1 }' perf.data.listing | sort -u >cpus
    [ "$(wc -l <cpus)" -gt 1 ] || fail "one CPU ran everything"
    perf script -i perf.data --header-only >header
    expect_match header 'cpudesc : QEMU emulation'
    expect_match header 'clockid: monotonic'
    perf buildid-list -i perf.data >ids
    expect_match ids "^$(readelf -n "$SCENES" | awk '/Build ID/ { print $3 }') $SCENES"
}

# These counts come from the program's source, so they check the truth file too.
test_calls_are_those_in_the_source() {
    record '' compute faults
    expect_equal "$(calls_to fibonacci)" 465 fibonacci
    expect_equal "$(calls_to descend)" 101 descend
    expect_equal "$(calls_to crash)" 5 crash
    expect_equal "$(calls_to unreached)" 0 'the call after the fault'
}

test_every_variant_of_one_run() {
    record "also=thread,layout=thread,also=plain,retcomp=0,timing=tsc,layout=thread,ip=full,also=odd,defer=1,\
long-tnt=1,pad=1,ip=random,psb=256,chunk=512,cpus=1,seed=7,also=deferred,defer=1,retcomp=0,\
timing=tsc,layout=thread,also=mtc,timing=mtc,mtc-period=6,also=coarse,coarse=1000,also=tsc,timing=tsc" \
        threads signals faults forks execs
    expect_perf_decodes thread plain odd deferred
    # With so little time, perf gives the start of a slice to the thread before. Linux starts the
    # trace first, and then records the switch.
    local file
    for file in mtc coarse tsc; do
        perf_branches $file | without_threads >got
        without_threads <wanted | cmp - got
    done
    for file in perf.data thread plain odd deferred mtc coarse; do
        packets $file
        awk '/^\.  [0-9a-f]+: / { for (i = 2; i <= NF; i++) if ($i ~ /^[A-Z]/) { print $i; break } }' \
            $file.listing | sort | uniq -c >$file.counts
    done
    count() { awk -v name="$2" '$2 == name { n = $1 } END { print n + 0 }' "$1.counts"; }
    expect_no_match thread.listing 'RECORD_SWITCH'
    expect_match thread.listing 'AUXTRACE.*cpu: -1'
    expect_match odd.listing 'TNT [TN]{47}'
    (($(count plain TIP) > 2 * $(count perf.data TIP))) || fail "returns are not compressed"
    (($(count deferred TNT) < $(count plain TNT) - 50)) || fail "nothing is deferred"
    (($(count odd PSB) > 10 * $(count perf.data PSB))) || fail "too few PSBs"
    (($(count coarse CYC) < $(count perf.data CYC) / 2)) || fail "coarse time is dense"
    expect_equal "$(count mtc CYC) $(count plain MTC)" '0 0' 'packets that are off'
}

test_no_timing() {
    record timing=none threads signals faults
    expect_perf_decodes perf.data
    packets perf.data
    expect_no_match perf.data.listing ' (TSC 0x|MTC 0x|CYC 0x)'
}

test_times_are_those_of_the_run() {
    # A compressed return shares its time with the other branches of its TNT packet.
    record retcomp=0 compute threads
    perf script -i perf.data --itrace=r --ns -F tid,time,flags |
        awk '/ return/ { sub(/\./, "", $2); sub(/:/, "", $2); print $1, $2 }' | by_thread >got
    truth-dump run.truth | awk '$3 == "return" { print $1, $2 }' | by_thread >wanted
    paste got wanted | awk '$1 != $3 || ($2 - $4) ^ 2 > 25 { print; exit 1 } END { exit NR < 1000 }' ||
        fail "a return is more than 5 ns from its true time"
}

test_code_replaced_at_one_address() {
    remap_libraries
    record also=thread,layout=thread remap
    expect_perf_decodes perf.data thread
}

test_a_crash_keeps_the_trace() {
    ulimit -c 0
    STATUS=139 record '' compute crash
    expect_perf_decodes perf.data
    expect_equal "$(calls_to crash) $(calls_to unreached)" '1 0' calls
}

test_starting_and_stopping_mid_run() {
    record also=late,start=50,also=middle,start=25,stop=75,layout=thread compute threads
    local file
    for file in late middle; do
        perf_branches $file >got
        expect_no_match errors .
        expect_part_of got wanted 30 70
    done
    packets late
    expect_match late.listing '^0 0 .*MMAP2.*scenes'
}

test_overflows_and_lost_data() {
    record also=overflowed,overflow=3000,also=lossy,lose=4000 threads threads
    perf_branches overflowed >got
    expect_match errors 'Overflow packet'
    grep -v 'Overflow packet' errors >other || true
    expect_no_match other .
    expect_part_of got wanted 70 99
    perf_branches lossy >got
    expect_match errors 'Lost trace data'
    expect_part_of got wanted 10 99
}

test_go_program() {
    need qemu-x86_64 perf
    workloads recent amd64
    emulate also=compressed,retcomp=1,layout=thread "$WORKLOADS" fault 10
    true_branches >wanted
    expect_perf_decodes perf.data compressed
    perf evlist -v -i perf.data >events
    (($(grep -om1 'config: 0x[0-9a-f]*' events | cut -d' ' -f2) & 0x800)) ||
        fail "return compression is on for Go"
}

run_tests
