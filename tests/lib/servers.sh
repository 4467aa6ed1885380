# shellcheck shell=bash
# Go servers that other people wrote and built, recorded under the emulator while curl loads them on
# loopback. Source it after test.sh. Each server has two functions. start_NAME starts it and sets:
#   HANDLER   a function that the server times by itself
#   LOAD      curl's arguments for one request
#   PPROF     where its /debug/pprof is
# durations_NAME then prints the server's own time for each call of HANDLER, in nanoseconds.

export GOMAXPROCS=4 NO_PROXY=127.0.0.1 no_proxy=127.0.0.1

free_address() {
    python3 -c 'import socket; print("%s:%d" % socket.create_server(("127.0.0.1", 0)).getsockname())'
}

# launch PROGRAM ARGUMENT...: PROGRAM is under $TOOLCHAINS, where scripts/setup puts it.
launch() {
    [ -x "$TOOLCHAINS/$1" ] || skip "${1##*/} is not installed"
    timeout --foreground 1800 backtrail record --source=emulate -o perf.data -- \
        "$TOOLCHAINS/$1" "${@:2}" >server.log 2>&1 &
    RECORDER=$!
}

# wait_for URL
wait_for() {
    until curl -sf -o /dev/null --max-time 60 "$1"; do
        kill -0 "$RECORDER" 2>/dev/null || fail "the server ended: $(tail -n 5 server.log)"
        sleep 0.2
    done
}

start_etcd() {
    local client peer
    client=http://$(free_address) peer=http://$(free_address)
    launch servers/usr/bin/etcd --data-dir data --enable-pprof --log-level debug --log-outputs etcd.log \
        --listen-client-urls "$client" --advertise-client-urls "$client" --listen-peer-urls "$peer" \
        --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
    wait_for "$client/health"
    HANDLER=v3rpc.Server.newUnaryInterceptor.func4
    LOAD=(-d '{"key": "a2V5", "value": "dmFsdWU="}' "$client/v3/kv/put")
    PPROF=$client
}

durations_etcd() {
    jq 'select(.msg == "request stats")."time spent" | capture("^(?<number>[0-9.]+)(?<unit>.*)") |
        (.number | tonumber) * {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[.unit]' etcd.log
}

start_node_exporter() {
    PPROF=$(free_address)
    launch servers/usr/bin/prometheus-node-exporter --web.listen-address "$PPROF" \
        --collector.disable-defaults --collector.meminfo --collector.loadavg --web.disable-exporter-metrics
    wait_for "$PPROF/"
    HANDLER='(*meminfoCollector).Update'
    LOAD=("$PPROF/metrics")
}

durations_node_exporter() {
    awk '/^node_scrape_collector_duration_seconds\{collector="meminfo"/ { print $2 * 1e9 }' answers/*
}

# A proxy in front of a file server, both in the one process.
start_caddy() {
    local front back
    PPROF=$(free_address) front=$(free_address) back=$(free_address)
    cat >Caddyfile <<CONFIGURATION
{
    admin $PPROF
    auto_https off
    default_bind 127.0.0.1
    debug
}
http://$front {
    reverse_proxy $back
}
http://$back {
    file_server
}
CONFIGURATION
    seq 1000 >page.txt
    HOME=$PWD XDG_DATA_HOME=$PWD XDG_CONFIG_HOME=$PWD launch caddy/bin/caddy run
    wait_for "$front/page.txt"
    HANDLER='reverseproxy.(*HTTPTransport).RoundTrip'
    LOAD=("$front/page.txt")
}

durations_caddy() {
    jq -R 'fromjson? | select(.msg == "upstream roundtrip").duration * 1e9' server.log
}

# send_requests FIRST LAST: four at a time.
send_requests() {
    curl -sSf --parallel --parallel-max 4 --no-progress-meter --create-dirs -o 'answers/#1' \
        "${LOAD[@]::${#LOAD[@]}-1}" "${LOAD[-1]}?[$1-$2]"
}

# record_server NAME REQUESTS: leaves perf.data, the server's run.trace, and its durations in order.
record_server() {
    need qemu-x86_64 curl jq python3
    "start_$1"
    trap 'kill "$RECORDER" 2>/dev/null' EXIT
    # The Go trace's length must be given beforehand, so the first half of the load times the second.
    local began=$SECONDS
    send_requests 1 $(($2 / 2))
    curl -sSf -o run.trace "$PPROF/debug/pprof/trace?seconds=$((SECONDS - began + 1))" &
    local tracer=$!
    send_requests $(($2 / 2 + 1)) "$2"
    wait $tracer
    kill "$RECORDER"
    wait "$RECORDER" || echo "record exited with $?" >>server.log
    trap - EXIT
    [ -s perf.data ] || fail "no recording: $(tail -n 5 server.log)"
    "durations_$1" | sort -g >durations
}

# judge_server: prints one JSON object. Each `error` is in percent of the server's own figure.
judge_server() {
    backtrail compare perf.data run.trace --json --tolerance 100 >compare.json
    backtrail report --json --function "$HANDLER" >function.json
    jq -n --slurpfile own durations --slurpfile ours function.json --slurpfile compare compare.json '
        def figure($percent): $own[$own | length * $percent / 100 | ceil - 1] as $true |
            $ours[0]["p\($percent)"] | {own: $true, ours: ., error: (100 * (. - $true) / $true)};
        {requests: ($own | length), calls: $ours[0].calls, p50: figure(50), p99: figure(99)} +
        ($compare[0] | {events: .matched, different: .percent_different}) |
        .holds = (.requests == .calls and .different < 0.5 and .events > 1000 and
                  ([.p50, .p99] | all(.error | fabs <= 10)))'
}
