# shellcheck shell=bash
# Builds Cortex-M firmware, and ETMv4 trace of it packet by packet. Addresses are given as symbols.

# shellcheck source=tests/lib/bytes.sh
. "$ROOT/tests/lib/bytes.sh"

declare -A ADDRESS_OF

# firmware: assembles standard input to firmware.elf and firmware.bin. "function NAME" starts a
# function; labels that begin with "at_" are not functions. OpenCSD reads four bytes at a time, so a
# NOP follows the code.
firmware() {
    need arm-none-eabi-as arm-none-eabi-ld
    {
        printf '.syntax unified\n.cpu cortex-m7\n.thumb\n'
        awk '$1 == "function" {
                 if (name) print ".size " name ", . - " name
                 name = $2; print ".type " name ", %function\n" name ":"; next }
             { print }
             END { print ".size " name ", . - " name "\nnop" }'
    } | arm-none-eabi-as -o firmware.o
    arm-none-eabi-ld -Ttext=0x8000000 -e 0x8000000 -o firmware.elf firmware.o
    read_addresses
    arm-none-eabi-objcopy -O binary firmware.elf firmware.bin
}

# read_addresses: notes those of the symbols of firmware.elf, and removes its "at_" labels.
read_addresses() {
    local address name
    while read -r address _ name; do
        ADDRESS_OF[$name]=$((16#$address & ~1))
    done < <(arm-none-eabi-nm firmware.elf)
    ADDRESS_OF[tail_chain]=$((0xfffffffe))
    arm-none-eabi-objcopy -w -N 'at_*' firmware.elf
}

# plain_firmware: a main that calls work for ever, and some handlers.
plain_firmware() {
    firmware <<'EOF'
function main
        bl work
at_after_work:
        nop
        b main
function work
        nop
at_load:
        ldr r0, [r0]
        bx lr
function helper
        nop
        bx lr
function SysTick_Handler
        push {lr}
at_tick_call:
        bl helper
at_tick_end:
        pop {pc}
function UART_Handler
        nop
        bx lr
function PendSV_Handler
        nop
        bx lr
function HardFault_Handler
        nop
at_spin:
        b at_spin
EOF
}

# address SYMBOL [HEADER]
address() {
    local at=${ADDRESS_OF[$1]}
    bytes "${2:-0x9b}" $((at >> 1 & 127)) $((at >> 8 & 255)) $((at >> 16 & 255)) $((at >> 24))
}

trace_on() {
    bytes 4
    address "$1" 0x83
    bytes 0
}

sync_at() {
    bytes 0 0 0 0 0 0 0 0 0 0 0 0x80 1 1 0
    trace_on "$1"
}

taken() { bytes 0xf7; }
not_taken() { bytes 0xf6; }

# What a unit that speculates says of its last element.
commit() { bytes 0x2d 1; }
cancel() { bytes 0x2e 1; }
mispredict() { bytes 0x30; }

# jump_to SYMBOL: an indirect branch, such as a return.
jump_to() {
    taken
    address "$1"
}

# exception NAME RESUME [HANDLER]
exception() {
    local -A number=([HardFault]=3 [SVC]=11 [PendSV]=14 [SysTick]=15 [IRQ2]=18 [halt]=24)
    if [ "$1" = IRQ40 ]; then
        bytes 6 $((0x81 | 8 << 1)) $((0x228 >> 5))
    else
        bytes 6 $((number[$1] << 1 | 1))
    fi
    address "$2"
    [ -z "${3:-}" ] || address "$3"
}

# exception_return RESUME
exception_return() {
    taken
    bytes 7
    address "$1"
}

# tail_chain NAME HANDLER
tail_chain() {
    taken
    bytes 7
    exception "$1" tail_chain "$2"
}

# timestamp VALUE, below 2^21.
timestamp() {
    bytes 2 $(($1 & 127 | 128)) $(($1 >> 7 & 127 | 128)) $(($1 >> 14))
}

# snapshot: describes trace.bin and firmware.bin as a snapshot of a Cortex-M7.
snapshot() {
    printf '%s\n' '[snapshot]' version=1.0 '[device_list]' device0=core.ini device1=etm.ini \
        '[trace]' metadata=trace.ini >snapshot.ini
    printf '%s\n' '[device]' name=core class=core type=ARMv7-M '[regs]' \
        '[dump]' file=firmware.bin address=0x8000000 >core.ini
    printf '%s\n' '[device]' name=etm class=trace_source type=ETM4 '[regs]' \
        'TRCCONFIGR(0x004)=0x1' 'TRCTRACEIDR(id:0x10)=0x10' TRCIDR0=0x080006e1 TRCIDR1=0x4100f400 \
        TRCIDR2=0x4 TRCIDR8=0x0 >etm.ini
    printf '%s\n' '[trace_buffers]' buffers=buffer0 '[buffer0]' name=etb file=trace.bin \
        format=source_data '[source_buffers]' etm=etb '[core_trace_sources]' core=etm >trace.ini
}

# frames FILE ID [FILE ID]...: formats the files' bytes, one source after another.
frames() {
    while [ $# -gt 0 ]; do
        od -An -v -tu1 -w14 "$1" | sed "s/^/$2/"
        shift 2
    done | while read -r -a data; do
        local frame=($((data[0] << 1 | 1))) flags=0 count=${#data[@]} i
        for ((i = 1; i < 15; i++)); do
            if ((i >= count)); then # change to the null ID, at once or after the next byte
                frame[i]=$((i == count && i % 2 == 0))
            elif ((i % 2 == 0 && i + 1 == count && i < 14)); then
                frame[i]=1
                frame[++i]=${data[count - 1]}
                flags=$((flags | 1 << i / 2))
            else
                frame[i]=$((i % 2 ? data[i] : data[i] & 254))
                flags=$((flags | (i % 2 ? 0 : (data[i] & 1) << i / 2)))
            fi
        done
        bytes "${frame[@]}" $flags
    done
}

# The ETMv3 of a Cortex-M3 or M4, which has an atom for every instruction.
v3_sync_at() {
    local at=${ADDRESS_OF[$1]}
    bytes 0 0 0 0 0 0x80 8 0x21 $((at & 255 | 1)) $((at >> 8 & 255)) $((at >> 16 & 255)) $((at >> 24))
}

v3_run() { bytes $((0x80 | $1 << 2)); }
v3_exception_exit() { bytes 0x76; }

# v3_branch SYMBOL [EXCEPTION_NUMBER CANCELS]
v3_branch() {
    local at=${ADDRESS_OF[$1]}
    bytes $((at & 126 | 129)) $((at >> 7 & 127 | 128)) $((at >> 14 & 127 | 128)) \
        $((at >> 21 & 127 | 128)) $((at >> 28 | ($# > 1 ? 0x50 : 0x10)))
    [ $# = 1 ] || bytes $((0x80 | $3 << 5 | ($2 & 15) << 1)) $(($2 >> 4))
}
