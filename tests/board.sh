# shellcheck shell=bash
# Firmware under qemu-system-arm: what each protocol decodes to, against the emulator's truth.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/board.sh
. "$ROOT/tests/lib/board.sh"

test_stacks_and_interrupts_equal_the_truth() {
    local flags protocol
    for flags in '-Og -g' '-O2 -g' '-Os -flto -g'; do
        example_firmware "$flags"
        for protocol in etm mtb; do
            record_board run.pack --protocol $protocol
            expect_match stderr 'the core faulted: UsageFault: division by zero'
            expect_equal "$(reported_interrupts run.pack)" "$(true_interrupts)" "$protocol $flags"
            backtrail report --json run.pack >report.json
            expect_json report.json ".instructions == $(tail -n 1 truth.txt | cut -d' ' -f1) and (.gaps | add) == 0"
            expect_json report.json '.emulated and (.tasks | length) == 3'
            debug run.pack 'check-stacks 400'
            expect_match gdb.log '^[0-9]{3} stacks: 0 wrong, 0 on a wrong task'
        done
    done
}

test_mtb_and_etm_give_the_same_instructions() {
    example_firmware
    record_board etm.pack
    record_board mtb.pack --protocol mtb
    expect_equal "$(backtrail dump --ips mtb.pack | cksum)" "$(backtrail dump --ips etm.pack | cksum)"
    expect_equal "$(backtrail dump --ips --decoder=reference etm.pack | cksum)" "$(backtrail dump --ips etm.pack | cksum)"
}

# The truth gives each figure: an interval runs from an entry to the next.
test_interrupt_times() {
    example_firmware
    local protocol wanted
    for protocol in etm mtb itm; do
        record_board run.pack --protocol $protocol
        wanted=$(awk '($2 == "enter" || $2 == "chain") && $5 == 24 {
                if (n++) { gap = $1 - start; if (!least || gap < least) least = gap; if (gap > most) most = gap }
                else first = $1
                start = $1; open = 1; next }
            open && ($2 == "resume" || $2 == "chain") { sum += $1 - start; if ($1 - start > max) max = $1 - start; open = 0 }
            END { printf "[%d,%d,0,%d,%d,%d]", n, sum, max, (start - first) / (n - 1), most - least }' truth.txt)
        backtrail report --json run.pack >report.json
        expect_equal "$(jq -c '.interrupts[] | select(.name == "IRQ 8") | [.count, .self, .nested, .max, .period, .jitter]' report.json)" "$wanted" $protocol
        expect_json report.json '.interrupts[] | select(.name == "IRQ 9") | .nested > 0 and .max > .max_self'
    done
}

test_a_task_watch_gives_exact_tasks() {
    example_firmware
    record_board itm.pack --protocol itm
    record_board etm.pack
    expect_equal "$(reported_interrupts itm.pack)" "$(true_interrupts)"
    backtrail report --json itm.pack >itm.json
    backtrail report --json etm.pack >etm.json
    local times='[.tasks[] | [.running, .longest_run, .preempted_by]]'
    expect_equal "$(jq -c "$times" itm.json)" "$(jq -c "$times" etm.json)"
    expect_json itm.json 'all(.tasks[]; .identity == "exact") and .tasks[0].preempted_by[0].count > 5'
    expect_json etm.json '[.tasks[].links] | (map(.exact) | add) > 30 and (map(.guessed) | add) == 0'
    # PC samples find the hot function's share.
    local share='(.functions[] | select(.name == "sum_readings") | .self) / .duration'
    expect_json itm.json "$share - $(jq "$share" etm.json) | fabs < 0.1"
    expect_json itm.json 'all(.functions[]; .p50 == null)'
}

test_the_report_is_in_firmware_words() {
    example_firmware
    record_board run.pack
    backtrail report run.pack >out
    expect_match out '^ +[0-9.]+% .* T1 control_task .*; preempted by T2 display_task'
    expect_match out '^  UsageFault: division by zero; it escalated to a HardFault$'
    backtrail calls --last 5 run.pack >>out
    backtrail calls run.pack >>out
    expect_match out '^Fault at .*\[HardFault\] UsageFault: division by zero'
    expect_no_match out '[Gg]oroutine|runtime|runnable|syscall'
}

