#!/bin/bash
# Emulated CoreSight recordings of arm64 programs, judged by perf and OpenCSD.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu

# perf shows a branch only once an instruction at its target has run.
true_branches_seen_by_perf() {
    truth-dump run.truth | by_thread | awk '
        $3 ~ /^(resume|wake|create)$/ { next }
        held && !($3 ~ /^(syscall|interrupt)$/ && $5 == target) { print held }
        { held = $3 ~ /^(taken|jump|call|return)$/ ? $1 " " $4 " " $5 : ""; target = $5 "" }'
}

# record SETTINGS SCENE...
record() {
    need qemu-aarch64 perf
    scenes aarch64-linux-gnu-gcc
    emulate "$1" "$SCENES" "${@:2}"
    true_branches_seen_by_perf >wanted
}

test_every_variant_of_one_run() {
    # perf 6.12 crashes on more threads' rings than there are CPUs.
    record "also=thread,layout=thread,cpus=8,also=odd,ip=random,psb=256,chunk=512,cpus=1,also=sparse,\
timing=mtc,coarse=1000,ip=full,also=timeless,timing=none,cpus=8" compute threads signals faults library forks
    expect_perf_decodes perf.data thread odd sparse timeless
    perf script -D -i perf.data >listing 2>/dev/null
    local item
    for item in I_TIMESTAMP 'CID=0x' 'EXCEPT.*Call' 'EXCEPT.*IRQ' 'EXCEPT.*Data Fault' I_ATOM_F{1..6}; do
        expect_match listing "$item"
    done
    expect_no_match listing 'I_BAD|I_RESERVED'
}

test_timestamps_are_those_of_the_run() {
    record layout=thread compute
    # The counter ticks twice a nanosecond, from a second before the clock's zero.
    perf script -D -i perf.data 2>/dev/null | grep -A2 'EXCEPT.*Call' |
        sed -n 's/.*I_TIMESTAMP.*Updated val = //p' |
        while read -r counter; do echo $((counter / 2 - 1000000000)); done >got
    truth-dump run.truth | awk '$3 == "syscall" { print $2 }' >wanted
    expect_match wanted .
    cmp got wanted
}

test_mid_run_overflow_and_loss() {
    record also=late,start=50,also=overflowed,overflow=3000,also=lossy,lose=4000 threads threads
    true_branches >wanted
    perf_branches late >got
    expect_part_of got wanted 30 70
    perf_branches overflowed >got
    expect_part_of got wanted 70 99
    perf_branches lossy >got
    expect_part_of got wanted 10 99
}

test_go_program() {
    need qemu-aarch64 perf
    workloads recent arm64
    emulate '' "$WORKLOADS" fault 10
    true_branches_seen_by_perf >wanted
    expect_perf_decodes perf.data
}

# Turns perf.data, which must have one stream, into an Arm snapshot of the static program $1.
make_snapshot() {
    local offset size
    read -r offset size < <(perf script -D -i perf.data 2>/dev/null |
        awk '/PERF_RECORD_AUXTRACE size/ { print $(NF - 14), $(NF - 10) }')
    mkdir snapshot
    dd if=perf.data of=snapshot/trace.bin iflag=skip_bytes,count_bytes skip=$((offset + 48)) \
        count=$((size)) status=none
    cp "$1" snapshot/program
    printf '%s\n' '[snapshot]' version=1.0 '[device_list]' core=core.ini etm=etm.ini '[trace]' \
        metadata=trace.ini >snapshot/snapshot.ini
    printf '%s\n' '[device]' name=core class=core type=Cortex-A53 '[regs]' 'PC(size:64)=0' '[dump]' \
        file=program address=0x400000 >snapshot/core.ini
    printf '%s\n' '[device]' name=etm class=trace_source type=ETM4 '[regs]' TRCCONFIGR=0x840 \
        TRCTRACEIDR=0x10 TRCIDR0=0x28000ea1 TRCIDR1=0x4100f420 TRCIDR2=0x20001088 \
        TRCIDR{8..13}=0 TRCAUTHSTATUS=0xcc >snapshot/etm.ini
    printf '%s\n' '[trace_buffers]' buffers=buffer '[buffer]' name=ETR file=trace.bin \
        format=coresight '[source_buffers]' etm=ETR '[core_trace_sources]' core=etm >snapshot/trace.ini
}

# OpenCSD lists a range for every branch, taken or not.
test_opencsd_lists_every_branch() {
    need qemu-aarch64 perf trc_pkt_lister aarch64-linux-gnu-gcc
    aarch64-linux-gnu-gcc -O0 -D_GNU_SOURCE -static -o static "$ROOT/tests/programs/scenes/scenes.c" 2>/dev/null
    emulate cpus=1,chunk=64M ./static compute signals faults
    make_snapshot static
    trc_pkt_lister -ss_dir snapshot -decode_only -logstdout >listing
    expect_no_match listing 'ADDR_NACC|rror'
    sed -n 's/.*exec range=0x[0-9a-f]*:\[0x\([0-9a-f]*\)\].* \([EN]\) i\?BR.*/\1 \2/p' listing >got
    truth-dump run.truth | awk '$3 !~ /syscall|interrupt/ { print $4, ($3 == "not-taken" ? "N" : "E") }' |
        while read -r from outcome; do printf '%x %s\n' $((0x$from + 4)) "$outcome"; done >wanted
    expect_same_lines got wanted trc_pkt_lister
}

run_tests
