# shellcheck shell=bash
# The CoreSight cases of the corpus.

CORESIGHT=$CORPUS/coresight

# repeat_cc1 COUNT FOLDER: the cc1 snapshot with its trace COUNT times over. The barrier between
# the copies is the one with which Linux marks lost trace.
repeat_cc1() {
    mkdir -p "$2"
    cp "$CORESIGHT"/cc1-etmv4/*.ini "$CORESIGHT"/cc1-etmv4/*_dump.bin "$2"
    chmod u+w "$2"/*
    for _ in $(seq "$1"); do
        printf '\xff\xff\xff\x7f%.0s' 1 2 3 4
        cat "$CORESIGHT/cc1-etmv4/cstrace.bin"
    done >"$2/cstrace.bin"
}

# peer_on_cc1 FOLDER: decodes such a folder with OpenCSD alone, and prints the instruction count.
peer_on_cc1() {
    opencsd-peer "$1/cstrace.bin" 0x12 0x1 0x28000ea1 0x4100f403 0x488 \
        "$1/cc1.init_dump.bin@0x4001d8" "$1/cc1.text_dump.bin@0x400200" \
        "$1/cc1__libc_freeres_fn_dump.bin@0x5ce9c0" \
        "$1/cc1__libc_thread_freeres_fn_dump.bin@0x5cf610" "$1/cc1.fini_dump.bin@0x5cf700"
}
