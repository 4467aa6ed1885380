#!/bin/bash
# Hardware capture, against made-up sysfs trees and a stand-in for the drivers.
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"

# put FOLDER NAME=TEXT...
put() {
    local folder=$1 pair
    shift
    mkdir -p "$folder"
    for pair; do echo "${pair#*=}" >"$folder/${pair%%=*}"; done
}

new_pmu() {
    export SYSFS_PATH=$PWD/sys
    rm -rf sys
    PMU=sys/bus/event_source/devices/$1
    put "$PMU" type=77 nr_addr_filters=2
    put sys/devices/system/cpu {online,possible,present}="$(cat /sys/devices/system/cpu/online)"
}

# pt_machine broadwell|skylake|atom
pt_machine() {
    new_pmu intel_pt
    put "$PMU" max_nonturbo_ratio=24 tsc_art_ratio=200:2
    put "$PMU/format" pt=config:0 cyc=config:1 pwr_evt=config:4 fup_on_ptw=config:5 mtc=config:9 \
        tsc=config:10 noretcomp=config:11 ptw=config:12 branch=config:13 mtc_period=config:14-17 \
        cyc_thresh=config:19-22 psb_period=config:24-27
    put "$PMU/caps" psb_cyc=1 mtc=1 mtc_periods=249 cycle_thresholds=3fff psb_periods=3f ptwrite=0 \
        power_event_trace=0 topa_output=1 topa_multiple_entries=1
    case $1 in
    broadwell) put "$PMU/caps" {psb_cyc,mtc,mtc_periods,cycle_thresholds,psb_periods}=0 ;;
    atom) put "$PMU/caps" mtc_periods=240 cycle_thresholds=f10 psb_periods=3 ptwrite=1 ;;
    esac
}

