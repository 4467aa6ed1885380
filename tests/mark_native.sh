#!/bin/bash
# record marks Go programs in memory, on the real kernel. Only the trace unit is a stand-in.
# shellcheck source=tests/lib/stand_in.sh
. "$(dirname "$0")/lib/stand_in.sh"

# prepare PROGRAM [RELEASE [FLAG...]]: builds it as ./PROGRAM.
prepare() {
    local built=$FIXTURES/$1${2:-}${3:-}
    [ -x "$built" ] || go_build "${2:-recent}" "tests/programs/$1" "$built" "${@:3}"
    cp "$built" "$1"
    need_stand_in
    pt_machine skylake
}

# launch_recorder LOG OPTION...: sets RECORDER.
launch_recorder() {
    LD_PRELOAD=$FIXTURES/standin.so ASAN_OPTIONS="${ASAN_OPTIONS:-}:verify_asan_link_order=0" \
        backtrail record "${@:2}" 2>"$1" &
    RECORDER=$!
}

attach() {
    rm -f "$1"
    launch_recorder "$@" -p "$SERVER"
    await grep -q 'recording;' "$1"
}

end_recorder() {
    kill -TERM "$1"
    wait "$1"
}

# start PATTERN COMMAND...: sets SERVER, once it has printed that.
start() {
    "${@:2}" >printed &
    SERVER=$!
    await grep -q "$1" printed
}

start_storm() {
    start pairs ./workloads -storm -cpuprofile profile -until enough pairs 500
}

expect_storm_ends_well() {
    touch enough
    wait "$SERVER"
}

# holds FILE START SIZE OFFSET: SERVER's memory has those bytes of the file, or as many as there are.
holds() {
    local size=$(($(stat -Lc %s "$1") - $4))
    ((size < $3)) || size=$(($3))
    dd if="/proc/$SERVER/mem" iflag=skip_bytes,count_bytes skip=$(($2)) count=$size bs=1M status=none |
        cmp -s -n $size - "$1" 0 $(($4))
}

