#!/bin/bash
# The Go model on made-up schedules whose timestamps mislead it (tests/tools/go-script.c).
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"

# play plain|marked|uncounted <SCRIPT: leaves the wakes and starts in the file played, with short names.
play() {
    workloads recent amd64
    [ "$1" != marked ] || mark_workloads
    [ "$1" != uncounted ] || mark_workloads_without_counts
    timeout 60 go-script "$WORKLOADS" | sed -E 's/ runtime\.(gopark|goexit)//g; s/(runtime|main)\.//g' >played
}

# expect_played PATTERN LINE...: those are the lines that match it.
expect_played() {
    expect_equal "$(grep -E "$1" played)" "$(printf '%s\n' "${@:2}")"
}

# Goroutine 3 waits to receive. 1 and 2 run on threads of those numbers.
CAST='1 0 boot go:3 go:2 go:1 run:3 call:main.square wait:receive
2 100 steal:2 call:main.scramble
1 200 run:1 call:main.generate work'

# Its second slice is dated too early for any order to fit.
test_a_misfit_is_rebuilt_from_its_returns() {
    local kind
    for kind in plain uncounted; do
        play $kind <<END
1 0 boot go:1 run:1 call:main.pipeline work call:main.square@1 yield
1 5000 fetch:1 return call:main.scramble@2 yield
2 1000 fetch:1 return call:main.square@1 yield
2 2000 go:2
END
        expect_match played '^G1 on 2( guessed)?: scramble pipeline$'
        expect_no_match played '^G2'
    done
}

# Its second slice begins 4,000 ns before its first ends, and a call spans most of those.
test_totals_follow_a_thread_that_is_held_back() {
    local kind
    for kind in plain marked; do
        play $kind <<END
1 0 boot go:1 run:1 call:main.pipeline work
1 5000 yield
2 1000 fetch:1 call:main.square call:main.square call:main.ping
2 2000 return call:main.scramble
2 6000 return return
2 7000 return go:2
END
        expect_match played '^G1 on 2: pipeline$'
    done
}

# The queue points to the wrong one of two that wait in one function. They stop at the same place
# again, and only then return to their own callers.
test_a_link_that_undoes_a_guess_is_not_certain() {
    play plain <<END
1 0 boot go:1 go:2 go:3
1 100 run:1 call:main.pipeline call:main.ping wait:receive
1 200 run:2 call:main.pool call:main.ping wait:receive
1 300 run:3 call:main.generate send:2 send:1 yield
1 400 run:2 wait:send
1 500 run:1 wait:send
1 600 fetch:3 receive:2 yield
1 700 run:2 return yield
END
    expect_equal "$(tail -n 1 played)" 'G2 on 1 guessed: chansend ping pool'
}

# Both wakers stall after their timestamps, and the one that seems later was first.
test_stop_counts_order_wakes_and_resumes() {
    play marked <<END
$CAST
1 3000 work send:3
3 4000 steal:3 call:main.ping wait:receive
2 1000 send:3
4 2000 steal:3 wait:receive
1 9000 go:4
2 9000 go:5
4 9000 go:6
END
    expect_played '^G3' 'G3 on 1: square' 'G3 woken by G1' 'G3 on 3: chanrecv square' \
        'G3 woken by G2' 'G3 on 4: chanrecv ping square'
}

# Goroutine 2 is never seen to run, but the gap may have hidden that.
test_resume_in_a_gap_leaves_none_runnable_for_ever() {
    local step
    for step in gap work; do
        play marked <<END
1 0 boot go:1 go:2 run:1 call:main.generate
2 500 $step
1 900 work yield
END
        expect_played '^unseen' "$([ $step = work ] || echo 'unseen from 500: G2')"
    done
}

# Goroutines 1 and 2 are alike, and wait in that order. 3 and 4 are too, and run on threads of those numbers.
TWINS='1 0 boot go:1 go:2 go:3 go:4
1 100 run:1 call:main.pool call:main.ping wait:WAY
1 200 run:2 call:main.pool call:main.ping wait:WAY
3 300 steal:3 call:main.generate
4 400 steal:4 call:main.generate'

