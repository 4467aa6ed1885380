# shellcheck shell=bash
# Sourced after test.sh by the tests that need a small C program and a recording of it.

# build_names OUTPUT [FLAG...]
build_names() {
    local output=$1
    shift
    "${COMPILER:-gcc}" -O2 -g -o "$output" "$ROOT/tests/programs/names/names.c" "$@"
}

# Leaves ./names and an emulated perf.data of it. Nothing is left in perf's cache.
record_names() {
    need qemu-x86_64
    build_names names "$@"
    PERF_BUILDID_DIR=$PWD/unused-cache backtrail record --source=emulate -- ./names 2>/dev/null
    rm -rf unused-cache
    export PERF_BUILDID_DIR=$PWD/cache
}

build_id_of() {
    readelf -n "$1" | awk '/Build ID/ { print $3 }'
}

# overwrite FILE OFFSET BYTES, with printf's escapes.
overwrite() {
    printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# need_perf_record OPTION...: perf must be able to record with them.
need_perf_record() {
    need perf
    perf record -q -N -o "$FIXTURES/probe.data" "$@" true >/dev/null 2>&1 ||
        skip "perf cannot record $* here"
}
