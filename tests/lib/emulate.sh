# shellcheck shell=bash
# For tests that judge emulated recordings against their truth file. Source it after test.sh.

export GOMAXPROCS=4

# scenes COMPILER: builds tests/programs/scenes once, and sets SCENES to it.
scenes() {
    local compiler=$1
    need "$compiler"
    SCENES=$FIXTURES/$compiler/scenes
    mkdir -p "${SCENES%/*}"
    [ -x "$SCENES" ] || "$compiler" -O0 -D_GNU_SOURCE -pthread -o "$SCENES" "$ROOT/tests/programs/scenes/scenes.c"
}

# The two files that the scene "remap" runs.
remap_libraries() {
    echo 'jmp 1f; 1: ret' | gcc -shared -nostdlib -o first.so -x assembler -
    echo 'nop; nop; nop; jmp 1f; nop; 1: ret' | gcc -shared -nostdlib -o second.so -x assembler -
}

# workloads VERSION ARCH [FLAG...]: builds the Go workloads once, and sets WORKLOADS to them.
# net/http takes most of the time to build, so only the plain build of a recent Go has it.
workloads() {
    [[ $1 = recent && $# = 2 ]] || set -- "$@" -tags nohttp
    WORKLOADS=$FIXTURES/workloads-$(echo "$*" | tr -c 'a-z0-9.\n' _)
    [ -x "$WORKLOADS" ] || GOARCH=$2 go_build "$1" tests/programs/workloads "$WORKLOADS" "${@:3}"
}

# Replaces WORKLOADS by a marked copy.
mark_workloads() {
    [ -x "$WORKLOADS.marked" ] || backtrail mark "$WORKLOADS" -o "$WORKLOADS.marked" 2>/dev/null
    WORKLOADS=$WORKLOADS.marked
}

# The same in format 1, which mark writes for a runtime that keeps no count of stops.
mark_workloads_without_counts() {
    LC_ALL=C sed 's/trackingSeq/renamed_Seq/' "$WORKLOADS" >"$WORKLOADS.uncounted"
    chmod +x "$WORKLOADS.uncounted"
    WORKLOADS=$WORKLOADS.uncounted
    mark_workloads
    LC_ALL=C grep -qaP 'MARKbacktrail\0{3}\x01' "$WORKLOADS" || fail "$WORKLOADS is not in format 1"
}

# emulate SETTINGS COMMAND...: records to perf.data and run.truth, and to any also=FILE.
emulate() {
    local settings=$1
    shift
    expect_exit "${STATUS:-0}" timeout 300 backtrail record --source=emulate --no-mark \
        --emulate "truth=run.truth,branches=1,$settings" -o perf.data -- "$@"
    expect_no_match stderr warning
}

by_thread() {
    sort -s -n -k1,1
}

without_threads() {
    cut -d' ' -f2- | sort
}

# The next two print the taken branches, each thread's in order: TID FROM TO.
true_branches() {
    truth-dump run.truth | awk '$3 ~ /^(taken|jump|call|return)$/ { print $1, $4, $5 }' | by_thread
}

# perf_branches FILE: also leaves perf's decoding errors in the file errors.
perf_branches() {
    perf script -i "$1" --itrace=be -F tid,ip,addr,flags >perf.script 2>perf.log ||
        fail "perf cannot read $1: $(cat perf.log)"
    grep -h 'trace error' perf.script >errors || true
    grep -Ev '^unwind: |^Warning:$|instruction trace errors$' perf.log >>errors || true
    awk '!/tr strt|tr end|trace error/ { print $1, $(NF - 2), $NF }' perf.script | by_thread
}

# expect_same_lines GOT WANTED WHAT
expect_same_lines() {
    [ "$(wc -l <"$2")" -gt 1000 ] || fail "$3: too little to compare"
    cmp -s "$1" "$2" || fail "$3 differs: $(diff "$1" "$2" | sed 10q || true)"
}

# expect_perf_decodes FILE...: to the branches in the file wanted, with no errors.
expect_perf_decodes() {
    local file
    for file; do
        perf_branches "$file" >got
        expect_no_match errors .
        expect_same_lines got wanted "$file in perf"
    done
}

# expect_part_of PART WHOLE LEAST MOST: each thread's lines in PART are some of its lines in WHOLE,
# in order, and in all are from LEAST to MOST percent of them.
expect_part_of() {
    awk -v whole="$2" '{ do if ((getline line <whole) <= 0) { print; exit 1 } while (line != $0) }' "$1" ||
        fail "$1 has a branch that never ran"
    local percent=$((100 * $(wc -l <"$1") / $(wc -l <"$2")))
    ((percent >= $3 && percent <= $4)) || fail "$1 has $percent% of the branches, not $3 to $4"
}
