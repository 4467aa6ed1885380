#!/bin/bash
# Exceptions and RTOS tasks on a Cortex-M, from trace that is built here and that OpenCSD's own
# lister checks.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/cortex_m.sh
. "$ROOT/tests/lib/cortex_m.sh"

# stacks [OPTION...]: each distinct stack of the dump, without its count.
stacks() {
    backtrail export trace.bin --image firmware.elf --core cortex-m7 --format folded -o - "$@" \
        2>stderr | sed '/^\[backtrail/d; s/ [0-9]*$//; s/^[^;]* [^;]*;//' | sort -u | paste -sd' '
}

report() {
    backtrail report trace.bin --image firmware.elf --core cortex-m7 --json "$@" >report.json \
        2>stderr
    expect_json report.json '.repairs == 0'
}

# expect_listed NAME...: trc_pkt_lister reads the trace as those exceptions, with no error.
expect_listed() {
    need trc_pkt_lister
    snapshot
    trc_pkt_lister -ss_dir . -decode -logstdout >listing
    expect_no_match listing 'RESERVED|BAD_|rror'
    expect_equal "$(sed -n 's/.*I_EXCEPT : Exception.; *\([^;]*\);.*/\1/p' listing | paste -sd' ')" "$*"
    expect_equal "$(grep -c 'ELEM_EXCEPTION(' listing)" $#
}

expect_listed_count() {
    local count
    count=$(grep -o 'num_i([0-9]*' listing | awk -F'(' '{ sum += $2 } END { print sum }')
    expect_json report.json ".instructions == $count"
}

test_hard_fault() {
    plain_firmware
    {
        sync_at main
        taken
        exception HardFault at_load HardFault_Handler
        taken
        taken
    } >trace.bin
    expect_listed HardFault
    report
    expect_listed_count
    expect_json report.json '.instructions == 5 and .exceptions == 1 and (.gaps | add) == 0'
    expect_equal "$(stacks)" 'main main;work main;work;[HardFault];HardFault_Handler'
}

test_interrupts_nest() {
    plain_firmware
    {
        sync_at main
        taken
        exception SysTick at_load SysTick_Handler
        exception IRQ40 at_tick_call UART_Handler
        exception_return at_tick_call
        taken
        jump_to at_tick_end
        exception_return at_load
        jump_to at_after_work
        taken
    } >trace.bin
    expect_listed SysTick IRQ40
    report
    expect_listed_count
    local tick='main;work;[SysTick];SysTick_Handler'
    expect_equal "$(stacks)" "main main;work $tick $tick;[IRQ 40];UART_Handler $tick;helper"
}

test_tail_chain() {
    plain_firmware
    {
        sync_at main
        for _ in 1 2 3; do
            taken
            exception IRQ2 at_load UART_Handler
            tail_chain PendSV PendSV_Handler
            exception_return at_load
            jump_to at_after_work
            taken
        done
    } >trace.bin
    # Old versions of the lister run on from a tail chain, so its count is of no use here.
    expect_listed IRQ2 PendSV IRQ2 PendSV IRQ2 PendSV
    report
    expect_json report.json '.instructions == 30 and .exceptions == 6 and (.gaps | add) == 0'
    expect_equal "$(stacks)" \
        'main main;work main;work;[IRQ 2];UART_Handler main;work;[PendSV];PendSV_Handler'
}

# A Cortex-M7 has a speculation depth of 1: each element is committed by the next, or cancelled.
test_speculation() {
    plain_firmware
    {
        sync_at main
        not_taken
        mispredict
        exception IRQ2 at_load UART_Handler
        commit
        tail_chain PendSV PendSV_Handler
        exception_return at_load
        jump_to SysTick_Handler
        cancel
        jump_to at_after_work
        taken
        taken
        exception HardFault at_load HardFault_Handler
    } >trace.bin
    report --etm TRCIDR8=1
    expect_json report.json '.instructions == 12 and .exceptions == 3 and (.gaps | add) == 0'
    expect_equal "$(stacks --etm TRCIDR8=1)" \
        'main main;work main;work;[IRQ 2];UART_Handler main;work;[PendSV];PendSV_Handler'
}

