"""usage: aux_sample.py INPUT OUTPUT PATTERN

Rewrites an emulated Intel PT recording as `perf record --aux-sample` would have made it. A sample
holds the last 4 KiB of a ring. It can be taken where a packet is known to end: before a PSB, or at
the end of an AUXTRACE record. PATTERN has a digit for each such place of a ring, and is repeated:
1 for a sample, and 0 for none. As with perf, the samples do not say their CPU.
"""
import collections
import re
import struct
import sys

WINDOW = 4096
FIRST_ID = 9000
PSB = b"\x02\x82" * 8
SAMPLE, AUX, ID_INDEX, AUXTRACE, TIME_CONV = 9, 11, 69, 71, 79
EVENT_DESC_FEATURE, AUXTRACE_FEATURE = 12, 18
# IP, TID, TIME, ADDR and PERIOD; DATA_SRC, IDENTIFIER, REGS_INTR and AUX; CODE_PAGE_SIZE and WEIGHT_STRUCT.
FIELDS = 0x10f | 1 << 15 | 1 << 16 | 1 << 18 | 1 << 20 | 1 << 23 | 1 << 24


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def records(data):
    at = 0
    while at < len(data):
        kind, misc, size = struct.unpack_from("<IHH", data, at)
        body, at = data[at + 8:at + size], at + size
        extra = struct.unpack_from("<Q", body)[0] if kind == AUXTRACE else 0
        yield kind, misc, body, data[at:at + extra]
        at += extra


def branch_misses(size):
    attr = bytearray(size)
    struct.pack_into("<IIQQQQQ", attr, 0, 0, size, 5, 1000, FIELDS, 4, 1 << 18 | 1 << 5)
    struct.pack_into("<Q", attr, 96, 0b111)
    struct.pack_into("<I", attr, 112, WINDOW)
    return attr


def convert(data, pattern):
    """Returns the new records, and the IDs of the new event."""
    out, ids = bytearray(), []
    rings, turns = collections.defaultdict(bytearray), collections.Counter()
    for kind, misc, body, trace in records(data):
        if kind == TIME_CONV:
            shift, mult, zero = struct.unpack_from("<3Q", body)
        elif kind == AUX:
            body = body[:16] + struct.pack("<Q", 2) + body[24:]  # the ring is overwritten
        elif kind == ID_INDEX and not ids:
            places = list(struct.iter_unpack("<4q", body[8:]))
            ids = [FIRST_ID + index for _, index, _, _ in places]
            entries = b"".join(struct.pack("<4q", FIRST_ID + place[1], *place[1:]) for place in places)
            out += record(ID_INDEX, body[:8] + entries)
        if kind != AUXTRACE:
            out += record(kind, body, misc)
            continue
        _, offset, counter, index, tid = struct.unpack_from("<3Q2I", body)
        rings[index][offset:] = trace
        time = (zero + (counter * mult >> shift)) % 2**64
        fields = struct.pack("<2Q2I3Q", FIRST_ID + index, 0x1000, tid, tid, time, 0, 1000)
        fields += struct.pack("<8Q", 7, 7, 2, 7, 7, 7, 4096, WINDOW)
        for end in [psb.start() for psb in re.finditer(PSB, trace)] + [len(trace)]:
            turns[index] += 1
            if pattern[turns[index] % len(pattern)] == "1":
                window = rings[index][max(0, offset + end - WINDOW):offset + end]
                out += record(SAMPLE, fields + window.rjust(WINDOW, b"\0"), 2)
    return out, ids


def main(source, target, pattern):
    with open(source, "rb") as file:
        old = file.read()
    entry_size, attrs_at, attrs_size, data_at, data_size = struct.unpack_from("<5Q", old, 16)
    data, ids = convert(old[data_at:data_at + data_size], pattern)
    # The old file stays in front, so that the offsets of its IDs and features still hold.
    new = bytearray(old) + bytes(-len(old) % 8)
    empty_index = struct.pack("<2Q", len(new), 8)
    new += bytes(8)
    attrs = old[attrs_at:attrs_at + attrs_size] + branch_misses(entry_size - 16)
    attrs += struct.pack("<2Q", len(new), 8 * len(ids))
    new += struct.pack(f"<{len(ids)}Q", *ids)
    struct.pack_into("<4Q", new, 24, len(new), len(attrs), len(new) + len(attrs), len(data))
    new += attrs + data
    features = int.from_bytes(old[72:104], "little")
    kept = features & ~(1 << EVENT_DESC_FEATURE)
    new[72:104] = kept.to_bytes(32, "little")
    for number, bit in enumerate(bit for bit in range(256) if features >> bit & 1):
        if bit == AUXTRACE_FEATURE:
            new += empty_index
        elif kept >> bit & 1:
            new += old[data_at + data_size + 16 * number:][:16]
    with open(target, "wb") as file:
        file.write(new)


main(*sys.argv[1:])
