#!/bin/bash
# Coverage and profiles for compilers, judged by gcov, genhtml, Go's compiler and clang.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

COUNTED=$ROOT/tests/programs/counted/counted.c

# record_counted COMPILER FLAG...
record_counted() {
    need "$1"
    "$@" -g -static "$COUNTED" -o counted
    expect_exit 0 backtrail record --source=emulate --emulate "${SETTINGS:-seed=1}" -- ./counted 41
}

# section FILE SOURCE: the part of a tracefile for that source.
section() {
    sed -n "\\|^SF:.*/$2\$|,/^end_of_record/p" "$1"
}

# gcov's count for each line, as lcov spells it. A line that only closes a block has code or not,
# as the compiler's passes leave it, so those are left out.
gcov_lines() {
    gcc -O0 --coverage -c "$COUNTED" -o judge.o
    gcc --coverage judge.o -o judge
    ./judge 41 >/dev/null
    gcov --stdout judge.o | awk -F: '$1 ~ /[0-9#]/ && $3 !~ /^ *[{}]$/ { print "DA:" $2 + 0 "," $1 + 0 }'
}

expect_lines_of_gcov() {
    expect_exit 0 backtrail export -o out.lcov
    section out.lcov counted.c >ours
    gcov_lines >theirs
    sort theirs >wanted
    [ "$(wc -l <wanted)" -ge 24 ] || fail "gcov gave too little: $(cat wanted)"
    expect_equal "$(grep '^DA' ours | sort | comm -13 - wanted)" '' 'lines that gcov counts otherwise'
    expect_equal "$(sed -n 's/^FNDA:\([0-9]*\),\(.*\)/\2 \1/p' ours | grep -v '^main\|^store' | sort)" "$(./judge 41)"
    expect_match ours '^FNDA:0,store$'
}

test_lines_and_functions_count_as_in_gcov() {
    need gcov
    SETTINGS=interrupts=10 record_counted gcc -O0
    expect_lines_of_gcov
    mv out.lcov one.lcov
    backtrail export -o out.lcov -j 3 --decoder reference 2>/dev/null
    cmp one.lcov out.lcov
    expect_no_match out.lcov 'lower bound'
}

test_lines_of_arm64() {
    need gcov qemu-aarch64
    SETTINGS=interrupts=10 record_counted aarch64-linux-gnu-gcc -O0
    expect_lines_of_gcov
}

test_branches_that_ran_and_did_not() {
    need genhtml
    record_counted gcc -O0
    backtrail export -o out.lcov 2>/dev/null
    section out.lcov counted.c >ours
    branch() { sed -n "s/^BRDA:$(grep -n -F "$1" "$COUNTED" | cut -d: -f1),0,[01],//p" ours | sort | xargs; }
    expect_equal "$(branch 'if (request == 42)')" '0 41'
    expect_equal "$(branch 'for (; number;')" '41 73'
    expect_equal "$(branch 'i < 3000000')" '- -'
    expect_exit 0 genhtml --branch-coverage -o html out.lcov
    expect_match stdout 'functions\.*: 71\.4% \(5 of 7 functions\)'
}

test_window_has_only_its_lines() {
    record_counted gcc -O0
    expect_exit 0 backtrail export -o out.lcov --around handle --call 12
    section out.lcov counted.c >ours
    expect_match ours '^FNDA:15,fib$'
    expect_match ours '^FNDA:0,main$'
}

test_gap_makes_a_lower_bound() {
    SETTINGS=overflow=500 record_counted gcc -O0
    expect_exit 0 backtrail export -o out.lcov -o out.prof
    expect_match out.lcov '^# .*every count is a lower bound'
    expect_match out.prof '^# .*every count is a lower bound'
}

test_samples_and_missing_lines_are_explained() {
    gcc -static "$COUNTED" -o counted
    backtrail record --source=emulate -- ./counted 1 >/dev/null 2>&1
    expect_exit 0 backtrail export -o out.lcov -o out.prof -o out.pgo
    expect_match stderr 'the coverage is empty'
    expect_match stderr 'the LLVM profile is empty'
    expect_match stderr 'the PGO profile is empty'
    need_corpus
    expect_exit 1 backtrail export "$CORPUS/perf/tracepoints.data" -o none.lcov
    expect_match stderr 'is no branch trace'
    [ ! -e none.lcov ]
}

test_clang_weighs_branches_by_our_profile() {
    need llvm-profdata
    record_counted clang -O1 -fdebug-info-for-profiling
    expect_exit 0 backtrail export -o out.prof
    llvm-profdata show --sample --function=fib out.prof >shown
    expect_match shown "^Function: fib: [0-9]+, [1-9][0-9]*, "
    clang -O1 -g -fdebug-info-for-profiling -fprofile-sample-use=out.prof -Werror -Rpass-analysis=sample-profile \
        -S -emit-llvm "$COUNTED" -o counted.ll 2>remarks
    expect_match remarks 'Applied 41 samples from profile'
    expect_match counted.ll '"branch_weights"'
}

test_go_inlines_the_hot_call_and_covers_its_lines() {
    go_build recent tests/programs/hot hot -gcflags=-m 2>plain
    expect_no_match plain 'inlining call to often'
    backtrail record --source=emulate -- ./hot 2>/dev/null
    expect_exit 0 backtrail export -o out.pgo -o out.lcov
    section out.lcov hot/main.go >ours
    expect_match ours '^FNDA:300000,main.often$'
    expect_match ours '^DA:22,300000$'
    expect_match ours '^DA:25,0$'
    # With -pgo, all of the standard library would be built again. This is what it does for one package.
    "$GO" tool preprofile -i out.pgo -o edges
    go_build recent tests/programs/hot guided "-gcflags=-m -pgoprofile=$PWD/edges" 2>guided.log
    expect_match guided.log 'inlining call to often'
    expect_no_match guided.log 'inlining call to seldom'
}

run_tests
