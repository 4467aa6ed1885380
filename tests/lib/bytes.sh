# shellcheck shell=bash
# Writes binary files by hand.

# bytes NUMBER...
bytes() {
    printf '%b' "$(printf '\\x%02x' "$@")"
}

# little_endian SIZE VALUE...
little_endian() {
    local value i
    for value in "${@:2}"; do
        for ((i = 0; i < $1; i++)); do bytes $((value >> 8 * i & 255)); done
    done
}

# perf_record TYPE: wraps standard input as a perf.data record from user mode.
perf_record() {
    cat >body
    little_endian 4 "$1"
    little_endian 2 2 $((8 + $(wc -c <body)))
    cat body
}
