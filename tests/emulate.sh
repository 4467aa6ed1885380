#!/bin/bash
# record --source=emulate as a command: what it runs, how it ends, and what it says when it cannot.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
. "$ROOT/tests/lib/emulate.sh"

# record CODE ARGUMENT...
record() {
    need qemu-x86_64
    expect_exit "$1" timeout 120 backtrail record --source=emulate "${@:2}"
}

test_the_command_gets_its_input_and_gives_its_status() {
    mkdir 'odd, name'
    # shellcheck disable=SC2016 # for the script
    printf '#!/bin/sh -u\nread -r line; echo "$0|$1|$line|$WORD"; exit 7\n' >'odd, name/a,b'
    chmod +x 'odd, name/a,b'
    echo typed | WORD=given record 7 -- 'odd, name/a,b' 'x y'
    expect_equal "$(cat stdout)" 'odd, name/a,b|x y|typed|given' output
    backtrail info --json >info.json
    expect_json info.json .emulated
}

test_the_command_sees_no_extra_descriptors() {
    record 0 -- sh -c 'exec ls /proc/self/fd'
    expect_equal "$(cat stdout)" "$(ls /proc/self/fd)" descriptors
}

test_commands_that_cannot_run() {
    echo earlier >perf.data
    record 1 -- no-such-command
    expect_match stderr 'cannot run no-such-command: command not found'
    echo text >text
    record 1 -- ./text
    expect_match stderr 'cannot run ./text: Permission denied'
    chmod +x text
    record 1 -- ./text
    expect_match stderr 'Exec format error'
    echo '#!/no/such/shell' >text
    record 1 -- ./text
    expect_match stderr 'cannot run /no/such/shell'
    head -c 100 /bin/true >text
    record 1 -- ./text
    expect_match stderr 'did not start .*/text'
    expect_equal "$(cat perf.data)" earlier 'the earlier file'
}

test_a_qemu_without_plugins() {
    need qemu-x86_64 jq
    local real
    real=$(backtrail doctor --json | jq -r .checks.emulate.detail)
    export XDG_CACHE_HOME=$PWD/cache
    mkdir -p static cache/backtrail/qemu
    printf '#!/bin/sh\n%s -h | grep -v plugin\n' "$real" >static/qemu-x86_64
    chmod +x static/qemu-x86_64
    PATH=$PWD/static:$PATH record 1 -- true
    expect_match stderr 'static/qemu-x86_64 was built without plugins'
    expect_match stderr 'get-qemu'
    PATH=$PWD/static:$PATH record 0 --qemu "$real" -- true
    ln -s "$real" cache/backtrail/qemu
    PATH=$PWD/static:$PATH record 0 -- true
    record 1 --qemu /no/qemu -- true
    expect_match stderr 'cannot find /no/qemu'
    record 1 --qemu /bin/true -- true
    expect_match stderr 'true is not qemu-x86_64'
}

test_bad_settings_run_nothing() {
    local setting
    for setting in colour=red layout layout=ring cpus=0 start=60,stop=50 branches=1 truth=/no/file \
        also=/no/file also=perf.data truth=perf.data; do
        record 1 --emulate $setting -- touch ran
        expect_match stderr '--emulate|cannot write'
    done
    expect_equal "$(ls -A)" $'stderr\nstdout' files
}

test_no_output_replaces_the_command() {
    need qemu-x86_64
    cp /bin/true program
    local setting
    for setting in also=program truth=program; do
        record 1 --emulate $setting -- ./program
        expect_match stderr 'cannot write program: it is the command'
    done
    cmp program /bin/true
}

test_termination_keeps_the_trace() {
    need qemu-x86_64
    scenes gcc
    mkfifo ready
    backtrail record --source=emulate -- "$SCENES" waits >ready &
    read -r <ready
    kill $!
    expect_exit 143 wait $!
    backtrail report --json >report.json
    expect_json report.json '.functions[] | select(.name == "fibonacci") | .calls == 465'
}

# The command ends at the first signal, so the later ones come while its run is being encoded.
test_repeated_signals_keep_the_trace() {
    need qemu-x86_64
    scenes gcc
    mkfifo ready
    local signal
    for signal in TERM HUP INT; do
        rm -f perf.data
        env --default-signal backtrail record --source=emulate -- "$SCENES" waits >ready &
        read -r <ready
        while kill -$signal $! 2>/dev/null; do :; done
        backtrail report --json >report.json
        expect_json report.json '.functions[] | select(.name == "fibonacci") | .calls == 465'
    done
}

test_duration_stops_the_command() {
    record 0 --duration 0.3 -- sleep 600
    backtrail report --strict >report.txt
}

test_one_thread_never_needs_a_second_cpu() {
    need gcc jq
    gcc -O2 -pthread -o load "$ROOT/tests/programs/load/load.c"
    record 0 --emulate cpus=1 -- ./load sort 5000
    backtrail info --json >info.json
    expect_json info.json '.streams | length == 1'
}

test_a_full_scratch_disk_keeps_the_start() {
    ulimit -f 1024
    # shellcheck disable=SC2016 # for the inner shell
    record 0 -- sh -c 'i=0; while [ $i -lt 1000 ]; do i=$((i + 1)); done; echo done'
    expect_match stdout 'done'
    expect_match stderr 'the recording ends early'
    backtrail report --json >report.json
    expect_json report.json '.calls > 1000 and (.gaps | add) == 0'
}

test_a_program_of_another_machine_is_not_followed() {
    need qemu-aarch64
    scenes aarch64-linux-gnu-gcc
    # shellcheck disable=SC2016 # for the inner shell
    record 0 -- sh -c '"$0" 2>/dev/null; true' "$SCENES"
    expect_match stderr 'could not be followed'
}

run_tests
