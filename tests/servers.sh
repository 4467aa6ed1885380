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

# Some Put in twenty must have waited for the write-ahead log.
test_etcd_put_waits_for_fdatasync() {
    record_server etcd 20
    local number
    for number in $(seq 20); do
        backtrail calls --around '(*EtcdServer).Put' --call "$number" --critical-path >path
        ! grep -q 'syscall: fdatasync' path || break
    done
    expect_match path 'G[0-9]+ syscall: fdatasync in |%  syscall: fdatasync in '
    backtrail export --around '(*EtcdServer).Put' --call "$number" --critical-path -o put.pftrace 2>/dev/null
    perfetto_sql put.pftrace "select count(*) > 0 from slice where name like 'syscall: fdatasync%'" \
        "select distinct extract_arg(arg_set_id, 'source.function_name') from slice
         where name = 'etcdserver.(*EtcdServer).Put' and depth > 0" >rows
    expect_match rows '^"?1"?$'
    expect_match rows 'go.etcd.io/etcd/server/(v3/)?etcdserver.\(\*EtcdServer\).Put'
}

run_tests
