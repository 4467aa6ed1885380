#!/bin/bash
# The Go model on made-up schedules whose timestamps mislead it (tests/tools/go-script.c).
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/emulate.sh
. "$ROOT/tests/lib/emulate.sh"

# play plain|marked <SCRIPT: leaves the wakes and starts in the file played, with short names.
play() {
    workloads 1.26 amd64
    [ "$1" = plain ] || mark_workloads
    go-script "$WORKLOADS" | sed -E 's/ runtime\.(gopark|goexit)//g; s/(runtime|main)\.//g' >played
}

# expect_played PATTERN LINE...: those are the lines that match it.
expect_played() {
    expect_equal "$(grep -E "$1" played)" "$(printf '%s\n' "${@:2}")"
}

# Goroutine 3 waits to receive. 1 and 2 run on threads of those numbers.
CAST='1 0 boot go:3 go:2 go:1 run:3 call:main.square wait:receive
2 100 steal:2 call:main.scramble
1 200 run:1 call:main.generate work'

test_a_wake_ends_only_its_kind_of_wait() {
    play marked <<END
$CAST
1 2000 send:3
3 3000 steal:3 wait:send
2 1000 receive:3
3 4000 steal:3
END
    expect_played '^G3 woken' 'G3 woken by G1' 'G3 woken by G2'
}

test_a_thread_keeps_the_goroutine_that_it_queued() {
    play marked <<END
$CAST
1 1000 send:3 work work work work work work wait:send run:3 wait:receive
2 1500 send:3
3 2000 steal:3 wait:receive
2 8000 work
3 8000 go:4
1 9000 go:5
END
    expect_played '^G3' 'G3 on 1: square' 'G3 woken by G1' 'G3 on 1: chanrecv square' \
        'G3 woken by G2' 'G3 on 3: chanrecv square'
}

test_a_slice_that_outlasts_its_timestamp_goes_last() {
    play marked <<END
1 0 boot go:1 run:1 call:main.square work yield
1 2000 fetch:1 yield
1 3000 fetch:1 yield
1 4000 go:2
2 1000 fetch:1
2 9000 yield
END
    expect_played . 'G1 on 1: square' 'G1 on 1: square' 'G1 on 1: square' 'G1 on 2: square'
}

test_a_running_goroutine_is_not_taken_from_its_thread() {
    play marked <<END
1 0 boot go:1 run:1 call:main.pipeline call:main.square work yield
1 2000 fetch:1 yield
1 3000 go:2
2 1000 fetch:1 go:3
2 9000 yield
END
    expect_played . 'G1 on 1: pipeline' 'G1 on 1: square pipeline' 'G1 on 2: square pipeline'
}

# Its second slice is dated too early for any order to fit.
test_a_misfit_is_rebuilt_from_its_returns() {
    local kind
    for kind in plain marked; do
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

# Mid-run, one that was never seen wakes in the function where a known one waits.
test_a_stranger_is_told_from_a_known_goroutine() {
    play plain <<END
0 0 run:2 call:main.pool call:main.ping call:main.pong wait:receive
1 100 run:1 call:main.pipeline call:main.ping call:main.pong wait:receive
1 200 run:3 call:main.generate send:2 yield
1 300 run:2 call:main.work yield
1 400 fetch:3 wait:send
1 500 fetch:2 return return return yield
END
    expect_no_match played 'ping pipeline'
    expect_match played 'guessed: work pong$'
}

run_tests
