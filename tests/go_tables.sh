#!/bin/bash
# What image/go reads from Go binaries, judged by Go's tools and by the runtime itself.
# BACKTRAIL_TEST_ALL=1 tries every kind of build with every release.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

mapfile -t RELEASES < <(go_releases 1.18 system 1.22 1.23 1.24 1.25 recent)
SOME_RELEASES=(system recent)
[ -z "${BACKTRAIL_TEST_ALL:-}" ] || SOME_RELEASES=("${RELEASES[@]}")

# The frames that Go's tracebacks would show at the addresses in a file.
visible_frames() {
    cut -f1 "$2" | uniq | go-tables "$1" frames | grep 'plain$' | cut -f1-3
}

# expect_runtime_agrees BINARY [EMULATOR...]
expect_runtime_agrees() {
    local binary=$1 main offset
    shift
    main=$(go-tables "$binary" functions | awk '$2 == "main.main" { print $1 }')
    "$@" "./$binary" lines "$main" >wanted
    [ "$(wc -l <wanted)" -gt 2000 ] || fail "few lines in $binary"
    cut -f1 wanted | go-tables "$binary" frames | awk -F'\t' '!seen[$1]++' | cut -f1-3 >got
    diff wanted got

    "$@" "./$binary" stacks "$main" >wanted
    [ "$(cut -f1 wanted | uniq -d | wc -l)" -ge 4 ] || fail "little was inlined in $binary"
    visible_frames "$binary" wanted >got
    diff wanted got

    offset=$(go-tables "$binary" g.goid)
    "$@" "./$binary" ids "$offset" >reported
    expect_match reported '^4294967296$'
}

# Assembly functions have a suffix in the symbol table, and generic ones were abridged in ours.
plain_names() {
    sed -E 's/\.abi(0|internal)$//; s/\[.*//; s/·/./g' | sort
}

# expect_tools_agree BINARY: it needs its symbols, and GO.
expect_tools_agree() {
    "$GO" tool nm "$1" | sed -nE 's/^ *([0-9a-f]+) [Tt] /\1\t/p' |
        grep -vE '\s(runtime\.e?text|go:textfips)' | plain_names >wanted
    go-tables "$1" functions | grep -v 'go:textfips' | cut -f1,2 | plain_names | diff wanted -

    go-tables "$1" functions | awk 'NR % 5 == 0 && $2 ~ /^(runtime|main)\./ { print $1 }' >entries
    "$GO" tool addr2line "$1" <entries | awk 'NR % 2 == 0' >wanted
    go-tables "$1" frames <entries | awk -F'\t' '!seen[$1]++ { print $3 }' | diff wanted -
}

test_every_release() {
    local release
    for release in "${RELEASES[@]}"; do
        go_build "$release" tests/programs/introspect program
        expect_equal "$(go-tables program version)" "$("$GO" env GOVERSION | grep -oE '1\.[0-9]+' | head -1)"
        expect_runtime_agrees program
        expect_tools_agree program
        go-tables program functions >listed
        expect_match listed 'main\.\(\*value\)\.Visit\swrapper'
        expect_match listed 'runtime\.systemstack\splain'
    done
}

test_stripped_and_position_independent() {
    local release
    for release in "${SOME_RELEASES[@]}"; do
        go_build "$release" tests/programs/introspect program -buildmode=pie -ldflags='-s -w'
        expect_runtime_agrees program
    done
}

# The system's linker moves Go's text and merges its tables. lld leaves pointers to the loader.
test_linked_externally() {
    need gcc ld.lld
    local release linker
    for release in "${SOME_RELEASES[@]}"; do
        for linker in bfd lld; do
            CGO_ENABLED=1 go_build "$release" tests/programs/introspect program -buildmode=pie \
                -ldflags="-s -w -linkmode=external -extldflags=-fuse-ld=$linker"
            expect_runtime_agrees program
        done
    done
}

test_without_section_headers() {
    go_build system tests/programs/introspect program -buildmode=pie
    head -c 8 /dev/zero | dd of=program bs=1 seek=40 conv=notrunc status=none
    head -c 4 /dev/zero | dd of=program bs=1 seek=60 conv=notrunc status=none
    expect_runtime_agrees program
}

test_arm64() {
    need qemu-aarch64
    local release
    for release in "${SOME_RELEASES[@]}"; do
        GOARCH=arm64 go_build "$release" tests/programs/introspect program
        expect_runtime_agrees program qemu-aarch64
        expect_tools_agree program
    done
}

test_frame_sizes() {
    need objdump
    go_build system tests/programs/introspect program
    objdump -d --no-show-raw-insn --disassemble=main.currentID program |
        tr -d : | awk '
            /^ +[0-9a-f]+\t/ && !done {
                print $1 >"addresses"
                print "0" size
                if ($2 == "push") size = size "+8"
                if ($2 == "sub" && sub(/,%rsp$/, "", $3)) size = size "+" substr($3, 2)
                done = $2 == "call"
            }' >sums
    local sum
    while read -r sum; do echo $((sum)); done <sums >wanted
    [ "$(sort -u wanted | wc -l)" -ge 2 ] || fail "no frame was made"
    go-tables program frame-sizes <addresses | diff wanted -
}

# The compiler's listing marks the sequences that a preempted goroutine runs again from their start.
test_restart_addresses() {
    GOARCH=arm64 go_build recent tests/programs/introspect program -gcflags=-S 2>listing
    go-tables program functions >listed
    local name offset mark start restarts=0
    while read -r name offset mark; do
        start=$((0x$(awk -v name="$name" '$2 == name { print $1; exit }' listed) + 10#$offset))
        if [ "$mark" = -2 ]; then
            expect_equal "$(go-tables program restarts <<<$((start + 4)))" $((start + 4)) "$name+$offset"
        else
            expect_equal "$(go-tables program restarts <<<$((start + 4)))" $start "$name+$offset"
            restarts=$((restarts + 1))
        fi
    done < <(awk '$2 == "STEXT" { name = $1 }
        name == "main.main" && $4 == "PCDATA" && $5 == "$0," && $6 ~ /^\$-[234]$/ { print name, $2, substr($6, 2) }' listing)
    ((restarts > 0)) || fail "the listing has no such sequence"
}

test_other_programs_have_no_tables() {
    expect_exit 1 go-tables "$BUILD/backtrail" version
    expect_match stderr 'no Go tables'
    go_build system tests/programs/introspect program
    expect_exit 1 go-tables program g.absent
}

run_tests
