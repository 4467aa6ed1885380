#!/bin/bash
# Allocations, source lines and OpenTelemetry profiles, judged by Go's tools and by the published schema.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/orders.sh
. "$ROOT/tests/lib/orders.sh"

# by_line PROFILE TYPE: that value for each line of the functions that only allocate.
by_line() {
    pprof -top -lines -unit=B -sample_index="$2" "$1" |
        awk '$6 ~ /^main\.(place|fill|vary)$/ && $1 + 0 { sub(/.*:/, "", $7); print $7, $1 + 0 }' | sort -n
}

# expect_allocations_of_go RELEASE ARCHITECTURE
expect_allocations_of_go() {
    orders "$1" "$2" allocs
    by_line allocs.profile alloc_objects >theirs
    [ "$(wc -l <theirs)" = 5 ] || fail "Go counted $(cat theirs)"
    backtrail export -o out.pprof 2>/dev/null
    by_line out.pprof alloc_objects | diff theirs -
    diff <(by_line allocs.profile alloc_space | sed -n 1,2p) <(by_line out.pprof alloc_space | sed -n 1,2p)
    expect_exit 0 backtrail report --json
    jq -r '.allocations[].sites[] | select(.function | test("^main.(place|fill|vary)$")) | "\(.line) \(.count)"' stdout |
        sort -n | diff theirs -
    jq -r '.allocations[] | .type as $type | .sites[] | select(.function | test("^main.(place|fill|vary)$")) |
           "\(.line) \($type) \(.bytes)"' stdout | sort -n | diff - <(
        echo "$(line_of 'one order') main.order $((321 * 48))"
        echo "$(line_of 'a fixed buffer') []uint8 $((3 * 4096))"
        echo "$(line_of 'a growing queue') []*main.order null"
        echo "$(line_of 'a boxed order') main.order $((100 * 48))"
        echo "$(line_of 'a joined string') string null"
    )
}

test_allocations_as_in_go() {
    expect_allocations_of_go recent amd64
}

test_allocations_as_in_old_go_on_arm64() {
    expect_allocations_of_go 1.18 arm64
}

# The store counts them as it folds, and a filter counts them again from frames.
test_allocations_are_the_same_by_any_way() {
    orders recent amd64
    backtrail report --json | jq .allocations >whole
    local option
    for option in "--time=0ns," --inline -j3; do
        backtrail report --json $option | jq .allocations | diff whole -
    done
}

test_calls_are_at_their_lines() {
    orders recent amd64
    local option
    for option in -j1 --inline; do
        backtrail export $option -o out.pprof 2>/dev/null
        # An interrupt, a signal or a check of the stack can add calls below. Only runtime.main is above.
        pprof -top -lines -sample_index=calls -focus='^main.place$' -ignore='^\[|^runtime\.([^m]|m[^a])' out.pprof >top
        expect_match top " 300 .* main.main.func1 .*:$(line_of 'fill(300)')$"
        expect_match top " main.main .*:$(line_of 'fill(1)')$"
        expect_match top " main.fill .*:$(($(line_of 'func fill') + 2))$"
    done
    pprof -list '^main.fill$' out.pprof >list
    expect_match list '\. +[0-9.]+.s +[0-9]+:\s+place\(\)'
}

test_samples_are_at_their_lines() {
    need gcc
    cat >spin.c <<'END'
int main(void)
{
    volatile long sum = 0;
    for (long i = 0; i < 200000000; i++) sum += i;
}
END
    gcc -O0 -g spin.c -o spin
    expect_exit 0 backtrail record --source=sample -- ./spin
    backtrail export -o out.pprof 2>/dev/null
    pprof -top -lines out.pprof | grep -A 1 ' flat%' >top
    expect_match top 'main .*spin.c:4$'
}

test_opentelemetry_reads_the_same_profile() {
    [ -x "$TOOLCHAINS/otel/bin/python" ] || skip "OpenTelemetry's schema is not installed"
    orders recent amd64
    expect_exit 0 backtrail export -o out.otlp
    "$TOOLCHAINS/otel/bin/python" "$ROOT/tests/lib/read_otlp.py" out.otlp >samples.json
    expect_json samples.json '[.[].type] == ["time", "calls", "instructions", "waiting", "alloc_objects", "alloc_space"]'
    expect_json samples.json '.[0].attributes["pprof.profile.comment"][0] | startswith("emulated")'
    expect_json samples.json "[.[4].samples[] | select(.attributes.route == \"/get\" and .attributes.type == \"main.order\") |
        [.value, .stack[0]]] == [[20, \"main.place:$(line_of 'one order')\"]]"
    backtrail export -o out.folded 2>/dev/null
    expect_json samples.json "[.[0].samples[].value] | add == $(awk '{ sum += $NF } END { print sum }' out.folded)"
}

run_tests
