#!/bin/bash
# Packs give the answers of their recordings, anywhere, and leave nothing behind.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

use_own_scratch_folder() {
    mkdir scratch
    export TMPDIR=$PWD/scratch
}

expect_nothing_left() {
    expect_equal "$(ls -A scratch)" '' 'left in TMPDIR'
}

# expect_same_flow INPUT [OPTION...]
expect_same_flow() {
    backtrail dump --ips "$@" >wanted
    [ -s wanted ] || fail 'nothing ran'
    backtrail pack "$@" -o run.tar.zst
    backtrail dump --ips run.tar.zst | cmp - wanted
    expect_nothing_left
}

test_pack_stands_alone() {
    need zstd
    use_own_scratch_folder
    record_names -Wl,--build-id=none
    objcopy --only-keep-debug names names.debug
    objcopy --strip-all --add-gnu-debuglink=names.debug names
    PERF_BUILDID_DIR=$PWD/unused backtrail record --source=emulate -- ./names 2>/dev/null
    backtrail dump --insns >wanted
    expect_match wanted 'work\+0x.*names.c:'
    backtrail pack -o run.tar.zst
    backtrail pack -o - | cmp - run.tar.zst
    expect_equal "$(stat -c %a run.tar.zst)" 600
    tar xOf run.tar.zst recording/data | cmp - perf.data
    rm -rf names.debug perf.data unused
    build_names names -O0
    backtrail dump --insns run.tar.zst | cmp - wanted
    backtrail export - -o trace.json < <(cat run.tar.zst)
    expect_match trace.json '"work"'
    expect_nothing_left
}

test_raw_traces_and_snapshots_keep_their_options() {
    need_corpus
    use_own_scratch_folder
    tail -c +4097 "$CORPUS/pt/unzip/image.elf" >flat
    expect_same_flow "$CORPUS/pt/unzip/trace.pt" --image flat@0x400000
    expect_same_flow "$CORPUS/pt/unzip/perf.data" --image "$CORPUS/pt/unzip/image.elf"
    expect_same_flow "$CORPUS/coresight/tc2-etmv3-ptm"
    local folder=$CORPUS/coresight/r5-threadx
    expect_same_flow "$folder/etb.bin" --etm "$folder/etm.ini" --image "$folder/firmware.elf"
}

test_missing_code_is_named() {
    need_corpus
    expect_exit 0 backtrail pack "$CORPUS/pt/laptop-echo/perf.data" -o run.tar.zst
    expect_match stderr 'the pack lacks /usr/bin/coreutils: not found'
}

test_outputs_that_are_refused() {
    need_corpus
    cp "$CORPUS/pt/unzip/perf.data" .
    expect_exit 2 backtrail pack
    expect_exit 1 backtrail pack -o perf.data
    cmp perf.data "$CORPUS/pt/unzip/perf.data"
    backtrail pack -o run.tar.zst
    expect_exit 1 backtrail pack run.tar.zst -o again.tar.zst
    expect_match stderr 'already a pack'
    [ ! -e again.tar.zst ] || fail 'it left a file'
}

test_damaged_and_newer_packs_are_refused() {
    need_corpus
    backtrail pack "$CORPUS/pt/unzip/perf.data" --symfs "$CORPUS/pt/unzip" -o run.tar.zst
    local size
    size=$(stat -c %s run.tar.zst)
    head -c $((size - 100)) run.tar.zst >cut.tar.zst
    expect_exit 1 backtrail info cut.tar.zst
    expect_match stderr 'cut short or damaged'
    overwrite run.tar.zst $((size - 4)) 'oops'
    expect_exit 1 backtrail info run.tar.zst
    expect_match stderr 'cut short or damaged'
    printf '[pack]\nversion = 3\n' >backtrail-pack.ini
    tar cf newer.tar backtrail-pack.ini
    expect_exit 1 backtrail info newer.tar
    expect_match stderr 'version 3'
}

test_no_name_or_link_leads_outside() {
    use_own_scratch_folder
    mkdir -p outside made/snapshot
    printf '[pack]\nversion = 1\n' >made/backtrail-pack.ini
    echo '[snapshot]' >made/file
    ln -s "$PWD/outside" made/snapshot/link
    local name
    for name in snapshot/../../../outside/file "$PWD/outside/file" snapshot/link/file; do
        tar cPf bad.tar -C made --transform "s|^file|$name|" backtrail-pack.ini snapshot/link file
        expect_exit 1 backtrail info bad.tar
        expect_equal "$(ls -A outside)" '' "written by $name"
        expect_nothing_left
    done
}

test_our_own_packs_keep_within_the_limit_of_expansion() {
    need_corpus
    cp "$CORPUS/pt/unzip/trace.pt" big
    chmod u+w big
    truncate -s 160M big
    backtrail pack big -o run.tar.zst
    backtrail info --json run.tar.zst >info.json
    expect_json info.json '.streams[0].bytes == 160 * 1048576'
}

run_tests
