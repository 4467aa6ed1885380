"""words.py SECONDS: encodes, matches, sorts and compresses."""
import json
import re
import sys
import time
import zlib

while time.process_time() < float(sys.argv[1]):
    text = json.dumps([{"id": i, "word": f"{i * 7919:x}"} for i in range(2000)])
    words = sorted(re.findall(r'"(\w+)"', text), key=lambda word: word[::-1])
    json.loads(zlib.decompress(zlib.compress(text.encode())))
