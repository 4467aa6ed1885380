#!/bin/bash
# Triggers on code that has several copies or many returns, with the real kernel.
# shellcheck source=tests/lib/record.sh
. "$(dirname "$0")/lib/record.sh"

SOURCES=$ROOT/tests/programs/triggers

need_places() {
    need_perf_events
    need_check breakpoints
    need g++
    [ -f "$FIXTURES/places" ] || (
        cd "$FIXTURES"
        g++ -O2 -g -fPIC -shared -o libshop.so "$SOURCES/library.cc"
        g++ -O2 -g -pthread -o places "$SOURCES/places.cc" "$PWD/libshop.so"
    )
    cp "$FIXTURES/places" .
}

# need_go_program [FLAG...]
need_go_program() {
    go_build system tests/programs/gotriggers gotriggers "$@"
    need_perf_events
    need_check breakpoints
}

need_uprobes() {
    need_check tracepoints
    [ "$(id -u)" = 0 ] || skip "only root can use uprobes"
}

# line_of TEXT FILE: as NAME:LINE.
line_of() {
    echo "${2##*/}:$(grep -n "// $1" "$2" | cut -d: -f1)"
}

# fires TRIGGER ARGUMENT...
fires() {
    sample -N -o /dev/null --trigger "$@" 2>log
    expect_match log 'snapshot: (thread [0-9]+ (called|reached) |.* took )'
}

stays_quiet() {
    sample -N -o /dev/null --trigger "$@" 2>log
    expect_match log 'the program ended; the trigger did not fire'
}

test_a_name_fires_in_an_inlined_copy() {
    need_places
    cat >inlined.c <<'END'
volatile int sink;
inline __attribute__((always_inline)) void bump(int by) { sink += by; }
extern void bump(int);
int main(int count, char **words) { if (count > 1) bump(*words[1]); }
END
    gcc -O2 -g -o inlined inlined.c
    fires bump -- ./inlined yes
    stays_quiet bump -- ./inlined
    stays_quiet bump --slower-than 1us -- ./inlined yes
    expect_match log 'bump is also inlined, and those calls cannot be timed \(copies: 1\)'
}

test_overloaded_name_fires_for_each_overload() {
    need_places
    fires shop::cancel -- ./places 7
    fires shop::cancel -- ./places 8
    stays_quiet shop::cancel -- ./places 0
    fires _ZN4shop6cancelEd -- ./places 8
    stays_quiet _ZN4shop6cancelEd -- ./places 7
    fires '*::cancel' -- ./places 8
    expect_exit 1 sample --trigger cancel -- ./places 7
    expect_match stderr "'cancel' could be any of 2 functions"
    expect_match stderr 'bank::cancel'
}

test_more_overloads_than_hardware_breakpoints() {
    need_places
    need_uprobes
    local number
    for number in 0 1 2 3 4 5 6; do fires order -- ./places $number; done
    stays_quiet shop::order -- ./places 7
    fires shop::order --slower-than 50ms -- ./places 5 60
    stays_quiet shop::order --slower-than 50s -- ./places 5 10
}

test_clone_of_a_c_function_fires() {
    need_perf_events
    need_check breakpoints
    need cc nm
    cat >clone.c <<-END
		static __attribute__((noinline)) int scale(int value, int by) { return value * by / 7; }
		int main(int count, char **words) { return scale(count, 3); }
	END
    cc -O2 -fipa-cp-clone -o clone clone.c
    nm clone >symbols
    expect_match symbols 'scale\.constprop'
    fires scale -- ./clone
}

test_function_that_is_chosen_at_load_time_is_refused() {
    need_perf_events
    need_check breakpoints
    need cc
    printf '#include <string.h>\nint main(int count, char **words) { return strlen(*words) == 99; }\n' >length.c
    cc -o length length.c
    expect_exit 1 sample --trigger strlen -- ./length
    expect_match stderr 'chooses the code of strlen as it is loaded'
    fires strlen@plt -- ./length
}

test_line_of_c_and_its_inlined_copies() {
    need_places
    local line number
    line=$(line_of 'plain line' "$SOURCES/places.cc")
    fires "$line" -- ./places 7
    expect_match log "reached $line"
    stays_quiet "$line" -- ./places 8
    fires "./triggers/$line:9" -- ./places 7
    objcopy --only-keep-debug places places.debug
    objcopy --strip-all --add-gnu-debuglink=places.debug places
    fires "$SOURCES/$line" -- ./places 7
    need_uprobes
    line=$(line_of 'inlined line' "$SOURCES/places.h")
    for number in 0 1 2 3 4 5 6; do fires "$line" -- ./places $number; done
    stays_quiet "$line" -- ./places 7
}

