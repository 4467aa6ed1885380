"""A Cortex-M7 behind a JTAG debug port, for OpenOCD's remote_bitbang adapter.

usage: chip_model.py FLASH TRACE SINK [OPTION...]

It prints its port. SINK is etf, etb, etr or mtb. It runs no code: when the core is resumed, the
bytes of TRACE go to the sink, if every part on the way has been set up as its manual says. The core
then takes a HardFault, or with the option "healthy" stops at a breakpoint or runs on. With "gated",
nothing is traced until bit 20 of 0x5c001004 is set. Resets and resumes are logged in chip.log.
"""

import socket
import struct
import sys

ROM, ETM, FUNNEL, SINK, GATE = 0xE00FF000, 0xE0041000, 0xE0044000, 0xE0045000, 0x5C001004
DHCSR, DCRSR, DCRDR, DEMCR = 0xE000EDF0, 0xE000EDF4, 0xE000EDF8, 0xE000EDFC
ICSR, AIRCR, CFSR, HFSR, DFSR = 0xE000ED04, 0xE000ED0C, 0xE000ED28, 0xE000ED2C, 0xE000ED30
FPB, RAM, RAM_SIZE, SINK_WORDS, KEY = 0xE0002000, 0x20000000, 0x10000, 512, 0xC5ACCE55


