#!/bin/bash
# The index is a cache: it saves time, and never changes an answer.
# shellcheck disable=SC2119 # the flags of record_names are optional
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

export BACKTRAIL_INDEX_FROM=0

# Gives the test a cache of its own, and a recording.
begin() {
    export BACKTRAIL_INDEX_DIR=$PWD/index
    record_names
}

indexes() {
    find "$BACKTRAIL_INDEX_DIR" -type f -printf '%f %i\n' 2>/dev/null | sort || true
}

# expect_true_answer [OPTION...]: leaves it in the file answer.
expect_true_answer() {
    backtrail report --json --no-index "$@" >wanted 2>wanted.log
    backtrail report --json "$@" >answer 2>answer.log
    diff answer wanted
    diff answer.log wanted.log
}

test_it_is_saved_once_and_is_private() {
    begin
    umask 022
    chmod 644 perf.data
    expect_true_answer
    indexes >first
    expect_equal "$(stat -c %a index index/* | xargs)" '700 600'
    expect_true_answer
    backtrail export -o out.json 2>/dev/null
    indexes | diff - first
    expect_equal "$(stat -c %a out.json)" 644 "the mode of an output"
}

test_where_it_lives() {
    record_names
    unset BACKTRAIL_INDEX_DIR
    XDG_CACHE_HOME=$PWD/chosen backtrail report >/dev/null
    XDG_CACHE_HOME='' HOME=$PWD backtrail report >/dev/null
    ls chosen/backtrail/index/*.index .cache/backtrail/index/*.index
}

test_what_gets_none() {
    begin
    backtrail report --no-index >/dev/null
    BACKTRAIL_INDEX_FROM='' backtrail report >/dev/null
    backtrail report - < <(cat perf.data) >/dev/null
    expect_equal "$(indexes)" ''
}

# Only the index has the name that is changed in it.
test_an_answer_comes_from_it() {
    need python3
    begin
    backtrail report >/dev/null
    python3 - index/*.index <<'EOF'
import sys, zlib
data = open(sys.argv[1], "rb").read()
body = data[24:].replace(b"main\0", b"MAIN\0")
open(sys.argv[1], "wb").write(data[:16] + zlib.crc32(body).to_bytes(8, "little") + body)
EOF
    backtrail report --limit 0 >answer
    expect_match answer ' MAIN$'
    backtrail report --limit 0 --no-index >answer
    expect_match answer ' main$'
}

test_a_damaged_one_is_built_again() {
    begin
    expect_true_answer
    local file size offset
    file=$(echo index/*)
    size=$(stat -c %s "$file")
    for offset in 0 9 17 30 $((size / 2)) $((size - 9)); do
        overwrite "$file" "$offset" '\xa5\x5a\xa5'
        cp "$file" damaged
        expect_true_answer
        ! cmp -s "$file" damaged || fail "the damage at $offset stayed"
    done
    for size in 0 10 $((size - 100)); do
        truncate -s $size "$file"
        expect_true_answer
    done
}

test_one_that_others_could_write_is_not_trusted() {
    begin
    expect_true_answer
    indexes >first
    chmod 666 index/*
    ln index/* kept # so that the new file cannot get its inode
    expect_true_answer
    [ "$(indexes)" != "$(cat first)" ]
    expect_equal "$(stat -c %a index/*)" 600
}

test_a_changed_recording_is_noticed() {
    begin
    expect_true_answer
    cp answer before
    cp -p perf.data original
    overwrite perf.data $(($(stat -c %s perf.data) / 2)) "$(printf '\\xff%.0s' {1..64})"
    touch -r original perf.data
    expect_true_answer
    ! cmp -s answer before
}

test_code_that_goes_comes_or_changes_is_noticed() {
    begin
    expect_true_answer
    mv names away
    expect_true_answer
    expect_json answer '.gaps.no_code > 0'
    mv away names
    expect_true_answer
    expect_json answer '.gaps.no_code == 0'
    objcopy --redefine-sym main=renamed names
    expect_true_answer
    expect_json answer '.functions | any(.name == "renamed")'
}

test_a_debug_file_that_comes_is_noticed() {
    begin
    objcopy --only-keep-debug names elsewhere.debug
    cp elsewhere.debug names.debug
    objcopy --strip-all --add-gnu-debuglink=names.debug names
    rm names.debug
    expect_true_answer
    expect_json answer '.functions | all(.name != "main")'
    mv elsewhere.debug names.debug
    expect_true_answer
    expect_json answer '.functions | any(.name == "main")'
}

test_options_and_builds_that_matter_have_their_own() {
    begin
    mkdir empty
    expect_true_answer
    expect_true_answer --show-runtime --cpu 0 --time 0,1ms
    expect_equal "$(indexes | wc -l)" 1 "indexes for questions"
    expect_true_answer --inline
    expect_true_answer --symfs empty
    cp "$BUILD/backtrail" another
    ./another report >/dev/null
    expect_equal "$(indexes | wc -l)" 4 "indexes for other stores"
}

test_runs_at_the_same_time() {
    begin
    backtrail report --json --no-index >wanted
    local run runs=()
    for run in {1..6}; do
        backtrail report --json >"answer$run" &
        runs+=($!)
    done
    for run in {1..6}; do
        wait "${runs[run - 1]}"
        cmp "answer$run" wanted
    done
    expect_equal "$(indexes | wc -l)" 1
}

test_the_one_used_longest_ago_makes_room() {
    begin
    local copy oldest
    for copy in a b c; do
        cp perf.data $copy.data
    done
    backtrail report a.data >/dev/null
    local first
    first=$(echo index/*)
    export BACKTRAIL_INDEX_LIMIT=$(($(stat -c %s "$first") * 5 / 2))
    backtrail report b.data >/dev/null
    oldest=$(find index -type f ! -path "$first")
    touch -d '2 hours ago' "$first"
    touch -d '1 hour ago' "$oldest"
    backtrail report a.data >/dev/null
    backtrail report c.data >/dev/null
    [[ -f $first && ! -f $oldest ]] || fail "the wrong one went: $(ls -l index)"
    expect_equal "$(indexes | wc -l)" 2
    BACKTRAIL_INDEX_LIMIT=100 expect_true_answer
    expect_equal "$(indexes | wc -l)" 2
}

test_a_cache_that_cannot_be_written_costs_only_time() {
    begin
    backtrail report --json --no-index >wanted
    touch file
    BACKTRAIL_INDEX_DIR=$PWD/file/index backtrail report --json 2>log | cmp - wanted
    BACKTRAIL_INDEX_DIR=/proc/backtrail backtrail report --json 2>>log | cmp - wanted
    (ulimit -f 1 && backtrail report --json 2>>log) | cmp - wanted
    expect_equal "$(indexes)$(cat log)" ''
}

run_tests