# With the return stack on, a return to its caller has no address.
test_return_stack() {
    plain_firmware
    {
        sync_at main
        for _ in 1 2 3; do
            taken
            exception IRQ2 at_load UART_Handler
            tail_chain PendSV PendSV_Handler
            exception_return at_load
            taken
            taken
        done
    } >trace.bin
    local depth
    for depth in 0 1; do
        report --etm TRCCONFIGR=0x1001,TRCIDR8=$depth
        expect_json report.json '.instructions == 30 and .exceptions == 6 and (.gaps | add) == 0'
    done
    # OpenCSD 1.3.3 can crash at an exception that finds the stack empty, as a wrong guess does.
    {
        sync_at work
        taken
        exception IRQ2 at_load UART_Handler
        sync_at main
        taken
    } >trace.bin
    report --etm TRCCONFIGR=0x1001
    expect_json report.json '.instructions == 4 and .gaps.lost == 1'
}

# OpenCSD 1.3.3 crashes if any of these makes it commit an exception that has no address yet.
test_wrong_counts_of_speculative_elements() {
    plain_firmware
    local depth damage
    for damage in '1 5 0 3 6 7' '1 5 0 1 6 7' '1 1 0 6 7 0x2d 1' '1 1 0 6 7 0x10' '1 5 0 3 0xaf' \
        '1 1 0 0x2e 9 6 7' '1 1 0 0x30 6 7'; do
        {
            bytes 0 0 0 0 0 0 0 0 0 0 0 0x80
            # shellcheck disable=SC2086
            bytes $damage
            taken
            sync_at main
            taken
            jump_to at_after_work
        } >trace.bin
        for depth in 0 1; do
            report --etm TRCIDR8=$depth
            expect_json report.json '.instructions == 4'
        done
    done
}

test_cortex_m4() {
    plain_firmware
    {
        v3_sync_at main
        v3_run 2
        v3_branch UART_Handler 25 0
        v3_run 2
        v3_exception_exit
        v3_branch PendSV_Handler 14 1 # a tail chain cancels the exit
        v3_run 2
        v3_exception_exit
        v3_branch at_load
        v3_run 1
        v3_branch HardFault_Handler 19 1 # a fault cancels its instruction
        v3_run 2
    } >trace.bin
    report --core cortex-m4
    expect_json report.json '.instructions == 8 and .exceptions == 3 and (.gaps | add) == 0'
    expect_equal "$(stacks --core cortex-m4)" "main main;work main;work;[HardFault];HardFault_Handler \
main;work;[IRQ 9];UART_Handler main;work;[PendSV];PendSV_Handler"
}

test_stale_trace_after_a_halt() {
    plain_firmware
    {
        sync_at main
        taken
        exception halt at_load
        trace_on at_load
        jump_to at_after_work
        exception halt at_after_work
        address SysTick_Handler
        taken
        taken
    } >trace.bin
    report
    expect_match stderr 'stale trace after a debug halt'
    expect_json report.json '.exceptions == 2 and .gaps.lost == 1 and .gaps.mismatch == 0'
    expect_json report.json '[.functions[].name] | index("SysTick_Handler") == null'
}

test_timestamps_date_the_code_before_them() {
    plain_firmware
    {
        sync_at main
        timestamp 1000
        taken
        jump_to at_after_work
        timestamp 1400
        taken
    } >trace.bin
    report
    expect_json report.json '.clock == "ticks"'
    expect_json report.json '.functions[] | select(.name == "work") | .total == 300'
    report --clock-hz 2000000
    expect_json report.json '.clock == "ns"'
    expect_json report.json '.functions[] | select(.name == "work") | .total == 150000'
}