test_line_that_cannot_be_found_says_why() {
    need_places
    expect_exit 1 sample --trigger places.cc:2 -- ./places 0
    expect_match stderr 'line 2 of .*/places.cc has no code'
    expect_match stderr 'the next line that has is [0-9]+'
    expect_exit 1 sample --trigger other/places.cc:60 -- ./places 0
    expect_match stderr "no code from 'other/places.cc'"
    expect_match stderr '/triggers/places.cc'
    strip places
    expect_exit 1 sample --trigger places.cc:60 -- ./places 0
    expect_match stderr 'build with -g'
    expect_exit 2 sample --trigger places.cc:60 --slower-than 1ms -- ./places 0
    test ! -e perf.data
}

test_go_names_as_reports_take_them() {
    need_go_program
    fires '(*Server).route' -- ./gotriggers 0 0
    fires 'main.Sum[...]' -- ./gotriggers 7 0
    fires 'main.Sum[...]' -- ./gotriggers 8 0
    stays_quiet main.Sum -- ./gotriggers 0 0
    expect_exit 1 sample --trigger type.go:100 -- ./gotriggers 0 0
    expect_match stderr "'type.go' could be any of several files"
}

test_line_of_go_with_and_without_dwarf() {
    local flags line number source=$ROOT/tests/programs/gotriggers/main.go
    for flags in '' '-s -w'; do
        need_go_program -ldflags "$flags"
        need_uprobes
        line=$(line_of 'plain line' "$source")
        fires "$line" -- ./gotriggers 8 0
        stays_quiet "$line" -- ./gotriggers 7 0
        line=$(line_of 'inlined line' "$source")
        for number in 0 1 2 3 4 5; do fires "$line" -- ./gotriggers $number 1; done
        stays_quiet "$line" -- ./gotriggers 6 1
    done
}

test_go_function_is_timed_at_each_of_its_returns() {
    need_go_program -ldflags '-s -w' -buildmode=pie
    need_uprobes
    local number
    for number in 0 1 2 3 4 5 6; do
        fires '(*Server).route' --slower-than 100ms -- ./gotriggers $number 110
        expect_match log 'took ([1-9][0-9]{2}ms|[0-9.]+s) on thread'
    done
    stays_quiet '(*Server).route' --slower-than 50s -- ./gotriggers 6 10
}

defined_uprobes() {
    grep -c "backtrail/trigger_[0-9]*_$1 " /sys/kernel/tracing/uprobe_events || true
}

test_killed_recorder_leaves_no_trap_and_its_uprobes_are_removed() {
    need_go_program
    need_uprobes
    ./gotriggers 5 1500 &
    local program=$!
    await grep -q gotriggers /proc/$program/maps
    start_recorder --trigger '(*Server).route' --slower-than 50s -p $program
    [ "$(uname -m)" != x86_64 ] || [ "$(defined_uprobes "$RECORDER")" -ge 4 ]
    kill -KILL "$RECORDER"
    wait "$RECORDER" || true
    wait $program
    backtrail record --source=sample --trigger '(*Server).route' --slower-than 1s -- ./gotriggers 0 0 &
    wait $!
    expect_equal "$(defined_uprobes "$RECORDER") $(defined_uprobes $!)" '0 0' 'uprobes that are left'
}

test_too_many_places_without_privilege() {
    need_go_program
    need setpriv
    [ "$(uname -m)" = x86_64 ] || skip "other machines have more breakpoints"
    [ "$(id -u)" = 0 ] || skip "only root can become another user"
    cp "$(command -v backtrail)" .
    chmod a+x "$SCRATCH"
    expect_exit 1 setpriv --reuid 65534 --regid 65534 --clear-groups ./backtrail record -N \
        -o /dev/null --source=sample --trigger '(*Server).route' --slower-than 1ms -- ./gotriggers 0 0
    expect_match stderr 'needs ([89]|1[0-9]) breakpoints for its entries and returns; the hardware has 4'
    expect_match stderr 'run as root'
    expect_match stderr 'func tooSlow\(\) \{\}'
}

run_tests
