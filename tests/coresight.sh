#!/bin/bash
# Real CoreSight recordings, and emulated ones, against their known answers.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/coresight.sh
. "$ROOT/tests/lib/coresight.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"

# expect_values CASE: report.json has the corpus's answers.
expect_values() {
    jq --arg name "coresight/$1" '.[] | select(.case == $name)' "$CORPUS/expected.json" >wanted.json
    expect_json wanted.json '.instructions > 0'
    local differences
    differences=$(jq -c --slurpfile wanted wanted.json '
        . + {entries: (.functions | map({(.name): .calls}) | add)} | . as $got
        | $wanted[0] | del(.case, .note, .needs) | . as $wanted
        | [paths(scalars) as $path | select(($got | getpath($path)) != ($wanted | getpath($path)))
           | {path: $path, got: ($got | getpath($path))}]' report.json)
    expect_equal "$differences" '[]' "$1"
}

report() {
    backtrail report --json "$@" >report.json 2>stderr || fail "report $*: $(cat stderr)"
}

# r5 RTOS: sets R5 to the arguments that read that dump.
r5() {
    local folder=$CORESIGHT/r5-$1
    R5=("$folder/etb.bin" --image "$folder/firmware.elf" --etm "$folder/etm.ini")
}

test_snapshots() {
    need_corpus
    local name
    for name in cc1-etmv4 tc2-etmv3-ptm a15-ptm-return-stack juno-uname ete-{speculation,timestamps}; do
        report "$CORESIGHT/$name"
        expect_values "$name"
        expect_json report.json '.gaps.mismatch == 0 and .source == "coresight"'
    done
}

test_loop_branches() {
    need_corpus
    report "$CORESIGHT/m55-loop-branches/snapshot.ini"
    if grep -q 'OpenCSD 1\.[0-7]\..* does not know the loop branches' stderr; then
        expect_json report.json '.instructions == 171'
    else
        expect_values m55-loop-branches
    fi
}

test_tuned_decoder_equals_opencsd() {
    need_corpus
    local name
    for name in cc1-etmv4 juno-uname ete-timestamps android/{kernel-etmv4,unformatted-ete}.data; do
        etm-compare "$CORESIGHT/$name" >result.json || fail "$name: $(cat result.json)"
        expect_json result.json '.spans > 0 and .tuned_spans == .spans'
    done
}

test_any_number_of_threads_and_the_peer() {
    need_corpus
    repeat_cc1 2 twice
    report twice -j1
    mv report.json serial.json
    report twice -j3
    cmp report.json serial.json
    expect_json report.json ".instructions == $(peer_on_cc1 twice) and .gaps.lost == 1"
}

# The deepest stack in a Chrome trace.
depth_of() {
    jq 'reduce .traceEvents[] as $event ({};
            "\($event.tid)" as $track | .[$track] += ({B: 1, E: -1}[$event.ph] // 0)
            | .most = ([.most, .[$track]] | max)) | .most' "$1"
}

# The deepest true stack is that of printf down to the UART, at 17 frames.
test_r5_dumps() {
    need_corpus
    local name depth
    for name in freertos threadx zephyr; do
        r5 $name
        report "${R5[@]}"
        expect_values r5-$name
        expect_json report.json '.gaps.mismatch == 0 and .repairs == 0 and (.tasks | length) == 3'
        expect_no_match stderr 'PROBABLY WRONG'
        backtrail export "${R5[@]}" -o trace.json 2>stderr
        depth=$(depth_of trace.json)
        ((depth >= 6 && depth <= 20)) || fail "$name is $depth frames deep"
    done
}

test_stale_trace_is_not_the_ending() {
    need_corpus
    r5 zephyr
    backtrail export "${R5[@]}" --time=-10 --format folded -o ending 2>stderr
    expect_match stderr 'stale trace after a debug halt'
    expect_match ending 'tm_receiver_thread_entry;\[IRQ\];.*;tm_isr_message_handler 10$'
    expect_equal "$(backtrail dump --ips "${R5[@]}" 2>stderr | tail -n 1)" 70000564
}

test_wrong_firmware() {
    need_corpus
    local folder=$CORESIGHT/r5-threadx
    report "$folder/etb.bin" --image "$folder/wrong-firmware.elf" --core cortex-r5
    expect_match stderr 'THE CODE IS PROBABLY WRONG'
    expect_match stderr 'registers'
}

test_wrong_registers() {
    need_corpus
    r5 freertos
    report "${R5[@]}" --etm ETMCR=0x1c40
    expect_match stderr 'THE CODE IS PROBABLY WRONG'
    expect_match stderr 'suspect the trace unit.s registers'
}

# The snapshots' buffers, with nothing but the core's name to go by.
test_core_finds_the_settings() {
    need_corpus
    local folder=$CORESIGHT/tc2-etmv3-ptm
    report "$folder/cstrace.bin" --image "$folder/kernel_dump.bin@0xc0008000" --core cortex-a7
    expect_match stderr 'ETMv3 with ETMCR=0x10001000 fitted trace ID 0x10'
    expect_json report.json '.instructions_by_trace_id | [.["0x10", "0x11", "0x12"]] == [7205, 7471, 1947]'
    folder=$CORESIGHT/a15-ptm-return-stack
    report "$folder/PTM_0_2.bin" --core Cortex-A15 \
        --image "$folder/mem_Cortex-A15_0_0_VECTORS.bin@0x80000000" \
        --image "$folder/mem_Cortex-A15_0_1_RO_CODE.bin@0x80000278"
    expect_match stderr 'PTM with ETMCR=0x20000000 fitted'
    expect_values a15-ptm-return-stack
}

test_swo_captures() {
    need_corpus
    backtrail info --json "$CORESIGHT/swo-lpc1769/swo.bin" --core cortex-m3 >info.json 2>stderr
    expect_json info.json '[.trace_units[] | .trace_id, .bytes] == [2, 43664]'
    expect_no_match stderr 'lacks bytes'
    local capture=$CORESIGHT/swo-stm32f105/swo.bin file
    cat <(head -c 2000 "$capture") <(tail -c +2002 "$capture") >dropped.bin
    for file in "$capture" dropped.bin; do
        backtrail info --json "$file" --core cortex-m3 >info.json 2>stderr
        expect_json info.json '.trace_units[] | select(.trace_id == 2) | .bytes == 760'
    done
    expect_match stderr 'lacks bytes in 1 place:'
}

# Whole buffers, some of several cores, from any byte and with no code to go by.
test_no_dropped_bytes_are_made_up() {
    need_corpus
    local entry file core ids skip
    for entry in tc2-etmv3-ptm/cstrace.bin:a7:16,17,18,19 r5-freertos/etb.bin:r5:16 \
        juno-uname/trace.bin:a53:22 a15-ptm-return-stack/PTM_0_2.bin:a15:0; do
        IFS=: read -r file core ids <<<"$entry"
        for skip in 0 6003; do
            tail -c +$((skip + 1)) "$CORESIGHT/$file" >rest.bin
            backtrail info --json rest.bin --core "cortex-$core" >info.json 2>stderr
            expect_json info.json "[.trace_units[].trace_id] == [$ids]"
            expect_no_match stderr 'lacks bytes'
        done
    done
}

test_android_files_name_what_they_lack() {
    need_corpus
    report "$CORESIGHT/android/unformatted-ete.data"
    expect_match stderr 'no code for /data/local/tmp/etm_test_loop'
    report "$CORESIGHT/android/kernel-etmv4.data"
    expect_match stderr 'no code for \[kernel.kallsyms\]'
    expect_exit 1 backtrail report "$CORESIGHT/android/no-payload.data"
    expect_match stderr 'holds no trace data'
}

test_packets_are_the_listers() {
    need_corpus
    need trc_pkt_lister
    local folder=$CORESIGHT/ete-timestamps
    backtrail info --packets --json "$folder" >info.json
    trc_pkt_lister -ss_dir "$folder" -logstdout >listing
    local kind
    for kind in I_ATOM_F3 I_TIMESTAMP I_ADDR_S_IS0; do
        expect_json info.json ".packets.$kind == $(grep -c "$kind " listing)"
    done
    expect_json info.json '.trace_units[0] | .protocol == "ETE" and .bytes == 1378'
}

test_emulated_recordings() {
    need qemu-aarch64
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    scenes aarch64-linux-gnu-gcc
    emulate "also=thread,layout=thread,also=odd,ip=random,psb=256,chunk=512,cpus=1,also=timeless,\
timing=none,also=lossy,overflow=3000,lose=10000" "$SCENES" compute threads signals faults library
    local calls file
    calls=$(truth-dump run.truth | grep -c ' call ')
    for file in perf.data thread odd timeless lossy; do
        etm-compare $file >result.json || fail "$file: $(cat result.json)"
        expect_json result.json '.spans > 0 and .tuned_spans == .spans'
        report $file
        expect_json report.json '.gaps.mismatch == 0'
        [ $file = lossy ] || expect_json report.json ".calls == $calls and .gaps.lost == 0"
    done
    expect_json report.json '.gaps.overflow > 0 and .gaps.lost > 0'
}

run_tests