test_instructions_as_the_clock() {
    plain_firmware
    {
        sync_at main
        taken
        jump_to at_after_work
        taken
    } >trace.bin
    report
    expect_json report.json '.clock == "instructions"'
    report --clock-hz 1000000
    expect_match stderr 'times are estimates'
    expect_json report.json '.functions[] | select(.name == "work") | .total == 3000'
}

# rtos_firmware KERNEL_FUNCTION: two tasks that both wait in `delay`, at the same address.
rtos_firmware() {
    firmware <<EOF
function sensor
        bl delay
at_sensor_awake:
        b sensor
function logger
        bl delay
at_logger_awake:
        nop
at_logger_busy:
        nop
        b logger
function delay
        nop
at_yield:
        bx lr
function PendSV_Handler
        push {lr}
        bl $1
at_switched:
        pop {pc}
function SysTick_Handler
        nop
        bx lr
function $1
        nop
        bx lr
EOF
}

run_pendsv() {
    taken
    jump_to at_switched
}

switch_to() {
    exception PendSV at_yield PendSV_Handler
    run_pendsv
    exception_return "$1"
}

check_two_tasks() {
    {
        sync_at sensor
        taken
        switch_to logger
        taken
        # Only the return that follows each switch tells the two apart.
        for task in sensor sensor logger sensor; do
            switch_to at_yield
            jump_to "at_${task}_awake"
            taken
            taken
        done
        switch_to at_yield
        jump_to at_logger_awake
        exception SysTick at_logger_busy SysTick_Handler
        tail_chain PendSV PendSV_Handler
        run_pendsv
        tail_chain SysTick SysTick_Handler
        exception_return at_yield
        jump_to at_sensor_awake
        taken
    } >trace.bin
    expect_listed PendSV PendSV PendSV PendSV PendSV PendSV SysTick PendSV SysTick
    report
    expect_equal "$(jq -c '[.tasks[] | [.start, .slices, .identity]] | sort' report.json)" \
        '[["T1 sensor",5,"certain"],["T2 logger",3,"certain"]]'
    stacks | tr " " "\n" >lines
    expect_match lines "^logger;\[PendSV\];PendSV_Handler;$1$"
    expect_no_match lines 'sensor.*logger|logger.*sensor|delay.*delay|Handler;.*Handler'
}

test_freertos_tasks() {
    rtos_firmware vTaskSwitchContext
    check_two_tasks vTaskSwitchContext
}

test_zephyr_tasks() {
    rtos_firmware z_arm_pendsv
    check_two_tasks z_arm_pendsv
}

test_threadx_tasks() {
    firmware <<'EOF'
function _tx_thread_schedule
        nop
at_waiting:
        b at_waiting
function sensor
        nop
at_sensor:
        b sensor
function logger
        nop
at_logger:
        b logger
function PendSV_Handler
        nop
        bx lr
EOF
    {
        sync_at _tx_thread_schedule
        for step in at_waiting:sensor at_sensor:logger at_logger:at_sensor; do
            exception PendSV "${step%:*}" PendSV_Handler
            exception_return "${step#*:}"
        done
        taken
    } >trace.bin
    report
    expect_equal "$(jq -c '[.tasks[] | [.start, .slices]] | sort' report.json)" \
        '[["T1 sensor",2],["T2 logger",1]]'
}

# Both wait at one place, so the first resume is a guess, and it is wrong.
test_a_wrong_guess_makes_no_new_task() {
    firmware <<'EOF'
function _tx_thread_schedule
        nop
at_waiting:
        b at_waiting
function job
        cbz r0, at_other
        bl spin
at_first:
        b at_first
at_other:
        bl spin
at_second:
        b at_second
function spin
        nop
at_early:
        nop
at_late:
        bx lr
function PendSV_Handler
        nop
        bx lr
EOF
    switch() { exception PendSV "$1" PendSV_Handler && exception_return "$2"; }
    {
        sync_at _tx_thread_schedule
        switch at_waiting job && not_taken && taken
        switch at_early job && taken && taken
        switch at_early at_early
        switch at_late at_early && jump_to at_first && taken
    } >trace.bin
    report
    expect_equal "$(jq -c '[.tasks[] | .identity]' report.json)" '["guessed","guessed"]'
}

