#!/bin/bash
# What outputs owe to their input files: an error if one changes, and no wider permissions.
# shellcheck disable=SC2119 # the flags of record_names are optional
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# export_while COMMAND...: runs it once export has mapped its inputs, and before it decodes them.
# Opening a FIFO holds export there.
export_while() {
    rm -rf out gate.json
    mkdir out
    echo earlier >out/result.pftrace
    mkfifo gate.json
    local status=0
    timeout 60 backtrail export --image names -o out/result.pftrace -o gate.json 2>stderr &
    until compgen -G 'out/.backtrail-*' >/dev/null; do
        kill -0 $!
        sleep 0.01
    done
    "$@"
    cat gate.json >/dev/null
    wait $! || status=$?
    echo $status >status
}

expect_refusal_of() {
    expect_equal "$(cat status)" 1 "the exit code"
    expect_match stderr "^backtrail: error: $1 was cut short or overwritten while it was being read"
    expect_match stderr 'hint: wait until nothing writes to it'
    expect_equal "$(ls -A out)" result.pftrace "the files left"
    expect_equal "$(cat out/result.pftrace)" earlier "the earlier result"
}

scramble() {
    head -c "$(stat -c %s "$1")" /dev/zero | tr '\0' '\377' | dd of="$1" conv=notrunc status=none
}

test_an_input_that_changes_is_an_error() {
    record_names
    local file change
    for file in perf.data names; do
        cp "$file" whole
        for change in 'truncate -s 0' 'truncate -s 5000' scramble; do
            touch -d '1 hour ago' "$file"
            # shellcheck disable=SC2086 # a change is several words
            export_while $change "$file"
            expect_refusal_of "$file"
            cat whole >"$file"
        done
    done
}

test_an_input_that_is_renamed_over_is_still_read() {
    record_names
    backtrail export --image names -o wanted.pftrace
    echo other >other
    export_while mv other perf.data
    expect_equal "$(cat status)" 0 "the exit code"
    cmp out/result.pftrace wanted.pftrace
}

# mode_of_export [OPTION...]
mode_of_export() {
    rm -f new.json
    backtrail export "$@" -o new.json 2>/dev/null
    stat -c %a new.json
}

test_an_output_is_no_more_readable_than_its_inputs() {
    umask 022
    record_names
    expect_equal "$(mode_of_export)" 600 "of a recording as it is made"
    chmod 640 perf.data
    expect_equal "$(mode_of_export)" 640 "of a group's recording"
    chmod 666 perf.data
    expect_equal "$(mode_of_export)" 644 "of a public recording"
    # shellcheck disable=SC2002 # it must be a pipe
    expect_equal "$(cat perf.data | mode_of_export -)" 600 "of a pipe"
    chmod 700 names
    expect_equal "$(mode_of_export)" 600 "of a private program"
}

test_an_output_is_not_for_another_group() {
    umask 022
    record_names
    chmod 640 perf.data
    chgrp $(($(id -g) + 1)) perf.data 2>/dev/null || skip "cannot give a file to another group"
    expect_equal "$(mode_of_export)" 600
}

test_a_replaced_file_keeps_its_mode() {
    record_names
    chmod 644 perf.data
    local mode
    for mode in 600 640 664; do
        echo earlier >result.json
        chmod $mode result.json
        backtrail export -o result.json 2>/dev/null
        expect_equal "$(stat -c %a result.json)" $mode "after export"
        backtrail pack -o result.json 2>/dev/null
        expect_equal "$(stat -c %a result.json)" 600 "a pack, which stays private"
    done
}

run_tests
