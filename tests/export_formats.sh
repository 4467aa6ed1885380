#!/bin/bash
# Each format on histories written out by hand (tests/tools/export_script.c), judged by its readers.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

# One of everything.
story() {
    cat <<'EOF'
1000 thread T100 state=running title=server
1000 take T100 value=0
1000 start G1 on=T100 title=main.main
1000 enter G1 name=main.main flag=unseen
1000 block G9 name=select stack=main.idle,runtime.selectgo title=main.idle identity=guessed
1100 begin R0 range=task value=5 name=request by=G1 on=T100
1150 begin R0 range=task value=6 name=query by=G1 on=T100
1200 create G2 by=G1 on=T100 stack=main.main title=main.worker identity=certain
1250 begin G1 range=region value=5 name=decode
1300 enter G1 name=main.ask value=10
1350 end G1 range=region
1400 block G1 on=T100 name=chan+receive stack=main.main,main.ask,runtime.chanrecv1
1450 drop T100
1460 thread T100 state=sleeping
1300 take T101 value=1 title=server
1500 start G2 on=T101 link=certain
1500 enter G2 name=main.worker
1600 syscall G2 on=T101 stack=main.worker,syscall.read
1610 begin T101 range=syscall name=read
1650 drop T101
1790 end T101 range=syscall
1800 return G2 on=T101 flag=lost
1810 take T101 value=1
1820 start G2 on=T101
1900 begin R0 range=gc by=G2 on=T101
1910 begin R0 range=pause name=GC+sweep+termination by=G2 on=T101
1950 end R0 range=pause by=G2 on=T101
1960 begin G2 range=assist
1990 end G2 range=assist
2000 end R0 range=gc by=G2 on=T101
2010 counter R0 name=heap value=4096 on=T101
2020 enter T101 name=runtime.sigtramp
2050 leave T101
2100 wake G1 by=G2 on=T101 stack=main.worker,runtime.chansend1 link=certain
2150 note G2 name=panic text=boom
2200 leave G2 value=70
2200 exit G2 on=T101
2250 thread T100 state=woken by=T101
2280 thread T100 state=running
2290 take T100 value=0
2300 start G1 on=T100 link=guessed
2400 leave G1 value=30
2450 end R0 range=task value=5 by=G1 on=T100
2460 end R0 range=task value=6 by=G1 on=T100
2500 gap G1 on=T100 for=200
2500 unseen G1 on=T100
2700 start G1 on=T100 link=guessed
3000 leave G1 value=50
EOF
}

# random_history SEED COUNT: any event at any moment, on threads whose clocks disagree.
random_history() {
    awk -v seed="$1" -v count="$2" '
        function pick(n) { return int(rand() * n) }
        function goroutine() { return "G" pick(6) "@" 100 + pick(2) }
        function thread() { return "T" 100 + pick(4) "@100" }
        function choice(words, list) { return list[1 + pick(split(words, list))] }
        BEGIN {
            srand(seed)
            for (i = 0; i < count; i++) {
                kind = choice("start start start stop block wake wake syscall return return " \
                    "create exit unseen take drop enter leave gap note begin end counter thread")
                track = kind ~ /take|drop/ ? thread() : kind == "thread" ? "T20" pick(2) "@200" : goroutine()
                line = 1000 + i * 10 + pick(100) " " kind " " track " name=heap" pick(3) " value=" pick(4)
                if (pick(8)) line = line " on=" thread()
                if (pick(2)) line = line " stack=a,b" pick(9)
                if (pick(2) && kind != "note") line = line " by=" goroutine()
                if (pick(2)) line = line " flag=lost"
                if (kind ~ /begin|end/) line = line " range=" choice("gc pause task assist region")
                if (kind == "thread") line = line " state=" choice("running sleeping preempted woken exited")
                print line " link=" choice("exact certain guessed")
            }
        }'
}

# many_calls COUNT: calls of varied names and lengths, on two threads in turn.
many_calls() {
    awk -v count="$1" 'BEGIN {
        for (i = 0; i < count; i++) {
            thread = 100 + int(i / 1000) % 2
            print time[thread] += 1 + int(rand() * 30), "enter T" thread, "name=f" int(rand() * 50)
            print time[thread] += 1 + int(rand() * 90), "leave T" thread
        }
    }'
}

