#!/bin/bash
# Trace inside samples, cut from emulated runs and judged by perf script and by what QEMU ran.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

# Leaves cpu.data, thread.data and the file wanted.
record_whole() {
    need qemu-x86_64 perf python3
    scenes gcc
    if [ ! -f "$FIXTURES/wanted" ]; then
        emulate psb=1024,cpus=2,also=thread.data,layout=thread,psb=1024 "$SCENES" threads threads
        true_branches >wanted
        mv perf.data cpu.data
        mv cpu.data thread.data wanted "$FIXTURES"
    fi
    cp "$FIXTURES"/{cpu.data,thread.data,wanted} .
}

# sample INPUT PATTERN: leaves perf.data.
sample() {
    python3 "$ROOT/tests/lib/aux_sample.py" "$1" perf.data "$2"
}

our_branches() {
    backtrail dump --branches "$@" 2>log | sort -s -k1,1n -k3,3n |
        awk '$4 ~ /^(jump|call|return)$/ { print $1, $5, $6 }' || fail "dump $*: $(cat log)"
}

test_windows_that_overlap_give_each_branch_once() {
    record_whole
    local layout
    for layout in cpu thread; do
        sample $layout.data 1
        our_branches >got
        expect_same_lines got wanted "windows by $layout"
    done
}

test_windows_with_gaps_between_have_the_branches_of_perf() {
    record_whole
    local layout decoder
    for layout in cpu thread; do
        sample $layout.data 0000000101
        perf script --itrace=b -F tid,ip,addr,flags 2>perf.log |
            awk '/=>/ && !/tr strt|tr end/ { print $1, $(NF - 2), $NF }' | without_threads >theirs
        for decoder in auto reference; do
            our_branches --decoder $decoder >got
            # perf can give a window to the wrong thread, so the truth judges that.
            expect_part_of got wanted 5 80
            without_threads <got >ours
            expect_same_lines ours theirs "windows by $layout, with --decoder $decoder"
        done
    done
    backtrail report --json >report.json
    expect_json report.json '.source == "pt" and any(.caveats[]; contains("a short window before each of"))'
    expect_exit 3 backtrail report --strict
}

test_the_samples_themselves_can_be_chosen() {
    record_whole
    sample cpu.data 0000000101
    local count
    count=$(perf script --no-itrace -F period | grep -c 1000)
    backtrail report --json --event branch-misses >report.json
    expect_json report.json ".source == \"sample\" and ([.functions[].self] | add) == $count * 1000"
}

run_tests