class Chip:
    def __init__(self, flash, trace, kind, options):
        self.trace, self.kind, self.options = trace, kind, options
        self.words = {4 * i: word for i, (word,) in enumerate(struct.iter_unpack("<I", flash))}
        self.registers = [0] * 128
        self.registers[15], self.registers[16] = self.words[4] & ~1, 1 << 24
        self.halted = self.was_reset = False
        self.fifo, self.ring, self.unlocked = [], [0] * SINK_WORDS, set()
        self.words.update({0xE000ED00: 0x411FC271, FPB: 0x10000060})
        self.add_part(ROM, 1, 0)
        parts = {SINK: {"etf": 0x32, "mtb": 0x31}.get(kind, 0x21)}
        if kind != "mtb":
            parts.update({ETM: 0x13, FUNNEL: 0x12})
        for i, (base, device_type) in enumerate(parts.items()):
            self.words[ROM + 4 * i] = (base - ROM) & 0xFFFFF000 | 3
            self.add_part(base, 9, device_type)
        self.words.update({ETM + 0x1E0: 0x080006E1, ETM + 0x1E4: 0x4100F400, ETM + 0x1E8: 4})
        self.words[SINK + 0xFE0] = 0x07 if kind == "etb" else 0x61
        self.words[SINK + 0xFC8] = {"etr": 0x40, "etf": 0x80}.get(kind, 0)
        self.words.update({SINK + 0xC: RAM} if kind == "mtb" else {SINK + 4: SINK_WORDS})

    def add_part(self, base, component_class, device_type):
        self.words.update({base + 0xFF0: 0x0D, base + 0xFF4: component_class << 4})
        self.words[base + 0xFCC] = device_type

    def get(self, address):
        return self.words.get(address, 0)

    def read(self, address):
        if address == DHCSR:
            was_reset, self.was_reset = self.was_reset, False
            return self.get(DHCSR) & 15 | 1 << 16 | self.halted << 17 | was_reset << 25
        if address == ETM + 0xC:
            return 3 * (not self.get(ETM + 4))
        if address == SINK + 0xC and self.kind in ("etf", "etr"):
            return self.get(address) | 4 * (not self.get(SINK + 0x20) or self.get(SINK + 0x300) > 0)
        if address == SINK + 0x10 and self.kind == "etf":
            return self.fifo.pop(0) if self.fifo else 0xFFFFFFFF
        if address == SINK + 0x10 and self.kind == "etb":
            self.words[SINK + 0x14] = self.get(SINK + 0x14) + 1
            return self.ring[(self.get(SINK + 0x14) - 1) % SINK_WORDS]
        return self.get(address)

    def write(self, address, value):
        base = address & ~0xFFF
        if address - base == 0xFB0 and value == KEY:
            self.unlocked.add(base)
        elif base in (ETM, FUNNEL, SINK) and base not in self.unlocked and self.kind != "mtb":
            return
        elif address == DCRSR and value >> 16 & 1:
            self.registers[value & 127] = self.get(DCRDR)
        elif address == DCRSR:
            self.words[DCRDR] = self.registers[value & 127]
        elif address == DFSR:
            self.words[DFSR] = self.get(DFSR) & ~value
        elif address == FPB:
            self.words[FPB] = self.get(FPB) & ~1 | value & 1
        elif address == AIRCR:
            self.log("reset")
            self.words[ICSR], self.was_reset, self.halted = 0, True, bool(self.get(DEMCR) & 1)
            self.words[DFSR] = 8
        elif address == SINK and self.kind == "mtb":
            self.words[SINK] = value % RAM_SIZE
        elif address >= RAM:
            self.words[address] = value
        else:
            self.log("programmed")
        if address == SINK + 0x304 and value & 0x1040 == 0x1040:
            self.words[SINK + 0x300] = 2
        if address == DHCSR and value & 2 and not self.halted:
            self.stop(1)
        elif address == DHCSR and not value & 2 and self.halted:
            self.run()

    def log(self, event):
        with open("chip.log", "a", encoding="ascii") as log:
            print(event, file=log)

    def stop(self, reason):
        self.halted, self.words[DFSR] = True, self.get(DFSR) | reason

    def is_tracing(self):
        if "gated" in self.options and not self.get(GATE) >> 20 & 1:
            return False
        if self.kind == "mtb":
            return self.get(SINK + 4) >> 31
        unit = self.get(DEMCR) >> 24 & 1 and self.get(ETM + 4) and self.get(ETM + 0x80) == 0x201
        sink = self.get(SINK + 0x20) and self.get(SINK + 0x304) & 1
        return unit and sink and self.get(ETM + 0x40) == 0x10 and self.get(FUNNEL) & 1

    def fill_ring(self, start, size, words):
        for i, word in enumerate(words):
            self.words[start + 4 * i % size] = word
        return 4 * len(words) % size, 4 * len(words) >= size

    def deliver(self):
        words = [word for (word,) in struct.iter_unpack("<I", self.trace)]
        if self.kind == "mtb":
            position, size = self.get(SINK), 16 << (self.get(SINK + 4) & 31)
            offset, has_wrapped = self.fill_ring(RAM + position, size, words)
            self.words[SINK] = position + offset | 4 * has_wrapped
        elif self.kind == "etr":
            start = self.get(SINK + 0x118)
            offset, has_wrapped = self.fill_ring(start, 4 * self.get(SINK + 4), words)
            self.words[SINK + 0x18], self.words[SINK + 0xC] = start + offset, int(has_wrapped)
        else:
            for i, word in enumerate(words):
                self.ring[i % SINK_WORDS] = word
            self.fifo = words[-SINK_WORDS:]
            self.words[SINK + 0x18] = len(words) % SINK_WORDS
            self.words[SINK + 0xC] = int(len(words) >= SINK_WORDS)

    def run(self):
        self.halted = False
        self.log("resumed")
        if self.is_tracing():
            self.deliver()
        breakpoints = [self.get(FPB + 8 + 4 * i) for i in range(6)]
        if "healthy" not in self.options and self.get(DEMCR) >> 10 & 1:
            self.words.update({ICSR: 3, CFSR: 1 << 25, HFSR: 1 << 30})
            self.registers[15], self.registers[16] = self.get(12) & ~1, 1 << 24 | 3
            self.stop(8)
        elif any(breakpoints):
            self.registers[15] = max(breakpoints) & ~1
            self.stop(2)