problems="select name, value from stats where severity in ('error', 'data_loss') and value > 0"
slices="from slice s join thread_track k on s.track_id = k.id join thread t using (utid)"

test_go_trace_has_the_story() {
    story | export_script -r 'main.a*' out.trace
    local version
    for version in early recent; do
        go_trace_parse $version out.trace >events
        expect_match events 'G=1 .*GoID=2 NotExist->Runnable'
        expect_match events 'Time=1400 .*GoID=1 Running->Waiting Reason="chan receive"|Time=1400 .*Reason="chan receive" GoID=1 Running->Waiting'
        expect_match events 'M=101 P=1 G=2 .*Time=2100 .*GoID=1 Waiting->Runnable'
        expect_match events 'GoID=2 Syscall->Runnable'
        expect_match events 'Reason="select"'
        expect_match events 'Reason="gap in the recording"'
        expect_match events 'RangeBegin .*stop-the-world \(GC sweep termination\)'
        expect_match events 'RangeEnd .*GC concurrent mark phase'
        expect_match events 'RangeEnd .*GC mark assist'
        expect_match events 'TaskBegin .*Type="request"'
        expect_match events 'RegionBegin .*Type="main.ask"'
        expect_match events 'runtime.chanrecv1 @'
        expect_match events 'backtrail.caveat.*made from a script'
        expect_match events 'G=9 .*backtrail.identity.*guessed'
        expect_match events 'G=1 .*backtrail.link.*guessed'
        expect_match events 'backtrail.gap.*overflow'
        expect_match events 'Value=.*4096'
    done
}

test_go_trace_is_valid_for_any_history() {
    local seed version
    for seed in 1 2 3 4; do
        random_history $seed 4000 | export_script -r '*' -g $((seed * seed * seed * 40)) out.trace
        for version in early recent; do
            go_trace_parse $version out.trace >events
        done
        [ "$(grep -c ' Sync ' events)" -gt 3 ] || fail "too few generations"
    done
}

test_go_trace_declares_a_late_goroutine_in_the_first_generation() {
    { story && echo '4000 start G77 on=T101'; } | export_script -g 10 out.trace
    go_trace_parse early out.trace >events
    expect_match events 'GoID=77 Undetermined->Waiting'
    expect_match events 'Time=400. .*GoID=77 Runnable->Running'
}

test_go_trace_keeps_colliding_goroutines_apart() {
    printf '%s\n' '10 start G1@100 on=T100@100' '10 start G1@200 on=T200@200' >script
    expect_exit 0 export_script out.trace <script
    expect_match stderr 'renumbered'
    go_trace_parse recent out.trace >events
    expect_match events 'M=100 .*GoID=1 Runnable->Running'
    expect_match events 'M=200 .*G=2 .*backtrail.track.*G1 of process 200'
}

test_go_trace_of_nothing_is_valid() {
    export_script out.trace </dev/null
    go_trace_parse early out.trace >events
    expect_match events 'made from a script'
}

test_viewers_show_the_story() {
    story | export_script out.json out.json.gz out.pftrace
    local file
    for file in out.json.gz out.pftrace; do
        perfetto_sql $file "$problems" "select 'end'" \
            "select t.name, s.name, s.depth, s.ts, s.dur $slices order by 1, 4, 3, 2" \
            "select a.name, b.name, extract_arg(b.arg_set_id, 'args.link'),
                    extract_arg(b.arg_set_id, 'debug.link')
             from flow join slice a on a.id = slice_out join slice b on b.id = slice_in order by 1" \
            "select value from counter" | tr '\t' '|' | sed 's/|NULL//g' >"$file.rows"
    done
    diff out.json.gz.rows out.pftrace.rows
    mv out.pftrace.rows rows
    expect_equal "$(head -n 1 rows)" end "Perfetto's errors"
    local row
    for row in 'G1 main.main [exact]|main.ask|1|1300|1100' 'G1 main.main [exact]|[gap: overflow]|1|2500|200' \
        'G1 state main.main [exact]|waiting: chan receive|0|1400|700' 'G1 regions|decode|0|1250|100' \
        'G2 state main.worker [certain]|system call|0|1600|200' 'G2 assists|GC assist|0|1960|30' \
        'G2 main.worker [certain]|panic|1|2150|0' 'G9 state main.idle [guessed]|waiting: select|0|1000|2000' \
        'server|G2 main.worker [certain]|0|1820|200' 'server|runtime.sigtramp|0|2020|30' \
        'server|G2 main.worker [certain]|0|2050|150' 'server 100 state|sleeping|0|1460|790' \
        'server 101 system calls|read|0|1610|180' 'runtime GC|GC|0|1900|100' \
        'runtime pauses|stop the world: GC sweep termination|0|1910|40' \
        'runtime tasks|request|0|1100|1350' 'runtime tasks|query|0|1150|1310' \
        'caveats|made from a script|0|0|3000' 'go G2|runnable' 'wake G1|runnable|certain' \
        'wake server 100|woken' 4096; do
        grep -qFx -- "$row" rows || fail "no row '$row' in $(cat rows)"
    done
    expect_json out.json '.otherData.caveats == ["made from a script"]'
}

