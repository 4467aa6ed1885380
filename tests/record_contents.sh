#!/bin/bash
# Call graphs, and the kernel's changes to its own code, with the real kernel. perf judges.
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"

build_frameless() {
    need_perf_events
    need cc
    cc -O1 -fomit-frame-pointer "$@" -o frameless "$ROOT/tests/programs/frameless/frameless.c"
}

# expect_unwound FILE: nearly all samples in compare reach main, through the C library.
expect_unwound() {
    stacks "$1"
    local all whole
    all=$(grep -c ';compare$' stacks)
    whole=$(grep -Ec ';main;middle;.*;compare$' stacks) || true
    if [ "$all" -lt 3 ] || [ $((whole * 10)) -lt $((all * 9)) ]; then
        fail "$1: $whole of $all stacks are whole"
    fi
}

test_dwarf_call_graphs_are_unwound_by_perf() {
    build_frameless -fPIE -pie
    sample -o fp.data -- ./frameless 1000
    stacks fp.data
    expect_no_match stacks ';main;middle;.*;compare$'
    sample --call-graph dwarf -- ./frameless 1000
    expect_unwound perf.data
    perf record -q -N --call-graph dwarf -e cpu-clock:u -o by-perf.data -- true
    local fields='(sample_regs_user|sample_stack_user|exclude_callchain_user): \w+'
    expect_equal "$(perf evlist -v | grep -Eo "$fields")" \
        "$(perf evlist -v -i by-perf.data | grep -Eo "$fields")" 'the attribute'
    sample --call-graph dwarf,65528 -z --snapshot -o largest.data -- ./frameless 1000
    expect_unwound largest.data
    backtrail report --json >report.json
    expect_json report.json 'any(.functions[]; .name == "compare")'
}

test_dwarf_call_graphs_of_a_running_process_with_no_build_id() {
    build_frameless -Wl,--build-id=none
    ./frameless 1000000 &
    local program=$!
    await test -e ready
    start_recorder --call-graph dwarf,3001 -p $program
    let_run $program
    kill $program
    wait "$RECORDER"
    expect_unwound perf.data
}

test_frame_pointer_depth_and_wrong_call_graphs() {
    need_perf_events
    sample --call-graph fp,2 -- busy spin 20
    stacks perf.data
    expect_match stacks '^busy;outer;inner$'
    expect_exit 1 sample --call-graph fp,60000 -- true
    expect_match stderr 'perf_event_max_stack'
    local method
    for method in '' guess 'dwarf,' dwarf,0 dwarf,65529 dwarf,8,8 lbr,8; do
        expect_exit 2 sample --call-graph "$method" -- true
    done
    expect_exit 2 backtrail record --source=emulate --call-graph dwarf -- true
}

need_bpf() {
    need_perf_events
    need_check permission
    grep -q '^0*[1-9a-f].* _stext$' /proc/kallsyms || skip "the kernel hides its addresses"
    need cc
    cc -o load "$ROOT/tests/programs/bpf/load.c"
    ./load trial true || skip "no permission to load a BPF program"
}

test_bpf_programs_from_before_and_during_a_recording() {
    need_bpf
    ./load before perf record -q -N -a -e dummy -o by-perf.data -- true
    local option
    for option in --compress --snapshot; do
        ./load before backtrail record --source=sample -N --kernel $option -- ./load during true
        perf script -G -F pid --show-bpf-events >events
        expect_match events 'KSYMBOL addr ffff[0-9a-f]+ len [1-9][0-9]* type 1 flags 0x0 name bpf_prog_\w+_during'
        expect_equal "$(grep -Eom 1 'len .*_before' events)" \
            "$(perf script -i by-perf.data -F pid --show-bpf-events | grep -Eom 1 'len .*_before')"
        [ "$(grep -c 'BPF_EVENT type 1' events)" -ge 2 ]
    done
}

test_the_code_of_bpf_programs_is_kept() {
    need_bpf
    ./load kept backtrail record --source=sample --kernel -- true
    perf report --header-only -I >header
    expect_match header 'bpf_prog_info [0-9]+: bpf_prog_\w+_kept addr 0xffff[0-9a-f]+ size [1-9]'
}

test_changes_that_another_process_makes_to_the_kernel() {
    need_bpf
    serve
    start_recorder --kernel -N -p "$SERVER"
    ./load outside true
    kill -INT "$RECORDER"
    wait "$RECORDER"
    perf script -G -F pid --show-bpf-events >events
    expect_match events 'KSYMBOL .* flags 0x0 name bpf_prog_\w+_outside'
    perf evlist -v >events
    expect_match events 'ksymbol: 1, bpf_event: 1, text_poke: 1'
    sample -- true
    perf evlist -v >events
    expect_no_match events text_poke
}

run_tests
