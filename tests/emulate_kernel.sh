#!/bin/bash
# Recordings in the order that Linux writes them, judged by the branches that QEMU ran. No thread may
# get another's flow, and none may lose any without a gap.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

# record pt|etm NAME:SETTINGS...: records one run of the relay once, as each NAME, and goes to it.
record() {
    local compiler=gcc emulator=qemu-x86_64 settings='' variant
    [ "$1" = pt ] || compiler=aarch64-linux-gnu-gcc emulator=qemu-aarch64
    need $compiler $emulator taskset
    for variant in "${@:2}"; do
        settings+=",also=${variant/:/,}"
    done
    [ -d "$FIXTURES/$1" ] || {
        $compiler -O0 -static -pthread -o relay "$ROOT/tests/programs/relay/relay.c"
        # On one processor, a thread runs as soon as the last one sleeps.
        taskset -pc "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" $BASHPID >/dev/null
        emulate "$settings" ./relay
        true_branches >wanted
        cp -r . "$FIXTURES/$1"
    }
    cd "$FIXTURES/$1"
}

record_pt() {
    record pt dense:interrupts=5 watermark:interrupts=50,chunk=64 mtc:timing=mtc,mtc-period=3 \
        slow-mtc:timing=mtc tsc:timing=tsc tsc-no-swaps:timing=tsc,swaps=0 lossy:lose=1500,psb=512 \
        overflowed:overflow=500 untimed:timing=none,layout=cpu untimed-no-swaps:timing=none,layout=cpu,swaps=0
}

record_etm() {
    record etm dense:interrupts=5 shared:sink=shared wrapped:sink=shared,sink-size=2K,psb=256 \
        trbe:sink=trbe collided:sink=trbe,collide=500 lossy:lose=1500 overflowed:overflow=500 \
        collided-thread:sink=trbe,collide=500,layout=thread withheld:ids=withheld \
        zero:ids=zero,sink=shared,timing=tsc wrapped-withheld:ids=withheld,sink=shared,sink-size=2K,psb=256 \
        own-clock:virtual-counter=0,sink=shared own-clock-wrapped:virtual-counter=0,sink=shared,sink-size=2K,psb=256 \
        own-clock-rare-syncs:virtual-counter=0,sink=shared,sink-size=4K,psb=4096 \
        nameless:virtual-counter=0,ids=withheld nameless-no-swaps:virtual-counter=0,ids=withheld,swaps=0
}

