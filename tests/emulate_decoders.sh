#!/bin/bash
# Our decoders on emulated recordings: the branches that QEMU ran, and stacks that no layout changes.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu

# our_branches FILE [OPTION...]: as true_branches.
our_branches() {
    backtrail dump --branches "$@" 2>log | sort -s -k1,1n -k3,3n |
        awk '$4 ~ /^(jump|call|return)$/ { print $1, $5, $6 }' || fail "dump $*: $(cat log)"
}

# expect_we_decode FILE...: with each decoder, to the true branches and with no gap.
expect_we_decode() {
    local file decoder
    true_branches >wanted
    for file; do
        for decoder in auto reference; do
            our_branches "$file" --decoder $decoder --strict >got
            expect_same_lines got wanted "$file with --decoder $decoder"
        done
    done
}

# expect_we_decode_part FILE LEAST MOST: with each decoder, to that percentage of the true branches.
expect_we_decode_part() {
    local decoder
    for decoder in auto reference; do
        our_branches "$1" --decoder $decoder >got
        expect_part_of got wanted "$2" "$3"
    done
}

test_pt_variants() {
    need qemu-x86_64
    scenes gcc
    remap_libraries
    emulate "also=thread,layout=thread,retcomp=0,timing=tsc,ip=full,also=odd,defer=1,long-tnt=1,\
pad=1,ip=random,psb=256,chunk=512,cut=1,cpus=1,also=coarse,coarse=1000,timing=mtc,swaps=0,defer=1" \
        "$SCENES" threads signals faults library remap forks execs
    expect_we_decode perf.data thread odd coarse
}

test_etm_variants() {
    need qemu-aarch64
    scenes aarch64-linux-gnu-gcc
    emulate "also=thread,layout=thread,timing=tsc,also=odd,ip=random,psb=256,chunk=512,cpus=1,\
coarse=1000" "$SCENES" threads signals faults library forks execs
    expect_we_decode perf.data thread odd
}

test_no_timing() {
    need qemu-x86_64 qemu-aarch64
    local compiler
    for compiler in gcc aarch64-linux-gnu-gcc; do
        scenes $compiler
        emulate timing=none "$SCENES" threads signals faults
        expect_we_decode perf.data
    done
}

test_gaps_cost_only_themselves() {
    need qemu-x86_64 qemu-aarch64
    local compiler
    for compiler in gcc aarch64-linux-gnu-gcc; do
        scenes $compiler
        emulate also=late,start=50,also=overflowed,overflow=3000,also=lossy,lose=4000 \
            "$SCENES" threads threads
        true_branches >wanted
        expect_we_decode_part late 30 70
        expect_we_decode_part overflowed 70 99
        expect_we_decode_part lossy 10 99
        backtrail report --json overflowed >report.json
        expect_json report.json '.gaps.overflow > 0 and .gaps.overflow == (.gaps | add)'
        backtrail report --json lossy >report.json
        expect_json report.json '.gaps.lost > 0 and .gaps.lost == (.gaps | add)'
    done
}

# stacks FILE: the calls on each thread and goroutine as they begin and end: PID/TRACK, B or E, NAME.
stacks() {
    backtrail export "$1" --max-slices 0 --format chrome -o - 2>log |
        awk -F'"(name|pid|tid|ts)":' '
            /"thread_name"/ && $5 ~ /^"G[0-9]+ / { split($5, words, /[" ]/); goroutine[$4 + 0] = words[2] }
            /"thread_name"/ && $5 ~ /state|caveats/ { hidden[$4 + 0] }
            /"ph":"[BE]"/ && !(($4 + 0) in hidden) {
                print $3 + 0 "/" (($4 + 0) in goroutine ? goroutine[$4 + 0] : $4 + 0), substr($1, 8, 1), $2
            }' | sort -s -k1,1
}

test_layouts_give_the_same_stacks() {
    need qemu-x86_64 qemu-aarch64
    local compiler
    for compiler in gcc aarch64-linux-gnu-gcc; do
        scenes $compiler
        emulate also=thread,layout=thread,also=crowded,cpus=1,seed=2 "$SCENES" threads signals forks execs
        stacks perf.data >wanted
        expect_equal "$(cut -d' ' -f1 wanted | uniq | wc -l)" 6 'threads of three processes'
        stacks thread >got
        expect_same_lines got wanted 'the per-thread layout'
        stacks crowded >got
        expect_same_lines got wanted 'another schedule'
    done
}

test_two_go_processes() {
    need qemu-x86_64
    workloads recent amd64
    backtrail mark "$WORKLOADS" -o marked
    # shellcheck disable=SC2016 # for the inner shell
    emulate also=thread,layout=thread sh -c '"$0" pipeline 10 & "$0" fault 5; wait' ./marked
    expect_we_decode perf.data
    stacks perf.data >wanted
    expect_match wanted 'main\.pipeline'
    expect_match wanted 'main\.writeThroughNil'
    stacks thread >got
    expect_same_lines got wanted 'the per-thread layout'
}

run_tests
