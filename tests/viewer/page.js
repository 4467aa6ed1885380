// Drives the page of `backtrail view` in headless Chromium, as a user would.
import {execFileSync} from 'node:child_process';
import {chromium} from 'playwright-core';

// The layout of serve/viewer/page/rows.js.
export const GUTTER = 250;
const MARGIN = 12;
export const HEAD = 22;
export const LANE = 16;

/** What another command prints with --json. */
export const backtrail = (...words) => JSON.parse(execFileSync('backtrail', [...words, '--json'], {maxBuffer: 1 << 28, stdio: ['ignore', 'pipe', 'ignore']}));

export class Viewer {
  static async start(options = {}) {
    const viewer = new Viewer();
    viewer.browser = await chromium.launch({
      executablePath: execFileSync('which', ['chromium'], {encoding: 'utf8'}).trim(),
      args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
    });
    viewer.page = await viewer.browser.newPage({viewport: {width: 1366, height: 768}, ...options});
    viewer.page.setDefaultTimeout(60000);
    viewer.faults = [];
    viewer.page.on('pageerror', (error) => viewer.faults.push(error.stack));
    viewer.page.on('console', (message) => /Content Security Policy/.test(message.text()) && viewer.faults.push(message.text()));
    return viewer;
  }

  /** The page may ask nothing of any other site. */
  async visit(url) {
    const isOurs = (other) => /^(blob|data):/.test(other) || other.startsWith(new URL(url).origin);
    this.page.on('request', (request) => isOurs(request.url()) || this.faults.push(request.url()));
    await this.page.goto(url);
  }

  async close() {
    await this.browser.close();
    if (this.faults.length) throw new Error(this.faults.join('\n'));
  }

  /** Waits until the picture is whole, the panel is filled, and the address has caught up. */
  async settle() {
    await this.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
    await this.page.waitForSelector('#panel[aria-busy="false"]', {state: 'attached'});
    await this.page.waitForSelector('canvas[data-picture="final"]');
  }

  /** The numbers in the address. */
  async place() {
    await this.settle();
    await this.page.waitForSelector('html:not([data-unsaved])');
    const values = new URLSearchParams(new URL(this.page.url()).hash.slice(1));
    return Object.fromEntries([...values].map(([name, text]) => [name, /^\d+$/.test(text) ? Number(text) : text]));
  }

  text(selector) {
    return this.page.locator(selector).innerText();
  }

  texts(selector) {
    return this.page.locator(selector).allInnerTexts();
  }

  /** Where a time is on the screen. */
  async x(time) {
    const {from, until} = await this.place();
    const {width} = await this.page.locator('canvas').boundingBox();
    return GUTTER + (time - from) * (width - GUTTER - MARGIN) / (until - from);
  }

  label(name) {
    return this.page.locator('.label', {has: this.page.getByText(name)}).first();
  }

  /** Moves the pointer down a row, until the tooltip matches. */
  async pointAt(name, time, pattern) {
    const x = await this.x(time);
    const {y, height} = await this.label(name).boundingBox();
    const seen = [];
    for (let at = y + HEAD / 2; at < y + height; at += LANE) {
      await this.page.mouse.move(x, at);
      seen.push(await this.page.locator('#tooltip').textContent());
      if (pattern.test(seen.at(-1))) return {x, y: at, tooltip: seen.at(-1)};
    }
    throw new Error(`${name} has nothing like ${pattern} at ${time}: ${JSON.stringify(seen)}`);
  }

  async find(name) {
    await this.page.keyboard.press('/');
    await this.page.keyboard.press('Control+A');
    await this.page.keyboard.type(name);
    await this.page.keyboard.press('Enter');
    await this.page.waitForSelector('#matches', {state: 'hidden'});
    await this.settle();
  }

  async goToSlowest(name) {
    await this.find(name);
    await this.page.locator('.bar').last().click();
    await this.page.waitForSelector('#stack');
    await this.settle();
  }

  async drag(from, until) {
    const [left, right] = [await this.x(from), await this.x(until)];
    const y = (await this.page.locator('canvas').boundingBox()).y + 10;
    await this.page.mouse.move(left, y);
    await this.page.mouse.down();
    await this.page.mouse.move(right, y, {steps: 3});
    await this.page.mouse.up();
    await this.settle();
  }
}