test_viewers_fold_what_is_too_deep() {
    { seq 300 | sed 's/$/ enter T100 name=f/' && seq 301 600 | sed 's/$/ leave T100/'; } >script
    expect_exit 0 export_script out.pftrace <script
    expect_match stderr '50 calls are more than 250 deep'
    expect_equal "$(perfetto_sql out.pftrace "select name, dur from slice where depth >= 250")" \
        $'[deeper calls folded]\t99'
}

test_bytes_are_the_same_for_any_number_of_threads() {
    many_calls 60000 >script
    export_script -j 1 1.json 1.json.gz 1.pftrace <script
    export_script -j 5 5.json 5.json.gz 5.pftrace <script
    cmp 1.json 5.json
    cmp 1.json.gz 5.json.gz
    cmp 1.pftrace 5.pftrace
    gzip -dc 5.json.gz | cmp - 1.json
    # The last four bytes give the size of the last member, and browsers read only the first.
    expect_equal "$(tail -c 4 5.json.gz | od -An -tu4 | tr -d ' ')" "$(stat -c %s 1.json)"
    [ "$(stat -c %s 5.pftrace)" -le 600000 ] || fail "more than 10 bytes a slice"
    expect_equal "$(perfetto_sql 5.pftrace "$problems" "select count(*), sum(dur) from slice where name like 'f%'")" \
        "$(awk '$2 == "enter" { n++; sum -= $1 } $2 == "leave" { sum += $1 } END { print n "\t" sum }' script)"
}

test_any_name_stays_harmless() {
    need jq
    local name='a%22b%5c%0a%1b[2J%ff;%e2%80%aec' long
    long=$(printf '%%c3%%a9%.0s' {1..9000})
    printf '%s\n' "1 start G1 on=T100 title=$name" "1 thread T100 state=running title=$name" \
        "2 enter G1 name=$name" "3 enter G1 name=$long" "5 leave G1" "7 leave G1" \
        "8 block G1 name=$long stack=$name,$long" |
        export_script -r '*' out.json out.folded out.trace out.pftrace out.pprof
    local shown='a"b\\x0a\x1b[2J\xff;\xe2\x80\xaec'
    expect_equal "$(jq -r '[.traceEvents[] | select(.ph == "B" and .ts == 0.002)][0].name' out.json)" "$shown"
    grep -qFx -- "${shown/;/\\x3b} 3" out.folded || fail "$(head -c 300 out.folded)"
    iconv -f UTF-8 -t UTF-8 out.json out.folded >text
    expect_no_match text $'\033'
    go_trace_parse early out.trace >events
    "$GO" tool pprof -raw out.pprof >profile
    expect_no_match profile $'\033'
    expect_equal "$(perfetto_sql out.pftrace "$problems" "select name from slice where ts = 2")" "$shown"
}

test_profiles_keep_waiting_apart_from_running() {
    story | export_script out.pprof out.folded
    # main.ask waits from 1400 to 2300.
    expect_match out.folded '^main.main;main.ask 200$'
    expect_match out.folded '^main.main;\[gap: overflow\] 200$'
    expect_match out.folded '^\[backtrail: made from a script\] 0$'
    need_go recent
    "$GO" tool pprof -raw out.pprof >profile
    expect_match profile '^ +1 +20 +200 +900: '
    expect_match profile 'goroutine:\[2\] identity:\[certain\]'
    expect_match profile '^Comment: made from a script'
}

run_tests
