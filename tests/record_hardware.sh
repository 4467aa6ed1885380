#!/bin/bash
# Intel PT and LBR capture, against made-up sysfs trees and a stand-in for the drivers.
# shellcheck source=tests/lib/stand_in.sh
. "$(dirname "$0")/lib/stand_in.sh"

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

perf_ips() {
    perf script -i "$1" --itrace=i1i -F ip | tr -d ' '
}

expected() {
    jq -r ".. | objects | select(.case == \"pt/$1\") | .$2" "$CORPUS/expected.json"
}

test_what_the_kernel_discards_is_no_full_ring() {
    need_stand_in
    pt_machine skylake
    STAND_IN_FAIL=discards with_stand_in record -- true 2>log
    expect_no_match log lost
    backtrail info --json >info.json
    expect_json info.json '.records | has("LOST") | not'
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

test_missing_tsc_conversion_is_named() {
    need_stand_in
    pt_machine skylake
    STAND_IN_FAIL=tsc with_stand_in record -- true 2>log
    expect_match log 'warning: the kernel does not relate the TSC'
    STAND_IN_FAIL=tsc with_stand_in record --timing none -- true 2>log
    expect_no_match log warning
}

test_unit_that_never_starts_is_named() {
    need_stand_in
    pt_machine skylake
    STAND_IN_FAIL=held with_stand_in record -- true 2>log
    expect_match log 'warning: the program ran, but the trace unit gave no trace'
}

test_lbr_call_stack_is_read_by_perf() {
    need_stand_in
    need nm
    cc -O1 -no-pie -o frameless "$ROOT/tests/programs/frameless/frameless.c"
    local main middle compare program
    read -r compare main middle < <(nm frameless | awk '$3 ~ /^(compare|main|middle)$/ { print $1 }' | xargs)
    ./frameless 1000000 &
    program=$!
    await test -e ready
    STAND_IN_LBR="$compare $middle $compare $main $middle" \
        with_stand_in record --source=sample --call-graph lbr --duration 10ms -p $program
    kill $program
    stacks perf.data
    expect_match stacks '^frameless;main;middle;compare$'
    perf record -vv --call-graph lbr -o /dev/null true >perf.log 2>&1 || true
    expect_equal "$(perf evlist -v | sed -nE 's/^cycles:u:.* branch_sample_type: ([A-Z_|]+).*/\1/p')" \
        "$(awk '$1 == "branch_sample_type" { print $2; exit }' perf.log)" 'the kind of branches'
    backtrail export -o out.folded
    expect_match out.folded 'main;middle;compare '
}

run_tests