test_zephyr_switch_by_return() {
    firmware <<'EOF'
function sensor
        bl z_arm_context_switch
at_sensor:
        b sensor
function logger
        bl z_arm_context_switch
at_logger:
        b logger
function z_arm_context_switch
        nop
        bx lr
EOF
    {
        sync_at sensor
        taken
        jump_to logger
        taken
        for task in sensor logger sensor; do
            jump_to "at_$task"
            taken
            taken
        done
    } >trace.bin
    report
    expect_equal "$(jq -c '[.tasks[] | [.start, .slices]] | sort' report.json)" \
        '[["T1 sensor",3],["T2 logger",2]]'
}

# task_summary FIELD...: those of each task, in order of appearance.
task_summary() {
    jq -c "[.tasks | sort_by(.id)[] | [$(printf '.%s,' "$@" | sed 's/,$//')]]" report.json
}

test_task_time_leaves_out_handlers() {
    rtos_firmware vTaskSwitchContext
    {
        sync_at sensor
        taken
        exception SysTick at_yield SysTick_Handler
        exception_return at_yield
        exception halt at_yield
        trace_on at_yield
        jump_to at_sensor_awake
        exception SysTick at_sensor_awake SysTick_Handler
        exception IRQ2 SysTick_Handler delay
        exception_return SysTick_Handler
        tail_chain PendSV PendSV_Handler
        run_pendsv
        exception_return logger
        taken
    } >trace.bin
    report
    expect_equal "$(task_summary running interrupted slices)" '[[3,11,1],[1,0,1]]'
    report --time 3,8
    expect_equal "$(task_summary running interrupted)" '[[1,4]]'
}

# As with -Os -flto: xPortStartScheduler is inlined, so nothing announces the first task.
test_tasks_of_an_inlined_scheduler() {
    rtos_firmware vTaskSwitchContext
    {
        sync_at at_logger_awake
        exception SVC at_logger_busy SysTick_Handler
        exception_return sensor
        taken
        switch_to logger
        taken
        switch_to at_yield
        jump_to at_sensor_awake
    } >trace.bin
    report
    expect_equal "$(task_summary start running identity)" \
        '[["T1 logger",1,"certain"],["T2 sensor",3,"certain"],["T3 logger",2,"certain"]]'
    expect_json report.json '.caveats | all(contains("tasks") | not)'
}

test_tasks_of_firmware_with_no_names() {
    rtos_firmware vTaskSwitchContext
    {
        sync_at sensor
        taken
        switch_to logger
        taken
        for task in sensor logger sensor; do
            switch_to at_yield
            jump_to "at_${task}_awake"
            taken
            taken
        done
    } >trace.bin
    backtrail report trace.bin --image firmware.bin@0x8000000 --core cortex-m7 --json >report.json
    expect_equal "$(task_summary slices)" '[[2],[2]]'
    expect_json report.json '.caveats | any(startswith("tasks began before the trace"))'
}

# All that is known of the first task is a function that every task waits in.
test_a_task_that_is_known_only_by_shared_code_is_guessed() {
    rtos_firmware vTaskSwitchContext
    {
        sync_at delay
        switch_to at_yield
        jump_to at_logger_awake
    } >trace.bin
    report
    expect_equal "$(task_summary slices identity)" '[[2,"guessed"]]'
}

test_tasks_that_cannot_be_told_apart_are_guessed() {
    rtos_firmware vTaskSwitchContext
    {
        sync_at sensor
        taken
        switch_to sensor
        taken
        switch_to at_yield
        jump_to at_sensor_awake
    } >trace.bin
    report
    expect_equal "$(jq -c '[.tasks[] | [.slices, .identity]] | sort' report.json)" \
        '[[1,"certain"],[2,"guessed"]]'
}

run_tests