is_original() {
    local range offset path
    read -r range _ offset _ _ path < <(grep -m 1 " r-xp .* $PWD/" "/proc/$SERVER/maps")
    holds "$path" "0x${range%-*}" $((0x${range#*-} - 0x${range%-*})) "0x$offset"
}

expect_marked() {
    ! is_original || fail 'the process is not marked'
}

# The files that perf finds in the recording hold what is in SERVER's memory.
expect_recording_has_the_code() {
    local start size offset path
    perf script -i "${1:-perf.data}" --show-mmap-events --no-itrace 2>perf.log |
        sed -nE 's|.*MMAP2.*\[(\w+)\((\w+)\) @ (\w+) .*r-xp (.*/\.marked/.*)|\1 \2 \3 \4|p' >mappings
    expect_equal "$(wc -l <mappings)" 2 "mappings of the marked copy $(cat perf.log)"
    read -r start size offset path <mappings
    # The first page can hold the ELF headers, which are the copy's own.
    holds "$path" $((start + 4096)) $((size - 4096)) $((offset + 4096)) || fail 'the text differs from the recording'
    read -r start size offset path < <(tail -n 1 mappings)
    holds "$path" "$start" $((size - 4096)) "$offset" || fail 'the stubs differ from the recording'
}

# Steps SERVER's first thread, gives that trace to RECORDER through the stand-in, and decodes it.
expect_real_trace_decodes() {
    local input id
    [ "$(uname -m)" = x86_64 ] || skip 'step-pt needs an x86-64 machine'
    timeout 300 step-pt 6000 -p "$SERVER" >/dev/null
    kill -STOP "$SERVER"
    cat running
    kill -INT "$RECORDER"
    await grep -q wrote log
    id=$(awk '$1 == "spinning" { print $2 }' printed)
    perf script --itrace=i1i -F ip 2>perf.log | tr -d ' ' >perf.ips
    expect_equal "$(diff <(uniq perf.ips) ran.txt | head)" '' "what perf decodes $(cat perf.log)"
    backtrail pack perf.data -o run.pack
    for input in perf.data run.pack; do
        expect_exit 0 backtrail dump --ips --strict $input
        cmp stdout ran.txt
        expect_exit 0 backtrail report --json $input
        expect_json stdout "any(.goroutines[]; .id == $id and .identity == \"exact\")"
        rm -rf selves home
    done
}

test_a_command_is_marked_and_sees_itself() {
    local build
    for build in recent 'system -buildmode=pie'; do
        # shellcheck disable=SC2086 # a release and a flag
        prepare selves $build
        ln -sf selves alias
        rm -f input printed
        mkfifo input
        launch_recorder log -- ./alias wait <>input >printed
        await grep -q worker printed
        SERVER=$(pgrep -P "$RECORDER")
        expect_marked
        await perf script --no-itrace
        expect_recording_has_the_code
        echo >input
        wait "$RECORDER"
        expect_no_match log unmarked
        expect_equal "$(head -n 1 printed)" "$(./alias | sed -n 1p)" 'its name, path and checksum'
    done
}

test_the_trace_of_a_command_decodes() {
    prepare selves
    mkfifo running
    STAND_IN_TRACE=trace.pt launch_recorder log --timing none --terms noretcomp=0 -- ./selves spin >printed
    await grep -q spinning printed
    SERVER=$(pgrep -P "$RECORDER")
    trap 'kill -KILL $SERVER $(jobs -p)' EXIT
    expect_real_trace_decodes
}

test_a_command_survives_the_storm() {
    prepare workloads
    expect_exit 0 with_stand_in record -- ./workloads -storm -cpuprofile profile pairs
    expect_no_match stderr unmarked
    expect_equal "$(cat stdout)" "$(./workloads pairs)"
}

test_a_command_that_is_not_marked_says_why() {
    prepare selves
    expect_exit 0 with_stand_in record --no-mark -- ./selves
    expect_no_match stderr unmarked
    [ ! -e home/.debug/.marked ] || fail '--no-mark made a copy'
    expect_exit 0 with_stand_in record -N -- ./selves
    expect_match stderr 'selves is recorded unmarked.*with -N'
    expect_exit 0 with_stand_in record -- env ./selves
    expect_match stderr 'selves is recorded unmarked.*only the command itself'
    LC_ALL=C sed -i 's/\x04goid/\x04gold/g' selves
    expect_exit 0 with_stand_in record -- ./selves
    expect_match stderr 'selves is recorded unmarked.*no 64-bit field goid'
    expect_match stdout '^worker'
}

test_a_trigger_fires_in_a_marked_command() {
    prepare selves
    expect_exit 0 with_stand_in record --trigger main.worker -- ./selves
    expect_match stderr 'snapshot: .*main.worker'
    expect_no_match stderr unmarked
    grep -qa /.marked/ perf.data
}

test_attaching_marks_only_if_asked_and_restores() {
    prepare workloads
    start_storm
    attach log
    is_original
    local first=$RECORDER
    attach second.log --mark -o second.data
    end_recorder "$RECORDER"
    expect_match second.log 'recorded unmarked.*another recorder'
    is_original
    end_recorder "$first"

    attach log --mark
    expect_marked
    await perf script --no-itrace
    expect_recording_has_the_code
    let_run "$SERVER"
    end_recorder "$RECORDER"
    expect_no_match log 'unmarked|stays marked'
    is_original
    expect_storm_ends_well
}

test_the_last_of_two_recorders_restores() {
    local first option
    prepare workloads
    start_storm
    for option in --mark --no-mark; do
        attach log --mark
        first=$RECORDER
        attach second.log $option -o second.data
        end_recorder "$first"
        expect_marked
        await perf script -i second.data --no-itrace
        expect_recording_has_the_code second.data
        end_recorder "$RECORDER"
        expect_no_match second.log 'unmarked|stays marked'
        is_original
    done
    expect_equal "$(grep -c 'r-xp 00000000 00:00 0 *$' "/proc/$SERVER/maps")" 1 'mappings of stubs'
    expect_storm_ends_well
}

test_a_killed_recorder_leaves_the_process_restored() {
    prepare workloads
    start_storm
    attach log --mark
    kill -KILL "$RECORDER"
    await is_original
    expect_storm_ends_well
}

# The recorder's child does the work, so both are killed, at a random system call of that child.
test_survives_a_kill_at_any_moment() {
    local round tries rounds=8
    [ -z "${BACKTRAIL_TEST_ALL:-}" ] || rounds=200
    prepare workloads
    cc -D_GNU_SOURCE -shared -fPIC -o killer.so "$ROOT/tests/programs/standin/killer.c" -ldl
    for ((round = 0; round < rounds; round++)); do
        rm -f enough printed
        start_storm
        # The first steps map the stubs; the later ones change the code, and then restore it.
        for tries in $((round % 16 + 1)) $((RANDOM % 140 + 1)); do
            echo "killed at step $tries"
            KILL_AT_STEP=$tries LD_PRELOAD="$FIXTURES/standin.so $PWD/killer.so" \
                ASAN_OPTIONS="${ASAN_OPTIONS:-}:verify_asan_link_order=0" \
                backtrail record --mark --duration 10ms -p "$SERVER" 2>log || echo $? >>statuses
        done
        expect_exit 0 with_stand_in record --mark --duration 10ms -p "$SERVER"
        expect_no_match stderr 'recorded unmarked|stays marked'
        grep -qa /.marked/ perf.data
        expect_storm_ends_well
    done
    (($(grep -c 137 statuses) >= rounds)) || fail 'too few recorders were killed'
}

test_a_stopped_process_stays_stopped() {
    prepare selves
    mkfifo input
    ./selves wait <>input >printed &
    SERVER=$!
    await grep -q worker printed
    kill -STOP "$SERVER"
    await grep -q '^State:.T' "/proc/$SERVER/status"
    attach log --mark
    expect_marked
    end_recorder "$RECORDER"
    is_original
    await grep -q '^State:.T' "/proc/$SERVER/status"
    kill -CONT "$SERVER"
    echo >input
    wait "$SERVER"
}

run_tests
