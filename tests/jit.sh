#!/bin/bash
# Code that is made at run time: its names from perf maps, and its flow from jitdumps.
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"
. "$ROOT/tests/lib/names.sh"

SECOND='second <of two>'
TURNS=20000000

build() {
    need "${1:-gcc}"
    "${1:-gcc}" -O1 -static -o compiler "$ROOT/tests/programs/jit/compiler.c"
}

# record_by_perf KIND [OPTION...]: moves the compiler's file here, and sets FILE to its name.
record_by_perf() {
    need_perf_record -e cpu-clock:u
    build
    perf record -q -N --no-bpf-event -e cpu-clock:u "${@:2}" ./compiler "$1" $TURNS >path
    FILE=$(basename "$(<path)")
    [ "$1" != map ] || mv "$(<path)" .
}

# emulate_dump [COMPILER]
emulate_dump() {
    build "$@"
    backtrail record --source=emulate -- ./compiler dump 100 >path 2>log
    FILE=$(<path)
}

# expect_hottest NAME [ARGUMENT...]
expect_hottest() {
    expect_exit 0 backtrail report --json "${@:2}"
    expect_equal "$(jq -r '.functions[0].name' stdout)" "$1" 'the hottest function'
}

expect_every_call() {
    local decoder
    for decoder in auto reference; do
        expect_exit 0 backtrail report --json --strict --decoder $decoder "$@"
        expect_equal "$(jq -c '[.functions[] | select(.name | test("^(caller|first|second)")) | [.name, .calls]] | sort' stdout)" \
            "[[\"caller\",8],[\"first\",3],[\"$SECOND\",12]]" "calls, with --decoder $decoder"
        expect_json stdout '.repairs == 0'
    done
}

test_a_map_names_samples() {
    record_by_perf map
    expect_hottest "$SECOND"
    mkdir elsewhere
    mv perf.data elsewhere
    cp "$FILE" /tmp
    # shellcheck disable=SC2064 # the name is known now
    trap "rm -f /tmp/$FILE" EXIT
    expect_hottest "$SECOND" elsewhere/perf.data
    expect_equal "$(perf script -i elsewhere/perf.data -F ip,sym | grep -c 'first\|second')" \
        "$(backtrail export elsewhere/perf.data -o - --format folded 2>/dev/null |
            awk '/first|second/ { sum += $NF } END { print sum / 250000 }')" 'named samples'
}

test_a_map_as_other_programs_save_it() {
    record_by_perf map
    { printf '\xef\xbb\xbf' && sed -E 's/^(\w+) (\w+) (.*)/0x\U\1\E\t0x\2  \3\r/' "$FILE" && printf '\r\n'; } >saved
    mv saved "$FILE"
    expect_hottest "$SECOND"
    expect_no_match stderr warning
    printf 'not a line\n7f00' >>"$FILE"
    expect_hottest "$SECOND"
    expect_match stderr 'lines that cannot be read: 2'
}

test_a_name_stays_text() {
    record_by_perf map
    sed -i 's/second.*/\x1b[2Jsecond;"/' "$FILE"
    backtrail report >report.txt
    expect_match report.txt 'second;"'
    expect_no_match report.txt $'\x1b'
    backtrail export -o trace.json -o out.folded
    expect_json trace.json 'any(.traceEvents[]; .name // "" | endswith("second;\""))'
    expect_no_match out.folded 'second;'
}

test_a_map_of_another_user_is_not_trusted() {
    [ "$(id -u)" = 0 ] || skip 'only root can give a file away'
    record_by_perf map
    chown 4242 "$FILE"
    expect_hottest '[anon]'
    expect_match stderr "$FILE is not used: it belongs to another user \(4242\)"
    chown 0 "$FILE"
    mv "$FILE" real
    ln -s real "$FILE"
    expect_hottest '[anon]'
    expect_match stderr 'it is a link'
}

test_a_file_past_the_limit_is_refused() {
    record_by_perf map
    truncate -s 1025M "$FILE"
    expect_hottest '[anon]'
    expect_match stderr 'limited to 1(\.0)? GiB'
}

