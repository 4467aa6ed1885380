#!/bin/bash
# backtrail mark: the copy behaves like the original, and spells the ids that the runtime reports.
# BACKTRAIL_TEST_ALL=1 tries every kind of build with every release.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

mapfile -t RELEASES < <(go_releases 1.18 system 1.22 1.23 1.24 1.25 recent)
# One from each side of Go 1.24, which changed how a creation is marked.
SOME_RELEASES=(system recent)
FEW_RELEASES=(recent)
GUIDED_RELEASES=(recent)
[ -z "${BACKTRAIL_TEST_ALL:-}" ] || GUIDED_RELEASES=(1.23 recent)
[ -z "${BACKTRAIL_TEST_ALL:-}" ] || SOME_RELEASES=("${RELEASES[@]}") FEW_RELEASES=("${RELEASES[@]}")

# build_both RELEASE PROGRAM [FLAG...]: makes ./original and ./copy.
build_both() {
    local release=$1 program=$2
    shift 2
    echo "$program, Go $release $*"
    go_build "$release" "tests/programs/$program" original "$@"
    backtrail mark original -o copy
}

# use_fixture RELEASE: the same for the workloads, built once.
use_fixture() {
    need_go "$1"
    [ -f "$FIXTURES/$1" ] || go_build "$1" tests/programs/workloads "$FIXTURES/$1"
    cp "$FIXTURES/$1" original
    backtrail mark original -o copy
}

# expect_same ARGUMENT...: both print the same, under the emulator in RUNNER if that is set.
expect_same() {
    local wanted
    wanted=$(timeout 120 "${RUNNER[@]}" ./original "$@")
    timeout 120 "${RUNNER[@]}" ./copy "$@" >stdout
    expect_equal "$(cat stdout)" "${wanted:?}" "$*"
}

expect_same_under_signals() {
    local name
    for name in pairs gc panic fault; do
        expect_same -storm -cpuprofile profile "$name"
    done
}

# spell EMULATOR ARGUMENT...: runs the copy, and writes the events that it spelled to ./spelled.
spell() {
    local emulator=$1
    shift
    need "$emulator"
    # A later QEMU moves a position-independent program, and its log then has other addresses.
    [ ! -x "${XDG_CACHE_HOME:-$HOME/.cache}/backtrail/qemu/$emulator" ] || emulator=${XDG_CACHE_HOME:-$HOME/.cache}/backtrail/qemu/$emulator
    timeout 120 "$emulator" -d exec,nochain -dfilter "$(spelled-ids copy range)" -D log \
        ./copy "$@" >stdout
    spelled-ids copy ids <log >spelled
}

expect_ids_of_every_length() {
    local id
    spell "$1" ids "$(go-tables original g.goid)"
    expect_equal "$(wc -l <stdout)" 12
    # Up to Go 1.19 an id is signed.
    while read -r id; do
        printf -v id %u "$id"
        expect_match spelled "^wake $id$"
        expect_match spelled "^resume $id$"
    done <stdout
}

# Of each goroutine that lived wholly within the runtime's trace, the creation and every wake must
# be spelled once. A resume is also spelled when a stack grows.
expect_tracer_agrees() {
    local emulator=$1 release=$2 name=$3
    spell "$emulator" -trace trace "$name"
    go_trace_parse "$release" trace | sed -nE 's/.* GoID=([0-9]+) (\w+->\w+).*/\2 \1/p' >traced
    awk -v name="$name" '
        { count[$1, $2]++ }
        $1 ~ /^NotExist->(Runnable|Waiting)$/ { born[$2] }
        END {
            for (id in born) {
                wrong = count["create", id] != 1
                if (count["Running->NotExist", id]) {
                    ended++
                    wrong += count["resume", id] < count["Runnable->Running", id] - count["Syscall->Runnable", id]
                    # The tracer writes a switch of coroutines as a wake, though none happens.
                    wrong += name !~ /^pull/ && count["wake", id] != count["Waiting->Runnable", id]
                }
                if (wrong) {
                    print name ": goroutine " id " differs"
                    exit 1
                }
            }
            if (!ended) print name ": no goroutine ended"
            exit !ended
        }' traced spelled
}

test_ids_of_every_length_in_every_release() {
    local release
    for release in "${RELEASES[@]}"; do
        build_both "$release" introspect
        expect_ids_of_every_length qemu-x86_64
    done
}

test_spells_what_the_runtime_traces() {
    local name
    use_fixture recent
    for name in pool http4 gc syscall pull2; do
        expect_tracer_agrees qemu-x86_64 recent "$name"
    done
}

