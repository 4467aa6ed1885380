# shellcheck shell=bash
# shellcheck disable=SC2034 # the tests use URL
# For tests and benchmarks of `backtrail view`. Source it after test.sh.

# start_viewer ARGUMENT...: sets URL and SERVER, its process.
start_viewer() {
    rm -f url
    mkfifo url
    backtrail view --no-open "$@" >url 2>server.log &
    SERVER=$!
    read -r URL <url || fail "no address: $(cat server.log)"
}

# stop_viewer: it must end cleanly, which under a sanitizer means with no leak.
stop_viewer() {
    wait_for_line server.log 'serving'
    kill "$SERVER"
    wait "$SERVER" || fail "the server ended with $?: $(cat server.log)"
}

need_browser() {
    need node chromium
    [ -d "$ROOT/node_modules/playwright-core" ] || skip "playwright-core is not installed"
}