# coresight_machine etm3|etm4|ete. The ETMv4 is a Cortex-A53's; with ETE, the kernel is at EL2.
coresight_machine() {
    new_pmu cs_etm
    put "$PMU/format" cycacc=config:12 contextid=config:14 contextid1=config:14 contextid2=config:15 \
        timestamp=config:28 retstack=config:29 sinkid=config2:0-31
    put "$PMU/sinks" tmc_etr0=0x9a1c3f07 tmc_etf0=0x51b0e2d4
    local folder
    for folder in /sys/devices/system/cpu/cpu[0-9]*; do
        folder=$PMU/${folder##*/}
        if [ "$1" = etm3 ]; then
            put "$folder/mgmt" etmccer=0x344008f2 etmidr=0x410cf250
            continue
        fi
        put "$folder/trcidr" trcidr0=0x28000ea1 trcidr1=0x4100f403 trcidr2=0x488 trcidr8=0x0
        put "$folder/mgmt" trcauthstatus=0xcc trcdevarch=0x47704a13
        [ "$1" = ete ] || continue
        put "$folder/trcidr" trcidr1=0x4100fff0 trcidr2=0xc0001088
        put "$folder/mgmt" trcdevarch=0x47705a13
        put "$PMU/format" contextid=config:15
        put "$PMU" kernel_is_at_el2=1
    done
}

need_stand_in() {
    need_perf_events
    need cc
    local source=$ROOT/tests/programs/standin
    [ -f "$FIXTURES/hold" ] || cc -D_GNU_SOURCE -fPIE -pie -o "$FIXTURES/hold" "$source/hold.c"
    [ -f "$FIXTURES/standin.so" ] ||
        cc -O1 -D_GNU_SOURCE -shared -fPIC -o "$FIXTURES/standin.so" \
            "$source"/{driver,unit}.c -lipt -ldl -pthread ||
        skip "the stand-in needs libipt-dev"
}

with_stand_in() {
    timeout -k 5 60 env LD_PRELOAD="$FIXTURES/standin.so" \
        ASAN_OPTIONS="${ASAN_OPTIONS:-}:verify_asan_link_order=0" backtrail "$@"
}

# feed CASE OPTION...: records a command that maps the case's code while its real trace is produced.
feed() {
    local case=$CORPUS/pt/$1
    shift
    need_corpus
    pt_machine skylake
    rm -f running
    mkfifo running
    # In this copy of the trace, no packet says that it came from a guest, which perf would refuse.
    aux-bytes "$case/perf.data" >trace.pt
    STAND_IN_TRACE=trace.pt with_stand_in record --timing none "$@" -- \
        "$FIXTURES/hold" "$case/image.elf" 2>log || fail "$(cat log)"
}

attribute() {
    awk -v name="$1" '$1 == name { print $2 }' attribute
}

# expect_like_perf EVENT [OPTION...]: perf builds the attribute that the stand-in last saw.
expect_like_perf() {
    local event=$1 name value
    shift
    # perf applies its rules for PT only on a CPU that says that it is Intel's.
    need qemu-x86_64
    [ "$(uname -m)" = x86_64 ] || skip "perf knows PT only on x86"
    qemu-x86_64 -cpu Nehalem "$(command -v perf)" record -vv -o /dev/null "$@" -e "$event" -- true \
        >perf.log 2>&1 </dev/null || true
    awk '/^perf_event_attr:/ { n = 0 } /^  / { line[n++] = $0 }
         /^---/ && n { if (line[0] ~ /type +77/) { for (i = 0; i < n; i++) print line[i]; exit } n = 0 }' \
        perf.log | sed -E 's/\{ sample_period, sample_freq \}/sample_period/' >perf.attribute
    expect_match perf.attribute 'type +77'
    while read -r name value; do
        expect_equal "$value" "$(awk -v name="$name" '$1 == name { v = $2 } END { print v ? v : 0 }' \
            perf.attribute)" "$name of $event"
    done <attribute
}

same_bytes() {
    aux-bytes "$1" >recorded
    local size
    size=$(stat -c %s "$2")
    cmp -n "$size" recorded "$2"
    expect_equal "$((($(stat -c %s recorded) - size + 8) / 8))" 1 "more than padding in $1"
}

perf_ips() {
    perf script -i "$1" --itrace=i1i -F ip | tr -d ' '
}

expected() {
    jq -r ".. | objects | select(.case == \"pt/$1\") | .$2" "$CORPUS/expected.json"
}

test_pt_defaults_are_valid_and_are_what_perf_builds() {
    need_stand_in
    local machine terms
    while read -r machine terms; do
        pt_machine "$machine"
        with_stand_in record -m 128K -- true
        expect_like_perf "intel_pt/$terms/u" -m,128K
    done <<-END
		broadwell tsc
		skylake cyc,cyc_thresh=7
		atom cyc,cyc_thresh=4
	END
}

test_pt_options_are_what_perf_builds() {
    need_stand_in
    pt_machine skylake
    with_stand_in record -m 128K --timing coarse -- true
    expect_like_perf intel_pt//u -m,128K
    with_stand_in record -m 128K --timing fine --snapshot -- true
    expect_like_perf intel_pt/cyc/u -m,128K -S
    with_stand_in record -m 128K --timing none --terms noretcomp,psb_period=5 -- true
    expect_like_perf intel_pt/tsc=0,mtc=0,mtc_period=0,noretcomp,psb_period=5/u -m,128K
    put sys/module/kvm_intel/parameters pt_mode=1
    with_stand_in record -m 128K --timing coarse -- true
    expect_equal "$(attribute exclude_guest)" 1
    expect_like_perf intel_pt//u -m,128K
}

test_pt_bits_come_from_sysfs() {
    need_stand_in
    pt_machine skylake
    put "$PMU/format" tsc=config:40 cyc=config:41 mtc_period=config:44-47 cyc_thresh=config:50-53
    STAND_IN_FAIL=never with_stand_in record -m 128K -- true
    expect_like_perf intel_pt/cyc,cyc_thresh=7/u -m,128K
    expect_exit 1 with_stand_in record -- true
    expect_match stderr 'kernel refused to open intel_pt/.*Invalid argument'
}

test_pt_header_is_read_by_perf() {
    need_stand_in
    pt_machine skylake
    with_stand_in record -- true
    perf script -D >dump
    expect_match dump 'PMU Type +77'
    expect_match dump 'TSC:CTC numerator +200'
    expect_match dump 'TSC:CTC denominator +2$'
    expect_match dump 'MTC freq bits +0x3c000'
    expect_match dump 'Max non-turbo ratio +24'
    # Hardware needs perf's own clock, and that too is tied to the wall clock.
    perf script -F tod,pid --show-task-events | awk '/EXIT/ { print $2, $3 }' >when
    local age=$(($(date +%s) - $(date -d "$(cat when)" +%s)))
    [ "${age#-}" -le 60 ] || fail "the command ended at $(cat when)"
}

test_return_compression_is_off_where_go_may_run() {
    go_build system tests/programs/slowcalls slowcalls
    need_stand_in
    pt_machine skylake
    with_stand_in record -- true
    expect_equal $(($(attribute config) >> 11 & 1)) 0 'noretcomp for C'
    with_stand_in record -- ./slowcalls nothing 2>log
    expect_equal $(($(attribute config) >> 11 & 1)) 1 'noretcomp for Go'
    expect_no_match log warning
    printf '#!/bin/sh\n' >script
    chmod +x script
    with_stand_in record -- ./script
    expect_equal $(($(attribute config) >> 11 & 1)) 1 'noretcomp for a script'
    with_stand_in record -- env ./slowcalls nothing 2>log
    expect_match log 'Go code ran with return compression on'
}

test_terms_that_the_cpu_lacks_are_explained() {
    need_stand_in
    pt_machine skylake
    expect_exit 1 with_stand_in record --terms mtc_period=2 -- true
    expect_match stderr 'does not support mtc_period=2'
    expect_match stderr 'it takes: 0 3 6 9$'
    expect_exit 1 with_stand_in record --terms ptw -- true
    expect_match stderr 'does not support ptw'
    expect_exit 1 with_stand_in record --terms cyk -- true
    expect_match stderr "no term 'cyk'"
    expect_exit 1 with_stand_in record --terms psb_period=16 -- true
    expect_match stderr 'takes a number of 4 bits'
    expect_exit 1 with_stand_in record --source=coresight -- true
    expect_match stderr 'no CoreSight'
}

test_busy_pmu_has_its_own_message() {
    need_stand_in
    pt_machine skylake
    STAND_IN_FAIL=busy expect_exit 1 with_stand_in record -- touch ran
    expect_match stderr 'the trace unit is busy'
    test ! -e ran -a ! -e perf.data
    STAND_IN_FAIL=busy with_stand_in doctor --json >doctor.json
    expect_json doctor.json '.checks.hardware | .status == "missing" and (.detail | test("busy"))'
    with_stand_in doctor --json >doctor.json
    expect_json doctor.json '.best_source == "pt" and (.checks.capabilities.detail | test("cycle"))'
}

test_self_test_fails_on_hardware_that_traces_nothing() {
    need_stand_in
    pt_machine skylake
    TMPDIR=$PWD expect_exit 1 with_stand_in doctor --self-test --json
    expect_json stdout '.source == "pt" and .passed == false and .matched_calls == 0'
    test -s backtrail-self-test-*/perf.data
}

test_filters_name_the_functions_that_perf_would() {
    need_stand_in
    pt_machine skylake
    cp "$(command -v busy)" program
    with_stand_in record --filter inner --filter outer -- ./program spin 1
    perf record -vv -o /dev/null -e intel_pt//u \
        --filter "filter inner @ $PWD/program,filter outer @ $PWD/program" -- true >perf.log 2>&1 || true
    local wanted
    wanted=$(sed -n 's/^Address filter: //p' perf.log)
    expect_equal "$(tr ',@' '\n ' <<<"$wanted")" "$(cat filter)" 'the filters'
    perf script -D >dump
    grep -qF "$wanted" dump
    expect_exit 1 with_stand_in record --filter inner --filter outer --filter rare -- ./program spin 1
    expect_match stderr 'has 2 address filters'
}

test_wrapping_ring_decodes_to_the_same_instructions() {
    need_stand_in
    feed unzip -m 8K
    same_bytes perf.data trace.pt
    expect_equal "$(perf_ips perf.data | sha256sum)" "$(expected unzip ips_sha256)  -" "perf's reading"
    expect_no_match log warning
}

test_racing_writer_loses_and_repeats_nothing() {
    need_stand_in
    feed mruby -m 16K
    same_bytes perf.data trace.pt
    expect_equal "$(backtrail dump --ips | sha256sum)" "$(expected mruby ips_sha256)  -" 'our reading'
    expect_match log "overflows: $(expected mruby overflows)\)"
}

test_full_ring_is_restarted_and_counted() {
    need_stand_in
    STAND_IN_PACE=flood feed mruby -m 128K
    same_bytes perf.data produced
    local gaps
    gaps=$(perf script -D 2>/dev/null | grep -c 'PERF_RECORD_AUX .*flags: 0x1 ')
    [ "$gaps" -ge 4 ]
    expect_match log "ring was full \(gaps: $gaps\)"
    expect_match log 'hint: raise --buffer-size'
    backtrail report --json >report.json
    expect_json report.json ".gaps.lost == $gaps and .gaps.mismatch == 0 and .instructions > 1000000"
}

test_overwritten_ring_gives_the_last_instructions() {
    need_stand_in
    feed mruby -m 64K --snapshot
    tail -c 64K trace.pt >last
    same_bytes perf.data last
    perf_ips perf.data >by-perf
    [ "$(wc -l <by-perf)" -gt 10000 ]
    backtrail dump --ips "$CORPUS/pt/mruby/trace.pt" --image "$CORPUS/pt/mruby/image.elf" |
        tail -n "$(wc -l <by-perf)" | cmp - by-perf
    backtrail dump --ips | cmp - by-perf
    expect_match log 'a time that it cannot tell'
}

test_each_snapshot_has_only_its_own_trace() {
    need_stand_in
    # Each half fits this ring, and the second wraps around its end.
    STAND_IN_PACE=halves feed mruby -m 512K --snapshot --max-snapshots 2
    local half
    half=$(perf script -D -i perf.data.2 | sed -nE 's/.*AUXTRACE size.* offset: (0x[0-9a-f]+).*/\1/p')
    head -c $((half)) trace.pt >first
    tail -c +$((half + 1)) trace.pt >second
    same_bytes perf.data first
    same_bytes perf.data.2 second
    # Each half laps this one.
    STAND_IN_PACE=halves feed mruby -m 128K --snapshot --max-snapshots 2
    tail -c 128K first >last
    same_bytes perf.data last
    tail -c 128K second >last
    same_bytes perf.data.2 last
}

test_coresight_attribute_and_header() {
    need_stand_in
    local machine config ids=1
    while read -r machine config; do
        coresight_machine "$machine"
        with_stand_in record -- true 2>log
        # Outside the first PID namespace the driver gives no thread ids, so none are asked for.
        [ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || ids=0
        expect_equal "$(attribute config)" "$(printf %#x $((ids ? config : 1 << 28)))" "$machine"
        perf script -D -i perf.data >"$machine.dump"
    done <<-END
		etm3 0x10000000
		etm4 0x10004000
		ete 0x10008000
	END
    expect_match etm3.dump 'ETMIDR\s+410cf250'
    expect_match etm4.dump 'Magic number\s+4040404040404040'
    expect_match etm4.dump "TRCCONFIGR\s+$(printf %x $((0x800 | ids * 0x40)))$"
    expect_match etm4.dump 'TRCIDR1\s+4100f403'
    expect_match ete.dump "TRCCONFIGR\s+$(printf %x $((0x800 | ids * 0x8080)))$"
    expect_match ete.dump 'TRCDEVARCH\s+47705a13'
}

test_coresight_sinks_and_missing_features() {
    need_stand_in
    coresight_machine etm4
    with_stand_in record --sink tmc_etf0 --timing fine -- true
    expect_equal "$(attribute config2)" 0x51b0e2d4 sink
    expect_equal $(($(attribute config) >> 12 & 1)) 1 cycacc
    expect_exit 1 with_stand_in record --sink tmc_etb9 -- true
    expect_match stderr 'the sinks are: tmc_etf0, tmc_etr0'
    put "$PMU/cpu0/trcidr" trcidr0=0xea1
    with_stand_in record -- true 2>log
    expect_match log 'no timestamps'
    rm -r "$PMU/sinks"
    expect_exit 1 with_stand_in record -- true
    expect_match stderr 'no sink'
    rm -r "$PMU"/cpu*
    expect_exit 1 with_stand_in record -- true
    expect_match stderr 'CPU 0 has no CoreSight trace unit'
}

test_coresight_frames_pass_through_both_kinds_of_ring() {
    need_stand_in
    need_corpus
    coresight_machine etm4
    head -c 200K "$CORPUS"/coresight/cc1-etmv4/cstrace.bin >frames
    mkfifo running
    STAND_IN_TRACE=frames with_stand_in record -m 16K -- cat running
    same_bytes perf.data frames
    STAND_IN_TRACE=frames with_stand_in record -m 32K --snapshot -- cat running 2>log
    tail -c 32K frames >last
    same_bytes perf.data last
    expect_match log 'covers the last'
    # perf reads each fragment by its AUX record, and complains of one that lies outside the trace.
    perf script -D >dump 2>&1
    expect_no_match dump "Couldn't find auxtrace"
    expect_equal "$(sed -nE 's/.*CoreSight ETMV4I Trace data: size (0x[0-9a-f]+).*/\1/p' dump |
        { total=0; while read -r size; do total=$((total + size)); done; echo $total; })" 32768 'bytes read'
}

run_tests
