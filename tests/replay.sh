# shellcheck shell=bash
# Drives a real GDB through recordings, in both directions.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board.sh
. "$ROOT/tests/lib/board.sh"

END_OF_HISTORY='^(No more reverse-execution history|Reached end of recorded history)'

# The functions and lines that GDB stopped at or listed, in order.
places() {
    sed -nE 's/^(.* )?([A-Za-z_][^ ]*) \(.*\) at [^ ]*:([0-9]+)$/\2:\3/p; s/^#[0-9]+ +<signal handler called>/interrupt/p' gdb.log | xargs
}

# line_in FILE TEXT
line_in() {
    grep -nF -m 1 -- "$2" "$ROOT/$1" | cut -d: -f1
}

test_every_backtrace_before_the_fault_is_true() {
    local flags
    for flags in '-Og -g' '-O0 -g' '-O2 -g'; do
        example_firmware "$flags"
        record_board run.pack
        debug run.pack 'check-steps 700'
        expect_match gdb.log '^0 wrong, [0-9]{2,3} in interrupts'
    done
}

test_from_the_fault_back_to_its_cause() {
    example_firmware
    record_board run.pack --protocol mtb
    rm firmware.elf
    local main=examples/firmware/main.c
    debug run.pack 'break empty_window' reverse-continue bt 'print product' 'print reading_count' \
        'info registers r4' reverse-finish delete continue
    expect_match gdb.log "^0x[0-9a-f]+ in average \(\) at .*main.c:$(line_in $main 'sum / reading_count')"
    expect_match gdb.log "^#1 .* Calibration_Handler \(\) at .*main.c:$(line_in $main '  empty_window();')"
    expect_match gdb.log '^#2  <signal handler called>'
    expect_match gdb.log "^#[0-9] .* average \(\) at .*main.c:$(line_in $main '= sum_readings()')"
    expect_match gdb.log '= "thermostat"'
    expect_match gdb.log '^Cannot access memory at address 0x2000'
    expect_match gdb.log '^r4 +<unavailable>'
    expect_match gdb.log 'did not complete: UsageFault: division by zero'
}

test_stepping_a_line_passes_over_interrupts() {
    example_firmware
    record_board run.pack
    local main=examples/firmware/main.c
    debug run.pack reverse-next reverse-next frame reverse-next frame next next frame
    expect_equal "$(places | tr ' ' '\n' | cut -d: -f1 | uniq)" average
    expect_match gdb.log "^#0 .*average .*main.c:$(line_in $main 'if (!reading_count)')"
}

native_program() {
    need gcc qemu-x86_64
    [ "$(uname -m)" = x86_64 ] || skip "it needs x86-64"
    gcc -g -O0 -pthread -o sorting "$ROOT/tests/programs/sorting/sorting.c"
    expect_exit 139 backtrail record --source=emulate "$@" -- ./sorting
}

at() {
    echo "$1:$(line_in tests/programs/sorting/sorting.c "$2")"
}

test_x86_64() {
    native_program
    debug perf.data reverse-next 'break compare' reverse-continue bt delete 'break triangle' continue continue bt \
        delete finish reverse-step 'info threads' reverse-continue
    local recursion
    recursion=$(at triangle 'n + triangle')
    [[ $(places) = "$(at main '= 1;') $(at compare 'return *') $(at compare 'return *') "*"$(at main qsort) "* ]] || fail "$(places)"
    [[ $(places) = *"$(at triangle 'if (!n)') $recursion $(at main 'triangle(3)') $recursion "* ]] || fail "$(places)"
    expect_no_match gdb.log 'Value returned'
    expect_match gdb.log "$END_OF_HISTORY"
    expect_match gdb.log '^0x[0-9a-f]+ in (_start|\?\?) \(\) from .*/ld-linux'
}

# The same commands on the live program are the judge.
test_forward_stepping_equals_a_live_run() {
    native_program
    local commands=('break main' "" next next step bt step bt finish next next bt) arguments=() command
    debug perf.data reverse-continue "${commands[0]}" continue "${commands[@]:2}"
    sed -i '1,/^Breakpoint 1 at/d' gdb.log
    local replayed
    replayed=$(places && grep -E '^[0-9]+\s' gdb.log)
    for command in "${commands[0]}" run "${commands[@]:2}"; do
        arguments+=(-ex "$command")
    done
    gdb-multiarch -nx -batch -iex 'set debuginfod enabled off' -iex 'set print frame-arguments none' "${arguments[@]}" ./sorting >gdb.log 2>&1
    expect_equal "$replayed" "$(places && grep -E '^[0-9]+\s' gdb.log)"
    [[ $replayed = *triangle* ]] || fail "$replayed"
}

test_it_stops_at_a_gap() {
    native_program --emulate overflow=3000
    debug perf.data reverse-continue 'monitor time' reverse-continue 'monitor time' reverse-stepi 'monitor time' stepi 'monitor time'
    expect_equal "$(grep -c 'stopped at a gap: the trace unit overflowed' gdb.log)" 3
    local times
    mapfile -t times < <(sed -n 's/.*(\([0-9]*\) ns).*/\1/p' gdb.log)
    ((times[0] > times[1] && times[1] >= times[2] && times[2] == times[3])) || fail "${times[*]}"
}

test_a_goroutine() {
    local architecture main=examples/orders/main.go
    for architecture in amd64 arm64; do
        GOARCH=$architecture go_build system examples/orders orders
        expect_exit 0 backtrail record --source=emulate -- ./orders
        debug perf.data 'monitor slowest main.(*ledger).audit' continue bt 'info threads' reverse-finish \
            'monitor goto 1000s' 'monitor slowest nothing'
        expect_match gdb.log '^Thread [0-9]+ "G[0-9]+ main.clerk \[exact\]" stopped'
        expect_match gdb.log "^#1 .* main.\(.ledger\).enter .*main.go:$(line_in $main '.audit()')"
        expect_match gdb.log "^#2 .* main.clerk .*main.go:$(line_in $main 'books.enter(')"
        expect_match gdb.log '^  [0-9]+ +Thread [0-9]+ "G1 runtime.main'
        expect_match gdb.log "'1000s' is no time in the recording"
        expect_match gdb.log 'no call of nothing'
    done
}

test_listening() {
    example_firmware
    record_board run.pack
    need gdb-multiarch
    backtrail replay run.pack --listen 0 2>log &
    wait_for_line log 'waiting for GDB'
    local port
    port=$(sed -n 's/.*127.0.0.1://p' log)
    expect_match /proc/net/tcp " 0100007F:$(printf %04X "$port") 00000000:0000 0A "
    expect_exit 1 backtrail replay run.pack --listen "$port"
    gdb-multiarch -nx -batch firmware.elf -ex "target remote 127.0.0.1:$port" -ex 'remote get /etc/passwd stolen' -ex bt >gdb.log 2>&1
    wait $!
    expect_match gdb.log 'No such file'
    expect_match gdb.log '^#1 .* control_task'
    expect_exit 2 backtrail replay run.pack
}

run_tests
