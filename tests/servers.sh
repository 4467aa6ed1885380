#!/bin/bash
# The short form of tests/bench/real: a server that other people wrote and built, under load.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/servers.sh
. "$ROOT/tests/lib/servers.sh"

test_node_exporter_agrees_with_its_own_trace_and_timing() {
    record_server node_exporter 40
    judge_server >result
    expect_json result '.holds and .requests == 40'
}

run_tests
