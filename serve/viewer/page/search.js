// Finds a function by name, and shows the spread of its durations.
import {ask} from './api.js';
import {goToCall, setHeading} from './details.js';
import {go} from './place.js';
import {byId, counted, countText, durationText, element, entry, showError} from './text.js';

const input = /** @type {HTMLInputElement} */ (byId('search'));
const matches = byId('matches');
let search = new AbortController();
let latest = Promise.resolve();

/** @param {string} name */
function choose(name) {
  matches.hidden = true;
  byId('scroller').focus();
  go({selection: {kind: 'function', name}});
}

async function listMatches() {
  search.abort();
  search = new AbortController();
  const text = input.value.trim();
  matches.hidden = !text;
  if (!text) return;
  try {
    /** @type {{count: number, functions: {name: string, calls: number, total: number}[]}} */
    const {count, functions} = await ask('functions', {text}, search.signal);
    const rest = count > functions.length ? `${countText(count - functions.length)} more` : count ? '' : `No function that ran has “${text}” in its name.`;
    matches.replaceChildren(
      ...functions.map(({name, calls}) => entry(name, counted(calls, 'call'), () => choose(name))),
      ...(rest ? [element('li', {className: 'faint'}, rest)] : []));
  } catch (error) {
    showError(error, matches);
  }
}

/** @param {KeyboardEvent} event */
async function onKey(event) {
  const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
  if (event.key === 'Escape') {
    matches.hidden = true;
    byId('scroller').focus();
  } else if (event.key === 'Enter' && event.target === input) {
    await latest;
    matches.querySelector('button')?.click();
  } else if (step) {
    const stops = [input, ...matches.querySelectorAll('button')];
    event.preventDefault();
    stops[stops.findIndex((stop) => stop === event.target) + step]?.focus();
  }
}

export function startSearch() {
  input.addEventListener('input', () => {
    latest = listMatches();
  });
  byId('search-box').addEventListener('keydown', onKey);
  addEventListener('pointerdown', ({target}) => {
    matches.hidden ||= !(target instanceof Node && byId('search-box').contains(target));
  });
}

/** @typedef {{least: number, most: number, count: number}} Bar */

/**
 * Heights are logarithmic, so that one slow call shows beside a million quick ones.
 * @param {string} name
 * @param {Bar} bar
 * @param {number} tallest
 * @param {AbortSignal} signal
 */
function makeBar(name, {least, most, count}, tallest, signal) {
  const onclick = async () => {
    byId('panel-facts').textContent = 'Looking for such a call…';
    try {
      goToCall((await ask('example', {name, least, most}, signal)).call);
    } catch (error) {
      showError(error, byId('panel-body'));
    }
  };
  const title = `${counted(count, 'call')} from ${durationText(least)} to ${durationText(most)}`;
  const short = count.toLocaleString('en-US', {notation: 'compact'});
  const fill = element('span', {});
  fill.style.height = `${88 * Math.log1p(count) / Math.log1p(tallest)}%`;
  return Object.assign(element('button', {className: 'bar', title, onclick}, count ? short : '', fill), {disabled: !count});
}

/**
 * @param {string} name
 * @param {import('./api.js').Recording} recording
 * @param {AbortSignal} signal
 */
export async function showSpread(name, recording, signal) {
  /** @type {{count: number, guessed: number, p50: number | null, p99: number | null, max: number | null, bars: Bar[]}} */
  const {count, guessed, p50, p99, max, bars} = await ask('spread', {name}, signal);
  const facts = recording.has_durations
    ? `${counted(count, 'call')}; median ${durationText(p50)}, p99 ${durationText(p99)}, slowest ${durationText(max)}`
    : `${counted(count, 'run')} of samples. Their lengths are not the durations of calls.`;
  setHeading(name, facts + (guessed ? `; ${countText(guessed)} span a guessed resume, and are not drawn` : ''));
  if (!bars.length) throw new Error('None of its calls has a known duration. Record the program marked, or pass --go-trace.');
  const tallest = Math.max(...bars.map((bar) => bar.count));
  const scale = [bars[0].least, bars[bars.length >> 1].least, bars[bars.length - 1].most].map(durationText);
  scale[1] += ' (both scales are logarithmic; click a bar to go to such a call)';
  byId('panel-body').replaceChildren(element('div', {id: 'spread'},
    element('div', {id: 'bars'}, ...bars.map((bar) => makeBar(name, bar, tallest, signal))),
    element('div', {id: 'scale'}, ...scale.map((text) => element('span', {}, text)))));
}
