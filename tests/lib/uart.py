"""Turns the bytes of standard input into a logic analyser's samples of a UART, four for each bit."""

import sys

for byte in sys.stdin.buffer.read():
    bits = [1, 0] + [byte >> i & 1 for i in range(8)] + [1]
    sys.stdout.buffer.write(bytes(bit for bit in bits for _ in range(4)))
sys.stdout.buffer.write(bytes([1] * 64))