class DebugPort:
    """ADIv5's JTAG-DP, with one AHB-AP."""

    def __init__(self, chip):
        self.chip = chip
        self.control = self.select = self.result = self.address = 0
        self.access = 2

    def transfer(self, is_read, value, address):
        size = 1 << min(self.access & 7, 2)
        word = address & ~3
        if is_read:
            return self.chip.read(word)
        mask = (1 << 8 * size) - 1 << 8 * (address & 3)
        self.chip.write(word, self.chip.get(word) & ~mask | value & mask)
        return 0

    def access_port(self, register, is_read, value):
        if self.select >> 24:
            return 0
        if register == 0xC:
            result = self.transfer(is_read, value, self.address)
            self.address += (self.access >> 4 & 1) << (self.access & 7)
            return result
        if 0x10 <= register <= 0x1C:
            return self.transfer(is_read, value, (self.address & ~15) + register - 0x10)
        if register == 0 and not is_read:
            self.access = value & ~0x20
        elif register == 4 and not is_read:
            self.address = value
        fixed = {0: self.access | 0x40, 4: self.address, 0xF8: ROM | 3, 0xFC: 0x24770011}
        return fixed.get(register, 0)

    def request(self, is_for_access_port, bits):
        is_read, register, value = bits & 1, (bits & 6) << 1, bits >> 3
        if is_for_access_port:
            self.result = self.access_port(self.select & 0xF0 | register, is_read, value)
        elif is_read:
            powered = self.control | (self.control & 0x50000000) << 1
            self.result = {4: powered, 8: self.select}.get(register, 0)
        elif register == 4:
            self.control = value & 0x50000001
        elif register == 8:
            self.select = value


# The next state of the TAP, by TMS.
STATES = {"reset": ("idle", "reset"), "idle": ("idle", "select-dr")}
for scan, onward in (("dr", "select-ir"), ("ir", "reset")):
    STATES[f"select-{scan}"] = (f"capture-{scan}", onward)
    STATES[f"capture-{scan}"] = STATES[f"shift-{scan}"] = (f"shift-{scan}", f"exit1-{scan}")
    STATES[f"exit1-{scan}"] = (f"pause-{scan}", f"update-{scan}")
    STATES[f"pause-{scan}"] = (f"pause-{scan}", f"exit2-{scan}")
    STATES[f"exit2-{scan}"] = (f"shift-{scan}", f"update-{scan}")
    STATES[f"update-{scan}"] = ("idle", "select-dr")
IDCODE, DPACC, APACC, ABORT = 0xE, 0xA, 0xB, 0x8


class Tap:
    def __init__(self, port):
        self.port, self.state, self.instruction = port, "reset", IDCODE
        self.bits, self.length = 0, 1

    def clock(self, tms, tdi):
        if self.state in ("shift-dr", "shift-ir"):
            self.bits = self.bits >> 1 | tdi << self.length - 1
        self.state = STATES[self.state][tms]
        if self.state == "reset":
            self.instruction = IDCODE
        elif self.state == "capture-ir":
            self.bits, self.length = 1, 4
        elif self.state == "update-ir":
            self.instruction = self.bits
        elif self.state == "capture-dr" and self.instruction in (DPACC, APACC, ABORT):
            self.bits, self.length = self.port.result << 3 | 2, 35
        elif self.state == "capture-dr":
            self.bits, self.length = (0x4BA00477, 32) if self.instruction == IDCODE else (0, 1)
        elif self.state == "update-dr" and self.instruction in (DPACC, APACC):
            self.port.request(self.instruction == APACC, self.bits)


def serve(tap):
    with socket.create_server(("127.0.0.1", 0)) as server:
        print(server.getsockname()[1], flush=True)
        connection, _ = server.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    was_high = False
    while commands := connection.recv(65536):
        replies = bytearray()
        for command in commands:
            if 48 <= command <= 55:
                if command & 4 and not was_high:
                    tap.clock(command >> 1 & 1, command & 1)
                was_high = command & 4
            elif command == 82:
                replies.append(48 + (tap.bits & 1))
        connection.sendall(replies)


with open(sys.argv[1], "rb") as flash_file, open(sys.argv[2], "rb") as trace_file:
    contents = flash_file.read()
    model = Chip(contents + bytes(-len(contents) % 4), trace_file.read(), sys.argv[3], sys.argv[4:])
serve(Tap(DebugPort(model)))
