#!/bin/bash
# Names and source lines, judged by binutils.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

address_of() {
    nm "$1" | awk -v name="$2" '$3 == name { sub(/^0+/, "", $1); print $1 }'
}

# expect_stubs OBJDUMP FILE
expect_stubs() {
    "$1" -d "$2" | sed -nE 's/^0*([0-9a-f]+) <([a-z_]+@plt)>:/\1 \2/p' | sort >wanted
    expect_match wanted 'strlen@plt'
    image-symbols "$2" | awk '/@plt/ { print $1, $3 }' | sort | diff wanted -
}

test_plt_stubs_are_those_of_objdump() {
    local flags
    for flags in -pie '-no-pie -fno-pie' -Wl,-z,now '-fcf-protection -Wl,-z,ibtplt'; do
        # shellcheck disable=SC2086
        build_names names $flags
        expect_stubs objdump names
    done
}

test_arm64_has_stubs_and_no_mapping_symbols() {
    need aarch64-linux-gnu-gcc
    COMPILER=aarch64-linux-gnu-gcc build_names names
    expect_stubs aarch64-linux-gnu-objdump names
    image-symbols names >symbols
    expect_no_match symbols ' \$[xd]'
}

test_32_bit_stubs_and_thumb_functions() {
    need clang ld.lld llvm-objdump
    echo 'int strlen(void); int work(void) { return strlen() + 1; }' >small.c
    local options=(-w -fno-builtin -shared -fPIC -nostdlib -fuse-ld=lld small.c)
    clang --target=i686-linux-gnu "${options[@]}" -o x86.so
    expect_stubs llvm-objdump x86.so
    clang --target=armv7a-linux-gnueabi -mthumb "${options[@]}" -o arm.so
    image-symbols arm.so >symbols
    expect_match symbols '^[0-9a-f]*[02468ace] [0-9a-f]+ work$'
    expect_match symbols ' strlen@plt$'
    expect_no_match symbols ' \$'
}

test_cold_part_has_its_owner_and_an_alias_loses() {
    build_names names
    image-symbols names >symbols
    expect_match symbols " work\.cold $(address_of names work)$"
    expect_no_match symbols work_alias
}

test_assembly_with_no_sizes() {
    printf '%s\n' '.globl _start' '_start: nop' 'nop' 'second: nop' '.type sized, @function' \
        'sized: nop' 'label: nop' '.size sized, 2' '.data' 'datum: .byte 1' >code.s
    gcc -nostdlib -static -Wl,-Ttext=0x1000 code.s -o code
    expect_equal "$(image-symbols code | xargs)" '1000 1002 _start 1002 1003 second 1003 1005 sized'
}

test_a_note_that_ends_before_its_name() {
    printf '%s\n' '.globl _start' '_start: nop' '.section .note.cut, "", @note' '.long 4, 0, 3' >code.s
    gcc -nostdlib -static -Wl,-Ttext=0x1000,--build-id=none code.s -o code
    expect_equal "$(image-symbols code | xargs)" '1000 1001 _start'
}

test_stripped_functions_keep_their_bounds() {
    build_names names
    strip names -o stripped
    image-symbols stripped >symbols
    expect_match symbols "^$(image-symbols names | awk '$3 == "work" { print $1, $2 }') -$"
}

test_cxx_and_rust_names_are_readable() {
    # The last name would expand to 2^30 words.
    local name bomb=_Z1fI1a1bIS0_S0_E id
    for id in {2..9} {A..V}; do bomb+="S1_IS${id}_S${id}_E"; done
    for name in _ZN3app6Server5serveEi _ZN4core3fmt5write17h0123456789abcdefE \
        _RNvNtCs1234_7mycrate3net6listen _Zbroken "${bomb}Evv"; do
        echo "$name: ret"
    done >code.s
    gcc -shared -nostdlib code.s -o code
    expect_equal "$(image-symbols code | cut -d' ' -f3 | xargs)" \
        "app::Server::serve core::fmt::write mycrate::net::listen _Zbroken ${bomb}Evv"
}

expect_lines_of_addr2line() {
    local addresses start size
    read -r start size _ < <(nm -S "$1" | grep ' work$')
    mapfile -t addresses < <(seq $((0x$start)) $((0x$start + 0x$size - 1)) | xargs printf '%x\n')
    addr2line -fi -e "$1" "${addresses[@]}" | sed 's/ (discriminator.*//' >wanted
    expect_match wanted '^inner$'
    image-symbols "${2:-$1}" "${addresses[@]}" | diff wanted -
}

test_lines_and_inlining_are_those_of_addr2line() {
    local flags
    for flags in -gdwarf-5 -gdwarf-4 -gz; do
        build_names names $flags
        expect_lines_of_addr2line names
    done
}

# Leaves names, stripped and names.debug.
split_debug_file() {
    build_names names "$@"
    objcopy --only-keep-debug names names.debug
    strip names -o stripped
}

test_debug_file_by_build_id() {
    split_debug_file
    local id
    id=$(build_id_of names)
    install -D names.debug "root/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
    SYMFS=root image-symbols stripped | diff <(image-symbols names) -
    SYMFS=root expect_lines_of_addr2line names stripped
}

test_debug_file_by_link_must_have_its_checksum() {
    split_debug_file -Wl,--build-id=none
    objcopy --add-gnu-debuglink=names.debug stripped
    expect_lines_of_addr2line names stripped
    echo >>names.debug
    image-symbols stripped >symbols
    expect_no_match symbols ' work$'
}

test_debuginfod_is_asked_only_when_configured() {
    ldconfig -p | grep libdebuginfod >/dev/null || skip 'libdebuginfod is not installed'
    split_debug_file
    install -D names.debug "server/buildid/$(build_id_of names)/debuginfo"
    export DEBUGINFOD_CACHE_PATH=$PWD/downloads
    image-symbols stripped >symbols
    expect_no_match symbols ' work$'
    [ ! -e downloads ] || fail 'debuginfod ran'
    DEBUGINFOD_URLS=file://$PWD/server image-symbols stripped >symbols
    expect_match symbols ' work$'
}

run_tests
