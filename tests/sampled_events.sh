#!/bin/bash
# Which event makes the profile, and what its samples weigh, judged by perf.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# Leaves a perf.data whose first event is not the timer, and has periods that vary.
record_two_events() {
    need_perf_record -g -e page-faults:u,cpu-clock:u
    if [ ! -f "$FIXTURES/two.data" ]; then
        gcc -O0 -o "$FIXTURES/nested" "$ROOT/tests/programs/sampled/nested.c"
        perf record -q -N --no-bpf-event -g -e page-faults:u,cpu-clock:u -o "$FIXTURES/two.data" "$FIXTURES/nested" 50
    fi
    cp "$FIXTURES/two.data" perf.data
}

# period_of EVENT [FUNCTION]: the sum that perf gives.
period_of() {
    perf script -G -F event,period,ip,sym | awk -v event="$1:" -v name="${2:-}" '
        $2 == event && (name == "" || $4 == name) { sum += $1 } END { print sum + 0 }'
}

folded_weight() {
    awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { print sum + 0 }' out.folded
}

test_the_timer_is_chosen_and_the_others_are_named() {
    record_two_events
    local leaf
    leaf=$(period_of cpu-clock:u leaf)
    [ "$leaf" -gt 0 ] || fail 'perf has no samples in leaf'
    backtrail report --json >report.json
    expect_json report.json ".unit == \"ns\" and .functions[0].name == \"leaf\" and .functions[0].self == $leaf"
    expect_json report.json "[.functions[].self] | add == $(period_of cpu-clock:u)"
    backtrail export -o out.folded
    expect_equal "$(folded_weight '(^|;)leaf ')" "$leaf"
    backtrail report >report.txt
    expect_match report.txt '^note: sampled on cpu-clock:u \([0-9]+ samples\)'
    expect_match report.txt '^note: left out: page-faults:u \([0-9]+ samples?\); --event'
}

test_samples_give_no_blocked_time_and_no_durations() {
    record_two_events
    backtrail report --json >report.json
    expect_json report.json 'any(.caveats[]; contains("blocked"))'
    expect_json report.json '[.functions[] | .p50, .p99, .max] | unique == [null]'
    backtrail report --json --function leaf >report.json
    expect_json report.json '.sum > 0 and ([.min, .p50, .p90, .p99, .max, .slowest] | unique == [null])'
}

test_a_chosen_event_is_counted_in_its_own_unit() {
    record_two_events
    local name faults
    faults=$(period_of page-faults:u)
    for name in page-faults page-faults:u; do
        backtrail report --json --event $name >report.json
        expect_json report.json ".unit == \"page-faults\" and ([.functions[].self] | add) == $faults"
    done
    backtrail export --event page-faults -o out.folded -o out.pprof
    expect_equal "$(folded_weight .)" "$faults"
    need_go system
    "$GO" tool pprof -top out.pprof >top
    expect_match top '^Type: page-faults'
    expect_match top " of $faults total"
    backtrail calls --event page-faults >tree
    grep -v '^note' tree >rows
    expect_no_match rows '[0-9](ns|us|ms) '
}

test_an_event_that_is_not_there_is_refused() {
    record_two_events
    expect_exit 1 backtrail report --event cycles
    expect_match stderr "perf.data has no samples of 'cycles'"
    expect_match stderr 'can name page-faults:u \(.*\), cpu-clock:u \('
    need_corpus
    expect_exit 1 backtrail report --event cycles "$CORPUS/pt/mruby/perf.data"
    expect_match stderr 'is not a sampled recording'
}

test_a_tracepoint_with_call_chains_is_a_profile() {
    need_perf_record -g -e 'syscalls:sys_*_mkdir'
    perf record -q -N --no-bpf-event -g -e 'syscalls:sys_*_mkdir' -- mkdir a b c
    backtrail export -o out.folded -o trace.json
    expect_equal "$(folded_weight '(^|;)(__)?mkdir ')" 3
    expect_match trace.json '"result":0'
}

test_real_cycles_have_the_shares_of_perf() {
    need_corpus
    need perf
    local data=$CORPUS/perf/callgraph-3.8.data share
    share=$(perf script -f -i "$data" -G -F tid,period,ip,dso 2>/dev/null |
        awk '$1 { all += $2 } $1 && /\/chrome\)$/ { own += $2 } END { print own / all }')
    backtrail report --json "$data" >report.json 2>/dev/null
    expect_json report.json "(.functions[] | select(.name == \"[chrome]\").self) / ([.functions[].self] | add) -
        $share | fabs < 0.0001"
}

test_system_calls_of_a_32_bit_program() {
    [ "$(uname -m)" = x86_64 ] || skip 'not an x86-64 machine'
    need_perf_record -e 'raw_syscalls:*'
    local number
    # shellcheck disable=SC2016
    for number in 24 64 1; do printf 'mov $%d, %%eax; xor %%ebx, %%ebx; int $0x80\n' $number; done >calls.s
    gcc -m32 -static -nostdlib -Wl,-e,.text calls.s -o calls 2>/dev/null
    # The shell's own calls are 64-bit ones, and the program's file is not needed.
    backtrail record --source=sample --syscalls -- sh -c 'umask 022; exec ./calls' 2>/dev/null
    rm -rf calls "$PERF_BUILDID_DIR"
    backtrail export -o trace.json
    jq -r '.traceEvents[] | select(.ph == "B" or .ph == "X").name' trace.json |
        grep -xE 'umask|execve|getuid|getppid|exit|sched_yield|semget|write' | tail -n 5 >names
    expect_equal "$(xargs <names)" 'umask execve getuid getppid exit'
}

run_tests
