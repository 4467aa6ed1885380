#!/bin/bash
# The viewer: jobs done in a browser (tests/viewer/jobs.js), and what its server refuses.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board.sh
. "$ROOT/tests/lib/board.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"
# shellcheck source=tests/lib/view.sh
. "$ROOT/tests/lib/view.sh"

serve() {
    start_viewer "$@"
    trap 'kill "$SERVER" 2>/dev/null || true' EXIT
}

# in_browser INPUT JOB...
in_browser() {
    need_browser
    serve "$1"
    node "$ROOT/tests/viewer/jobs.js" "$URL" "$@"
    stop_viewer
}

# The example, as perf.data.
shop() {
    need qemu-x86_64
    [ -x "$FIXTURES/shop" ] || go_build recent examples/orders "$FIXTURES/shop"
    GOMAXPROCS=4 expect_exit 0 backtrail record --source=emulate -- "$FIXTURES/shop"
}

test_jobs_on_a_go_program() {
    shop
    in_browser perf.data rows gestures slowestCall waker range history themes
    perfetto_sql saved.pftrace "select count(*) from slice where name = 'main.(*ledger).audit'" >rows
    expect_equal "$(tail -n 1 rows)" 1 "audits in the saved range"
}

test_gaps_are_shown() {
    markup --emulate overflow=3000
    in_browser '<i>.data' gaps
}

# In a recording that starts mid-run, a goroutine that was never seen could always fit.
test_guesses_are_shown() {
    need qemu-x86_64
    go_build recent tests/programs/workloads workloads -tags nohttp
    GOMAXPROCS=4 expect_exit 0 backtrail record --source=emulate --no-mark --emulate start=60 -- ./workloads pool 200
    in_browser perf.data guesses
}

test_thousands_of_rows_scroll() {
    need qemu-x86_64
    go_build recent tests/programs/workloads workloads -tags nohttp
    expect_exit 0 backtrail record --source=emulate -- ./workloads many 2000
    in_browser perf.data manyRows
}

test_firmware_opens_on_its_fault() {
    example_firmware ''
    record_board crash.pack
    in_browser crash.pack fault
}

test_firmware_opens_on_its_trigger() {
    example_firmware ''
    record_board trigger.pack --trigger Calibration_Handler
    in_browser trigger.pack trigger
}

test_samples() {
    need_perf_record --call-graph dwarf -e cpu-clock:u
    gcc -O2 -g -o nested "$ROOT/tests/programs/sampled/nested.c"
    perf record -q -N --no-bpf-event --call-graph dwarf -F 1000 -e cpu-clock:u ./nested 200
    in_browser perf.data samples
}

markup() {
    need gcc qemu-x86_64
    gcc -O2 -g -static -o '<b>program' "$ROOT/tests/programs/names/markup.c"
    expect_exit 0 backtrail record --source=emulate -o '<i>.data' "$@" -- './<b>program'
}

test_names_stay_text_and_a_stopped_server_is_named() {
    markup
    need_browser
    serve '<i>.data'
    SERVER=$SERVER node "$ROOT/tests/viewer/jobs.js" "$URL" '<i>.data' markup stoppedServer
    wait "$SERVER"
}

# expect_status CODE URL [CURL OPTION...]
expect_status() {
    expect_equal "$(curl -s --noproxy '*' --path-as-is -D headers -o body -w '%{http_code}' "${@:2}")" "$1" "status of $2"
}

