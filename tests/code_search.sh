#!/bin/bash
# The rarer places where code is found, and the paths that must not be opened.
# shellcheck disable=SC2119 # the flags of record_names are optional
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# This real trace starts in a kernel that lay at KERNEL_TEXT, at the address FIRST.
KERNEL_ID=672679ceaecf17b7a879e56c56802afc568aa242
KERNEL_TEXT=0xffffffffb9600000
FIRST=0xffffffffb960d302

# make_kernel FILE TEXT_ADDRESS BUILD_ID: far returns, which end each visit at once.
make_kernel() {
    printf '%s\n' '_text: nop' ".org $((FIRST - KERNEL_TEXT)), 0xcf" 'first_function: .fill 64, 1, 0xcf' >code.s
    gcc -c code.s
    ld -e0 -Ttext="$2" --build-id="0x$3" code.o -o "$1"
}

# expect_first_function NAME INPUT [OPTION...]
expect_first_function() {
    backtrail dump --branches "${@:2}" >listing
    expect_match listing " resume +${FIRST#0x} .* $1(\+0x0)? =>"
}

test_vmlinux_is_moved_to_where_the_kernel_lay() {
    need_corpus
    local recording=$CORPUS/pt/laptop-echo/perf.data
    make_kernel vmlinux 0xffffffff81000000 $KERNEL_ID
    expect_first_function first_function "$recording" --image vmlinux
    PERF_BUILDID_DIR=$PWD/cache
    install -D vmlinux "cache/.build-id/${KERNEL_ID:0:2}/${KERNEL_ID:2}/elf"
    expect_first_function first_function "$recording"
    backtrail pack "$recording" -o run.tar.zst
    rm -r cache
    expect_first_function first_function run.tar.zst

    make_kernel vmlinux 0xffffffff81000000 1234567812345678
    expect_exit 0 backtrail dump --branches "$recording" --image vmlinux
    expect_match stderr 'vmlinux is the wrong binary'
    expect_no_match stdout first_function
}

# cache_kcore DATE TEXT_ADDRESS NAME: as `perf buildid-cache --kcore` does.
cache_kcore() {
    local folder="cache/[kernel.kcore]/$KERNEL_ID/$1"
    mkdir -p "$folder"
    make_kernel "$folder/kcore" "$2" 00
    strip "$folder/kcore"
    printf '%x T _text\n%x t %s\n' "$2" $(($2 + FIRST - KERNEL_TEXT)) "$3" >"$folder/kallsyms"
}

test_the_newest_cached_kcore_of_the_same_boot_is_used() {
    need_corpus
    PERF_BUILDID_DIR=$PWD/cache
    cache_kcore 2020 $KERNEL_TEXT older
    cache_kcore 2021 $KERNEL_TEXT newer
    cache_kcore 2022 0xffffffffb9800000 after_a_reboot
    expect_first_function newer "$CORPUS/pt/laptop-echo/perf.data"
}

test_our_own_vdso_serves_only_if_it_is_the_recorded_one() {
    need_perf_events
    sample -N -- true
    test ! -e "$PERF_BUILDID_DIR"
    backtrail info --json >info.json
    expect_json info.json '.code[] | select(.path == "[vdso]").found'
    need_corpus
    backtrail info --json "$CORPUS/pt/laptop-echo/perf.data" >info.json
    expect_json info.json '.code[] | select(.path == "[vdso]").found == false'
}

# plant_fifo PATH: its writer waits until anything opens it, however briefly.
plant_fifo() {
    rm -f "$1"
    mkdir -p "$(dirname "$1")"
    mkfifo "$1"
    trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
    { touch waiting && exec 3>"$1"; } &
    WRITERS+=($!)
    await rm waiting
}

expect_no_fifo_was_opened() {
    local writer
    for writer in "${WRITERS[@]}"; do
        await grep -q '^State:.S' "/proc/$writer/status"
    done
}

test_code_that_is_a_fifo_or_a_device_is_not_opened() {
    record_names
    local id command
    id=$(build_id_of names)
    plant_fifo names
    plant_fifo "cache/.build-id/${id:0:2}/${id:2}/elf"
    plant_fifo perf.data.tar.bz2
    for command in info report 'dump --insns' 'export -o out.json' 'pack -o run.tar.zst'; do
        # shellcheck disable=SC2086 # several words
        expect_exit 0 timeout 20 backtrail $command
        cat stdout stderr >both
        expect_match both 'names: not a regular file'
    done
    expect_no_fifo_was_opened
    ln -sf /dev/zero names
    expect_exit 0 timeout 20 backtrail report
    expect_match stderr 'names: not a regular file'
}

test_a_debug_link_to_a_fifo_is_not_opened() {
    build_names names
    objcopy --only-keep-debug names names.debug
    objcopy --strip-all --add-gnu-debuglink=names.debug names
    plant_fifo names.debug
    timeout 20 image-symbols names >symbols
    expect_no_match symbols ' work$'
    expect_no_fifo_was_opened
}

# dwz moves names to a file that several binaries share, and links each to it.
test_a_link_to_shared_dwarf_is_followed_unless_it_is_a_fifo() {
    cat >shared.s <<'END'
.section .debug_str; .string "named_elsewhere"
.section .debug_abbrev; .byte 0
.section .debug_info; .long 7; .short 4; .long 0; .byte 8
END
    cat >code.s <<END
.globl _start; _start: nop
.section .gnu_debugaltlink; .string "$PWD/shared"; .quad 1
.section .debug_abbrev
.byte 1, 0x11, 1, 0x11, 1, 0x12, 0xb, 0, 0                    # a unit with a range
.byte 2, 0x2e, 0, 0x11, 1, 0x12, 0xb, 3; .uleb128 0x1f21      # a function, named in the other file
.byte 0, 0, 0
.section .debug_info
.long 2f - 1f; 1: .short 4; .long 0; .byte 8
.byte 1; .quad _start; .byte 1
.byte 2; .quad _start; .byte 1; .long 0
.byte 0; 2:
END
    gcc -c shared.s -o shared
    gcc -nostdlib -static -Wl,-Ttext=0x1000 code.s -o code
    image-symbols code 1000 >frames
    expect_match frames '^named_elsewhere$'
    plant_fifo shared
    timeout 20 image-symbols code 1000 >frames
    expect_no_fifo_was_opened
}

test_a_part_of_a_folder_or_snapshot_that_is_a_fifo_is_not_opened() {
    need_corpus
    local part
    for part in data data.0 kcore_dir/kcore kcore_dir/kallsyms; do
        install -D "$CORPUS/pt/unzip/perf.data" "folder-${part##*/}/data"
        plant_fifo "folder-${part##*/}/$part"
        expect_exit 1 timeout 20 backtrail info "folder-${part##*/}"
        expect_match stderr "$part: not a regular file"
    done
    for part in snapshot.ini cpu_0.ini trace.ini trace.bin uname.bin; do
        cp -r --no-preserve=mode "$CORPUS/coresight/juno-uname" "with-$part"
        plant_fifo "with-$part/$part"
        timeout 20 backtrail report "with-$part" >stdout 2>stderr || [ $? = 1 ]
        expect_match stderr "$part: not a regular file|not a recording"
    done
    expect_no_fifo_was_opened
}

run_tests