# expect_true_flow FILE LEAST MOST: with each decoder, a thread's branches between two of its gaps
# are an unbroken stretch of its true ones, and all are from LEAST to MOST percent of the truth.
expect_true_flow() {
    local decoder percent
    for decoder in auto reference; do
        backtrail dump --branches --decoder $decoder "$1" 2>log | sort -s -k1,1n -k3,3n >got ||
            fail "dump $1: $(cat log)"
        percent=$(awk '
            function token(from, to) {
                return (from, to) in tokens ? tokens[from, to] : tokens[from, to] = sprintf(" %x;", ++kinds)
            }
            function settle(is_last,    at) {
                at = stretch == "" ? 1 : index(rest[tid], stretch)
                if (!at || (at > 1 && !after_gap))
                    fault = fault ? fault : "thread " tid " has flow that it did not run, before line " FNR ""
                else if (is_last && (after_gap ? substr(rest[tid], length(rest[tid]) - length(stretch) + 1) : rest[tid]) != stretch)
                    fault = fault ? fault : "thread " tid " ends early, with no gap"
                rest[tid] = substr(rest[tid], at + length(stretch))
                stretch = ""
            }
            NR == FNR { rest[$1] = rest[$1] token($2, $3); all++; next }
            $1 != tid { if (tid) settle(1); seen[tid = $1]; after_gap = 0 }
            $4 == "gap" { settle(0); after_gap = 1 }
            $4 ~ /^(jump|call|return)$/ && $6 !~ /^0*$/ { stretch = stretch token($5, $6); found++ }
            END {
                settle(1)
                for (tid in rest) if (!(tid in seen)) fault = fault ? fault : "thread " tid " is missing"
                print fault ? fault : int(100 * found / all)
                exit fault != ""
            }' wanted got) || fail "$1 with --decoder $decoder: $percent"
        ((percent >= $2 && percent <= $3)) || fail "$1 has $percent% of the branches, not $2 to $3"
    done
}

# expect_whole FILE...: every branch, and stacks that need no repair.
expect_whole() {
    local file
    for file; do
        expect_true_flow "$file" 100 100
        backtrail report --json "$file" >report.json 2>stderr
        expect_json report.json '(.gaps | add) == 0 and .repairs == 0'
    done
}

# expect_gaps FILE LEAST WHY: at least that percentage of the branches, and a warning of the rest.
expect_gaps() {
    expect_true_flow "$1" "$2" 99
    backtrail report --json "$1" >report.json 2>stderr
    expect_match stderr "$3"
    expect_json report.json '.gaps.mismatch == 0 and .gaps.no_code == 0'
}

# count FILE PATTERN: of its records.
count() {
    backtrail dump --records "$1" 2>/dev/null | grep -Ec -- "$2" || true
}

# separate_collisions FILE: how many. Two on one thread with no flow between them are one gap.
separate_collisions() {
    {
        backtrail dump --branches "$1" | awk '$4 ~ /^(jump|call|return)$/ { print $1, $3, "flow" }'
        backtrail dump --records "$1" | awk '/AUX .*flags=0x108/ { print $2, $4, "collision" }'
    } 2>/dev/null | sort -s -k2,2n | awk '$3 == "collision" && last[$1] != $3 { n++ } { last[$1] = $3 } END { print n }'
}

test_pt_starts_before_the_switch_and_runs_through_swaps() {
    record_pt
    (($(count perf.data 'SWITCH.* in') > $(count perf.data ' AUX ') + 20)) || fail "too few swaps"
    expect_equal "$(count tsc-no-swaps 'SWITCH.* in')" "$(count tsc-no-swaps ' AUX ')" 'slices and fragments'
    expect_whole perf.data mtc tsc-no-swaps
}

test_pt_with_too_little_time_to_place_a_swap() {
    record_pt
    expect_gaps tsc 0 'threads that shared a CPU cannot be told apart'
    expect_true_flow slow-mtc 10 100
}

test_pt_with_no_time() {
    record_pt
    expect_match <(backtrail report untimed 2>&1) 'threads that shared a CPU cannot be told apart'
    backtrail dump --branches untimed-no-swaps 2>/dev/null | awk '$4 ~ /^(jump|call|return)$/ { print $1, $5, $6 }' | sort >got
    sort wanted | cmp - got
    expect_match <(backtrail report untimed-no-swaps 2>&1) 'no time to put its runs in order'
}

test_pt_losses_are_gaps_on_every_thread() {
    record_pt
    expect_gaps lossy 2 'trace is lost'
    expect_gaps overflowed 30 'overflowed'
}

test_interrupts_at_any_instruction() {
    record_pt
    expect_whole dense watermark
    (($(count watermark ' AUX ') > $(count perf.data ' AUX '))) || fail "no ring reached its watermark"
    backtrail report --json dense >report.json
    expect_json report.json '.exceptions > 5000'
    cd "$SCRATCH/${FUNCNAME[0]}"
    record_etm
    expect_whole dense
}

test_etm_with_many_slices_in_a_fragment() {
    record_etm
    (($(count perf.data 'SWITCH.* in') > $(count perf.data ' AUX ') + 20)) || fail "too few swaps"
    (($(count shared ' AUX ') < $(count perf.data ' AUX '))) || fail "the sink is not shared"
    expect_whole perf.data shared trbe own-clock
}

test_etm_losses_are_gaps_on_every_thread() {
    record_etm
    expect_gaps wrapped 0 'trace is lost'
    expect_gaps own-clock-wrapped 0 'trace is lost'
    expect_gaps own-clock-rare-syncs 0 'trace is lost'
    expect_gaps lossy 2 'trace is lost'
    expect_gaps overflowed 30 'overflowed'
    expect_gaps collided-thread 50 'trace is lost'
    expect_gaps collided 50 'trace is lost'
    expect_json report.json ".gaps.lost >= $(separate_collisions collided) and .gaps.lost > 10"
}

test_etm_without_context_ids() {
    record_etm
    expect_whole withheld zero nameless-no-swaps
    expect_gaps wrapped-withheld 0 'trace is lost'
    expect_gaps nameless 0 'threads that shared a CPU cannot be told apart'
}

run_tests
