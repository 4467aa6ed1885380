# shellcheck shell=bash
# shellcheck disable=SC2034 # the tests use SERVER and RECORDER
# Shared by the tests that record with the real kernel.
# shellcheck source=tests/lib/test.sh
. "$(dirname "${BASH_SOURCE[0]}")/test.sh"

# Copies of code go to the test's own folder, and nothing that it started outlives it.
need_perf_events() {
    export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} # get-qemu's QEMU is there
    export HOME=$PWD/home PERF_BUILDID_DIR=$PWD/home/.debug
    mkdir -p "$HOME"
    trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT
    need perf jq
    [ -f "$FIXTURES/doctor.json" ] || backtrail doctor --json >"$FIXTURES/doctor.json"
    need_check sample
}

# need_check NAME: one of the checks of `backtrail doctor`.
need_check() {
    [ "$(jq -r ".checks.$1.status" "$FIXTURES/doctor.json")" = ok ] ||
        skip "$1: $(jq -r ".checks.$1.detail" "$FIXTURES/doctor.json")"
}

need_namespaces() {
    need unshare
    unshare --mount --pid --fork true 2>/dev/null || skip "no permission to make namespaces"
}

sample() {
    timeout -k 5 60 backtrail record --source=sample "$@"
}

# await COMMAND...: repeats it until it succeeds.
await() {
    local deadline=$((SECONDS + 40))
    until "$@" 2>/dev/null; do
        [ $SECONDS -lt $deadline ] || fail "waited in vain for: $* $(cat log 2>/dev/null)"
        sleep 0.02
    done
}

# serve: starts `busy serve`, and sets SERVER.
serve() {
    busy serve ready &
    SERVER=$!
    await test -e ready
}

# start_recorder OPTION...: sets RECORDER, whose messages go to the file log.
start_recorder() {
    rm -f log
    backtrail record --source=sample "$@" 2>log &
    RECORDER=$!
    await grep -q 'recording;' log
}

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$1/stat"
}

has_cpu_ticks() {
    [ "$(cpu_ticks "$1")" -ge "$2" ]
}

# let_run PID [TICKS]: waits until it has had some more CPU time, however busy the machine is.
let_run() {
    await has_cpu_ticks "$1" $(($(cpu_ticks "$1") + ${2:-5}))
}

# stacks [FILE]: perf's reading of the samples, a line each, as "thread;outer;inner", in the file stacks.
stacks() {
    perf script -i "${1:-perf.data}" -F comm,ip,sym 2>perf.log |
        awk -v RS= -F '\n' '{
            split($1, words, " "); line = words[1]
            for (i = NF; i > 1; i--) { split($i, words, " "); line = line ";" words[2] }
            print line
        }' >stacks
    expect_equal "$(cat perf.log)" '' "what perf says of ${1:-perf.data}"
}

# folded [FILE]: our own reading, in the file out.folded.
folded() {
    backtrail export "${1:-perf.data}" -o out.folded
}
