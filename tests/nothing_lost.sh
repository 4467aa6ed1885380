#!/bin/bash
# A full disk, a closed pipe, Ctrl-C, and an output that is an input, for each command that writes.
# tests/export.sh has those of export, and tests/record.sh those of the real kernel's recordings.
# shellcheck disable=SC2119 # the flags of record_names are optional
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"

# Each takes -o FILE, and writes more than a pipe holds.
writers=('pack' 'mark program' 'compare perf.data run.trace')

# Copies in a Go program, its perf.data and its own run.trace.
record_go() {
    need qemu-x86_64
    workloads recent amd64
    [ -f "$FIXTURES/perf.data" ] || (
        cd "$FIXTURES"
        backtrail record -N --source=emulate --no-mark -- "$WORKLOADS" -trace run.trace pool
    )
    cp "$FIXTURES"/{perf.data,run.trace} .
    cp "$WORKLOADS" program
}

# Puts an earlier result in out/, and scratch files in scratch/.
prepare() {
    mkdir out scratch
    echo earlier >out/result.json
    export TMPDIR=$PWD/scratch
}

expect_nothing_changed() {
    expect_equal "$(find out scratch -mindepth 1)" out/result.json "the files after $1"
    expect_equal "$(cat out/result.json)" earlier "the earlier result after $1"
}

# interrupt_at PATTERN ARGUMENT...: Ctrl-C comes once backtrail has written to such a path.
interrupt_at() {
    [ -f "$FIXTURES/interrupt.so" ] ||
        gcc -shared -fPIC -D_GNU_SOURCE -o "$FIXTURES/interrupt.so" "$ROOT/tests/programs/interrupt/interrupt.c"
    # Through another shell, since bash would take the command's Ctrl-C for its own.
    expect_exit "${STATUS:-130}" sh -c '"$@"; exit $?' - env INTERRUPT_AT="$1" LD_PRELOAD="$FIXTURES/interrupt.so" \
        ASAN_OPTIONS="${ASAN_OPTIONS:-}:verify_asan_link_order=0" backtrail "${@:2}"
}

# shellcheck disable=SC2086 # a writer is several words
test_full_disk() {
    record_go
    prepare
    local writer
    ulimit -f 16
    for writer in "${writers[@]}"; do
        expect_exit 1 backtrail $writer -o out/result.json
        expect_match stderr 'cannot write .*result.json: File too large'
        expect_match stderr 'hint: free some space'
        expect_nothing_changed "$writer"
    done
}

# shellcheck disable=SC2086
test_interrupt() {
    record_go
    prepare
    local writer
    for writer in "${writers[@]}"; do
        interrupt_at "$PWD/out/*" $writer -o out/result.json
        expect_nothing_changed "$writer"
    done
}

# shellcheck disable=SC2086
test_standard_output_that_is_full_or_closed() {
    record_names
    prepare
    local command
    mkfifo pipe
    # shellcheck disable=SC2094 # that leaves a pipe with no reader
    exec 3<>pipe 4>pipe 3<&-
    for command in 'pack -o -' 'info' 'report' 'calls' 'dump --ips'; do
        expect_exit 1 sh -c '"$@" >/dev/full' - backtrail $command
        expect_match stderr 'cannot write standard output: No space left'
        expect_exit 141 sh -c '"$@" >&4' - env --default-signal=PIPE backtrail $command
        expect_exit 1 sh -c '"$@" >&4' - env --ignore-signal=PIPE backtrail $command
        expect_match stderr 'cannot write standard output: Broken pipe'
        expect_nothing_changed "$command"
    done
}

test_interrupted_recorder_finishes_its_copies_and_its_file() {
    record_names
    cp perf.data earlier.data
    STATUS=0 interrupt_at "$PWD/cache/*" record --source=emulate -o other.data -- ./names
    expect_equal "$(find cache -type f -printf '%f\n' | sort -u)" elf 'files in the cache'
    cmp "cache$PWD/names/$(build_id_of names)/elf" names
    STATUS=0 interrupt_at "$PWD/perf.data" record -N --source=emulate -- ./names
    cmp perf.data.old earlier.data
    expect_exit 0 backtrail report --strict
}

test_interrupt_while_a_packed_snapshot_is_open() {
    need_corpus
    backtrail pack "$CORPUS/coresight/juno-uname" -o run.tar.zst
    prepare
    interrupt_at "$PWD/scratch/*/trace.ini" export run.tar.zst -o out/result.json
    expect_nothing_changed export
}

test_recordings_are_for_their_owner_only() {
    need qemu-x86_64
    umask 0
    install -m 666 /dev/null perf.data
    backtrail record -N --source=emulate --emulate also=other.data,truth=run.truth -- true
    install -m 666 /dev/null run.tar.zst
    backtrail pack -o run.tar.zst
    expect_equal "$(stat -c %a perf.data other.data run.truth run.tar.zst | xargs)" '600 600 600 600'
}

# expect_refusal INPUT ARGUMENT...: also under another name.
expect_refusal() {
    cp "$1" before
    ln -sf "$1" link.json
    expect_exit 1 backtrail "${@:2}" -o link.json
    expect_match stderr 'link.json is an input'
    cmp "$1" before
    expect_equal "$(find . -name '.backtrail-*')" '' 'temporary files'
}

test_no_file_that_is_read_is_written_over() {
    record_names
    objcopy --only-keep-debug names names.debug
    objcopy --strip-all --add-gnu-debuglink=names.debug names
    install -D perf.data folder/data
    tar cjf code.tar.bz2 names
    local command
    for command in pack export; do
        expect_refusal names $command
        expect_refusal names.debug $command
        expect_refusal folder/data $command folder
        expect_refusal code.tar.bz2 $command --symfs code.tar.bz2
        # shellcheck disable=SC2094 # that is the mistake
        expect_refusal perf.data $command - <perf.data
    done
    expect_exit 1 sh -c 'backtrail pack -o - >>perf.data'
    expect_match stderr 'standard output is an input'
    cmp perf.data folder/data
}

test_no_part_of_a_snapshot_is_written_over() {
    need_corpus
    cp --no-preserve=mode "$CORPUS"/coresight/r5-threadx/{etb.bin,etm.ini,firmware.elf} .
    expect_refusal etm.ini export etb.bin --etm etm.ini --image firmware.elf
    cp -r --no-preserve=mode "$CORPUS/coresight/juno-uname" snapshot
    expect_refusal snapshot/snapshot.ini pack snapshot
}

test_compare_writes_over_none_of_its_inputs() {
    record_go
    local input
    for input in perf.data run.trace program; do
        expect_refusal $input compare perf.data run.trace --image program
    done
}

run_tests
