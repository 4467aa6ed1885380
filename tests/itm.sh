# shellcheck shell=bash
# ITM and DWT: real captures against Arm's and sigrok's decoders, and built ones.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/cortex_m.sh
. "$ROOT/tests/lib/cortex_m.sh"
# shellcheck source=tests/lib/board.sh
. "$ROOT/tests/lib/board.sh"

# say PORT TEXT
say() {
    local i
    for ((i = 0; i < ${#2}; i++)); do
        bytes $(($1 << 3 | 1))
        printf %s "${2:i:1}"
    done
}

after() { bytes 0xc0 "$1"; }
enter() { bytes 0x0e "$1" 0x10; }
leave() { bytes 0x0e "$1" 0x20; }
resume() { bytes 0x0e "$1" 0x30; }
watch() { bytes $((0x8f | $1 << 4)) && little_endian 4 "$2"; }

story() {
    bytes 0 0 0 0 0 0x80
    say 0 $'boot\r\n' && after 10
    enter 15 && after 10
    enter 24 && after 5
    watch 1 700 && after 1
    leave 24 && resume 15 && after 6
    leave 15 && resume 0 && after 3
    say 2 $'\e[2J<b>\n' && after 20
    bytes 0x0b && little_endian 4 42 && after 1
}

test_an_m7_capture_equals_arms_decode() {
    need_corpus
    local capture=$CORPUS/coresight/itm-m7
    backtrail dump --itm --json "$capture/swo.bin" >events.json
    jq -r '.events[] | select(.kind == "data") | "\(.time) \(.value // 0) \(.pc)"' events.json >ours
    tr -d '\r' <"$capture/expected.csv" | awk -F, '$3 == "dwt" { print $1, $5 ? $5 : 0, $6 }' | xargs printf '%d %d %d\n' >arms
    cmp ours arms
    expect_equal "$(wc -l <ours)" 528
    expect_json events.json '[.events[] | select(.kind == "damage") | .offset] == [0, 8195]'
}

test_an_swo_capture_equals_sigroks_decode() {
    need_corpus
    need sigrok-cli python3
    local capture=$CORPUS/coresight/swo-stm32f105/swo.bin
    python3 "$ROOT/tests/lib/uart.py" <"$capture" >samples
    sigrok-cli -i samples -I binary:numchannels=1:samplerate=4000000 \
        -P uart:rx=0:baudrate=1000000,arm_tpiu:stream=1,arm_itm -A arm_itm >sigrok
    backtrail dump --itm "$capture" >ours
    # sigrok drops a packet if other sources' frames part its bytes, as they do those of one sample.
    expect_equal "$(awk '$2 == "pc" && $3 != "0x080002f6" { print $3 }' ours | cksum)" "$(sed -n 's/.*: PC: //p' sigrok | cksum)" "PC samples"
    expect_equal "$(grep -c ' pc ' ours)" 393
    expect_equal "$(grep -c 'enter .IRQ 28' ours)" "$(grep -c 'Enter: IRQ 28' sigrok)"
    expect_equal "$(grep -c overflow ours)" "$(grep -c Overflow sigrok)"
    expect_equal "$(grep -c 'port 0: On$' ours) $(grep -c 'port 0: Off$' ours)" '5 5'
    backtrail dump --itm --core cortex-m3 "$capture" 2>/dev/null | cmp - ours
}

test_a_capture_is_a_whole_input() {
    story >swo.bin
    backtrail dump --itm swo.bin >out
    expect_match out '^ +10 software  port 0: boot$'
    expect_match out '^ +55 software  port 2: \\x1b\[2J<b>$'
    expect_match out '^ +26 data      watch 1: write 0x000002bc$'
    backtrail report --json --protocol itm swo.bin >report.json
    expect_equal "$(jq -c '[.interrupts[] | [.name, .count, .self, .nested, .max]]' report.json)" \
        '[["SysTick",1,8,7,15],["IRQ 8",1,7,0,7]]'
    backtrail report --json --protocol itm swo.bin --clock-hz 1000000 --time 12us, >report.json
    expect_json report.json '.clock == "ns" and (.functions[] | select(.name == "[SysTick]") | .total == 13000)'
    backtrail export --protocol itm swo.bin -o out.json 2>/dev/null
    expect_equal "$(jq -c '[.traceEvents[] | select(.ph == "C") | [.name, .args[]]]' out.json)" \
        '[["DWT watch 1",700],["ITM port 1",42]]'
    expect_json out.json 'any(.traceEvents[]; .name == "ITM port 0" and .args.text == "boot")'
    local format
    for format in pftrace pprof folded trace; do
        expect_exit 0 backtrail export --protocol itm swo.bin -o out.$format
    done
    expect_exit 1 backtrail replay --stdio --protocol itm swo.bin
    expect_match stderr 'holds no branch trace'
}

test_frames_are_found_at_any_alignment() {
    for _ in {1..8}; do story; done >swo.bin
    backtrail dump --itm swo.bin >wanted
    frames swo.bin 5 >framed.bin
    backtrail dump --itm framed.bin | cmp - wanted
    { bytes 1 0 0 0 0 && cat framed.bin; } >late.bin
    backtrail dump --itm late.bin | cmp - wanted
    expect_equal "$(backtrail report --json framed.bin --core cortex-m4 | jq -c '[.source, .exceptions]')" '["itm",16]'
}

test_a_loss_is_a_gap_and_hides_the_task() {
    {
        watch 0 0x20000100 && after 1
        watch 0 0x20000200 && after 10
        enter 20 && after 10
        bytes 0x70 && after 5
        resume 0 && after 50
        watch 0 0x20000100 && after 10
        say 0 x && after 7
    } >swo.bin
    backtrail report --json --protocol itm --task-watch 0 swo.bin >report.json
    expect_equal "$(jq -c '[.gaps.overflow, (.tasks[] | [.id, .running, .unseen])]' report.json)" '[1,[1,17,0],[2,10,67]]'
}

test_text_lies_beside_the_calls() {
    plain_firmware
    { sync_at main && taken && jump_to at_after_work && taken && taken && jump_to at_after_work; } >first.bin
    { taken && exception SysTick main SysTick_Handler && taken && jump_to at_tick_end && exception_return main; } >second.bin
    { bytes 0 0 0 0 0 0x80 && say 0 $'between\n'; } >itm.bin
    frames first.bin 0x10 itm.bin 1 second.bin 0x10 >etb.bin
    backtrail calls --json --last 9 etb.bin --core cortex-m7 --image firmware.elf >calls.json 2>/dev/null
    expect_equal "$(jq -c '[.calls[].name]' calls.json)" \
        '["main","work","work","ITM port 0: between","[SysTick]","SysTick_Handler","helper"]'
}

test_recording_an_swo_stream() {
    need python3
    story >swo.bin
    python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
server.accept()[0].sendall(open("swo.bin", "rb").read())
server.accept()' >port &
    wait_for_line port '^[0-9]'
    expect_exit 0 backtrail record --swo "127.0.0.1:$(cat port)" -o swo.pack
    expect_equal "$(backtrail dump --itm swo.pack)" "$(backtrail dump --itm swo.bin)"
    expect_exit 1 backtrail record --swo "127.0.0.1:$(cat port)" -o none.pack
    expect_match stderr 'sent no SWO data'
}

run_tests
