#!/usr/bin/env python3
"""meanwhile.py INPUT FUNCTION: where was everyone halfway through that function's slowest call?"""
import sys
from ctypes import CDLL, Structure, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p, sizeof

ENTER, UNKNOWN = 0, 2**64 - 1
bt = CDLL("libbacktrail.so.0")
bt.bt_trace_new.restype = c_void_p
bt.bt_trace_error.restype = bt.bt_function_name.restype = c_char_p
trace = c_void_p(bt.bt_trace_new())


def struct(wide: str, narrow: str = "") -> Structure:
    """The start of a struct of backtrail.h: its size, then members of 64 bits, then of 32."""
    fields = [("size", c_size_t)] + [(name, c_uint64) for name in wide.split()]
    made = type("Struct", (Structure,), {"_fields_": fields + [(name, c_uint32) for name in narrow.split()]})
    return made(size=sizeof(made))


def check(status: int) -> bool:
    """Returns False at the end of a list."""
    if status < 0:
        sys.exit(bt.bt_trace_error(trace).decode(errors="replace"))
    return status == 0


path, name = (word.encode() for word in sys.argv[1:3])
function, cursor, depth = c_uint32(), c_void_p(), c_size_t()
check(bt.bt_trace_open(trace, path))
if not check(bt.bt_function_find(trace, name, byref(function))):
    sys.exit("no function has that name")

event = struct("time duration value name text", "kind track thread other function")
calls = []
check(bt.bt_timeline_open(trace, 0, byref(cursor)))
while check(bt.bt_timeline_next(cursor, byref(event))):
    if event.kind == ENTER and event.function == function.value and event.duration != UNKNOWN:
        calls.append((event.duration, event.time))
bt.bt_cursor_free(cursor)
if not calls:
    sys.exit("no call of it has a known duration")
duration, start = max(calls)
print(f"the slowest of {len(calls)} calls took {duration}")

totals, track = struct("start end instructions calls returns exceptions gaps", "tracks"), struct("name id")
frame = struct("time duration file line", "function")
frames = (type(frame) * 200)(frame)
check(bt.bt_trace_totals(trace, byref(totals)))
for number in range(1, totals.tracks + 1):
    check(bt.bt_track_get(trace, number, byref(track)))
    check(bt.bt_stack_at(trace, number, c_uint64(start + duration // 2), frames, c_size_t(200), byref(depth)))
    names = [bt.bt_function_name(trace, each.function) for each in frames[:depth.value]]
    if names:
        print(f"{track.id}:", b" > ".join(reversed(names)).decode(errors="replace"))
bt.bt_trace_free(trace)
