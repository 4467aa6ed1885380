// usage: bench.js JOB INPUT
// Starts the server on a recording that has its index, and prints what the job measured as JSON.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {readFileSync} from 'node:fs';
import {Viewer, backtrail} from './page.js';

const MOVES = 200;
const [job, input] = process.argv.slice(2);
const {duration, calls} = backtrail('report', input, '--limit', '1');

// A browser is usually open already, so its start is not counted.
const viewer = await Viewer.start();
const {page} = viewer;
const started = performance.now();
const server = spawn('backtrail', ['view', '--no-open', input], {stdio: ['ignore', 'pipe', 'ignore']});
const [url] = await once(server.stdout, 'data');
await viewer.visit(String(url).trim());
await page.waitForSelector('canvas[data-picture="quick"], canvas[data-picture="final"]');
const first = (performance.now() - started) / 1000;

let seed = 1;
const random = () => (seed = seed * 48271 % 2147483647) / 2147483647;

/** The seconds from a change of the address, or a scroll, until its picture has been drawn. */
const timeMove = (change) => page.evaluate((wanted) => new Promise((resolve) => {
  const canvas = document.querySelector('canvas');
  const start = performance.now();
  const observer = new MutationObserver(() => {
    if (canvas.dataset.picture === 'asking') return;
    observer.disconnect();
    resolve((performance.now() - start) / 1000);
  });
  observer.observe(canvas, {attributeFilter: ['data-picture']});
  if (wanted.scroll) {
    const scroller = document.getElementById('scroller');
    scroller.scrollTop = wanted.scroll * scroller.scrollHeight;
  } else {
    location.hash = location.hash.replace(/from=\d+&until=\d+/, `from=${wanted.from}&until=${wanted.until}`);
  }
}), change);

// Every scale is as likely, from a microsecond to the whole.
function randomWindow() {
  const width = Math.round(1000 * (duration / 1000) ** random());
  const from = Math.round((duration - width) * random());
  return {from, until: from + width};
}

const anonymousMemory = (pid) => Number(readFileSync(`/proc/${pid}/status`, 'utf8').match(/RssAnon:\s*(\d+)/)[1]) / 1024;
const session = await viewer.browser.newBrowserCDPSession();
const {processInfo} = await session.send('SystemInfo.getProcessInfo');
const renderers = processInfo.filter(({type}) => type === 'renderer').map(({id}) => id);
const peak = {server: 0, page: 0};
const times = [];
await viewer.place();
for (let i = 0; i < MOVES; i++) {
  times.push(await timeMove(job === 'scroll' ? {scroll: random()} : randomWindow()));
  // Now and then the user rests, and the server decodes as much as it will.
  if (i % 10 === 0) await viewer.settle();
  peak.server = Math.max(peak.server, anonymousMemory(server.pid));
  peak.page = Math.max(peak.page, ...renderers.map(anonymousMemory));
}
times.sort((a, b) => a - b);

/** The 95th percentile of the milliseconds between frames, while each scrolls by so many pixels. */
const frameTime = (pixels) => page.evaluate(async (step) => {
  const stamps = [];
  for (let i = 0; i <= 200; i++) {
    stamps.push(await new Promise(requestAnimationFrame));
    document.getElementById('scroller').scrollTop += step;
  }
  return stamps.slice(1).map((stamp, i) => stamp - stamps[i]).sort((a, b) => a - b)[189];
}, pixels);
const frames = job === 'scroll' && {still: await frameTime(0), scrolling: await frameTime(-40)};
console.log(JSON.stringify({calls, first, p50: times[MOVES / 2], p95: times[MOVES * 0.95 - 1], ...peak, ...frames}));
await viewer.close();
server.kill();
