#!/bin/bash
# Native stacks, judged by libgcc's unwinder in the traced program and by addr2line.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"
# shellcheck source=tests/lib/stacks.sh
. "$ROOT/tests/lib/stacks.sh"

ALL_SCENES=(calls cold longjmp signals contexts plugins fork cleanups inlined)

# build COMPILER FLAG...: makes the program, with lazy binding, and its plugins.
build() {
    need "$1"
    "$@" -g -D_GNU_SOURCE -fexceptions -pthread -Wl,-z,lazy -o program "$SOURCES/stacks.c" "$SOURCES/mark.c"
    "$@" -g -shared -fPIC -DWORK=first_work -o first.so "$SOURCES/plugin.c"
    "$@" -g -shared -fPIC -DWORK=second_work -o second.so "$SOURCES/plugin.c"
}

check_x86() {
    build gcc "$@"
    record also=plain.data,layout=thread,retcomp=0,psb=256 "${ALL_SCENES[@]}"
    expect_true_stacks perf.data
    expect_json report.json '.functions | any(.name | startswith("qsort@plt"))'
    expect_true_stacks plain.data
    expect_same_for_any_jobs plain.data
    expect_true_stacks perf.data inline
    expect_match got ' with_inlined inlined_outer with_inlined inlined_outer inlined_inner leaf mark$'
}

test_unoptimized() {
    check_x86 -O0
}

test_optimized() {
    check_x86 -O2 -fcf-protection -Wl,-z,ibtplt
    nm program >symbols
    expect_match symbols with_cold_part.cold
    expect_match got 'scene_calls leaf mark$'
}

check_arm64() {
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu ADDR2LINE=aarch64-linux-gnu-addr2line
    build aarch64-linux-gnu-gcc "$1"
    # Since glibc 2.41, makecontext's trampoline does call the function on arm64.
    ! grep -q GLIBC_2.41 $QEMU_LD_PREFIX/lib/libc.so.6 || TRAMPOLINE_CALLS=1
    record '' "${ALL_SCENES[@]}"
    expect_true_stacks perf.data
    expect_true_stacks perf.data inline
}

test_arm64_unoptimized() {
    check_arm64 -O0
}

test_arm64_optimized() {
    check_arm64 -O2
}

test_exceptions() {
    need g++
    local level
    for level in -O0 -O2; do
        gcc $level -g -D_GNU_SOURCE -c "$SOURCES/mark.c"
        g++ $level -g -o program "$SOURCES/exceptions.cc" mark.o
        record ''
        expect_true_stacks perf.data
    done
}

test_retpolines_and_return_thunks() {
    local level style
    for level in -O0 -O2; do
        for style in thunk thunk-inline; do
            build gcc $level -fcf-protection=none -mindirect-branch=$style -mfunction-return=$style
            record '' calls signals longjmp
            # gcc's unwind tables are wrong after an inline thunk, so the first truth serves twice.
            [ $style = thunk-inline ] || true_stacks >wanted
            expect_stacks perf.data
            expect_json report.json '[.functions[] | select(.name == "main" or .name == "tail_two") | .calls] == [1, 1]'
        done
    done
}

# record_stripped SCENE...: leaves the depths of the true stacks and of ours in wanted and got.
record_stripped() {
    record '' "$@"
    # makecontext only pretends that its trampoline has called the function.
    awk -v trampoline="$TRAMPOLINE" '$1 == "end" { print depth; depth = 0; next }
                                     $1 != "signal" && $2 != trampoline { depth++ }' marks >wanted
    stacks-at perf.data "$MARK" >stacks
    awk '{ print NF }' stacks >got
    backtrail report >report.txt
}

test_static_and_stripped() {
    gcc -O2 -static -D_GNU_SOURCE -fexceptions -pthread -o program "$SOURCES/stacks.c" "$SOURCES/mark.c"
    MARK=$(nm program | sed -n 's/^0*\(.*\) T mark$/program+0x\1/p')
    TRAMPOLINE=$(printf %x $((0x$(nm program | sed -n 's/ T __start_context$//p') - 1)))
    strip program
    record_stripped calls cold longjmp signals cleanups contexts
    (($(wc -l <wanted) >= 10)) || fail "too few stacks"
    diff got wanted
    expect_no_match report.txt repairs
}

# Each of our stacks is a true one, or its inner part.
expect_no_false_stack() {
    our_stacks "$1" >got
    (($(wc -l <got) >= 5)) || fail "$1 has too few stacks"
    awk 'FILENAME == "wanted" { all = all " " $0 "\n"; next }
         !index(all, " " $0 "\n") { print; exit 1 }' wanted got || fail "$1 has a false stack"
}

overflows_in() {
    backtrail report --json "$1" | jq .gaps.overflow
}

test_gaps_and_a_late_start() {
    build gcc -O2
    local seed judged=0 settings=also=late.data,start=50,also=many.data,overflow=1000
    for seed in {1..12}; do
        settings+=,also=$seed.data,layout=thread,overflow=1500000,seed=$seed
    done
    record "$settings" calls cold inlined
    true_stacks >wanted
    expect_no_false_stack late.data
    expect_match got 'main scene_inlined with_inlined with_inlined with_inlined leaf mark$'

    # One gap leaves no doubt. Many can, but frames must still nest and add up.
    for seed in {1..12}; do
        [ "$(overflows_in "$seed.data")" = 1 ] || continue
        expect_no_false_stack "$seed.data"
        expect_match got '^_start libc.so.6 libc.so.6 main mark$'
        judged=$((judged + 1))
    done
    ((judged > 0)) || fail "no recording has just one gap"
    (($(overflows_in many.data) > 100)) || fail "too few gaps"
    stacks-at many.data mark inline >got
    expect_match got ' mark$'
}

test_inlined_calls_are_rows_of_the_report() {
    build gcc -O0
    record '' inlined
    backtrail report --json >plain.json
    backtrail report --json --inline >inlined.json
    expect_json plain.json '.functions | all(.name != "inlined_inner")'
    expect_json inlined.json '[.functions[] | select(.name == "inlined_inner" or .name == "inlined_outer") | .calls] | sort == [3, 6]'
    local same='[.instructions, .calls, (.functions[] | select(.name == "with_inlined") | .calls, .total)]'
    expect_equal "$(jq -c "$same" inlined.json)" "$(jq -c "$same" plain.json)"
}

test_inlining_leaves_goroutines_alone() {
    need qemu-x86_64
    workloads recent amd64
    emulate branches=0 "$WORKLOADS" pingpong 50
    backtrail export -o plain.trace
    backtrail export --inline -o inlined.trace -o inlined.folded
    cmp plain.trace inlined.trace
    expect_match inlined.folded 'runtime.chansend;runtime.lock;runtime.lockWithRank;runtime.lock2[; ]'
}

run_tests