test_only_its_own_user_is_served() {
    need curl ss
    markup
    serve '<i>.data'
    wait_for_line server.log serving
    local site=${URL%/*/} port
    port=${site##*:}
    expect_equal "$(ss -Hltn "sport = :$port" | awk '{ print $4 }')" "127.0.0.1:$port"
    [[ $URL =~ /[0-9a-f]{32}/$ ]]
    expect_status 200 "$URL"
    expect_match headers "^Content-Security-Policy: default-src 'none'; script-src 'self';"
    expect_status 200 "${URL}recording" -H 'Host: localhost:9000' # through a tunnel
    for host in example.test "localhost.example.test:$port" "127.0.0.1:$port.example.test"; do
        expect_status 403 "${URL}recording" -H "Host: $host"
    done
    for path in '' recording "$(printf %032d 0)/recording" "${URL: -33:31}/recording"; do
        expect_status 403 "$site/$path"
    done
    expect_status 405 "${URL}recording" -d x
    for path in "../$PWD/server.log" "$PWD/server.log" server.log; do
        expect_status 404 "$URL$path"
    done
    expect_status 400 "${URL}source?file=$PWD/server.log"
    stop_viewer
}

test_requests_have_limits() {
    need curl
    markup
    serve '<i>.data'
    wait_for_line server.log serving
    local query
    expect_status 200 "${URL}picture?from=0&until=1000&width=4096&rows=1c"
    for query in 'picture?from=0&until=1000&width=4097&rows=1' 'picture?from=9&until=9&width=9&rows=1' \
        'picture?from=0&until=1000&width=9&rows=99' 'picture?from=0&until=1000&width=9&rows=1x' \
        "picture?from=0&until=1000&width=9&rows=$(printf '1,%.0s' {0..200})" 'flames?from=0&until=99999999999999' \
        'call?track=1&start=0&duration=1&function=1' 'call?track=0&start=0&duration=1&function=1' \
        'source?function=99999999&offset=0' 'source?function=0&offset=4294967295' 'wait?track=1&start=1&end=2' \
        'spread?name=nothing' 'example?name=main&least=2&most=1' 'export?from=-1&until=5'; do
        expect_status 400 "$URL$query"
        expect_match body '[a-z]+ [a-z]+'
    done
    expect_status 414 "${URL}spread?name=$(printf '%070000d' 0)"
    stop_viewer
}

# Callers that leave at once must not spoil the answers of those that stay.
test_abandoned_questions() {
    need curl jq
    shop
    serve perf.data
    wait_for_line server.log serving
    local end query site=${URL%/*/} socket
    end=$(backtrail report --json | jq .duration)
    for query in "flames?from=0&until=$end" "export?from=0&until=$end" 'spread?name=runtime.mallocgc' \
        "picture?from=0&until=$end&width=999&rows=1c,2c,3c&patient=1"; do
        expect_status 200 "$URL$query"
        mv body whole
        for pause in 0 0 0.001 0.002 0.004 0.008; do
            exec {socket}<>"/dev/tcp/127.0.0.1/${site##*:}"
            printf 'GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n' "${URL#"$site"}$query" >&"$socket"
            sleep $pause
            exec {socket}>&-
        done
        expect_status 200 "$URL$query"
        cmp body whole
    done
    stop_viewer
}

# Any user of the machine can read a program's arguments.
test_the_browser_gets_an_address_that_works_once() {
    need curl
    markup
    printf '#!/bin/sh\necho "%s" >%q\n' \$1 "$PWD/opened" >xdg-open
    chmod +x xdg-open
    PATH=$PWD:$PATH backtrail view '<i>.data' >url 2>server.log &
    SERVER=$!
    trap 'kill "$SERVER" 2>/dev/null || true' EXIT
    wait_for_line opened http
    expect_status 303 "$(cat opened)"
    expect_match headers "^Location: $(cat url)"
    expect_status 403 "$(cat opened)"
    stop_viewer
}

test_bad_input_and_a_taken_port() {
    markup
    expect_exit 1 backtrail view --no-open missing.data
    expect_match stderr missing.data
    expect_exit 2 backtrail view --listen 70000 '<i>.data'
    serve '<i>.data'
    local site=${URL%/*/}
    expect_exit 1 backtrail view --no-open --listen "${site##*:}" '<i>.data'
    expect_match stderr "${site##*:}.*in use"
    stop_viewer
}

run_tests
