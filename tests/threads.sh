#!/bin/bash
# Every command that uses threads gives the same bytes with four as with one. RACING_BUILD may name
# a build with ThreadSanitizer, which then does the runs with four.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/coresight.sh
. "$ROOT/tests/lib/coresight.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

export TSAN_OPTIONS=halt_on_error=1

# expect_same COMMAND ARGUMENT...: files that it writes are compared too.
expect_same() {
    rm -rf 1 4
    mkdir 1 4
    (cd 1 && expect_exit 0 backtrail "$1" -j1 "${@:2}")
    (cd 4 && expect_exit 0 "${RACING_BUILD:-$BUILD}/backtrail" "$1" -j4 "${@:2}")
    [ "$(cat 1/* | wc -c)" -gt 1000 ] || fail "$* wrote next to nothing"
    sed -i 's/ -j[14]//' {1,4}/stderr # a hint repeats the command
    diff -rq 1 4
}

test_real_pt() {
    need_corpus
    repeat-trace "$CORPUS/pt/mruby/perf.data" 3 >perf.data
    local input=("$PWD/perf.data" --symfs "$CORPUS/pt/mruby")
    expect_same report --json "${input[@]}"
    expect_same export "${input[@]}" --max-slices 20000 -o a.pftrace -o a.json.gz -o a.trace
    expect_same export "${input[@]}" --time 9000000,9500000 -o a.json -o a.folded
    expect_same dump --branches "$CORPUS/pt/qemu/perf.data" --symfs "$CORPUS/pt/qemu"
}

test_real_etm() {
    need_corpus
    repeat_cc1 1 cc1
    expect_same report --json "$PWD/cc1"
    expect_same export "$PWD/cc1" --max-slices 20000 -o a.pftrace
}

test_c_threads_with_debug_information() {
    need gcc qemu-x86_64
    gcc -O2 -g -pthread -o load "$ROOT/tests/programs/load/load.c"
    backtrail record --source=emulate -- ./load threads 100 >/dev/null
    expect_same export "$PWD/perf.data" -o a.pftrace -o a.pprof
    expect_same export "$PWD/perf.data" --inline -o a.json
}

test_go_server() {
    need qemu-x86_64
    go_build recent tests/programs/workloads workloads
    GOMAXPROCS=4 backtrail record --source=emulate --no-mark -- ./workloads http4 15 >/dev/null
    expect_same export "$PWD/perf.data" --max-slices 30000 -o a.pftrace -o a.trace -o a.pprof
    expect_same report --json "$PWD/perf.data"
    expect_same report --json "$PWD/perf.data" --inline --cpu 1
    expect_same calls "$PWD/perf.data" --around '(*conn).serve' --call 2 --follow
}

test_unwound_samples() {
    need_perf_record -e cpu-clock --call-graph dwarf
    gcc -O2 -o nested "$ROOT/tests/programs/sampled/nested.c"
    perf record -q -N --no-bpf-event -m 1024 -e cpu-clock -c 100000 --call-graph dwarf,2048 ./nested 300
    expect_same export "$PWD/perf.data" -o a.folded -o a.pprof -o a.json
    expect_same report --json "$PWD/perf.data"
}

run_tests
