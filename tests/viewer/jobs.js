// usage: jobs.js URL INPUT JOB...
// Each job starts from a fresh page, and checks what it shows against the other commands.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {HEAD, Viewer, backtrail} from './page.js';

const [url, input, ...chosen] = process.argv.slice(2);
const viewer = await Viewer.start();
const {page} = viewer;
const report = backtrail('report', input);
const ENTER = 'main.(*ledger).enter';

/** The page prints three digits. */
function assertShows(text, wanted) {
  const [, digits, unit] = text.match(/([\d.,]+) (ns|µs|ms|s|instructions)\b/);
  const shown = Number(digits.replaceAll(',', '')) * ({µs: 1e3, ms: 1e6, s: 1e9}[unit] ?? 1);
  assert.ok(Math.abs(shown - wanted) <= wanted / 100, `"${text}" is not ${wanted}`);
}

const nameOf = ({id, start}) => `G${id} ${start}`;
const pixelAt = (x, y) => page.locator('canvas').evaluate((canvas, [left, top]) =>
  [...canvas.getContext('2d').getImageData(left, top - canvas.getBoundingClientRect().y, 1, 1).data].join(), [x, y]);
const labelsInOrder = () => page.locator('.label').evaluateAll((labels) =>
  labels.sort((a, b) => a.offsetTop - b.offsetTop).map((label) => label.firstChild.textContent));

async function filterRows(text) {
  await page.fill('#row-filter', text);
  await page.locator('#scroller').focus();
  await viewer.settle();
}

/** Each function's part of the flame graph. */
async function flameTitles(name) {
  const titles = await page.locator('.flame').evaluateAll((flames) => flames.map(({title}) => title.split('\n')));
  return titles.filter(([first]) => first === name).map(([, weight]) => weight);
}