test_fault_registers_are_explained() {
    example_firmware
    record_board run.pack
    expect_equal "$(backtrail info --json run.pack --fault 'cfsr = 0x8200, BFAR=0x30000000' | jq -r .fault)" \
        'BusFault: a load or store failed at address 0x30000000'
    expect_equal "$(backtrail info --json run.pack --fault CFSR=2,MMFAR=5 | jq -r .fault)" \
        'MemManage: a load or store broke the memory protection'
    expect_exit 1 backtrail info run.pack --fault CSFR=1
    expect_match stderr 'give any of CFSR'
}

test_a_wrapped_mtb_dump() {
    example_firmware
    record_board run.pack --protocol mtb
    unpack_trace run.pack all.bin
    tail -c 4096 all.bin >last.bin
    { tail -c 1000 last.bin && head -c 3096 last.bin; } >ring.bin
    local mtb=(--protocol mtb --image firmware.elf)
    backtrail dump --ips "${mtb[@]}" last.bin >wanted
    expect_equal "$(backtrail dump --ips run.pack | tail -n 1000 | cksum)" "$(tail -n 1000 wanted | cksum)"
    backtrail dump --ips "${mtb[@]}" ring.bin --write-pointer 1000 | cmp - wanted
    # POSITION has its wrap bit set.
    backtrail dump --ips "${mtb[@]}" ring.bin --write-pointer 1004 | cmp - wanted
    od -Ax -tx4 -v ring.bin | sed -E 's/^([0-9a-f]+) /0x\1: /; $d' >ring.txt
    backtrail dump --ips "${mtb[@]}" ring.txt --write-pointer 1000 | cmp - wanted
    # What follows the pointer of a buffer that has not wrapped is from an earlier run.
    { head -c 800 all.bin && cat last.bin; } >fresh.bin
    expect_equal "$(backtrail dump --packets "${mtb[@]}" fresh.bin --write-pointer 800 | wc -l)" 100
}

test_mtb_with_the_wrong_or_no_firmware() {
    example_firmware
    record_board run.pack --protocol mtb
    unpack_trace run.pack all.bin
    expect_exit 1 backtrail report --protocol mtb all.bin
    expect_match stderr 'all.bin cannot be decoded without its firmware'
    example_firmware -O2
    expect_exit 0 backtrail report --protocol mtb all.bin --image firmware.elf
    expect_match stderr 'THE CODE IS PROBABLY WRONG'
    head -c 64 /dev/zero >empty.bin
    expect_exit 1 backtrail report --protocol mtb empty.bin --image firmware.elf
    expect_match stderr 'holds no MTB record'
}

test_other_endings() {
    example_firmware
    record_board run.pack --trigger empty_window
    expect_match stderr 'the core reached empty_window'
    expect_equal "$(backtrail calls --json --last 1 run.pack | jq -c '[.fault, .calls[0].name]')" '[null,"empty_window"]'
    sed 's/CCR |= TRAP_DIVISION_BY_ZERO;//' "$ROOT/examples/firmware/main.c" >main.c
    example_firmware "-Og -I$ROOT/examples/firmware"
    record_board run.pack --duration 0.2
    expect_match stderr 'the time is up'
    expect_equal "$(reported_interrupts run.pack)" "$(true_interrupts)"
}

test_mistakes() {
    example_firmware
    expect_exit 1 backtrail record --source=emulate --board no-such -- firmware.elf
    expect_match stderr 'QEMU cannot run firmware.elf on the board no-such'
    expect_exit 1 backtrail record --source=emulate --board mps2-an385 -- /bin/true
    expect_match stderr 'not for a Cortex-M'
    expect_exit 1 backtrail record --source=emulate --board mps2-an385 -o firmware.elf -- firmware.elf
    expect_match stderr 'is the firmware'
    expect_exit 2 backtrail record --board mps2-an385 -- firmware.elf
    expect_exit 2 backtrail record --chip stm32h7 -- true
    expect_exit 2 backtrail record --probe :1 --image firmware.elf --kernel
    [ ! -e perf.data ] || fail "a failed run left a file"
}

run_tests