test_creations_before_go_1_24() {
    use_fixture system
    spell qemu-x86_64 many 600
    expect_equal "$(grep '^create' spelled | sort | uniq -d)" '' 'ids created twice'
    [ "$(grep -c '^create' spelled)" -gt 600 ] || fail "creations are missing"
    awk '$1 == "create" { made[$2] } $1 == "resume" && !($2 in made) { print; exit 1 }' spelled
}

test_every_workload_behaves_the_same() {
    local release name
    for release in "${SOME_RELEASES[@]}"; do
        use_fixture "$release"
        for name in $(./original list); do
            expect_same "$name"
        done
    done
}

test_survives_signals_inside_the_stubs() {
    local release attempt
    for release in "${SOME_RELEASES[@]}"; do
        use_fixture "$release"
        expect_same_under_signals
        # Go on until the profile shows that signals did land there: it has no other foreign code.
        for attempt in {1..100}; do
            expect_equal "$(timeout 120 ./copy -storm -cpuprofile profile pairs 50000)" 'pairs 200000'
            go tool pprof -raw -symbolize=none profile >samples
            ! grep -q runtime._ExternalCode samples || continue 2
        done
        fail "no signal reached a stub in $attempt runs"
    done
}

test_stripped_and_position_independent() {
    local release
    for release in "${FEW_RELEASES[@]}"; do
        build_both "$release" workloads -buildmode=pie -ldflags='-s -w'
        expect_same_under_signals
    done
}

test_unoptimised() {
    local release
    for release in "${FEW_RELEASES[@]}"; do
        build_both "$release" introspect -gcflags='all=-N -l'
        expect_same ids "$(go-tables original g.goid)"
        expect_ids_of_every_length qemu-x86_64
    done
}

test_race_detector() {
    need gcc
    local release
    export GORACE=atexit_sleep_ms=0
    for release in "${FEW_RELEASES[@]}"; do
        CGO_ENABLED=1 build_both "$release" workloads -race
        expect_same_under_signals
    done
}

expect_callback_spelled() {
    local id
    spell "$1" thread 100
    id=$(awk '$1 == "callback" { print $2; exit }' spelled)
    # It blocks in the callbacks, and nothing creates it.
    expect_match spelled "^wake ${id:?}$"
    expect_no_match spelled "^create $id$"
}

test_cgo() {
    need gcc
    local release
    export CGO_ENABLED=1
    for release in "${SOME_RELEASES[@]}"; do
        build_both "$release" cgocalls
        expect_same all
        expect_callback_spelled qemu-x86_64
    done
}

test_other_linkers() {
    need gcc ld.gold ld.lld strip
    local flags
    export CGO_ENABLED=1
    for flags in -fuse-ld=bfd -fuse-ld=gold -fuse-ld=lld -static; do
        if [ $flags = -static ]; then
            build_both recent cgocalls -ldflags=-extldflags=$flags
        else
            build_both recent cgocalls -buildmode=pie -ldflags=-extldflags=$flags
        fi
        expect_same all 20
        strip copy
        expect_same all 20
    done
}

test_stripping_afterwards() {
    need strip readelf
    local release range id
    for release in "${SOME_RELEASES[@]}"; do
        build_both "$release" introspect
        range=$(spelled-ids copy range) id=$(build_ids copy)
        expect_exit 0 strip copy
        expect_equal "$(cat stderr)" '' "strip's complaints"
        expect_equal "$(spelled-ids copy range) $(build_ids copy)" "$range $id"
        expect_same ids "$(go-tables original g.goid)"
        expect_ids_of_every_length qemu-x86_64
    done
}

test_arm64() {
    local release RUNNER=(qemu-aarch64)
    for release in "${SOME_RELEASES[@]}"; do
        GOARCH=arm64 build_both "$release" introspect
        expect_ids_of_every_length qemu-aarch64
    done
    GOARCH=arm64 build_both recent workloads
    expect_tracer_agrees qemu-aarch64 recent http4
    expect_same_under_signals
}

test_arm64_cgo() {
    need qemu-aarch64 aarch64-linux-gnu-gcc
    local release mode RUNNER=(qemu-aarch64)
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    for release in "${FEW_RELEASES[@]}"; do
        need_go "$release"
        for mode in pie exe; do
            (cd "$ROOT/tests/programs/cgocalls" &&
                GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc "$GO" build -buildmode=$mode \
                    -ldflags=-extldflags=-fuse-ld=bfd -o "$OLDPWD/original")
            backtrail mark original -o copy
            expect_same all 20
        done
        expect_callback_spelled qemu-aarch64
    done
}

