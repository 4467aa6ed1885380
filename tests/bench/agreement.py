#!/usr/bin/python3
"""usage: agreement.py PERF_DATA FOLDED

Prints three counts of the samples that `perf script` shows: those with the same stack in FOLDED;
those where perf gave up before a thread's first frame, and FOLDED has the same frames with more
outside them; and all. The commonest stacks that differ go to standard error. The recording must be
of one timer, so that its samples all weigh the same.

Two names agree if binutils or kallsyms gives them one address. Where perf has no name, the file
stands for the function. perf names a return address that frame pointers gave, and not its call, so
the function that ends there agrees too.
"""
import collections
import functools
import os
import re
import subprocess
import sys
import tempfile

FRAME = re.compile(r"\s*([0-9a-f]+) (.*?)(?:\+0x([0-9a-f]+))? \((.*)\)$")
FIRST_FRAMES = {"_start", "clone", "clone3", "__clone3", "thread_start"}


def output_of(*command, text=None):
    return subprocess.run(command, input=text, capture_output=True, text=True, errors="replace").stdout


def vdso_symbol_lines():
    with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb") as memory:
        start, end = (int(edge, 16) for edge in re.search(r"(\w+)-(\w+) .*\[vdso\]", maps.read()).groups())
        memory.seek(start)
        with tempfile.NamedTemporaryFile(buffering=0) as copy:
            copy.write(memory.read(end - start))
            return symbol_lines(copy.name)


