#!/bin/bash
# What must hold for any question, on recordings with gaps, goroutines and RTOS tasks: a window is the
# clipped whole, an answer from the index is the first answer, and dump agrees with report.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

SEED=${SEED:-1}

# go_server: sets INPUTS to emulated recordings of one run, whole and with gaps, on both machines.
go_server() {
    need qemu-x86_64 qemu-aarch64
    INPUTS=("$FIXTURES"/{whole,gaps,counted,arm64}.data)
    [ ! -f "$FIXTURES/arm64.data" ] || return 0
    go_build system tests/programs/workloads "$FIXTURES/workloads"
    GOARCH=arm64 go_build system tests/programs/workloads "$FIXTURES/workloads-arm64" -tags nohttp
    cd "$FIXTURES"
    GOMAXPROCS=4 backtrail record --source=emulate -o whole.data --emulate \
        "also=gaps.data,overflow=20000,lose=150000,seed=$SEED,also=counted.data,timing=none,overflow=50000" \
        -- ./workloads http4 4 >/dev/null
    GOMAXPROCS=4 backtrail record --source=emulate -o arm64.data --emulate "overflow=30000,seed=$SEED" \
        -- ./workloads-arm64 pool 100 >/dev/null
    cd "$OLDPWD"
}

FREERTOS=$CORPUS/coresight/r5-freertos
TASKS=("$FREERTOS/etb.bin" --etm "$FREERTOS/etm.ini" --image "$FREERTOS/firmware.elf")

# random_window REPORT: prints a value for --time.
random_window() {
    local duration unit from
    duration=$(jq .duration "$1")
    unit=$(jq -r 'if .clock == "ns" then "ns" else "" end' "$1")
    from=$((duration * (RANDOM % 900) / 1000))
    echo "$from$unit,$((from + 1 + duration * (RANDOM % 100) / 1000))$unit"
}

expect_windows() {
    expect_exit 0 check-windows "$SEED" 60 "$@"
    (($(cat stdout) > 5000)) || fail "the windows of $1 hold next to nothing"
}

test_a_window_of_goroutines_is_the_clipped_whole() {
    go_server
    local input
    for input in "${INPUTS[@]}"; do
        expect_windows "$input"
    done
}

test_a_window_of_tasks_is_the_clipped_whole() {
    need_corpus
    expect_windows "$FREERTOS"/{etb.bin,etm.ini,firmware.elf}
    expect_windows "$CORPUS/coresight/tc2-etmv3-ptm"
}

# expect_warm_is_cold FUNCTION INPUT...
expect_warm_is_cold() {
    local function=$1 question window
    shift
    export BACKTRAIL_INDEX_FROM=0
    rm -rf "$BACKTRAIL_INDEX_DIR"
    backtrail report --json "$@" >whole.json 2>/dev/null
    stat -c %i "$BACKTRAIL_INDEX_DIR"/* >saved
    window=$(random_window whole.json)
    for question in 'report --json' "report --json --time $window" "report --function $function" \
        "calls --around $function --follow" 'calls --last 20' "calls --time $window --cpu $((RANDOM % 2))" \
        "dump --branches --time $window" 'export -o - --format chrome --max-slices 4000' \
        'export -o - --format pprof' "export -o - --format gotrace --time $window"; do
        # shellcheck disable=SC2086 # a question is several words
        backtrail $question "$@" -j 1 --no-index >cold 2>cold.log || fail "$question: $(cat cold.log)"
        # shellcheck disable=SC2086
        backtrail $question "$@" -j 3 >warm 2>warm.log || fail "$question: $(cat warm.log)"
        cmp cold warm || fail "$question differs with the index of $1"
        diff <(grep -v '^backtrail [a-z]\|--max-slices 0' cold.log) <(grep -v '^backtrail [a-z]\|--max-slices 0' warm.log)
    done
    stat -c %i "$BACKTRAIL_INDEX_DIR"/* | diff - saved || fail "the index was built again"
}

test_warm_equals_cold_for_goroutines() {
    go_server
    RANDOM=$SEED
    expect_warm_is_cold runtime.newobject "$FIXTURES/gaps.data"
    expect_warm_is_cold runtime.newobject "$FIXTURES/counted.data"
}

test_warm_equals_cold_for_tasks() {
    need_corpus
    RANDOM=$SEED
    expect_warm_is_cold vTaskSwitchContext "${TASKS[@]}"
}

# expect_dump_agrees INPUT...: in four seeded windows, and in more until one has a call.
expect_dump_agrees() {
    local filters count
    backtrail report --json "$@" >whole.json 2>/dev/null
    for count in {1..40}; do
        filters=(--time "$(random_window whole.json)")
        backtrail report --json "$@" "${filters[@]}" >report.json 2>/dev/null
        backtrail dump --branches "$@" "${filters[@]}" 2>/dev/null |
            awk '{ n[$4]++ } END { printf "[%d,%d,%d]\n", n["call"], n["return"], n["exception"] + n["syscall"] }' >listed
        expect_equal "$(cat listed)" "$(jq -c '[.calls, .returns, .exceptions]' report.json)" "$1 ${filters[*]}"
        cat listed >>all-listed
        if ((count >= 4)) && grep -qv '^\[0,' all-listed; then break; fi
    done
    grep -qv '^\[0,' all-listed || fail "no window of $1 has a call"
    rm all-listed
}

test_dump_agrees_with_report_on_goroutines() {
    go_server
    RANDOM=$SEED
    local input
    for input in "${INPUTS[@]}"; do
        expect_dump_agrees "$input"
    done
}

# CoreSight's times are not interpolated where the scheduler acts.
test_dump_dates_the_scheduler_as_report_does() {
    go_server
    local time
    backtrail dump --branches "$FIXTURES/arm64.data" --time 0ns, 2>/dev/null |
        awk '$4 == "call" && $NF == "runtime.gogo+0x0" && n++ < 12 { print $3 }' >resumes
    expect_equal "$(wc -l <resumes)" 12 resumes
    while read -r time; do
        expect_exit 0 backtrail report --json "$FIXTURES/arm64.data" --time "$time,$time"
        expect_json stdout '.calls > 0'
    done <resumes
}

test_dump_agrees_with_report_on_tasks() {
    need_corpus
    RANDOM=$SEED
    expect_dump_agrees "${TASKS[@]}"
}

run_tests
