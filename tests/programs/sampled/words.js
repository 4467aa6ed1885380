// words.js SECONDS: encodes, matches, sorts and compresses.
import zlib from 'node:zlib';

function round() {
    const rows = Array.from({length: 2000}, (_, i) => ({id: i, word: (i * 7919).toString(16)}));
    const text = JSON.stringify(rows);
    text.match(/"\w+"/g).sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
    return JSON.parse(zlib.inflateSync(zlib.deflateSync(text)));
}

while (process.cpuUsage().user < process.argv[2] * 1e6)
    round();
