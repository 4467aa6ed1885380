# shellcheck shell=bash
# Sourced by each test script, which defines functions named test_* and ends with run_tests.
# Each runs under `set -e` in an empty folder of its own, and the results are printed as TAP.
# Arguments to the script choose tests: bash tests/info.sh test_pipe_form

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=${BUILD:-$ROOT/build}
SHARED=${BACKTRAIL_SHARED:-$ROOT/../shared}
CORPUS=$SHARED/corpus
TOOLCHAINS=${BACKTRAIL_TOOLCHAINS:-${XDG_CACHE_HOME:-$HOME/.cache}/backtrail}
export PATH=$BUILD:$BUILD/tests/tools:$PATH
export GOTOOLCHAIN=local GOPROXY=off GOFLAGS=-buildvcs=false LC_ALL=C.UTF-8
unset DEBUGINFOD_URLS GOROOT
chosen_tests=("$@")

# Debian 12's awk would round a number above 2^31, such as a time in a slow run, to six digits.
awk() {
    command awk -v OFMT=%.16g -v CONVFMT=%.16g "$@"
}

fail() {
    echo "$*" >&2
    exit 1
}

# skip REASON: ends the test. In CI, everything is required.
skip() {
    [ -z "${CI:-}" ] || fail "required in CI: $*"
    echo "$*" >"$SCRATCH/skipped"
    exit 0
}

need() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

need_corpus() {
    [ -f "$CORPUS/expected.json" ] || skip "no corpus of real recordings"
}

# go_command RELEASE: prints the go command of that release, if it is at hand.
go_command() {
    if [ -x "$TOOLCHAINS/go-$1/bin/go" ]; then
        echo "$TOOLCHAINS/go-$1/bin/go"
    elif [[ $1 = system || $(go env GOVERSION 2>/dev/null). = go$1.* ]]; then
        command -v go
    else
        return 1
    fi
}

# need_go RELEASE: sets GO to its go command, and GO_RELEASE. Where the release does not matter,
# "recent" is the newest at hand, and "early" the oldest that reads our traces. "system" is on PATH.
need_go() {
    local releases=("$1")
    [ "$1" != recent ] || releases=(1.26 1.25 1.24)
    [ "$1" != early ] || releases=(1.22 1.23 1.24 1.25 1.26)
    for GO_RELEASE in "${releases[@]}"; do
        ! GO=$(go_command "$GO_RELEASE") || return 0
        [ -z "${CI:-}" ] || break
    done
    skip "Go ${releases[0]} is not installed"
}

# go_releases RELEASE...: prints those that are at hand; in CI, all.
go_releases() {
    local release
    for release; do
        [[ -z ${CI:-} && $release = 1.* ]] && ! go_command "$release" >/dev/null || echo "$release"
    done
}

# go_build RELEASE PACKAGE OUTPUT [FLAG...]: PACKAGE is a folder of this project.
go_build() {
    need_go "$1"
    local package=$2 output
    output=$(realpath -m "$3")
    shift 3
    # Go's compiler is a fifth quicker if it seldom collects garbage.
    (cd "$ROOT/$package" && GOGC=off GOMEMLIMIT=1GiB CC=gcc CGO_ENABLED=${CGO_ENABLED:-0} "$GO" build -o "$output" "$@" .)
}

# go_trace_parse RELEASE FILE: prints the events as that release's reader sees them.
go_trace_parse() {
    need_go "$1"
    local flag=-d=parsed
    [ "$GO_RELEASE" != 1.22 ] || flag=-d=1
    # Go 1.24 puts a reason before its transition.
    local reorder='s/Resource=[^ ]+ (Reason="[^"]*") ([A-Za-z]+ID=[0-9]+ [^ ]+)/\2 \1/'
    [ "$1" = recent ] || reorder=
    "$GO" tool trace "$flag" "$2" | sed -E "$reorder"
}

# perfetto_sql FILE SQL...: prints each query's rows, from Perfetto's trace processor.
perfetto_sql() {
    [ -x "$SHARED/tools/perfetto-sql" ] || skip "no Perfetto trace processor"
    need node micromamba
    "$SHARED/tools/perfetto-sql" "$@"
}

# expect_exit CODE COMMAND...: runs it, with its output in the files stdout and stderr.
expect_exit() {
    local wanted=$1 status=0
    shift
    "$@" >stdout 2>stderr || status=$?
    [ "$status" = "$wanted" ] || fail "exit $status, not $wanted: $* $(head -c 2000 stderr)"
}

# expect_equal ACTUAL WANTED [WHAT]
expect_equal() {
    [ "$1" = "$2" ] || fail "${3:-value}: got '$1', wanted '$2'"
}

# expect_match FILE PATTERN, an extended regular expression.
expect_match() {
    grep -Eqa -- "$2" "$1" || fail "$1 lacks /$2/: $(head -c 2000 "$1")"
}

expect_no_match() {
    [ -f "$1" ] || fail "$1 is missing"
    ! grep -Ea -m 3 -- "$2" "$1" || fail "$1 has /$2/"
}

# expect_json FILE FILTER: the jq filter must be true.
expect_json() {
    [ "$(jq "$2" "$1")" = true ] || fail "$1: not true: $2 $(head -c 1000 "$1")"
}

# wait_for_line FILE PATTERN
wait_for_line() {
    for _ in {1..600}; do
        ! grep -Eqs -- "$2" "$1" || return 0
        sleep 0.05
    done
    fail "$1 never had /$2/: $(cat "$1")"
}

# Files that several tests of a script use go in $FIXTURES, which lasts as long as the script.
run_tests() {
    local name number=0 status failed=0
    SCRATCH=$(mktemp -d)
    FIXTURES=$SCRATCH/fixtures
    mkdir "$FIXTURES"
    export PERF_BUILDID_DIR=$SCRATCH/debug BACKTRAIL_INDEX_DIR=$SCRATCH/index
    trap 'chmod -R u+rwX "$SCRATCH"; rm -rf "$SCRATCH"' EXIT
    [ ${#chosen_tests[@]} -gt 0 ] || mapfile -t chosen_tests < <(compgen -A function test_)
    echo "1..${#chosen_tests[@]}"
    for name in "${chosen_tests[@]}"; do
        number=$((number + 1))
        mkdir "$SCRATCH/$name"
        rm -f "$SCRATCH/skipped"
        (
            set -Eeuo pipefail
            shopt -s inherit_errexit
            trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
            cd "$SCRATCH/$name"
            "$name"
        ) </dev/null >"$SCRATCH/log" 2>&1
        status=$?
        if [ -f "$SCRATCH/skipped" ]; then
            echo "ok $number - $name # SKIP $(cat "$SCRATCH/skipped")"
        elif [ $status = 0 ]; then
            echo "ok $number - $name"
        else
            echo "not ok $number - $name"
            tail -n 40 "$SCRATCH/log" | sed 's/^/# /'
            failed=1
        fi
    done
    return $failed
}