# A new segment would lie past the ballast, and out of a branch's reach.
test_arm64_with_a_large_bss() {
    need readelf
    export GOARCH=arm64
    # -R sets the alignment of segments, and so the gap after the text.
    build_both recent introspect -tags ballast -ldflags='-R=0x100000 -T=0x101000'
    expect_equal "$(readelf -lW copy | grep -c LOAD)" "$(readelf -lW original | grep -c LOAD)"
    expect_ids_of_every_length qemu-aarch64
    go_build recent tests/programs/introspect original -tags ballast -ldflags=-R=0x1000
    expect_refusal original 'no room'
}

build_ids() {
    readelf -n "$1" 2>/dev/null | awk '/Build ID:/ { print $3 }'
    go tool buildid "$1"
}

test_copy_has_its_own_build_ids() {
    need readelf go
    local release
    for release in system recent; do
        use_fixture $release
        expect_equal "$(build_ids copy | grep -c .)" 2 'GNU and Go build IDs'
        expect_equal "$({ build_ids original && build_ids copy; } | sort | uniq -d)" '' 'shared IDs'
        expect_equal "$("$GO" version -m copy | sed 1s/copy/original/)" "$("$GO" version -m original)"
        backtrail mark original -o again
        cmp copy again
    done
}

test_input_is_never_touched() {
    use_fixture system
    chmod 4550 original
    ln original hard
    ln -s original soft
    local name
    for name in original hard soft; do
        expect_exit 2 backtrail mark original -o $name
        expect_match stderr 'the binary itself'
    done
    umask 022
    backtrail mark original -o fresh
    expect_equal "$(stat -c %a fresh)" 550
    cmp original "$FIXTURES/system"
}

# expect_refusal FILE PATTERN
expect_refusal() {
    expect_exit 1 backtrail mark "$1" -o refused
    expect_match stderr "$1.*$2"
    [ ! -e refused ] || fail "a copy of $1 was written"
}

