#!/bin/bash
# `diff`, on a program that counts its own calls.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

# record NAME REQUESTS FLAG...: leaves NAME.data, and the program's own counts in NAME.counts.
record() {
    need jq
    gcc -static "${@:3}" "$ROOT/tests/programs/counted/counted.c" -o "$1"
    backtrail record --source=emulate -o "$1.data" -- "./$1" "$2" >"$1.counts" 2>/dev/null
}

test_two_builds_are_matched_by_name() {
    record old 20 -O0
    record new 30 -O0 -falign-functions=256 -fno-toplevel-reorder
    expect_exit 0 backtrail diff old.data new.data --json --sort calls
    local side
    for side in old new; do
        expect_equal "$(jq -r ".functions[] | select(.name | test(\"^(digit|fib|handle|parse)$\")) | \"\(.name) \(.$side.calls)\"" stdout | sort)" \
            "$(grep -v audit $side.counts)"
        expect_equal "$(jq -c ".functions[] | select(.name == \"fib\").$side | [.self, .total]" stdout)" \
            "$(backtrail report $side.data --json | jq -c '.functions[] | select(.name == "fib") | [.self, .total]')"
    done
    expect_json stdout '.functions[0].name == "fib"'
    expect_json stdout '.stacks[] | select(.name == "parse") | .new.calls - .old.calls == 10 and .callers[:2] == ["handle", "main"]'
    expect_json stdout '.functions[] | select(.name == "digit") | .old.instructions / .old.calls == .new.instructions / .new.calls'
}

test_new_work_comes_first() {
    record old 41 -O0
    record new 42 -O0
    expect_exit 0 backtrail diff old.data new.data --sort instructions -n 1
    expect_match stdout '^ +0 +[0-9,]{10} +\+[0-9,]{10} +\+1  audit$'
    expect_match stdout '  audit < handle < main < '
    expect_exit 0 backtrail diff old.data old.data
    expect_equal "$(grep -c 'none changed' stdout)" 2
}

test_recordings_that_cannot_be_compared() {
    record old 1
    expect_exit 2 backtrail diff old.data
    expect_exit 2 backtrail diff old.data old.data --sort size
    expect_exit 1 backtrail diff old.data missing.data
    expect_match stderr missing.data
    need_corpus
    expect_exit 1 backtrail diff old.data "$CORPUS/pt/mruby/perf.data" --symfs "$CORPUS/pt/mruby"
    expect_match stderr 'counts in ns, and .* in instructions'
}

run_tests
