#!/bin/bash
# export, report and calls on a C program that counts its own calls.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/slices.sh
. "$ROOT/tests/lib/slices.sh"

# Links the program, its recording as perf.data, and its own counts into the test's folder.
record_counted() {
    need gcc qemu-x86_64 jq
    [ -f "$FIXTURES/perf.data" ] || (
        cd "$FIXTURES"
        gcc -O0 -g -o counted "$ROOT/tests/programs/counted/counted.c"
        backtrail record --source=emulate --emulate timing=cyc -- ./counted 2000 >counts
    )
    ln -s "$FIXTURES"/{perf.data,counted,counts} .
}

own_functions='^(audit|digit|fib|handle|parse)$'

expect_no_temporaries() {
    expect_equal "$(find . -name '.backtrail-*')" '' "temporary files"
}

test_counts_are_exact_whatever_the_budget() {
    record_counted
    expect_exit 0 backtrail export --max-slices 50 -o out.json -o out.pprof -o out.folded
    backtrail report --json >report.json
    jq -r --arg own "$own_functions" '.functions[] | select(.name | test($own)) | "\(.name) \(.calls)"' \
        report.json | sort | diff - counts
    expect_equal "$(awk '/;fib [0-9]+$/ { sum += $NF } END { print sum }' out.folded)" \
        "$(jq '.functions[] | select(.name == "fib").self' report.json)" "fib's own time"
    expect_no_match out.folded thinned

    need_go recent
    "$GO" tool pprof -top -nodefraction=0 -sample_index=calls out.pprof |
        awk -v own="$own_functions" '$NF ~ own { print $NF, $1 }' | sort | diff - counts
    "$GO" tool pprof -top -sample_index=instructions out.pprof >top
    expect_match top "of $(jq .instructions report.json) total"
}

test_budget_keeps_the_longest_and_says_how_to_zoom() {
    record_counted
    expect_exit 0 backtrail export --max-slices 500 -o 'my trace.json'
    expect_match stderr 'thinned to fit 500 slices: calls shorter than [0-9.]+[num]?s '
    expect_json 'my trace.json' '.otherData.caveats | any(test("^thinned")) and any(test("^emulated"))'
    chrome_slices 'my trace.json' >kept
    local count zoom
    count=$(wc -l <kept)
    ((count <= 500 && count > 250)) || fail "$count slices"

    backtrail export --max-slices 0 -o all.json
    chrome_slices all.json | grep -v caveats >all
    grep -v caveats kept >calls
    local shortest
    shortest=$(awk -F '\t' '{ print $4 - $3 }' calls | sort -n | sed -n 1p)
    awk -F '\t' -v least="$shortest" '$4 - $3 >= least' all | diff - calls

    zoom=$(sed -n 's/^  hint: \(backtrail export .*\)/\1/p' stderr)
    expect_exit 0 bash -c "$zoom"
    expect_json 'my trace.json' '.otherData.caveats | any(test("^thinned")) | not'
}

test_a_window_equals_that_part_of_the_whole() {
    record_counted
    backtrail export --max-slices 0 -o all.json
    chrome_slices all.json >all
    local from until
    from=$(awk -F '\t' '$5 == "fib" && ++seen == 3000 { print $3 + 1 }' all)
    until=$(awk -F '\t' '$5 == "fib" && ++seen == 9000 { print $3 + 1 }' all)
    backtrail export --max-slices 0 --time "${from}ns,${until}ns" -o part.json
    chrome_slices part.json >part
    expect_match part $'\t'"$from"$'\t'"$until"$'\tmain$'
    clip_slices "$from" "$until" <all | diff - part
}

test_depth_and_duration_filters() {
    record_counted
    backtrail export --max-slices 0 -o all.json
    backtrail export --max-depth 6 --min-duration 2us -o part.json
    chrome_slices all.json | awk -F '\t' '$2 < 6 && $4 - $3 >= 2000' | diff - <(chrome_slices part.json)
}

test_around_picks_the_nth_or_the_slowest_call() {
    record_counted
    backtrail calls --around handle --call 123 >nth
    expect_match nth ' digit  x3$'
    expect_match nth ' fib  x4$'
    expect_no_match nth ' main|audit'

    backtrail export --around handle -o out.json
    expect_equal "$(chrome_slices out.json | awk -F '\t' '$5 == "handle" { print $4 - $3 }' | sort -n | tail -n 1)" \
        "$(backtrail report --json | jq '.functions[] | select(.name == "handle").max')"
    expect_exit 1 backtrail export --around handle --call 2001 -o out.json
    expect_match stderr 'has 2,000 calls of handle'
    expect_exit 1 backtrail calls --around hnadle
    expect_match stderr "did you mean 'handle'"
}

test_function_report_blames_the_slow_callee() {
    record_counted
    # With instructions for a clock, a busy machine cannot make another call the slowest.
    rm perf.data
    backtrail record --source=emulate --emulate timing=none -- ./counted 2000
    backtrail report --function handle --json >report.json
    expect_json report.json '.calls == 2000 and ([.spread[].calls] | add) == 2000'
    expect_json report.json '.callees[0] | .name == "audit" and .slowest.calls == 1 and .median.calls == 0'
    expect_json report.json '([.callees[].slowest.time] | add) == .max and .slowest.duration == .max'
    expect_json report.json '([.self_times[].median.time] | add) == .median.duration'
    backtrail report --function handle >text
    expect_match text '^ +\+[0-9,]+ .* audit$'
}

