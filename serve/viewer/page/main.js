// Waits for the recording, and joins the parts of the page.
import {ask} from './api.js';
import {setHeading, showCall, showWait} from './details.js';
import {showRange} from './flames.js';
import {showWhole, startGestures} from './gestures.js';
import {around, go, move, onMove, place, startPlace} from './place.js';
import {reveal, useTracks} from './rows.js';
import {showSpread, startSearch} from './search.js';
import {byId, counted, durationText, element, showError, useClock} from './text.js';
import {draw, overlay, painter, startTimeline} from './timeline.js';

/** @typedef {import('./api.js').Recording} Recording */

const POLL_MILLISECONDS = 30;
const HEARTBEAT_MILLISECONDS = 3000;
const FIRST_OPEN = 6;
const CALLS_BEFORE_FOCUS = 150;

const filter = /** @type {HTMLInputElement} */ (byId('row-filter'));
let shownSelection = 'null';
let questions = new AbortController();

/** @returns {Promise<string>} its name */
async function waitForRecording() {
  for (;;) {
    const {name, ready, done, total} = await ask('status');
    if (ready) return name;
    byId('loading-text').textContent = total ? `Decoding ${name}: ${Math.floor(100 * done / total)}%` : `Opening ${name}…`;
    if (total) Object.assign(byId('progress'), {max: total, value: done});
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

/** @param {Recording} recording */
async function showSelection(recording) {
  const {selection} = place;
  if (JSON.stringify(selection) === shownSelection) return;
  shownSelection = JSON.stringify(selection);
  questions.abort();
  questions = new AbortController();
  overlay.path = [];
  byId('panel').hidden = !selection;
  setHeading(selection?.kind === 'function' ? selection.name : '', '');
  byId('panel-body').replaceChildren(element('p', {className: 'faint'}, 'Working…'));
  const {signal} = questions;
  byId('panel').ariaBusy = 'true';
  try {
    if (selection?.kind === 'call') await showCall(selection, recording, signal);
    if (selection?.kind === 'wait') await showWait(selection, signal);
    if (selection?.kind === 'range') await showRange(selection, recording, signal);
    if (selection?.kind === 'function') await showSpread(selection.name, recording, signal);
  } catch (error) {
    showError(error, byId('panel-body'));
  }
  if (!signal.aborted) byId('panel').ariaBusy = 'false';
}

/**
 * The place that shows a fault or a trigger, with the calls that led to it.
 * @param {Recording} recording
 * @param {import('./api.js').Call} focus
 * @returns {Partial<typeof place>}
 */
function focusPlace({duration, calls}, focus) {
  const lead = Math.max(duration * Math.min(CALLS_BEFORE_FOCUS / (calls || 1), 1) / 4, focus.duration / 4);
  return {
    ...around({start: focus.start - lead, duration: lead + focus.duration}),
    ...(focus.track && reveal(focus.track)),
    selection: focus.function ? {kind: 'call', ...focus} : null,
  };
}

/**
 * @param {string} name
 * @param {Recording} recording
 */
function describe(name, recording) {
  const {title, duration, calls, gaps, caveats, warnings, focus} = recording;
  const facts = [title, durationText(duration), calls && counted(calls, 'call'), gaps && counted(gaps, 'gap')];
  document.title = `${name} – backtrail`;
  byId('summary').replaceChildren(name, element('span', {className: 'faint'}, ` · ${facts.filter(Boolean).join(' · ')}`));
  byId('caveats').replaceChildren(
    ...(focus ? [element('li', {}, element('button', {className: 'focus', onclick: () => go(focusPlace(recording, focus))}, recording.focus_title ?? ''))] : []),
    ...[...caveats, ...warnings].map((text) => element('li', {}, text[0].toUpperCase() + text.slice(1))));
}

function startTheme() {
  const root = document.documentElement;
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  const repaint = () => {
    painter.readTheme();
    draw();
  };
  prefersDark.addEventListener('change', repaint);
  byId('theme').onclick = () => {
    root.dataset.theme = (root.dataset.theme ? root.dataset.theme === 'dark' : prefersDark.matches) ? 'light' : 'dark';
    repaint();
  };
}

async function start() {
  const name = await waitForRecording();
  /** @type {Recording} */
  const recording = await ask('recording');
  useClock(recording.clock);
  describe(name, recording);
  const ordered = useTracks(recording);
  if (!ordered.length) throw new Error(`${name} has no thread, goroutine or core to show.`);
  byId('loading').hidden = true;
  byId('timeline').hidden = false;
  startTimeline(recording);
  startGestures();
  startSearch();
  startTheme();
  filter.oninput = () => move({filter: filter.value, row: 0, top: 0});
  byId('whole').onclick = showWhole;
  byId('close').onclick = () => go({selection: null});
  onMove(() => {
    filter.value = place.filter;
    showSelection(recording);
  });
  if (!startPlace(recording.duration)) {
    place.open = new Set(ordered.slice(0, FIRST_OPEN).map(({id}) => id));
    move(recording.focus ? focusPlace(recording, recording.focus) : {});
  }
  byId('scroller').focus();
  setInterval(() => ask('status').catch(showError), HEARTBEAT_MILLISECONDS);
}

start().catch((error) => {
  byId('loading').hidden = true;
  showError(error);
});
