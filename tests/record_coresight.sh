#!/bin/bash
# CoreSight capture, against made-up sysfs trees and a stand-in for the drivers.
# shellcheck source=tests/lib/stand_in.sh
. "$(dirname "$0")/lib/stand_in.sh"

need_two_cpus() {
    need_stand_in
    [ -d /sys/devices/system/cpu/cpu1 ] || skip "this machine has one CPU"
    coresight_machine etm4
    put sys/devices/system/cpu online=0-1
}

# record_busy_server etr|etf OPTION...: for 200 ms, and twice as busy in the second half.
record_busy_server() {
    rm -f running
    mkfifo running
    STAND_IN_SINK=$1 with_stand_in record -N "${@:2}" -- cat running 2>log
    perf script -D >dump 2>/dev/null
}

# expect_kept PERCENT: of the trace that the program would make with no pause.
expect_kept() {
    backtrail info --json >info.json
    expect_json info.json "[.streams[].bytes] | add * 100 >= $(cat generated) * $1"
}

# How many AUX records have this size and these flags.
count_aux() {
    grep -Ec "PERF_RECORD_AUX offset: \w+ size: $1 flags: $2 " dump || true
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
        expect_no_match log 'could not start'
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
    expect_match log 'covers at least the last'
    # perf reads each fragment by its AUX record, and complains of one that lies outside the trace.
    perf script -D >dump 2>&1
    expect_no_match dump "Couldn't find auxtrace"
    expect_equal "$(sed -nE 's/.*CoreSight ETMV4I Trace data: size (0x[0-9a-f]+).*/\1/p' dump |
        { total=0; while read -r size; do total=$((total + size)); done; echo $total; })" 32768 'bytes read'
}

test_term_in_config3() {
    need_stand_in
    coresight_machine etm4
    with_stand_in record --timing fine --terms cc_threshold=300 -- true
    expect_equal "$(cat config3)" 300
    perf evlist >events
    expect_match events 'cs_etm/cc_threshold=300,'
    put "$PMU/format" future=config9:0
    expect_exit 1 with_stand_in record --terms future -- true
    expect_match stderr 'its terms are: .*cc_threshold'
    expect_no_match stderr 'its terms are: .*future'
}

test_shared_sink_is_drained_before_it_wraps() {
    need_two_cpus
    record_busy_server etr -m 512K
    expect_kept 99
    expect_equal "$(count_aux '\w+' 0x1)" 0 'truncated fragments'
    local pauses
    pauses=$(sed -nE 's/.*paused for [0-9.]+[um]s of 20[0-9]ms, to drain .*gaps: ([0-9]+).*/\1/p' log)
    # Nine rings' worth of trace, a third of a ring at a time.
    [ "$pauses" -ge 20 ]
    [ "$pauses" -le 45 ]
    expect_equal "$(count_aux 0 0x8)" $((2 * pauses)) 'marks of a pause, one for each thread'
    backtrail report --json >report.json
    expect_match report.json 'the trace paused for'
}

test_small_sink_is_measured_and_its_loss_reported() {
    need_two_cpus
    record_busy_server etf -m 4M
    expect_match log "sink wrapped: of stretches that lasted [0-9.]+ms of 20[0-9]ms, .*gaps: $(count_aux '\w+' 0x1)\)"
    expect_no_match log 'ring was full'
    expect_kept 85
    backtrail report --json >report.json
    expect_match report.json 'sink wrapped'
}

test_sink_of_each_cpu_is_left_alone() {
    need_two_cpus
    put "$PMU/sinks" trbe0=0x10 trbe1=0x11
    record_busy_server etr -m 8M
    expect_no_match log paused
    expect_kept 100
}

test_snapshot_of_a_shared_sink_says_what_it_covers() {
    need_two_cpus
    # At the end, the program makes 32 bytes of trace in a microsecond.
    record_busy_server etr -m 1M --snapshot
    expect_match log 'it covers the last 32\.[78]ms'
    record_busy_server etf -m 1M --snapshot
    expect_match log 'it covers the last 1\.0[0-9]ms'
    record_busy_server etr -m 8M --snapshot
    expect_match log 'it covers the last 200ms'
    put "$PMU/cpu0" ts_source=-1
    record_busy_server etf -m 1M --snapshot
    expect_match log 'it covers (a time that it cannot tell|at least the last [0-9.]+[nu]s)'
}

test_cpu_with_no_path_to_a_sink_is_left_out() {
    need_two_cpus
    rm -r "$PMU/cpu0/connections"
    record_busy_server etr -m 8M
    expect_match log 'warning: CPU 0 has no path to a CoreSight sink: what runs there is not traced'
    expect_no_match log memory
    expect_kept 99
    backtrail report --json >report.json
    expect_match report.json '1 of 2 CPUs could not be traced'
    rm -r "$PMU/cpu1/connections"
    expect_exit 1 with_stand_in record --sink tmc_etf0 -- touch ran
    expect_match stderr 'error: CPU 1 has no path to the CoreSight sink tmc_etf0'
    test ! -e ran
}

test_each_other_failure_to_set_up_has_its_own_message() {
    need_two_cpus
    STAND_IN_FAIL=ids with_stand_in record -- true 2>log
    expect_match log 'warning: the CoreSight sink of CPU 1 has no free trace ID'
    expect_no_match log 'CPU 0|allows a ring'
    expect_exit 1 with_stand_in record --terms configid=7 -- true
    expect_match stderr 'error: CoreSight cannot activate the configuration'
    STAND_IN_FAIL=memory with_stand_in record -- true 2>log
    expect_match log 'memory allows a ring of only 1.0 MiB'
    expect_no_match log 'not traced'
    STAND_IN_FAIL=memory expect_exit 1 with_stand_in record -m 2M -- true
    expect_match stderr 'cannot map a ring of 2.0 MiB'
}

test_unit_that_cannot_start_is_not_called_a_full_ring() {
    need_two_cpus
    STAND_IN_FAIL=held with_stand_in record -- true 2>log
    expect_match log 'CoreSight could not start tracing'
    expect_no_match log 'ring was full|gave no trace'
    put "$PMU/cpu1/trcidr" trcidr0=0x28000e81
    with_stand_in record --terms branch_broadcast --snapshot -- true 2>log
    expect_match log 'could not start tracing.*attempts: 1\)'
}

test_process_in_a_container_has_no_thread_ids() {
    need_stand_in
    need_namespaces
    coresight_machine etm4
    unshare --pid --fork --kill-child sleep 30 &
    await pgrep -x -P $! sleep >inside
    with_stand_in record -N --duration 10ms -p "$(cat inside)" 2>log
    expect_match log 'the trace will carry no thread ids'
}

run_tests
