#!/bin/bash
# libbacktrail and its examples, judged by the commands' answers.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board.sh
. "$ROOT/tests/lib/board.sh"
# shellcheck source=tests/lib/library.sh
. "$ROOT/tests/lib/library.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# tour JOB INPUT [OPTION VALUE]...: the library must print nothing.
tour() {
    [ -x "$FIXTURES/tour" ] || link_with_library tests/programs/library/tour.c "$FIXTURES/tour"
    expect_exit "${EXIT:-0}" "$FIXTURES/tour" "$@"
    expect_no_match stderr .
}

shop() {
    need qemu-x86_64 jq
    if [ ! -f "$FIXTURES/shop.data" ]; then
        go_build recent examples/orders "$FIXTURES/shop"
        GOMAXPROCS=4 expect_exit 0 backtrail record --source=emulate -o "$FIXTURES/shop.data" -- "$FIXTURES/shop"
    fi
    ln -s "$FIXTURES/shop.data" perf.data
}

is_sanitized() {
    grep -q '^CFLAGS = .*-fsanitize' "$BUILD/Makefile"
}

expect_same_totals() {
    tour totals "$1"
    backtrail report --json --limit 0 "$1" | jq -r '"\(.duration) \(.instructions) \(.calls)",
        (.functions[] | select(.calls > 0) | "\(.name) \(.calls) \(.self) \(.total) \(.max // -1)")' | sort >wanted
    [ "$(wc -l <wanted)" -gt 5 ]
    expect_equal "$(sort stdout | comm -13 - wanted)" '' "rows that the library lacks"
}

expect_same_branches() {
    tour branches "$1"
    backtrail dump --branches "$1" | awk '$4 ~ /^(call|return|jump|on)$/ { print $4, $5, $6 }' >wanted
    [ "$(wc -l <wanted)" -gt 1000 ]
    cmp stdout wanted
}

test_a_go_program() {
    shop
    expect_same_totals perf.data
    expect_same_branches perf.data
    tour twice perf.data jobs 3
    expect_match stdout '^pt: [1-9][0-9]+ calls'
    tour walk perf.data inline - show-runtime - jobs 1
    BACKTRAIL_INDEX_FROM=0 tour walk perf.data
    mv stdout cold
    [ -n "$(ls "$BACKTRAIL_INDEX_DIR")" ]
    BACKTRAIL_INDEX_FROM=0 tour walk perf.data
    cmp stdout cold
}

test_firmware() {
    example_firmware ''
    record_board crash.pack
    expect_same_totals crash.pack
    expect_same_branches crash.pack
    tour walk crash.pack
    expect_match stdout '^coresight: [1-9][0-9]+ calls'
}

test_samples() {
    need jq
    need_perf_record -g -e cpu-clock:u
    gcc -O0 -o nested "$ROOT/tests/programs/sampled/nested.c"
    perf record -q -N --no-bpf-event -g -e cpu-clock:u ./nested 100
    expect_same_totals perf.data
    tour walk perf.data
    expect_match stdout '^sample: [1-9]'
    EXIT=1 tour branches perf.data
    expect_match stdout '^status -1: perf.data has no branch trace'
}

test_real_pt() {
    need_corpus
    need jq
    link_with_library examples/library/most_called.c most_called
    local case=$CORPUS/pt/mruby
    expect_exit 0 ./most_called "$case/perf.data" symfs "$case"
    expect_match stdout "^$(backtrail report --json "$case/perf.data" --symfs "$case" | jq .instructions) instructions"
    tour walk "$case/perf.data" symfs "$case"
}

test_cancelling_and_misuse() {
    shop
    tour walk perf.data
    mv stdout whole
    tour cancel perf.data
    cmp stdout whole
    tour misuse perf.data
}

test_it_takes_every_input_option() {
    shop
    local option
    for option in $(backtrail report --help | sed -n '/^Input/,/^$/p' | grep -oP '^ +(-., )?--\K[a-z-]+'); do
        EXIT=1 tour totals missing "$option" 1
        expect_match stdout '^status -1: '
    done
    [ "$option" = clock-hz ]
    EXIT=1 tour totals perf.data colour 1
    expect_match stdout "^status -2: there is no option 'colour'"
}

# Wherever memory runs out, the program hears of it and lives on.
test_running_out_of_memory() {
    shop
    tour survive perf.data
    local megabytes status broken=0
    for megabytes in 40 48 56 64 80 96 128 160 192 256 320; do
        status=0
        if is_sanitized; then
            ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=$((megabytes / 40)):detect_leaks=0 \
                "$FIXTURES/tour" walk perf.data jobs 4 >stdout 2>stderr || status=$?
        else
            (ulimit -v $((megabytes * 1024)) && exec "$FIXTURES/tour" walk perf.data jobs 4) >stdout 2>stderr || status=$?
        fi
        [ $status = 0 ] || [ $status = 127 ] || expect_match stdout '^status -[14]: '
        ! grep -q '^status -4: out of memory' stdout || broken=$((broken + 1))
    done
    [ $broken -gt 0 ] || fail "memory never ran out"
}

test_the_c_example() {
    shop
    link_with_library examples/library/most_called.c most_called
    expect_exit 0 ./most_called
    expect_match stderr '^note: emulated'
    backtrail dump --branches | awk '$4 == "call" { n[$NF]++ } END { for (f in n) print n[f] }' | sort -rn | sed -n 1,10p >wanted
    expect_equal "$(awk 'NR > 1 { print $1 }' stdout)" "$(cat wanted)"
    expect_exit 1 ./most_called missing.data
    expect_match stderr missing.data
    [ "$(wc -l <"$ROOT/examples/library/most_called.c")" -lt 60 ]
}

test_the_python_example() {
    need python3
    shop
    local name='main.(*ledger).audit' runtime=
    ! is_sanitized || runtime="$(gcc -print-file-name=libasan.so) libstdc++.so.6"
    ASAN_OPTIONS=detect_leaks=0 LD_LIBRARY_PATH=$BUILD expect_exit 0 env LD_PRELOAD="$runtime" \
        python3 "$ROOT/examples/library/meanwhile.py" perf.data "$name"
    backtrail report --json --function "$name" >audit.json
    expect_match stdout "^the slowest of 1 calls took $(jq .max audit.json)$"
    expect_match stdout "^$(jq .slowest.goroutine audit.json): main.clerk > main.\(\*ledger\).enter > main.\(\*ledger\).audit"
    expect_match stdout '^1: runtime.main > main.main'
    [ "$(wc -l <"$ROOT/examples/library/meanwhile.py")" -lt 60 ]
}

test_only_the_headers_functions_are_exported() {
    grep -oP '^[a-z].*?\b\Kbt_\w+(?=\()' "$ROOT/library/backtrail.h" | sort >declared
    nm -g --defined-only "$BUILD/libbacktrail.a" | awk 'NF == 3 { print $3 }' | sort | diff declared -
    nm -D --defined-only "$BUILD/libbacktrail.so" | awk '$2 != "A" { print $3 }' | sed 's/@@BACKTRAIL_[0-9.]*$/ /' |
        sort | diff <(sed 's/$/ /' declared) -
    local name
    while read -r name; do
        expect_match "$ROOT/man/libbacktrail.3" "\b$name\b"
    done <declared
    g++ -fsyntax-only -Wall -Wextra -Werror -x c++ "$ROOT/library/backtrail.h"
    gcc -fsyntax-only -std=c99 -pedantic -Werror "$ROOT/library/backtrail.h"
}

run_tests