const jobs = {
  async rows() {
    assert.match(await viewer.text('#summary'), new RegExp(`${report.calls.toLocaleString('en-US')} calls`));
    assert.match(await viewer.text('#caveats'), /Emulated/);
    await filterRows('CLERK');
    const clerks = report.goroutines.filter(({start}) => start === 'main.clerk');
    assert.deepEqual((await labelsInOrder()).sort(), clerks.map(nameOf).sort());
    const ran = await page.locator('.label').evaluateAll((labels) => labels.sort((a, b) => a.offsetTop - b.offsetTop)
      .map((label) => label.firstChild.title.split('\n')[1]));
    const busy = ran.map((text) => parseFloat(text.slice(8)) * (text.endsWith('ms') ? 1000 : 1));
    assert.deepEqual(busy, [...busy].sort((a, b) => b - a));

    const last = viewer.label((await labelsInOrder()).at(-1));
    const name = await last.locator('.fold').innerText();
    await last.locator('.pin').click();
    await filterRows('nothing has this name');
    assert.deepEqual(await labelsInOrder(), [name]);
    const heights = [];
    for (let i = 0; i < 2; i++) {
      await last.locator('.fold').click();
      await viewer.settle();
      heights.push((await last.boundingBox()).height);
    }
    assert.ok(Math.min(...heights) === HEAD && Math.max(...heights) > HEAD, String(heights));
    await last.locator('.pin').click();
    await viewer.settle();
    assert.equal(await viewer.text('#detail-note'), 'No row matches the filter.');
  },

  async gestures() {
    const middle = Math.round(report.duration / 3);
    const x = await viewer.x(middle);
    let before = await viewer.place();
    const moved = async (action) => {
      await action();
      const now = await viewer.place();
      const change = {zoom: (before.until - before.from) / (now.until - now.from), pan: now.from - before.from};
      before = now;
      return change;
    };
    await page.mouse.move(x, 300);
    assert.ok((await moved(() => page.keyboard.press('w'))).zoom > 1.2);
    await page.keyboard.down('Control');
    assert.ok((await moved(() => page.mouse.wheel(0, -100))).zoom > 1.2);
    await page.keyboard.up('Control');
    assert.ok(Math.abs(await viewer.x(middle) - x) < 3, 'zooming keeps the time under the pointer');
    assert.ok((await moved(() => page.keyboard.press('d'))).pan > 0);
    assert.ok((await moved(() => page.keyboard.press('a'))).pan < 0);
    assert.ok((await moved(() => page.mouse.wheel(80, 0))).pan > 0);
    await page.keyboard.down('Shift');
    await page.mouse.down();
    assert.ok((await moved(() => page.mouse.move(x + 50, 300, {steps: 2}))).pan < 0);
    await page.mouse.up();
    await page.keyboard.up('Shift');
    assert.ok((await moved(() => page.keyboard.press('s'))).zoom < 0.8);
    await moved(() => page.keyboard.press('0'));
    assert.deepEqual([before.from, before.until], [0, report.duration]);
  },

  async slowestCall() {
    const spread = backtrail('report', input, '--function', ENTER);
    await viewer.find('ledger).ENT');
    assert.equal(await viewer.text('#panel-title'), ENTER);
    const [, calls, median, slowest] = (await viewer.text('#panel-facts')).match(/(\d+) calls; median (.*), p99 .*, slowest (.*)/);
    assert.equal(Number(calls), spread.calls);
    assertShows(median, spread.p50);
    assertShows(slowest, spread.max);
    assert.equal((await viewer.texts('.bar')).reduce((sum, text) => sum + Number(text), 0), spread.calls);

    await viewer.goToSlowest(ENTER);
    const {offset, duration, goroutine} = spread.slowest;
    assert.match((await viewer.place()).call, new RegExp(`^\\d+-${offset}-${duration}-`));
    assert.deepEqual(await viewer.texts('#stack .name'), [ENTER, 'main.clerk']);
    assert.match(await viewer.text('#source .here'), /^func \(books \*ledger\) enter/);
    await page.locator('#stack button').last().click();
    await page.locator('#source .here', {hasText: 'books.enter(next.id'}).waitFor();
    assertShows((await viewer.pointAt(`G${goroutine} `, offset + duration / 2, /ledger\).enter\n/)).tooltip, duration);

    const {segments} = backtrail('calls', input, '--around', ENTER, '--critical-path');
    const goroutines = new Set(segments.filter((each) => each.goroutine).map((each) => `G${each.goroutine}`));
    for (const line of await viewer.texts('#path .name')) assert.ok(line === 'All else' || !line.startsWith('G') || goroutines.has(line.split(' ')[0]), line);
    const times = (await viewer.texts('#path .faint')).map((text) => parseFloat(text) * {ns: 1, µs: 1e3, ms: 1e6, s: 1e9}[text.split(' ')[1]]);
    assertShows(`${times.reduce((sum, time) => sum + time)} ns`, duration);
    const longest = segments.filter((each) => each.goroutine).reduce((a, b) => (a.duration > b.duration ? a : b));
    const x = await viewer.x(longest.offset + longest.duration / 2);
    await page.locator('#path button').first().focus();
    const row = await viewer.label(`G${longest.goroutine} `).boundingBox();
    assert.equal(await pixelAt(x, row.y + HEAD - 2), '17,17,17,255', 'the path is drawn on the row that it waited for');
  },

  async waker() {
    const wait = report.longest_waits.find(({id}) => id === 1);
    await filterRows('runtime.main');
    const {x, y} = await viewer.pointAt('G1 ', wait.offset + wait.duration / 2, /^waiting/);
    await page.mouse.click(x, y);
    await viewer.settle();
    assertShows(await viewer.text('#panel-title'), wait.duration);
    assert.match(await viewer.text('#panel-facts'), new RegExp(`^woken by G${wait.waker.id} .*exact`));
    assert.deepEqual(await viewer.texts('#waker .name'), wait.waker.stack.map((frame) => frame.function));
    const labels = await labelsInOrder();
    assert.match(labels[labels.indexOf('G1 runtime.main') + 1], new RegExp(`^G${wait.waker.id} `));
    await page.getByText('Go to the waker').click();
    const {from, until} = await viewer.place();
    assert.ok(from < wait.offset + wait.duration && wait.offset + wait.duration < until && until - from < report.duration / 10);
  },

  async range() {
    const {offset, duration} = backtrail('report', input, '--function', 'main.(*ledger).audit').slowest;
    await viewer.drag(offset - duration / 20, offset + duration / 2);
    const [start, length] = (await viewer.place()).range.split('-').map(Number);
    const folded = execFileSync('backtrail', ['export', input, '--time', `${start}ns,${start + length}ns`, '--format', 'folded', '-o', '-'], {encoding: 'utf8'});
    const lines = folded.trim().split('\n').filter((line) => line.includes('main.clerk') && !/;\[(waiting|runnable)/.test(line));
    assertShows((await flameTitles('main.clerk'))[0], lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0));
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Save for Perfetto').click()]);
    await download.saveAs('saved.pftrace');
  },

  async history() {
    await viewer.goToSlowest(ENTER);
    const shown = async () => [await viewer.place(), await viewer.text('#panel'), await labelsInOrder()];
    const before = await shown();
    await page.reload();
    assert.deepEqual(await shown(), before);
    await page.keyboard.press('Escape');
    assert.equal((await viewer.place()).call, undefined);
    await page.goBack();
    assert.deepEqual(await shown(), before);
    await page.goBack();
    assert.equal((await viewer.place()).function, ENTER);
    await page.fill('#search', 'no such function');
    await page.getByText('No function that ran has').waitFor();
  },

  async themes() {
    // No row or tick reaches the corner of the axis.
    const top = (await page.locator('canvas').boundingBox()).y + 1;
    const light = await pixelAt(1, top);
    await page.getByText('Theme').click();
    await viewer.settle();
    assert.deepEqual([light, await pixelAt(1, top)], ['245,246,248,255', '29,33,40,255']);
  },

  async gaps() {
    assert.ok(report.gaps.overflow > 5);
    assert.match(await viewer.text('#summary'), new RegExp(`${Object.values(report.gaps).reduce((a, b) => a + b)} gaps`));
    assert.match(await viewer.text('#caveats'), /overflowed/);
    const painted = await page.locator('canvas').evaluate((canvas) => {
      const pixels = new Uint32Array(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer);
      return pixels.filter((pixel) => pixel === 0xff004ec4).length;
    });
    assert.ok(painted > HEAD, 'gaps are drawn');
  },

  async guesses() {
    const caveats = (await viewer.text('#caveats')).toLowerCase();
    for (const caveat of report.caveats) assert.ok(caveats.includes(caveat.toLowerCase()), caveat);
    await filterRows('[guessed]');
    const guessed = report.goroutines.filter(({identity}) => identity === 'guessed').map(({id}) => `G${id}`);
    assert.ok(guessed.length);
    for (const name of await labelsInOrder()) assert.ok(guessed.includes(name.split(' ')[0]), name);
  },

  async manyRows() {
    const seen = new Set();
    await page.mouse.move(600, 400);
    for (const pixels of [2000, 20000, 1000000]) {
      await page.mouse.wheel(0, pixels);
      await page.waitForFunction((top) => document.getElementById('scroller').scrollTop > top, seen.size * 10);
      await viewer.settle();
      const labels = await labelsInOrder();
      assert.ok(labels.length > 5 && labels.length < 40, `${labels.length} rows have elements`);
      labels.forEach((label) => seen.add(label));
    }
    assert.ok(seen.size > 60);
    const last = report.goroutines.reduce((a, b) => (a.id > b.id ? a : b));
    await filterRows(`G${last.id} `);
    assert.deepEqual((await labelsInOrder()).map((label) => label.split(' ')[0]), [`G${last.id}`]);
  },

  async fault() {
    const last = backtrail('calls', input, '--last', '1');
    assert.equal(await viewer.text('#caveats .focus'), `Fault: ${last.fault_cause}`);
    assert.deepEqual(await viewer.texts('#stack .name'), [last.fault, ...last.open_calls.map(({name}) => name).reverse()]);
    assert.match(await viewer.text('#source .here'), / \/ /);
    assert.equal((await viewer.place()).until, last.offset);
    for (const {start} of report.tasks) assert.ok(await viewer.label(start).count(), start);
    const interrupt = report.interrupts.find(({name}) => name === 'IRQ 9');
    await viewer.goToSlowest('[IRQ 9]');
    assertShows(await viewer.text('#panel-facts'), interrupt.max);
    await page.locator('#caveats .focus').click();
    await viewer.settle();
    assert.equal(await viewer.text('#panel-title'), last.fault);
  },

  async trigger() {
    assert.equal(await viewer.text('#caveats .focus'), 'Trigger: Calibration_Handler');
    const {from, until} = await viewer.place();
    assert.ok(from > 0 && until === report.duration);
  },

  async samples() {
    assert.match(await viewer.text('#caveats'), /Sampled/);
    await viewer.find('leaf');
    assert.match(await viewer.text('#panel-facts'), /not the durations of calls/);
    await viewer.drag(0, report.duration);
    const total = (name) => report.functions.find((each) => each.name === name).total;
    const share = parseFloat((await flameTitles('outer'))[0].split(', ')[1]);
    assert.ok(Math.abs(share - 100 * total('outer') / report.functions.reduce((sum, {self}) => sum + self, 0)) < 2, String(share));
    await viewer.goToSlowest('outer');
    const {from, until} = await viewer.place();
    const {x, y} = await viewer.pointAt('nested', (from + until) / 2, /^main\nSamples have it/);
    await page.mouse.click(x, y);
    await viewer.settle();
    assert.equal((await viewer.texts('#stack .name'))[0], 'main');
    assert.match(await viewer.text('#path'), /known time/);
  },

  async markup() {
    const name = '<img src=x onerror=alert(1)>&amp;';
    await viewer.goToSlowest('<img');
    assert.equal(await viewer.text('#panel-title'), name);
    assert.match(await viewer.text('#source'), /<script>alert\(2\)<\/script>/);
    assert.match(await viewer.text('#summary'), /^<i>\.data/);
    assert.match((await labelsInOrder())[0], /^<b>program/);
    await viewer.drag((await viewer.place()).from + 1, (await viewer.place()).until - 1);
    assert.equal((await flameTitles(name)).length, 1);
    assert.equal(await page.locator('img, b, body script, #summary i').count(), 0);
  },

  async stoppedServer() {
    process.kill(Number(process.env.SERVER));
    await page.getByRole('alert').getByText('The server has stopped').waitFor();
  },
};

try {
  for (const name of chosen) {
    await viewer.visit(url);
    await viewer.settle();
    await jobs[name]();
  }
} finally {
  await viewer.close();
}
