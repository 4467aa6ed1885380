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

# expect_mold_stubs FILE: mold's own symbols say where its stubs are, until the file is stripped.
# shellcheck disable=SC2016 # the dollar is part of the name
expect_mold_stubs() {
    llvm-nm "$1" | sed -nE 's/^0*([0-9a-f]+) t ([a-z_]+)\$plt(got)?$/\1 \2@plt/p' | sort >wanted
    expect_match wanted 'strlen@plt'
    llvm-strip "$1" -o stripped
    local file
    for file in "$1" stripped; do
        image-symbols "$file" | awk '/[@$]plt/ { print $1, $3 }' | sort | diff wanted -
    done
}

test_plt_stubs_of_mold() {
    need mold clang llvm-nm llvm-strip
    build_names names -fuse-ld=mold
    expect_mold_stubs names
    echo 'int strlen(void), puts(void); int work(void) { return strlen() + puts(); }' >small.c
    local target
    for target in i686-linux-gnu aarch64-linux-gnu armv7a-linux-gnueabi; do
        clang --target=$target -w -fno-builtin -fPIC -c small.c
        mold -shared small.o -o small.so
        expect_mold_stubs small.so
    done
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
    "${ADDR2LINE:-addr2line}" -fi -e "$1" "${addresses[@]}" | sed 's/ (discriminator.*//; s/^work_alias$/work/' >wanted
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

test_inlining_in_split_dwarf() {
    local compiler version ADDR2LINE=llvm-addr2line # binutils 2.40 misses clang's inlining
    need clang llvm-addr2line
    for compiler in gcc clang; do
        for version in 4 5; do
            COMPILER=$compiler build_names whole -gdwarf-$version
            mkdir built
            (cd built && COMPILER=$compiler build_names names.o -c -gdwarf-$version -gsplit-dwarf)
            $compiler built/names.o -o split
            expect_lines_of_addr2line whole split
            # The build's folder is gone, and the .dwo lies beside the program.
            mv split built && mv built moved
            expect_lines_of_addr2line whole moved/split
            rm -r moved
        done
    done
}

test_split_dwarf_that_is_missing_or_a_fifo_gives_lines_alone() {
    build_names names.o -c -gsplit-dwarf
    gcc names.o -o names
    rm names.dwo
    image-symbols names "$(address_of names work)" >wanted
    expect_match wanted '/names\.c:[0-9]+$'
    mkfifo names.dwo
    timeout 60 image-symbols names "$(address_of names work)" | diff wanted -
}

# add_mini_debug_info FILE: as Fedora's build does. It leaves the symbols in mini.xz.
add_mini_debug_info() {
    objcopy --only-keep-debug "$1" mini
    objcopy --strip-debug mini
    xz mini
    objcopy --strip-all --add-section .gnu_debugdata=mini.xz "$1" stripped
}

test_mini_debug_info() {
    need xz
    build_names names
    add_mini_debug_info names
    image-symbols stripped >symbols
    expect_match symbols ' work$'
    expect_equal "$(cut -d' ' -f1-3 symbols)" "$(image-symbols names | cut -d' ' -f1-3)"
}

test_mini_debug_info_that_is_cut_or_endless_is_ignored() {
    need xz
    build_names names
    add_mini_debug_info names
    strip names
    head -c -30 mini.xz >cut.xz
    { xz -dc mini.xz && head -c 257M /dev/zero; } | xz -0 >endless.xz
    local data
    for data in cut endless; do
        objcopy --add-section .gnu_debugdata=$data.xz names damaged
        image-symbols damaged | diff <(image-symbols names) -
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