test_calls_collapses_repeats() {
    record_counted
    backtrail calls >tree
    expect_match tree '^note: emulated'
    expect_match tree ' handle  x2000$'
    expect_no_match tree $'\033'
    expect_equal "$(backtrail calls --no-collapse | grep -c ' handle$')" 2000
}

test_calls_uses_color_and_a_pager_on_a_terminal() {
    need script
    record_counted
    TERM=xterm NO_COLOR='' PAGER='cat >paged' script -qec 'backtrail calls' /dev/null
    expect_match paged $'\033\\[0;1m.*counted'
    expect_exit 2 script -qec 'backtrail export --format gotrace -o -' /dev/null
}

test_last_calls_show_a_crash() {
    record_counted
    ulimit -c 0
    # Enough calls that the view must search for them.
    expect_exit 139 backtrail record --source=emulate -o crash.data -- ./counted 20000 crash
    backtrail calls crash.data --last 12 | grep -v interrupt >view
    expect_equal "$(awk '/^$/ { part++ } part == 1 { print $NF }' view | tail -n 5 | xargs)" \
        'store parse digit digit digit'
    expect_match view '#1 +store +counted.c:[0-9]+'
    expect_match view '#2 +main'
}

test_c_program_gives_a_go_trace_with_regions() {
    record_counted
    expect_exit 0 backtrail export --regions 'ha*' -o all.trace
    expect_match stderr 'each thread shown as one'
    go_trace_parse early all.trace >events
    expect_equal "$(grep -c 'RegionBegin.*"handle"' events)" 2000
    expect_exit 0 backtrail export --regions '*' --max-regions 100 -o few.trace
    go_trace_parse recent few.trace >events
    expect_match events 'thinned to fit 100 regions'
    expect_match events 'RegionEnd.*"audit"'
    (($(grep -c RegionBegin events) <= 100)) || fail "too many regions"
}

test_real_traces_give_valid_go_traces() {
    need_corpus
    backtrail export "$CORPUS/pt/laptop-echo/perf.data" -o gaps.trace
    go_trace_parse early gaps.trace >events
    expect_match events 'backtrail.gap.*no.code'
    backtrail export "$CORPUS/coresight/a15-ptm-return-stack" --regions '*' -o core.trace
    go_trace_parse recent core.trace >events
    expect_match events RegionBegin
}

test_output_is_the_same_for_any_number_of_threads() {
    record_counted
    local jobs
    for jobs in 1 4; do
        mkdir $jobs
        backtrail export -j $jobs -o$jobs/a.{json.gz,pftrace,trace,pprof,folded}
        backtrail report -j $jobs --json >$jobs/report
        backtrail calls -j $jobs >$jobs/calls
    done
    diff -r 1 4
    backtrail export --format chrome -o - | cmp - <(gzip -dc 1/a.json.gz)
}

test_full_disk_leaves_earlier_outputs_whole() {
    record_counted
    echo earlier | tee out.json >out.trace
    (
        ulimit -f 200
        expect_exit 1 backtrail export -o out.trace -o out.json
    )
    expect_match stderr 'cannot write .*out.json: File too large'
    expect_equal "$(cat out.json out.trace | xargs)" 'earlier earlier'
    expect_no_temporaries
}

test_closed_pipe_leaves_earlier_outputs_whole() {
    record_counted
    echo earlier >out.json
    { backtrail export --format chrome -o out.json -o - || echo $? >status; } | head -c 1 >first
    expect_match status '^(1|141)$'
    expect_equal "$(cat out.json)" earlier
    expect_no_temporaries
}

test_interrupt_leaves_earlier_outputs_whole() {
    record_counted
    echo earlier >out.json
    mkfifo slow.json
    env --default-signal=INT backtrail export -o out.json -o slow.json &
    local exporter=$! status=0
    exec 3<slow.json
    head -c 1 <&3 >first
    [ -n "$(find . -name '.backtrail-*')" ] || fail "nothing was being written"
    kill -INT $exporter
    wait $exporter || status=$?
    expect_equal $status 130
    expect_equal "$(cat out.json)" earlier
    expect_no_temporaries
}

test_an_input_is_refused_as_an_output() {
    record_counted
    local input before
    before=$(cat perf.data counted | cksum)
    for input in perf.data counted; do
        expect_exit 1 backtrail export --format chrome -o $input
        expect_match stderr "$input is an input"
    done
    expect_equal "$(cat perf.data counted | cksum)" "$before"
}

test_wrong_usage_says_what_to_do() {
    expect_exit 2 backtrail export
    expect_match stderr 'name a file to write'
    expect_exit 2 backtrail export -o out.txt
    expect_match stderr "cannot tell the format of 'out.txt'"
    expect_exit 2 backtrail export -o a.json -o a.json
    expect_exit 2 backtrail export -o a.json --regions main
    expect_exit 2 backtrail export -o a.json --call 3
    expect_exit 2 backtrail calls --follow
    expect_exit 2 backtrail report --sort size
}

run_tests
