#!/bin/bash
# The goroutine model on builds that move the scheduler's code: profile-guided ones, and plugins.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"
# shellcheck source=tests/lib/goroutines.sh
. "$ROOT/tests/lib/goroutines.sh"

ANCHORS='acquirep casgstatus copystack gcAssistAlloc gcAssistAlloc1 gcBgMarkStartWorkers
    gdestroy gopark goschedImpl handoffp injectglist newproc1 ready recv reentersyscall releasep
    runqgrab runqput runqputbatch runqsteal schedule semacquire1 semrelease1 send startlockedm stealWork
    stoplockedm'

# A profile, in the compiler's own text format, in which every call of those functions is hot.
hot_scheduler() {
    echo 'GO PREPROFILE V1'
    local source
    source=$("$GO" env GOROOT)/src/runtime
    awk -v anchors="$ANCHORS" '
        BEGIN { split(anchors, wanted) }
        /^func / { name = $2; sub(/\(.*/, "", name); start = FNR; closures = closure = 0; next }
        /^}/ { name = "" }
        name == "" || /^\t*\/\// { next }
        closure && /^\t*}\)/ { closure = 0 }
        {
            for (i in wanted)
                if ($0 ~ "[^A-Za-z.]" wanted[i] "\\(")
                    printf "runtime.%s\nruntime.%s\n%d 1000\n", closure ? name ".func" closures : name,
                        wanted[i], FNR - (closure ? closure : start)
        }
        /func\(\) {$/ { closure = FNR; closures++ }' "$source"/{proc,chan,sema,select,stack,malloc,mgc,mgcmark,time}.go
}

# RELEASE and GOARCH choose another build.
test_an_inlined_scheduler_is_followed() {
    need_go "${RELEASE:-recent}"
    # Go's build cache knows the profile by its path.
    local profile
    profile=$("$GO" env GOCACHE)/hot-scheduler-$(hot_scheduler | cksum | tr -d ' ')
    mkdir -p "${profile%/*}"
    hot_scheduler >"$profile"
    go_build "${RELEASE:-recent}" tests/programs/switching program \
        -gcflags="runtime=-pgoprofile=$profile -d=pgoinlinecdfthreshold=100,pgoinlinebudget=4000"
    go-tables program functions >symbols
    expect_no_match symbols $'\truntime\\.(send|recv|copystack|semacquire1)\t'
    run_program '' ./program
    expect_scores perf.data stacks=99 certain_links=99.5
    expect_valid_go_trace perf.data
    expect_exit 0 backtrail report --json --limit 0
    expect_starts main.produce=1 main.consume=1 main.contend=2 main.nap=1 main.grow=1
    expect_match parsed 'Waiting Reason="chan (send|receive)"'
    expect_match parsed 'Waiting Reason="sync"'
    expect_match parsed 'Runnable Reason="runtime.Gosched"'
    expect_json stdout '.goroutines[] | select(.start == "main.nap") | .syscall >= 30e6'
    expect_json stdout 'any(.functions[]; .name == "[stack growth]")'
}

# plugin_run HOST GUEST: both have 20 rounds.
plugin_run() {
    run_program '' "./$1" "./$2"
    expect_valid_go_trace perf.data
    expect_exit 0 backtrail report --json --limit 0
    expect_json stdout '.repairs == 0 and all(.goroutines[]; .start != "")'
    expect_json stdout '[.goroutines[] | select(.start | endswith(".nap"))] |
        length == 20 and all(.waiting >= 1e6 and (.waiting_by_reason | keys - ["chan send"] == ["sleep"]))'
    expect_starts main.echo=1
    # Only the plugin's goroutines and the program's own echo wake the main one.
    expect_equal "$(grep -c 'GoID=1 Waiting->Runnable' parsed)" "$(grep -c ' G=[0-9]* .*GoID=1 Waiting->Runnable' parsed)"
}

test_plugins_are_followed() {
    CGO_ENABLED=1 go_build recent tests/programs/plugins/host host
    CGO_ENABLED=1 go_build recent tests/programs/plugins/guest guest.so -buildmode=plugin
    plugin_run host guest.so
    backtrail mark host -o marked 2>/dev/null
    plugin_run marked guest.so
    expect_json stdout 'any(.caveats[]; contains("not marked"))'
}

run_tests