def symbol_lines(path):
    if path == "[vdso]":
        return vdso_symbol_lines()
    if path == "[kernel.kallsyms]":
        with open("/proc/kallsyms") as kallsyms:
            return kallsyms.readlines()
    files = [path]
    for build_id in re.findall(r"Build ID: (\w+)", output_of("readelf", "-n", path)):
        files.append(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    return (output_of("nm", "-Sp", *files) + output_of("nm", "-SpD", path)).splitlines()


@functools.cache
def symbols_of(path):
    """The start, size and name of each function."""
    lines = (re.match(r"(\w+) (?:(\w{2,}) )?[tTwWi] ([^@\s]+)", line) for line in symbol_lines(path))
    return [(int(line[1], 16), int(line[2] or "0", 16), line[3]) for line in lines if line]


@functools.cache
def aliases_in(path):
    """From each name in a file to all those at its address."""
    at = collections.defaultdict(set)
    for start, _, name in symbols_of(path):
        at[start].add(name)
    aliases = collections.defaultdict(set)
    for names in at.values():
        for name in names:
            aliases[name] |= names
    return aliases


@functools.cache
def segments_of(path):
    return [[int(field, 16) for field in fields]
            for fields in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", output_of("readelf", "-lW", path))]


@functools.cache
def ends_in(path):
    """From an address in a file to the functions that end there."""
    ends, starts = collections.defaultdict(set), collections.defaultdict(set)
    for start, size, name in symbols_of(path):
        (ends[start + size] if size else starts[start]).add(name)
    order = sorted({start for start, _, _ in symbols_of(path)})
    for start, following in zip(order, order[1:]):
        ends[following] |= starts[start]
    return ends


def linked_names(symbol, path, edge):
    if edge is None or not path.startswith("/"):
        return own_names(symbol, path)
    ending = [ends_in(path)[edge - offset + address]
              for offset, address, size in segments_of(path) if offset <= edge <= offset + size]
    return own_names(symbol, path).union(*ending)


def own_names(symbol, path):
    """The names that a frame of perf's may have, before demangling."""
    if symbol == "[unknown]":
        base = "anon" if re.fullmatch(r"/tmp/perf-\d+\.map", path) else os.path.basename(path)
        return {base if base.startswith("[") else f"[{base}]"}
    if symbol.endswith("@plt"):
        return {symbol}
    name = re.sub(r"\.cold(\.\d+)?$", "", symbol.split("@")[0])
    return {symbol, name} | aliases_in(path).get(name, set())


def read_frame(line):
    """Its name and file, and its offset in the file if that may be the end of another function."""
    place, symbol, offset, path = FRAME.match(line).groups()
    return symbol, path, int(place, 16) if offset in (None, "0") and os.path.isfile(path) else None


def read_perf(data):
    """Returns a count of each stack, outermost frame first, and the period."""
    script = subprocess.run(
        ["perf", "--buildid-dir", os.environ["PERF_BUILDID_DIR"], "script", "-i", data, "--no-inline",
         "--no-demangle", "--max-stack=8192", "-F", "tid,period,ip,sym,symoff,dso"],
        stdout=subprocess.PIPE, text=True, errors="replace", check=True)
    stacks, periods = collections.Counter(), set()
    for sample in filter(str.strip, script.stdout.split("\n\n")):
        heading, *lines = sample.strip("\n").split("\n")
        periods.add(int(heading.split()[1]))
        frames = [read_frame(line) for line in reversed(lines)]
        while len(frames) > 1 and frames[0][1] == "[unknown]":
            del frames[0]
        stacks[tuple(frames)] += 1
    if len(periods) != 1:
        sys.exit(f"{data} has {len(periods)} periods")
    return stacks, periods.pop()


def read_folded(path, period):
    """Returns a tree of dictionaries by name. The key None holds a count of samples."""
    tree = {}
    with open(path, errors="replace") as folded:
        for line in folded:
            stack, weight = line.rsplit(" ", 1)
            node = tree
            for name in stack.split(";"):
                name = re.sub(r"^(\S+)\+0x[0-9a-f]+$", r"[\1]", name).replace("\\x3b", ";")
                node = node.setdefault(re.sub(r"^\[(\[.*\])\]$", r"\1", name), {})
            node[None] = node.get(None, 0) + int(weight) // period
    return tree


def readable_names(frames):
    linked = {frame: linked_names(*frame) for frame in frames}
    mangled = sorted({name for names in linked.values() for name in names if name.startswith("_Z")})
    readable = dict(zip(mangled, output_of("c++filt", "-p", "-i", text="\n".join(mangled)).splitlines()))
    return {frame: {readable.get(name, name) for name in names} for frame, names in linked.items()}


def take(tree, stack, names, wanted):
    """Removes up to `wanted` samples with this stack from the tree, and returns how many."""
    nodes = [tree]
    for frame in stack:
        nodes = [node[name] for node in nodes for name in names[frame] if name in node]
    taken = 0
    for node in nodes:
        share = min(wanted - taken, node.get(None, 0))
        node[None] = node.get(None, 0) - share
        taken += share
    return taken


def stacks_left(tree):
    pending = [((), tree)]
    while pending:
        stack, node = pending.pop()
        if node.get(None):
            yield stack, node[None]
        pending += [(stack + (name,), below) for name, below in node.items() if name is not None]


def take_longer(ours, stack, names, wanted):
    """Removes up to `wanted` samples whose inner frames are this stack, and returns how many."""
    taken = 0
    for longer, count in ours.items() if stack and stack[0][0] not in FIRST_FRAMES else ():
        if count and taken < wanted and len(longer) > len(stack) and all(
                name in names[frame] for name, frame in zip(reversed(longer), reversed(stack))):
            share = min(wanted - taken, count)
            ours[longer] -= share
            taken += share
    return taken


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    stacks, period = read_perf(sys.argv[1])
    tree = read_folded(sys.argv[2], period)
    names = readable_names({frame for stack in stacks for frame in stack})
    shared = {stack: take(tree, stack, names, stacks[stack]) for stack in stacks}
    theirs = stacks - collections.Counter(shared)
    same = stacks.total() - theirs.total()
    ours = collections.Counter(dict(stacks_left(tree)))
    for stack in sorted(theirs, key=len, reverse=True):
        theirs[stack] -= take_longer(ours, stack, names, theirs[stack])
    for stack, count in (+theirs).most_common(8):
        print("only perf:", count, ";".join(frame[0] for frame in stack), file=sys.stderr)
    for stack, count in (+ours).most_common(8):
        print("only backtrail:", count, ";".join(stack), file=sys.stderr)
    print(same, stacks.total() - theirs.total() - same, stacks.total())


main()
