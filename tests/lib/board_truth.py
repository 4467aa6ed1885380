"""Commands for GDB that check a replay against the truth of an emulated board, in truth.txt.

check-steps N      steps back N instructions, and checks GDB's own backtrace at each
check-stacks N     checks backtrail's stack and task at N events, spread over the run
"""

import re

import gdb


def read_truth():
    """Gives, for each count at which something happened: the task, the PC, and the callers."""
    states, stacks, task, next_task, stack = {}, {}, None, None, []
    with open("truth.txt", encoding="ascii") as truth:
        for line in truth:
            count, kind, source, target, detail = line.split()
            source, target = int(source, 16), int(target, 16)
            if kind == "task":
                next_task = target
                continue
            if kind == "call":
                stack.append((source + int(detail), False))
            elif kind == "enter":
                stack.append((source, True))
            elif kind == "jump" and stack and stack[-1] == (target, False):
                stack.pop()
            elif kind in ("resume", "chain"):
                while not stack[-1][1]:
                    stack.pop()
                if kind == "resume":
                    stack.pop()
                if kind == "resume" and task != next_task and not any(each[1] for each in stack):
                    stacks[task], task = stack, next_task
                    stack = stacks.get(task, [])
            states[int(count)] = (task, target, [address for address, _ in stack])
    return states


def monitor(command):
    return gdb.execute(f"monitor {command}", to_string=True)


def backtrace():
    addresses, frame = [], gdb.newest_frame()
    while frame:
        if frame.type() == gdb.NORMAL_FRAME and frame.pc():
            addresses.insert(0, frame.pc())
        frame = frame.older()
    return addresses


class CheckSteps(gdb.Command):
    def invoke(self, argument, from_tty):
        states, wrong, interrupted = read_truth(), 0, 0
        for _ in range(int(argument)):
            gdb.execute("reverse-stepi", to_string=True)
            now = int(re.search(r"\((\d+) ", monitor("time"))[1])
            last = next(count for count in range(now, -1, -1) if count in states)
            _, pc, callers = states[last]
            found = backtrace()
            interrupted += "signal handler" in gdb.execute("bt", to_string=True)
            if found[:-1] != callers or (last == now and found[-1] != pc):
                wrong += 1
                print(f"at {now}: {list(map(hex, found))}, not {list(map(hex, callers))}")
        print(f"{wrong} wrong, {interrupted} in interrupts")


class CheckStacks(gdb.Command):
    def invoke(self, argument, from_tty):
        states = read_truth()
        # An MTB shows nothing before the first branch.
        length = int(re.search(r"of ([\d,]+)", monitor("time"))[1].replace(",", ""))
        unseen = max(states) - length
        counts = [count for count in sorted(states)[:-1] if count >= unseen]
        counts = counts[:: max(len(counts) // int(argument), 1)]
        wrong, wrong_tasks, guessed, owners = 0, 0, 0, {}
        for count in counts:
            task, pc, callers = states[count]
            name = re.search(r", on (.*)", monitor(f"goto {count - unseen}"))[1]
            found = [int(each, 16) for each in re.findall(r"  (0x\w+)", monitor("stack"))][::-1]
            if "guessed" in name:
                guessed += 1
            elif task:
                wrong_tasks += owners.setdefault(name, task) != task
            if found != callers + [pc]:
                wrong += 1
                print(f"at {count}, {name}: {list(map(hex, found))}, not {list(map(hex, callers))}")
        print(f"{len(counts)} stacks: {wrong} wrong, {wrong_tasks} on a wrong task, {guessed} guessed")


CheckSteps("check-steps", gdb.COMMAND_USER)
CheckStacks("check-stacks", gdb.COMMAND_USER)
