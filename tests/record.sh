#!/bin/bash
# Recording with the real kernel. Timer samples stand in for the branch trace, and perf judges.
# shellcheck disable=SC2119 # the file to read is optional
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"

# With tracefs mounted, if need be, where nothing else sees it.
sample_with_tracefs() {
    need_namespaces
    need_check tracepoints
    # shellcheck disable=SC2016 # for the inner shell
    timeout -k 5 60 unshare --mount sh -c \
        'umount /sys/kernel/tracing /sys/kernel/debug 2>/dev/null; exec "$@"' - \
        backtrail record --source=sample "$@"
}

# as_nobody COMMAND...: in a folder that nobody may use, with copies of backtrail and busy.
as_nobody() {
    need setpriv
    [ "$(id -u)" = 0 ] || skip "only root can become another user"
    [ "$(cat /proc/sys/kernel/perf_event_paranoid)" = 2 ] || skip "perf_event_paranoid is not 2"
    [ -x backtrail ] || cp "$(command -v backtrail)" "$(command -v busy)" .
    chmod a+x "$SCRATCH"
    chmod a+rwx . home
    timeout -k 5 60 setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

test_launch_follows_threads_and_children() {
    need_perf_events
    sample -- busy family 40 2>log
    stacks
    expect_match stacks '^worker;.*;outer;inner$'
    expect_match stacks '^child;.*;outer;inner$'
    expect_no_match stacks '^backtrail'
    expect_match log "$(wc -l <stacks) timer samples, not a branch trace"
    expect_equal "$(stat -c %a perf.data)" 600 'the mode of the recording'
    backtrail report --json >report.json
    expect_json report.json '.source == "sample" and any(.functions[]; .name == "inner")'
    folded
    expect_match out.folded 'outer;inner [0-9]+$'
}

test_status_and_streams_are_the_commands() {
    need_perf_events
    expect_exit 7 sample -- sh -c 'cat; exit 7' <<<hello
    expect_equal "$(cat stdout)" hello
    ulimit -c 0
    expect_exit 134 sample -- busy crash 1
    sample -- sh -c 'grep SigBlk /proc/self/status; ls /proc/self/fd; ulimit -n' >inside
    sh -c 'grep SigBlk /proc/self/status; ls /proc/self/fd; ulimit -n' | cmp - inside
}

test_times_are_monotonic_with_a_wall_clock() {
    need_perf_events
    local before after when
    before=$(date +%s%N)
    sample -- busy spin 10
    after=$(date +%s%N)
    perf evlist -v >events
    expect_match events 'cpu-clock.*use_clockid: 1.*clockid: 1'
    when=$(date -d "$(perf script -G --ns -F tod,pid | awk 'END { print $2, $3 }')" +%s%N)
    [ "$before" -lt "$when" ]
    [ "$when" -lt "$after" ]
}

test_attach_sees_old_and_new_threads_until_interrupted() {
    need_perf_events
    serve
    start_recorder -p "$SERVER"
    kill -USR1 "$SERVER"
    let_run "$SERVER" 10
    kill -INT "$RECORDER"
    wait "$RECORDER"
    kill -0 "$SERVER"
    stacks
    expect_match stacks '^busy;.*;outer;inner$'
    expect_match stacks '^worker;.*;outer;inner$'
    expect_match stacks '^latecomer;.*;outer;inner$'
}

test_attach_ends_with_the_process() {
    need_perf_events
    serve
    start_recorder -p "$SERVER"
    let_run "$SERVER" 2
    kill "$SERVER"
    wait "$RECORDER"
    stacks
    expect_match stacks 'outer;inner$'
}

test_duration_ends_the_command() {
    need_perf_events
    expect_exit 0 sample --duration 200ms -- sleep 50
    perf script --header-only >header
    expect_match header 'cmdline : backtrail record .*--duration 200ms -- sleep 50'
    expect_match stderr 'it covers ([2-9][0-9]{2}ms|[0-9.]+s)$'
}

test_whole_cpus() {
    need_perf_events
    need_check permission
    need taskset setpriv
    # As root, perf enters each process's mount namespace, and finds no way back into a chroot.
    [ "$(id -u)" != 0 ] || perf() { setpriv --bounding-set -sys_admin perf "$@"; }
    sample -N -C 0 -- taskset -c 0 busy spin 30
    stacks
    expect_match stacks '^busy;.*;outer;inner$'
    expect_equal "$(perf script -G -F cpu | sort -u | tr -d ' ')" '[000]'
    serve
    sample -N -a -- busy spin 100
    perf script -G -F pid,ip,sym --pid "$SERVER" >already-running
    expect_match already-running ' inner$'
    test ! -e home/.debug
    expect_exit 1 sample -C 99999 -- true
    expect_match stderr 'CPU 99999 is not online'
}

test_kernel_samples_have_symbols() {
    need_perf_events
    need_check permission
    grep -q '^0*[1-9a-f].* _stext$' /proc/kallsyms || skip "the kernel hides its addresses"
    sample --kernel -- dd if=/dev/zero of=/dev/null bs=1M count=2000
    stacks
    expect_match stacks ';vfs_read(;|$)'
    folded
    expect_match out.folded ';vfs_read[; ]'
}

test_scheduler_and_system_calls() {
    need_perf_events
    sample_with_tracefs --sched --syscalls -- busy wake
    perf script -G -F comm,event,trace >events
    expect_match events 'sleeper +sched:sched_switch: prev_comm=sleeper .*prev_state=S'
    expect_match events 'busy +sched:sched_waking: comm=sleeper'
    expect_match events 'busy +sched:sched_wakeup_new'
    expect_match events 'busy +raw_syscalls:sys_exit: NR [0-9]+ = -2$'
    if [ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ]; then
        # Timers wake the main thread, from whatever they interrupt; other threads' wake-ups go.
        [ "$(grep -Ec 'sched_waking: comm=busy' events)" -ge 15 ]
        expect_equal "$(grep sched_waking events | grep -Evc 'comm=(busy|sleeper|backtrail) ')" 0
    fi
    backtrail export -o out.json
    expect_json out.json '[.traceEvents[].name | strings] | any(test("chdir"))'
}

test_compression_is_read_by_perf() {
    need_perf_events
    sample -z -F 10000 -- busy spin 150 2>log
    stacks
    expect_match stacks 'outer;inner$'
    expect_match <(tr -d , <log) " $(wc -l <stacks) timer samples"
    backtrail info --json >info.json
    expect_json info.json ".records.COMPRESSED > 0 and .records.SAMPLE == $(wc -l <stacks)"
    # A sample takes 72 bytes or more.
    [ "$(stat -c %s perf.data)" -lt $(($(wc -l <stacks) * 72 / 2)) ]
}

has_inner_sample() {
    cp perf.data copy.data
    [ "$(perf script -i copy.data -G -F ip,sym | grep -c inner)" -gt 0 ]
}

is_settled() {
    has_inner_sample && sleep 0.3 && cmp -s perf.data copy.data
}

test_killed_recorder_leaves_a_readable_file() {
    need_perf_events
    serve
    start_recorder -z -p "$SERVER"
    await has_inner_sample
    # With nothing new to write, the kill cannot fall between the records and the features.
    kill -STOP "$SERVER"
    await is_settled
    kill -KILL "$RECORDER"
    stacks
    expect_match stacks 'outer;inner$'
    folded
    expect_match out.folded 'outer;inner'
}

test_full_disk_leaves_a_readable_file() {
    need_perf_events
    need_namespaces
    need_check tracepoints
    mkdir disk
    # shellcheck disable=SC2016 # for the inner shell
    expect_exit 1 timeout 60 unshare --mount sh -c 'mount -t tmpfs -o size=64k disk disk &&
        backtrail record --source=sample --syscalls -o disk/full.data -- busy spin 100
        status=$?; cp disk/full.data perf.data; exit $status'
    expect_match stderr 'cannot write disk/full.data: No space left'
    perf script -G -F event >events
    expect_match events 'raw_syscalls:sys_enter'
    [ "$(stat -c %s perf.data)" -gt 50000 ]
    backtrail report >stdout
}

test_lost_samples_are_counted() {
    need_perf_events
    serve
    start_recorder -m 8K -F 10000 -p "$SERVER"
    kill -STOP "$RECORDER"
    let_run "$SERVER" 5
    kill -CONT "$RECORDER"
    await has_lost_record
    kill -INT "$RECORDER"
    wait "$RECORDER"
    local lost
    lost=$(perf script -G --show-lost-events 2>/dev/null | awk '/PERF_RECORD_LOST/ { n += $NF } END { print n }')
    expect_match <(tr -d , <log) "ring was full \(records: $lost\)"
    expect_match log 'hint: raise --buffer-size'
}

has_lost_record() {
    backtrail info --json | jq -e '.records.LOST > 0' >/dev/null
}

# contain PROGRAM ARGUMENT...: runs it from a file that only its own namespaces see; sets INSIDE.
contain() {
    mkdir -p box
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --pid --fork --kill-child sh -c \
        'mount -t tmpfs box box && cp "$0" box/service && exec box/service "$@"' "$@" &
    CONTAINER=$!
    await pgrep -x -P "$CONTAINER" service >inside
    INSIDE=$(cat inside)
    test ! -e box/service
}

record_container() {
    start_recorder -p "$INSIDE"
    let_run "$INSIDE"
    kill -KILL "$INSIDE"
    wait "$RECORDER"
    wait "$CONTAINER" || true
}

test_container_exports_with_symbols_after_it_is_gone() {
    need_perf_events
    need_namespaces
    contain "$(command -v busy)" serve ready
    record_container
    stacks
    expect_match stacks 'outer;inner$'
    folded
    expect_match out.folded 'outer;inner [0-9]+$'
    rm -r home/.debug
    folded
    expect_no_match out.folded 'outer;inner'
}

test_container_with_go_and_no_build_id() {
    go_build early tests/programs/slowcalls slowcalls -ldflags '-s -w -buildid='
    need_perf_events
    need_namespaces
    need readelf
    readelf -n slowcalls >notes
    expect_no_match notes "Build ID: [0-9a-f]+$"
    contain ./slowcalls spin
    record_container
    rm slowcalls
    folded
    expect_match out.folded 'main.main;main.spin'
}

test_code_outlives_a_rebuild() {
    need_perf_events
    cp "$(command -v busy)" program
    sample -- ./program spin 20
    cp /bin/true program
    stacks
    expect_match stacks 'outer;inner$'
    perf buildid-list >ids
    local id
    id=$(awk '/\[vdso\]/ { print $1 }' ids)
    test -s "home/.debug/.build-id/${id:0:2}/${id:2}/vdso"
    PERF_BUILDID_DIR=$PWD/program/cache sample -- true 2>log
    expect_match log 'warning: cannot keep a copy of .*Not a directory'
}

test_existing_output_is_kept() {
    need_perf_events
    echo precious >perf.data
    printf 'not a program' >broken
    expect_exit 1 sample -- ./broken
    expect_exit 1 sample --trigger nothing_by_this_name -- true
    expect_equal "$(cat perf.data)" precious 'the file after failures'
    sample -- true
    expect_equal "$(cat perf.data.old)" precious
}

test_the_program_is_refused_as_the_output() {
    need_perf_events
    cp "$(command -v busy)" program
    expect_exit 1 sample -o program -- ./program spin 1
    expect_match stderr 'cannot write program: it is the command'
    ./program serve ready &
    await test -e ready
    expect_exit 1 sample -o program -p $! --duration 10ms
    cmp program "$(command -v busy)"
}

test_no_hardware_offers_the_other_sources() {
    mkdir sys
    SYSFS_PATH=$PWD/sys expect_exit 1 backtrail record -- touch ran
    expect_match stderr 'error: this machine has no trace hardware'
    expect_equal "$(grep -c hint: stderr)" 3 'a reason and two offers'
    expect_match stderr 'source=emulate'
    expect_match stderr 'source=sample'
    test ! -e ran -a ! -e perf.data
}

test_each_failure_has_its_own_message() {
    need_perf_events
    expect_exit 1 sample -- no-such-command
    expect_match stderr 'cannot run no-such-command: command not found'
    printf '#!/no/such/shell\n' >script
    chmod +x script
    expect_exit 1 sample -- ./script
    expect_match stderr 'cannot run ./script: No such file'
    true &
    wait $!
    expect_exit 1 sample -p $!
    expect_match stderr "there is no process $!"
    expect_exit 1 sample -o no/such/folder -- true
    expect_match stderr 'cannot write no/such/folder'
    expect_exit 1 sample -F 99999999 -- true
    expect_match stderr 'samples a second'
    test ! -e perf.data
}

test_wrong_usage() {
    local options
    for options in '' '-p 1 -a' '--slower-than 1ms true' '--trigger f -a' '--max-snapshots 2 true' \
        '--source=magic true' '--timing exact true' '--source=sample --filter f true' \
        '--source=emulate -p 1' '-F 99 true' '-m 3G true'; do
        # shellcheck disable=SC2086 # several words
        expect_exit 2 backtrail record $options
    done
}

test_without_privilege() {
    need_perf_events
    as_nobody ./backtrail record --source=sample --trigger outer -- ./busy spin 1 2>log
    expect_match log 'called outer'
    expect_exit 1 as_nobody ./backtrail record --source=sample -a -- true
    expect_match stderr 'no permission to open cpu-clock:u on whole CPUs'
    expect_match stderr 'sysctl kernel.perf_event_paranoid=0'
    expect_exit 1 as_nobody ./backtrail record --source=sample --kernel -- true
    expect_match stderr 'sysctl kernel.perf_event_paranoid=1'
    expect_exit 1 as_nobody ./backtrail record --source=sample --sched -- true
    expect_match stderr 'tracefs|paranoid=-1'
    serve
    expect_exit 1 as_nobody ./backtrail record --source=sample -p "$SERVER"
    expect_match stderr "no permission to record process $SERVER, which is another user's"
    as_nobody ./backtrail doctor --json >doctor.json
    expect_json doctor.json '.checks.permission | .status == "limited" and (.hints[0] | test("sysctl"))'
}

test_rings_shrink_to_the_limit_on_locked_memory() {
    need_perf_events
    [ "$(cat /proc/sys/kernel/perf_event_mlock_kb)" -lt 1024 ] || skip "the limit is raised"
    ulimit -S -l 0
    as_nobody ./backtrail record --source=sample -- ./busy spin 10 2>log
    expect_match log 'memory allows a ring of only'
    expect_match log 'wrote perf.data'
    expect_exit 1 as_nobody ./backtrail record --source=sample -m 64M -- true
    expect_match stderr 'cannot map a ring of 64.0 MiB.*locked memory'
    expect_match stderr 'perf_event_mlock_kb'
}

test_doctor_and_its_self_test() {
    need_perf_events
    backtrail doctor >stdout
    expect_match stdout '^permission +(ok|limited) +perf_event_paranoid is'
    expect_match stdout '^pmus +ok .*software'
    mkdir scratch
    TMPDIR=$PWD/scratch backtrail doctor --self-test --source=sample >stdout
    expect_match stdout 'passed on timer samples, not a branch trace'
    rmdir scratch
}

test_self_test_under_emulation_needs_no_symbols() {
    need_perf_events
    need_check emulate
    need strip
    # QEMU cannot run AddressSanitizer, so a sanitized run takes the plain build.
    local build=$BUILD
    [[ $(ldd "$build/backtrail") != *asan* ]] || build=$ROOT/build
    [[ -x $build/backtrail && $(ldd "$build/backtrail") != *asan* ]] || skip "no build without sanitizers"
    cp "$build"/backtrail{,-qemu.so} .
    strip backtrail
    ulimit -v 8000000 # under QEMU, a sanitizer that got this far would take all memory
    timeout -k 5 120 ./backtrail doctor --self-test --source=emulate --json >stdout
    expect_json stdout '.passed and .matched_calls == .expected_calls and .matched_calls > 1000'
}

run_tests
