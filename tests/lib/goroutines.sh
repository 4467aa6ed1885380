# shellcheck shell=bash
# For tests of the goroutine model. Source it after test.sh.

# run_program SETTINGS COMMAND...: records it to perf.data and truth.
run_program() {
    expect_exit 0 timeout 300 backtrail record --source=emulate --no-mark --emulate "truth=truth${1:+,$1}" -o perf.data -- "${@:2}"
}

# expect_scores RECORDING SCORE=PERCENT...: also, every resume must have been found.
expect_scores() {
    accuracy "$1" truth -v >scores 2>misses
    expect_json scores '.paired[0] == .paired[1] and .paired[1] > 50'
    local wanted
    for wanted in "${@:2}"; do
        jq -e ".${wanted%=*} | .[1] > 0 and 100 * .[0] >= ${wanted#*=} * .[1]" scores >/dev/null ||
            fail "$1 misses $wanted: $(jq -c . scores) $(head -n 12 misses)"
    done
}

expect_valid_go_trace() {
    expect_exit 0 backtrail export "$@" -o out.trace
    go_trace_parse early out.trace >parsed
    go_trace_parse recent out.trace >parsed
}

# expect_starts FUNCTION=COUNT...: of the goroutines in the JSON report in stdout. All have a name.
expect_starts() {
    local wanted
    for wanted in "$@" =0; do
        expect_equal "$(jq --arg name "${wanted%=*}" '[.goroutines[] | select(.start == $name)] | length' stdout)" \
            "${wanted#*=}" "goroutines of '${wanted%=*}'"
    done
}
