#!/bin/bash
# Intel PT of a Go program that really ran on this processor and kernel, one step at a time.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

test_a_native_go_run_decodes_to_every_address() {
    local status=0 steps=60000 vdso signals decoder
    go_build recent tests/programs/stepped stepped
    timeout 600 step-pt $steps ./stepped >summary || status=$?
    [ $status != 77 ] || skip "no libipt, or no x86-64 machine"
    expect_equal $status 0 "the status of step-pt"
    read -r vdso signals <summary
    expect_equal "$(wc -l <ran.txt)" $steps "steps"
    ((signals >= 10)) || fail "only $signals signals"

    local input=(trace.pt --image stepped --image "vdso.so@$vdso")
    for decoder in auto reference; do
        expect_exit 0 backtrail dump --ips --strict "${input[@]}" --decoder $decoder
        cmp stdout ran.txt
    done
    expect_exit 0 backtrail dump --branches "${input[@]}"
    expect_match stdout ' call .*=> .*clock_gettime'
    expect_match stdout ' on .*=> runtime\.sigpanic'
    expect_equal "$(grep -Ec ' on .*=> runtime\.sigtramp(\.abi0)?\+0x0$' stdout)" "$signals" "handlers"
}

run_tests