test_the_hint_says_how_to_get_the_files() {
    record_by_perf silent
    expect_hottest '[anon]'
    local language
    for language in 'Node: --perf-basic-prof' 'Java: ' 'Python .*-X perf' '.NET: '; do
        expect_match stderr "$language"
    done
    backtrail record --source=emulate -- ./compiler silent 100
    expect_exit 3 backtrail report --strict
    expect_match stderr 'Node: --perf-prof'
}

test_a_dump_names_samples_by_their_time() {
    record_by_perf dump -k mono
    expect_hottest "$SECOND"
    expect_json stdout 'any(.functions[]; .name == "first") and all(.functions[]; .name != "[anon]")'
    expect_no_match stderr warning
    jq -c '[.functions[] | select(.name | test("^(first|second)")) | [.name, .self]]' stdout >direct
    perf --buildid-dir "$PWD/perf-cache" inject --jit -i perf.data -o injected.data
    rm "$FILE"
    expect_exit 0 backtrail report --json injected.data
    expect_equal "$(jq -c '[.functions[] | select(.name | test("^(first|second)")) | [.name, .self]]' stdout)" \
        "$(<direct)" 'after perf inject'
}

test_a_dump_on_another_clock_says_so() {
    record_by_perf dump
    expect_hottest "$SECOND"
    expect_match stderr 'reuses addresses.*is a guess'
}

test_flow_runs_through_reused_and_moved_code() {
    local compiler
    for compiler in gcc aarch64-linux-gnu-gcc; do
        emulate_dump $compiler
        rm "$FILE"
        expect_every_call
    done
}

test_a_pack_keeps_the_files() {
    build
    backtrail record --source=emulate -N -- ./compiler dump 100 >path
    backtrail pack -o flow.tar.zst
    rm "$(<path)"
    expect_every_call flow.tar.zst
    expect_exit 3 backtrail report --strict
    expect_match stderr 'the jitdump .* is missing'
    record_by_perf map
    backtrail pack -o samples.tar.zst
    rm "$FILE"
    expect_hottest "$SECOND" samples.tar.zst
}

test_a_dump_that_is_cut_gives_what_it_has() {
    build
    backtrail record --source=emulate -N -- ./compiler dump 100 >path
    truncate -s -10 "$(<path)"
    expect_exit 3 backtrail report --json --strict
    expect_match stderr 'is cut short or damaged'
    expect_json stdout "any(.functions[]; .name == \"$SECOND\" and .calls == 5) and .gaps.no_code > 0"
}

test_the_recorder_keeps_the_files() {
    need_perf_events
    build
    local kind
    for kind in map dump; do
        sample -- ./compiler $kind $TURNS >path
        rm "$(<path)"
        expect_hottest "$SECOND"
        expect_no_match stderr warning
        perf script >/dev/null
    done
}

test_the_recorder_keeps_the_map_of_a_container() {
    need_perf_events
    need_namespaces
    build
    sample -- unshare --mount --pid --fork sh -c \
        "mount -t tmpfs none /tmp && exec ./compiler map $((4 * TURNS))" >path
    expect_equal "$(<path)" /tmp/perf-1.map
    expect_hottest "$SECOND"
}

test_node_has_its_functions_as_frames() {
    need node qemu-x86_64
    env -u NODE_EXTRA_CA_CERTS backtrail record --source=emulate -- \
        node --no-concurrent-recompilation --perf-prof --interpreted-frames-native-stack "$ROOT/tests/programs/jit/fib.js"
    rm jit-*.dump
    expect_exit 0 backtrail report --json
    # Node 18 runs a little code that it leaves out of its dump.
    expect_json stdout "(.gaps | add) == .gaps.no_code and .gaps.no_code <= $([[ $(node --version) = v18.* ]] && echo 9 || echo 0)"
    # One call enters twice: the interpreter's fib compiles the optimised one, and jumps to it.
    expect_json stdout '[.functions[] | select(.name | test("^\\w+:.fib ")).calls] | add == 250830 + 1 and length > 1'
    backtrail calls --around '*:?outer *' --max-depth 2 >tree
    expect_match tree ':.fib '
}

run_tests
