#!/bin/bash
# What releases have promised: their options, JSON keys, stored formats and library interface.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/interface.sh
. "$ROOT/tests/lib/interface.sh"

RELEASED=$ROOT/tests/released/0.1.0

test_options() {
    expect_equal "$(list_options | comm -13 - "$RELEASED/options.txt")" '' "options that are gone"
}

test_json_keys() {
    need jq qemu-x86_64
    GOARCH=amd64 go_build recent tests/programs/workloads workloads -tags nohttp
    expect_exit 0 backtrail record --source=emulate -o go.data -- ./workloads -trace go.trace tasks 5
    expect_equal "$(list_json_keys "$RELEASED" | comm -13 - "$RELEASED/keys.txt")" '' "keys that are gone"
}

# expect_fib INSTRUCTIONS TIME ARGUMENT...: the figures are those that 0.1.0 reported.
expect_fib() {
    expect_exit 0 backtrail report --json --strict "${@:3}"
    expect_json stdout ".emulated and .instructions == $1 and (.functions[] | select(.name == \"fib\") | .calls == 177 and .self == $2)"
}

test_packs_and_their_recordings() {
    need jq zstd
    local entry name instructions time
    for entry in 'pt 2835 100059' 'etm 2658 231655'; do
        read -r name instructions time <<<"$entry"
        expect_fib "$instructions" "$time" "$RELEASED/$name.pack"
        mkdir "$name"
        tar -xf "$RELEASED/$name.pack" -C "$name"
        expect_fib "$instructions" "$time" "$name/recording/data" --image "$name"/code/*/elf
        expect_exit 0 backtrail info --json "$name/recording/data"
        expect_json stdout '.complete and .caveats == []'
    done
}

test_samples() {
    need jq
    expect_exit 0 backtrail report --json "$RELEASED/samples.data" --image "$RELEASED/fib-long"
    expect_json stdout '.functions[0] | .name == "fib" and .self == 17798919' # the periods that perf script lists
}

test_marked_binaries() {
    need jq zstd qemu-x86_64
    need_go 1.18
    cp "$ROOT/tests/released/relay/main.go" .
    CGO_ENABLED=0 GOARCH=amd64 "$GO" build -trimpath -ldflags=-buildid= -o relay main.go
    [[ $(sha256sum relay) = a1eb48f6e2932eb7* ]] || skip "this Go 1.18 is not the one that the patches are for"
    local format
    for format in 1 2; do
        zstd -qd --patch-from=relay "$RELEASED/marked-$format.zst" -o "marked-$format"
        chmod +x "marked-$format"
        expect_exit 0 backtrail record --source=emulate --no-mark -- "./marked-$format"
        expect_exit 0 backtrail report --json --strict
        expect_json stdout '[.goroutines[] | select(.start == "main.pass")] |
            length == 3 and all(.identity == "exact" and .links.guessed == 0 and .slices >= 5)'
    done
}

# A function may be added. For any other change that keeps old programs working, run make update-abi.
test_library_interface() {
    need abidiff
    abidiff --no-architecture --no-added-syms --fail-no-debug-info "$ROOT/library/backtrail.abi" "$BUILD/libbacktrail.so"
}

run_tests
