#!/bin/bash
# Stacks across longjmp, coroutine switches, OCaml's exceptions and gaps.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"
# shellcheck source=tests/lib/stacks.sh
. "$ROOT/tests/lib/stacks.sh"

CC=gcc

use_arm64() {
    CC=aarch64-linux-gnu-gcc
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu ADDR2LINE=aarch64-linux-gnu-addr2line
}

# build SOURCE FLAG...
build() {
    need $CC
    $CC "${@:2}" -g -D_GNU_SOURCE -U_FORTIFY_SOURCE -o program "$SOURCES/$1" "$SOURCES/mark.c"
}

check_jumps() {
    local flags
    for flags in -O0 -O2 '-O2 -DBUILTIN'; do
        # shellcheck disable=SC2086
        build jumps.c $flags
        # Fine time would make the trace of `deepen` longer than the builder looks ahead.
        record timing=tsc,also=cut.data,psb=256,timing=tsc two_places one_place deepen retry rethrow rethrow_by_helper
        expect_true_stacks perf.data
    done
    expect_true_stacks cut.data
    expect_same_for_any_jobs cut.data
}

test_jumps_into_recursion() {
    check_jumps
}

test_jumps_into_recursion_on_arm64() {
    use_arm64
    check_jumps
}

test_a_loop_of_jumps_that_no_return_explains_is_a_counted_guess() {
    build jumps.c -O2
    record '' endless
    true_stacks >wanted
    our_stacks perf.data >got
    diff got wanted
    backtrail report --json >report.json
    expect_json report.json '.repairs > 16'
}

check_coroutines() {
    local way
    build coroutines.c -O2
    for way in longjmp scheduler return jump label; do
        record '' $way
        true_stacks | sed -E 's/^(libc.so.6 )?coroutine/coroutine/' >wanted
        our_stacks perf.data | sed -E 's/^(libc.so.6 )?coroutine/coroutine/' >got
        expect_match wanted '^coroutine_c descend descend descend yield mark$'
        diff got wanted >difference || fail "$way: $(head -n 20 difference)"
        backtrail report --json >report.json
        expect_json report.json '.repairs == 0'
    done
    expect_same_for_any_jobs perf.data
}

test_coroutines() {
    check_coroutines
}

test_coroutines_on_arm64() {
    use_arm64
    check_coroutines
}

# Without -g, OCaml raises with a jump that need not leave the function.
test_ocaml_exceptions() {
    need ocamlopt
    cp "$SOURCES/handlers.ml" .
    gcc -O2 -D_GNU_SOURCE -c "$SOURCES/mark.c"
    local flag
    for flag in -g -unsafe; do
        ocamlopt $flag -o program handlers.ml mark.o
        record ''
        expect_true_stacks perf.data
    done
}

test_ocaml_style_exceptions_on_arm64() {
    use_arm64
    build handlers_arm64.s -O2
    record ''
    expect_true_stacks perf.data
}

# Leaves the functions that fibers.cc names, and the root of each stack.
keep_fiber_frames() {
    grep -oE '\b(main|fiber_entry|drive|relay|generate|descend|fail|give_way|on_top|mark$)\b' |
        tr '\n' ' ' | sed 's/mark /mark\n/g'
}

test_boost_context() {
    need g++
    [ -f /usr/include/boost/context/fiber.hpp ] || skip "Boost.Context is not installed"
    gcc -O2 -g -D_GNU_SOURCE -c "$SOURCES/mark.c"
    g++ -O2 -g -o program "$SOURCES/fibers.cc" mark.o -lboost_context
    record ''
    true_stacks | sed -E ':a; s/<[^<>]*>//g; ta' | keep_fiber_frames >wanted
    our_stacks perf.data | sed -E ':a; s/<[^<>]*>//g; ta' | keep_fiber_frames >got
    expect_match wanted '^fiber_entry relay descend descend give_way on_top mark$'
    diff got wanted
    # Two fibers wait in `descend`, and do not always return far enough to be told apart.
    backtrail report --json >report.json
    expect_json report.json '.repairs > 0 and .repairs < 10'
}

# record_ruby SCRIPT: leaves the stacks at each Process.ppid, as names of files, in wanted and got.
record_ruby() {
    need ruby qemu-x86_64
    gcc -O2 -c -fPIC -D_GNU_SOURCE "$SOURCES/mark.c"
    objcopy --redefine-sym mark=getppid mark.o
    gcc -shared -o libmark.so mark.o
    QEMU_SET_ENV=LD_PRELOAD=$PWD/libmark.so emulate branches=0 ruby --disable-gems -e "$1"
    awk '$1 == "end" { print stack; stack = ""; next }
         { sub(/.*\//, "", $1); stack = $1 " " stack }' stdout | name_files >wanted
    stacks-at perf.data getppid | name_files >got
    backtrail report --json >report.json
}

name_files() {
    awk '{ for (i = 1; i <= NF; i++) $i = match($i, /^lib[a-z]+/) ? substr($i, 1, RLENGTH) : "ruby" } 1'
}

test_ruby_fibers_and_exceptions() {
    record_ruby 'e = Enumerator.new { |y| loop { Process.ppid; y << 1 } }
        30.times { e.next; Process.ppid }
        def dive(depth) = depth == 0 ? raise : [1].each { begin dive(depth - 1) ensure Process.ppid end }
        3.times { dive(4) rescue Process.ppid }'
    expect_equal "$(wc -l <wanted)" 75
    diff got wanted
    expect_json report.json '.repairs == 0'
}

test_ruby_fibers_that_resume_each_other() {
    record_ruby 'e = Enumerator.new { |y| loop { Process.ppid; y << 1 } }
        3.times { e.next }
        f = Enumerator.new { |y| loop { [1, 2].each { Process.ppid; y << e.next } } }
        10.times { f.next; Process.ppid; e.next }'
    expect_equal "$(wc -l <wanted)" 43
    diff got wanted
}

test_recursion_across_gaps_invents_no_frame() {
    need qemu-x86_64
    gcc -O1 -o program "$SOURCES/tree.c"
    local seed settings=branches=0
    for seed in 1 2 3 4; do
        settings+=,also=few$seed.data,overflow=10000,seed=$seed,also=many$seed.data,overflow=1000,seed=$seed
    done
    emulate "$settings" ./program
    for seed in {few,many}{1..4}; do
        backtrail report --json "$seed.data" 2>/dev/null | jq .gaps.overflow >>gaps
        stacks-at "$seed.data" leaf | awk '{ print gsub(/walk/, "") }' | sort -n | tail -n 1 >>depths
    done
    (($(sort -n gaps | tail -n 1) > 50)) || fail "too few gaps"
    expect_equal "$(sort -n depths | tail -n 1)" 7
}

run_tests
