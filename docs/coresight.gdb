# Traces an Arm core into an on-chip buffer, and saves it for backtrail. See bare-metal.md.
# It has met a model of a chip behind OpenOCD, and no board.
#
# Set these before or after sourcing it:
#   $etm      the address of the trace unit (default: a Cortex-M's)
#   $sink     the address of the ETB, ETF or ETR
#   $funnel   the address of a funnel between them, or 0
#   $etr_buffer, $etr_size   for an ETR: RAM that the firmware does not use
#   $timestamps   1 to ask for them; the chip's timestamp generator must be running

with language c -- init-if-undefined $etm = 0xe0041000
with language c -- init-if-undefined $sink = 0
with language c -- init-if-undefined $funnel = 0
with language c -- init-if-undefined $etr_buffer = 0
with language c -- init-if-undefined $etr_size = 0
with language c -- init-if-undefined $timestamps = 0

# Reads the register at an address and an offset into $value.
define coresight-get
  set $value = *(unsigned int *)($arg0 + $arg1)
end

define coresight-put
  set *(unsigned int *)($arg0 + $arg1) = $arg2
end

# Waits until some bits of a register are set.
define coresight-wait
  set $tries = 100
  coresight-get $arg0 $arg1
  while ($value & $arg2) != $arg2 && --$tries
    coresight-get $arg0 $arg1
  end
  if !$tries
    printf "warning: the register at %#x is stuck at %#x: is that part powered?\n", $arg0 + $arg1, $value
  end
end

define coresight-identify
  coresight-get $etm 0x1e4
  set $is_etm4 = ($value >> 8 & 15) >= 4
  coresight-get $sink 0xfe0
  set $is_etb = ($value & 0xff) == 0x07
end

define coresight-start-sink
  coresight-put $sink 0xfb0 0xc5acce55
  coresight-put $sink 0x020 0
  if $is_etb
    coresight-put $sink 0x018 0
  else
    coresight-wait $sink 0x00c 4
    # A circular buffer.
    coresight-put $sink 0x028 0
  end
  if $etr_size
    coresight-put $sink 0x004 $etr_size/4
    coresight-put $sink 0x110 0x302
    coresight-put $sink 0x118 $etr_buffer
    coresight-put $sink 0x11c 0
    coresight-put $sink 0x018 $etr_buffer
  end
  # Frames on.
  coresight-put $sink 0x304 1
  coresight-put $sink 0x020 1
end

define coresight-start-etm4
  coresight-put $etm 0x300 0
  coresight-put $etm 0x310 8
  coresight-put $etm 0x004 0
  coresight-wait $etm 0x00c 1
  coresight-put $etm 0x010 1|$timestamps<<11
  coresight-put $etm 0x020 0
  coresight-put $etm 0x024 0
  coresight-put $etm 0x02c 0
  coresight-put $etm 0x030 0
  # A sync every 1024 bytes, trace ID 0x10, and no filter.
  coresight-put $etm 0x034 10
  coresight-put $etm 0x040 0x10
  coresight-put $etm 0x080 0x201
  coresight-put $etm 0x084 0
  coresight-put $etm 0x088 0
  coresight-put $etm 0x004 1
end

define coresight-start-etm3
  coresight-put $etm 0x300 0
  # Power up, in programming mode.
  coresight-put $etm 0x000 0x400
  coresight-wait $etm 0x010 2
  # No trigger, no filter, and trace ID 0x10.
  coresight-put $etm 0x008 0x406f
  coresight-put $etm 0x020 0x6f
  coresight-put $etm 0x024 0x01000000
  coresight-put $etm 0x200 0x10
  coresight-put $etm 0x000 0x800|$timestamps<<28
end

define coresight-arm
  if !$sink
    echo Set $sink to the address of the trace buffer's registers first.\n
  else
    if $etm == 0xe0041000
      # DEMCR: power the trace unit, and halt on every fault.
      coresight-get 0xe000e000 0xdfc
      coresight-put 0xe000e000 0xdfc $value|0x010007f0
    end
    coresight-identify
    coresight-start-sink
    if $funnel
      coresight-put $funnel 0xfb0 0xc5acce55
      coresight-put $funnel 0x000 0x3ff
    end
    coresight-put $etm 0xfb0 0xc5acce55
    if $is_etm4
      coresight-start-etm4
    else
      coresight-start-etm3
    end
  end
end

# The expressions here are C, whatever the firmware is written in.
define trace-arm
  with language c -- coresight-arm
end
document trace-arm
Starts tracing. A Cortex-M will halt on any fault; on other cores, break on the fault handlers.
end

define coresight-save-register
  coresight-get $etm $arg1
  eval "shell echo $arg0=0x%x >>etm.ini", $value
end

define coresight-stop-etm
  shell echo ";saved by trace-save" >etm.ini
  if $is_etm4
    coresight-put $etm 0x004 0
    coresight-wait $etm 0x00c 1
    coresight-save-register TRCCONFIGR 0x010
    coresight-save-register TRCTRACEIDR 0x040
    coresight-save-register TRCIDR8 0x180
    coresight-save-register TRCIDR0 0x1e0
    coresight-save-register TRCIDR1 0x1e4
    coresight-save-register TRCIDR2 0x1e8
  else
    coresight-save-register ETMCR 0x000
    coresight-put $etm 0x000 $value|0x400
    coresight-wait $etm 0x010 2
    coresight-save-register ETMIDR 0x1e4
    coresight-save-register ETMCCER 0x1e8
    coresight-save-register ETMTRACEIDR 0x200
  end
end

# Reads so many words through the sink's data register. A TMC marks its end with all ones.
define coresight-save-words
  set $left = $arg0 > 0x100000 ? 0 : (int)$arg0
  while $left-- > 0
    coresight-get $sink 0x010
    if !$is_etb && $value == 0xffffffff
      loop_break
    end
    append binary value trace.bin $value
    set $saved = $saved + 4
  end
end

define coresight-save
  coresight-identify
  coresight-stop-etm
  # Flush, then stop.
  coresight-put $sink 0x304 0x1001
  coresight-put $sink 0x304 0x1041
  coresight-wait $sink 0x300 2
  coresight-get $sink 0x00c
  set $wrapped = $value & 1
  coresight-get $sink 0x004
  set $words = $value
  coresight-get $sink 0x018
  set $written = $value
  set $pointer = 0
  set $saved = 0
  shell : >trace.bin
  if $etr_size
    set $pointer = $wrapped ? $written - $etr_buffer : 0
    set $end = $wrapped ? $etr_buffer + $etr_size : $written
    if $end > $etr_buffer && $end <= $etr_buffer + $etr_size
      dump binary memory trace.bin $etr_buffer $end
      set $saved = $end - $etr_buffer
    end
  else
    if $is_etb
      set $pointer = $wrapped ? $written * 4 : 0
      set $words = $wrapped ? $words : $written
      coresight-put $sink 0x020 0
      coresight-put $sink 0x014 0
    end
    # A TMC gives its oldest word first.
    coresight-save-words $words
  end
  coresight-put $sink 0x020 0
  eval "shell echo %u >write-pointer.txt", (unsigned int)$pointer
  if $saved
    printf "backtrail export trace.bin --etm etm.ini --write-pointer %u --image FIRMWARE.elf -o crash.json\n", (unsigned int)$pointer
  else
    echo The trace buffer is empty. Check $sink, $funnel and the chip's trace clock.\n
  end
end

define trace-save
  with language c -- coresight-save
end
document trace-save
Stops tracing, and writes trace.bin, etm.ini and write-pointer.txt. The core must be halted.
end