test_a_waker_that_stalls_keeps_its_waiter() {
    play plain <<END
${TWINS//WAY/receive}
3 1000 call:runtime.send
4 2000 call:runtime.send ready:2 return yield run:2
3 3000 ready:1 return yield run:1
END
    expect_played woken 'G2 woken by G4' 'G1 woken by G3'
}

# Both rings hold one. Each is empty in the end, but only one before a second thief has come.
test_the_victim_is_the_one_that_runs_dry() {
    local victim other
    for victim in 3 4; do
        other=$((7 - victim))
        play plain <<END
${TWINS//WAY/receive}
6 500 call:runtime.schedule
3 1000 send:1
4 1100 send:2
5 2000 steal:$((victim - 2))
$victim 3000 yield call:runtime.stealWork
6 4000 steal:$((other - 2))
$other 5000 yield call:runtime.stealWork
END
        expect_match played "^G$((victim - 2)) on 5"
        expect_match played "^G$((other - 2)) on 6"
    done
}

# The queue points to the shallower of two that yield in one function, and neither returns from it.
test_a_panic_counts_the_frames_that_it_drops() {
    play plain <<END
1 0 boot go:1 go:2
1 100 run:1 call:main.pool call:main.survive call:main.ping yield
1 200 run:2 call:main.pool call:main.survive call:main.descend call:main.ping@0 yield
1 300 fetch:2 panic:2 yield
END
    expect_equal "$(tail -n 1 played)" 'G2 on 1 guessed: ping descend survive pool'
}

# The second slice is dated before the first, so no goroutine is there for it, and it never returns.
test_a_stack_seen_before_completes_the_evidence() {
    play plain <<END
1 0 boot go:1
1 100 run:1 call:main.pool call:main.survive call:main.descend call:main.ping yield
1 200 fetch:1 panic:2 return yield
1 5000 fetch:1 call:main.survive call:main.descend call:main.ping yield
2 1000 fetch:1 panic:2 return yield
2 2000 go:2
END
    expect_match played '^G1 on 2 guessed: ping descend survive pool$'
}

test_a_span_that_begins_at_a_return_address_closes_no_call() {
    play plain <<END
1 0 boot go:1 run:1 call:main.pool call:main.ping yield
1 100 fetch:1 call:main.descend@1 call:main.descend@2 call:main.descend@2 return split return return return yield
END
    expect_played . 'G1 on 1: pool' 'G1 on 1: ping pool'
}

# random_schedule SEED: six goroutines on four threads, whose timestamps and queues make no sense.
random_schedule() {
    awk -v seed="$1" '
        function any(count) { return int(rand() * count) }
        function one_of(words, list) { return list[1 + any(split(words, list, " "))] }
        BEGIN {
            srand(seed)
            if (seed % 2) print "1 0 boot go:1 go:2 go:3 go:4 go:5 go:6"
            for (line = 0; line < 400; line++) {
                thread = any(5)
                printf "%d %d", thread, time[thread] += any(3) * any(2000)
                goroutine = running[thread]
                if (!goroutine && !taken[goroutine = 1 + any(6)]) {
                    printf " %s:%d", one_of("run steal fetch"), goroutine
                    if (!depth[goroutine]) printf " call:main.pool", depth[goroutine]++
                    taken[running[thread] = goroutine] = 1
                }
                if (goroutine = running[thread]) {
                    step = one_of("send:N receive:N ready:N credit:N credit:0 go:N work call return panic stop stop stop")
                    if (step == "call" && depth[goroutine] < 6) printf " call:main.ping@%d", any(2) + 0 * depth[goroutine]++
                    if (step == "return" && depth[goroutine] > 1) printf " return split", depth[goroutine]--
                    if (step == "panic" && depth[goroutine] > 2) printf " panic:2", depth[goroutine] -= 2
                    if (step == "stop") {
                        printf " %s", one_of("yield wait:send wait:receive wait:assist")
                        taken[goroutine] = running[thread] = 0
                    }
                    if (sub(/N/, 1 + any(6), step) || step ~ /:|work/) printf " %s", step
                }
                print ""
            }
        }'
}

# SEEDS=N tries more.
test_senseless_schedules_lose_no_start() {
    local seed kind
    for seed in $(seq "${SEEDS:-16}"); do
        random_schedule "$seed" >script
        for kind in plain marked uncounted; do
            play $kind <script
            (($(grep -c ' on ' played) >= $(grep -Ec '^[1-4] .*(run|steal|fetch):' script))) ||
                fail "seed $seed, $kind: starts are missing"
        done
    done
}

run_tests