# overwrite FILE OFFSET BYTES: makes FILE from ./original.
overwrite() {
    cp original "$1"
    printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# offset_of FUNCTION [BYTES]: of its entry in ./original, or of the first such bytes after that.
offset_of() {
    local entry=$((0x$(go-tables original functions | awk -v name="$1" '$2 == name && $3 == "plain" { print $1 }') - 0x400000))
    LC_ALL=C grep -obUaP "${2:-(?s).}" <(tail -c +$((entry + 1)) original | head -c 4096) |
        awk -F: -v entry=$entry 'NR == 1 { print entry + $1 }'
}

test_refuses_other_files() {
    use_fixture system
    expect_refusal copy 'already marked'
    expect_refusal "$BUILD/backtrail" 'is not an amd64 or arm64 program from Go'
    expect_refusal "$ROOT/LICENSE" 'ELF'
    expect_refusal absent 'No such file'
    GOARCH=386 go_build system examples/orders narrow
    expect_refusal narrow 'is not an amd64 or arm64'
    head -c -1000 original >short
    expect_refusal short 'cut short'
    cat original "$ROOT/LICENSE" >extended
    expect_refusal extended 'appended'
    # A packer leaves no sections, no tables, and its name after the program headers.
    { head -c 40 original && head -c 8 /dev/zero && head -c 60 original | tail -c 12 &&
        head -c 4 /dev/zero && head -c 456 original | tail -c 392 && echo 'UPX!' &&
        head -c "$(stat -c %s original)" /dev/zero; } >packed
    expect_refusal packed 'packed with UPX'
    expect_exit 2 backtrail mark original
    expect_exit 2 backtrail mark -o copy
}

test_refuses_a_changed_runtime() {
    use_fixture system
    overwrite changed "$(offset_of runtime.gogo)" '\x90\x90\x90\x90\x90'
    expect_refusal changed 'runtime.gogo has unexpected instructions'
    overwrite changed "$(offset_of runtime.ready '\xbb\x04\0\0\0')" '\xbb\x05'
    expect_refusal changed 'runtime.ready does not call casgstatus as expected'
    LC_ALL=C sed 's/\x04goid/\x04gold/g' original >changed
    expect_refusal changed 'runtime.g has no 64-bit field goid'
    # The type data now puts the id where the code keeps something else.
    LC_ALL=C sed 's/\x04goid/\x04gold/g; s/\x09waitsince/\x04goid...../g' original >changed
    expect_refusal changed 'runtime.newproc1 stores no id'
}

# guided RELEASE PROGRAM: as build_both, with a made-up profile in which every call of these
# functions in the scheduler is hot. It is in the form that Go 1.23 and later pass on.
guided() {
    local profile=$BUILD/tests/guided-$1.pgo
    need_go "$1"
    awk -v callees='casgstatus runqput' 'BEGIN { print "GO PREPROFILE V1"; split(callees, names) }
        /^func [a-z]/ { caller = $2; sub(/\(.*/, "", caller); start = NR }
        /^func \(/ { caller = "" }
        { for (i in names) if (caller && NR > start && index($0, "\t" names[i] "("))
            printf "runtime.%s\nruntime.%s\n%d 1000\n", caller, names[i], NR - start }' \
        "$("$GO" env GOROOT)/src/runtime/proc.go" >"$profile.$$"
    # The path is among the flags, and Go's cache finds the build only if they stay the same.
    mv "$profile.$$" "$profile"
    build_both "$1" "$2" -gcflags="runtime=-pgoprofile=$profile -d=pgoinlinecdfthreshold=100"
    LC_ALL=C grep -qaP 'MARKbacktrail\0{3}\x03' copy || fail 'the copy is not in format 3'
}

test_profile_guided_builds() {
    local release
    for release in "${GUIDED_RELEASES[@]}"; do
        guided "$release" selves
        expect_tracer_agrees qemu-x86_64 "$release" once
        [ -n "${BACKTRAIL_TEST_ALL:-}" ] || continue
        guided "$release" workloads
        expect_tracer_agrees qemu-x86_64 "$release" http4
        expect_same_under_signals
        GOARCH=arm64 guided "$release" workloads
        # With and without the atomic instructions of Armv8.1.
        QEMU_CPU=max expect_tracer_agrees qemu-aarch64 "$release" http4
        QEMU_CPU=cortex-a53 expect_tracer_agrees qemu-aarch64 "$release" pool
        CGO_ENABLED=1 guided "$release" cgocalls
        expect_callback_spelled qemu-x86_64
    done
}

test_the_compiler_of_go() {
    local release
    for release in "${SOME_RELEASES[@]}"; do
        need_go "$release"
        cp "$("$GO" env GOTOOLDIR)/compile" original
        backtrail mark original -o copy
        printf 'package p\nfunc F(n int) (s int) { for ; n > 0; n-- { s += n }; return }\n' >p.go
        expect_same -p p -S p.go
    done
}

# Packagers run patchelf, which writes new program headers over the first section header.
test_rewritten_section_headers() {
    need readelf
    go_build recent tests/programs/introspect original -buildmode=pie
    local id_offset
    id_offset=$(go-tables original g.goid)
    printf '\1\0\0\0\2\0\0\0%56s' '' | dd of=original bs=1 conv=notrunc status=none \
        seek="$(readelf -h original | awk '/Start of section headers/ { print $5 }')"
    backtrail mark original -o copy
    expect_same ids "$id_offset"
    expect_ids_of_every_length qemu-x86_64
    # And sstrip cuts them off.
    head -c 8 /dev/zero | dd of=original bs=1 seek=40 conv=notrunc status=none
    head -c 4 /dev/zero | dd of=original bs=1 seek=60 conv=notrunc status=none
    truncate -s $(($(readelf -lW original | awk '$1 == "LOAD" { end = $2 " + " $5 } END { print end }'))) original
    backtrail mark original -o copy
    expect_same ids "$id_offset"
    expect_ids_of_every_length qemu-x86_64
}

test_newer_go_is_tried_with_a_warning() {
    use_fixture recent
    need_go recent
    LC_ALL=C sed "s/go$GO_RELEASE/go1.31/g" original >newer
    expect_exit 0 backtrail mark newer -o copy
    expect_match stderr 'warning: newer is from Go 1.31'
    expect_same pingpong
}

test_note_of_another_version_is_not_trusted() {
    use_fixture system
    LC_ALL=C sed 's/\(MARKbacktrail\x00\x00\x00\)\x02/\1\x05/' copy >later
    expect_exit 1 spelled-ids later range
    expect_match stderr 'later: marked in format 5'
    expect_refusal later 'already marked'
    LC_ALL=C sed 's/\(MARKbacktrail\x00\x00\x00\x02\x00\x00\x00\)\x08/\1\x40/' copy >damaged
    expect_exit 1 spelled-ids damaged range
    expect_match stderr 'damaged: the note .* is damaged'
}

run_tests
