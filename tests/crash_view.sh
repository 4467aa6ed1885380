#!/bin/bash
# What `calls --last` shows: the thread that crashed, and the lines of its stack.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/cortex_m.sh
. "$ROOT/tests/lib/cortex_m.sh"

# If the host stops the other thread first, and for good, QEMU's trace ends both threads alike.
record_a_fault_that_the_other_thread_outlives() {
    local _
    for _ in {1..20}; do
        expect_exit 139 backtrail record --source=emulate -- ./crashing fault
        backtrail dump --branches | awk '$4 == "exception" { last = $0 } END { print last }' >last
        grep -q culprit last || return 0
    done
    skip 'the other thread never ran after the fault'
}

expect_culprit() {
    backtrail calls --last 5 >view
    expect_match view '#[0-9]+ +culprit'
    expect_no_match view count_round
}

test_the_thread_that_crashed_is_shown() {
    need qemu-x86_64
    ulimit -c 0
    gcc -O0 -static -pthread -o crashing "$ROOT/tests/programs/crashing/crashing.c"
    record_a_fault_that_the_other_thread_outlives
    expect_culprit
    expect_exit 134 backtrail record --source=emulate -- ./crashing abort
    expect_culprit
}

# An interrupt comes in a call that main makes from an inlined function, and its handler faults.
test_the_lines_of_a_fault() {
    need clang ld.lld arm-none-eabi-nm
    cat >board.c <<'END'
volatile int level;
__attribute__((noinline)) void work(void)
{
    level = 1;
    __asm volatile("at_interrupt: nop");
}
static inline void step(void)
{
    work();
    level = 2;
}
void handler(void)
{
    level = 3;
    __asm volatile("at_fault: ldr r0, [r0]");
}
void start(void)
{
    level = 4;
    step();
}
END
    clang --target=thumbv7m-none-eabi -O1 -g -c board.c
    ld.lld -e start -o firmware.elf board.o
    read_addresses
    {
        sync_at start
        taken
        exception IRQ2 at_interrupt handler
        exception HardFault at_fault
    } >trace.bin
    local options
    for options in '' --inline; do
        backtrail calls trace.bin --image firmware.elf --core cortex-m7 --last 1 $options >view
        expect_equal "$(sed -n 's/^ *#[0-9]* *//p' view | paste -sd,)" "handler  board.c:15,[IRQ 2],\
work  board.c:5,step  board.c:9 (inlined),start  board.c:20"
    done
}

run_tests
