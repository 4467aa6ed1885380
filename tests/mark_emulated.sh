#!/bin/bash
# record --source=emulate marks each Go program that it runs, and keeps the code that ran.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

# selves [ARCH [FLAG...]]: copies in tests/programs/selves as ./selves.
selves() {
    need qemu-x86_64 jq
    local built=$FIXTURES/selves-${1:-amd64}
    [ -x "$built" ] || GOARCH=${1:-amd64} go_build recent tests/programs/selves "$built" "${@:2}"
    cp "$built" selves
}

record() {
    expect_exit 0 timeout 300 backtrail record --source=emulate "$@"
    cp stdout printed
}

# expect_real_ids [ARGUMENT...]: the report has each worker under the id that the program printed.
expect_real_ids() {
    expect_exit 0 backtrail report --json --strict --limit 1000 "$@"
    expect_equal "$(jq '.goroutines[] | select(.start == "main.worker" and .identity == "exact").id' stdout | sort -n)" \
        "$(awk '$1 == "worker" { print $2 }' printed | sort -n)" 'the ids of the workers'
    expect_match printed '^worker'
}

expect_inferred_ids() {
    expect_exit 0 backtrail report --json --strict --limit 1000
    expect_json stdout '[.goroutines[] | select(.start == "main.worker").identity] | length > 0 and all(. != "exact")'
}

test_a_go_program_is_marked_and_sees_itself() {
    need perf
    selves
    ln -s selves alias
    record --emulate truth=run.truth,branches=1 -- ./alias
    expect_no_match stderr warning
    expect_equal "$(head -n 1 printed)" "$(./alias | sed -n 1p)" 'its name, path and checksum'
    cmp selves "$FIXTURES/selves-amd64"
    expect_real_ids
    true_branches >wanted
    expect_perf_decodes perf.data
    backtrail pack perf.data -o run.pack
    rm selves
    PERF_BUILDID_DIR=$PWD/empty expect_real_ids run.pack
}

test_arm64() {
    need qemu-aarch64
    selves arm64 -buildmode=exe
    record -- ./selves
    expect_match printed "^self ./selves $PWD/selves $(stat -c %s selves) "
    expect_real_ids
}

test_behind_a_wrapper_and_after_its_own_exec() {
    selves
    printf '#!/bin/sh\n./selves child && exec env ./selves exec\n' >wrapper
    chmod +x wrapper
    record -- ./wrapper
    expect_no_match stderr warning
    expect_equal "$(grep -c "^self .* $PWD/selves " printed)" 4 'programs that saw their own file'
    expect_real_ids
}

test_no_mark() {
    selves
    record --no-mark -- ./selves
    expect_no_match stderr warning
    expect_inferred_ids
}

test_what_cannot_be_marked_runs_unmarked_and_says_why() {
    selves
    record -N -- ./selves
    expect_match stderr "warning: $PWD/selves is recorded unmarked.*with -N"
    expect_inferred_ids
    PERF_BUILDID_DIR=$PWD/selves/cache record -- ./selves
    expect_match stderr 'selves is recorded unmarked.*cannot keep a copy'
    expect_inferred_ids
    LC_ALL=C sed -i 's/\x04goid/\x04gold/g' selves
    record -- ./selves
    expect_match stderr 'selves is recorded unmarked.*no 64-bit field goid'
    expect_inferred_ids
}

test_a_marked_copy_is_left_as_it_is() {
    selves
    backtrail mark selves -o copy
    record -N -- ./copy
    expect_no_match stderr warning
    expect_real_ids
}

test_data_appended_to_the_program_is_still_there() {
    selves
    cat "$ROOT/LICENSE" >>selves
    record -- ./selves
    expect_equal "$(head -n 1 printed)" "$(./selves | sed -n 1p)"
    expect_real_ids
}

# With a build ID or without, and whether the file is renamed over, written over or deleted.
test_the_code_that_ran_is_kept() {
    need gcc qemu-x86_64 jq
    local id name change
    for id in sha1 none; do
        for name in one two; do
            echo "int $name(void) { return 0; } int main(void) { return $name(); }" |
                gcc -Wl,--build-id=$id -o $name -x c -
        done
        for change in 'mv b a' 'cat b >a' 'rm a'; do
            echo "build ID $id: $change"
            cp one a
            cp two b
            PERF_BUILDID_DIR=$(mktemp -dp "$PWD")
            record -- sh -c "./a; $change"
            expect_no_match stderr warning
            expect_exit 0 backtrail report --json --strict --limit 10000
            expect_json stdout '[.functions[].name | select(. == "one" or . == "two")] == ["one"]'
        done
    done
}

# The marked code has a build ID of its own, and the debug file has the original's.
test_debug_file_of_a_stripped_program_is_found() {
    need gcc objcopy jq qemu-x86_64
    CGO_ENABLED=1 go_build recent tests/programs/cgocalls program -ldflags='-extldflags=-Wl,--build-id'
    objcopy --only-keep-debug program program.debug
    strip program
    expect_exit 0 backtrail record --source=emulate -- ./program calls 5
    local id
    id=$(readelf -n program | sed -n 's/^ *Build ID: //p' | grep -E '^[0-9a-f]+$')
    install -D program.debug "root/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
    expect_exit 0 backtrail pack --symfs root -o run.pack
    expect_exit 0 backtrail report --json --limit 0 run.pack
    expect_json stdout '(.goroutines | all(.identity == "exact")) and any(.functions[]; .name == "sum_of_squares" and .calls == 5)'
}

run_tests
