# shellcheck shell=bash
# shellcheck disable=SC2034 # the tests use SOURCE
# For tests on tests/programs/orders. Source it after test.sh.

SOURCE=$ROOT/tests/programs/orders/main.go

# orders RELEASE ARCHITECTURE [allocs]: links the perf.data of one run, and Go's own profiles of it.
orders() {
    need jq
    local run=$FIXTURES/orders-$1-$2${3:-}
    if [ ! -d "$run" ]; then
        mkdir run
        GOARCH=$2 go_build "$1" tests/programs/orders "$FIXTURES/orders-$1-$2.program"
        (cd run && expect_exit 0 backtrail record --source=emulate -- \
            "$FIXTURES/orders-$1-$2.program" ${3:+"$3"})
        mv run "$run"
    fi
    ln -sf "$run"/{perf.data,*.profile} .
}

# line_of TEXT: the number of the line that has it.
line_of() {
    grep -nF -- "$1" "$SOURCE" | cut -d: -f1
}

pprof() {
    need_go recent
    "$GO" tool pprof -symbolize=none -nodefraction=0 "$@" 2>/dev/null
}
