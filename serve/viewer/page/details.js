// The panel for a call or a wait.
import {ask} from './api.js';
import {around, go, move, place} from './place.js';
import {gather, keepInSight, reveal, tracks} from './rows.js';
import {byId, durationText, element, entry, showError, timeText} from './text.js';
import {draw, overlay} from './timeline.js';

/** @typedef {import('./api.js').Call} Call */
/** @typedef {{name: string, file: string, line: number, offset: number, guessed: boolean, unseen: boolean, call: Call}} Frame */

const PATH_LINES = 12;

/**
 * @param {string} title
 * @param {string} facts
 * @param {Record<string, () => void>} [actions]
 */
export function setHeading(title, facts, actions = {}) {
  byId('panel-title').textContent = title;
  byId('panel-facts').textContent = facts;
  byId('panel-actions').replaceChildren(...Object.entries(actions).map(([name, onclick]) => element('button', {onclick}, name)));
}

/**
 * @param {string} id
 * @param {string} title
 * @param {...(Node | string)} children
 */
const column = (id, title, ...children) => element('div', {className: 'column', id}, element('h3', {}, title), element('div', {}, ...children));

/** @param {HTMLElement} made by `column` */
const contentOf = (made) => /** @type {HTMLElement} */ (made.lastChild);

/** @param {{file: string, line: number}} frame */
const positionText = ({file, line}) => (line ? `${file.split('/').pop()}:${line}` : '');

/** @param {Call} call */
export function goToCall(call) {
  go({...around(call), ...reveal(call.track), selection: {kind: 'call', ...call}});
}

/**
 * @param {HTMLElement} source
 * @param {Frame} frame
 * @param {AbortSignal} signal
 */
async function showSource(source, frame, signal) {
  const title = /** @type {HTMLElement} */ (source.firstChild);
  title.textContent = `Source ${positionText(frame)}`;
  title.title = frame.file;
  try {
    /** @type {{first: number, line: number, lines: string[]}} */
    const {first, line, lines} = await ask('source', {function: frame.call.function, offset: frame.offset}, signal);
    const items = lines.map((text, i) => Object.assign(element('li', {className: first + i === line ? 'here' : ''}, text), {value: first + i}));
    contentOf(source).replaceChildren(element('ol', {}, ...items));
    source.scrollTop = Math.max(line - first - 3, 0) * items[0].offsetHeight;
  } catch (error) {
    showError(error, contentOf(source));
  }
}

/**
 * The places of a path, with the one that took longest first.
 * @param {import('./api.js').Segment[]} segments
 */
function sumByPlace(segments) {
  /** @type {Map<string, {name: string, total: number, longest: import('./api.js').Segment}>} */
  const places = new Map();
  for (const segment of segments) {
    const name = `${tracks[segment.track].name.split(' ')[0]} ${segment.place}${segment.guessed ? ' (guessed)' : ''}`;
    const {total, longest} = places.get(name) ?? {total: 0, longest: segment};
    places.set(name, {name, total: total + segment.duration, longest: segment.duration > longest.duration ? segment : longest});
  }
  return [...places.values()].sort((a, b) => b.total - a.total);
}

/**
 * @param {HTMLElement} shown
 * @param {Call} call
 * @param {AbortSignal} signal
 */
async function showPath(shown, call, signal) {
  try {
    /** @type {{count: number, segments: import('./api.js').Segment[]}} */
    const {count, segments} = await ask('path', call, signal);
    overlay.path = segments;
    gather([call.track, ...segments.map(({track}) => track)]);
    draw();
    const places = sumByPlace(segments);
    const lines = places.slice(0, PATH_LINES).map(({name, total, longest}) =>
      entry(name, durationText(total), () => go({...around(longest), ...reveal(longest.track)})));
    const rest = call.duration - places.slice(0, PATH_LINES).reduce((sum, {total}) => sum + total, 0);
    if (places.length > PATH_LINES || count > segments.length) lines.push(entry('All else', durationText(rest)));
    contentOf(shown).replaceChildren(element('ol', {}, ...lines));
  } catch (error) {
    showError(error, contentOf(shown));
  }
}

/**
 * @param {Call} call
 * @param {import('./api.js').Recording} recording
 * @param {AbortSignal} signal
 */
export async function showCall(call, recording, signal) {
  /** @type {{stack: Frame[]}} */
  const {stack} = await ask('call', call, signal);
  const [{name, guessed, unseen}] = stack;
  const took = !recording.has_durations ? `in samples for about ${durationText(call.duration)}`
    : guessed ? 'its duration is unknown, since it spans a guessed resume'
      : `took ${unseen ? 'at least ' : ''}${durationText(call.duration)}`;
  const hasPath = recording.has_durations && !guessed && call.duration > 0;
  setHeading(name, `${took}, from ${timeText(call.start, Math.max(call.duration / 10, 1))} on ${tracks[call.track].name}`, {
    'Fit': () => go({...around(call), ...reveal(call.track, stack.length)}),
    'All its calls': () => go({selection: {kind: 'function', name}}),
  });
  const source = column('source', 'Source');
  const lines = stack.map((frame, i) => entry(frame.name, positionText(frame), () => {
    lines.forEach((line, j) => line.firstElementChild?.classList.toggle('chosen', i === j));
    showSource(source, frame, signal);
  }));
  const path = column('path', 'Critical path', hasPath ? 'Following the wakers…' : 'Only a call that took a known time has one.');
  byId('panel-body').replaceChildren(column('stack', 'Stack', element('ol', {}, ...lines)), source, path);
  const first = Math.max(stack.findIndex(({line}) => line), 0);
  lines[first].firstElementChild?.classList.add('chosen');
  keepInSight(call.track, stack.length);
  await Promise.all([showSource(source, stack[first], signal), hasPath && showPath(path, call, signal)]);
}

/** @param {{function: string, file: string, line: number}[]} stack */
const stackList = (stack) => (stack.length ? element('ol', {}, ...stack.map((frame) => entry(frame.function, positionText(frame)))) : 'The recording has no stack here.');

/**
 * A click on a wait also brings its waker into sight.
 * @param {{track: number, start: number, duration: number}} wait
 * @param {AbortSignal} signal
 */
export async function showWait({track, start, duration}, signal) {
  const end = start + duration;
  const {stack, woken, waker} = await ask('wait', {track, start, end}, signal);
  const cause = waker ? `woken by ${tracks[waker.track].name} (${waker.link} link)` : woken ? 'woken by a timer, the network or the scheduler' : 'no wake was seen';
  const half = (place.until - place.from) / 2;
  const toWaker = () => go({...reveal(waker.track), ...around({start: end - half / 50, duration: half / 25})});
  setHeading(`${tracks[track].name} waited ${durationText(duration)}`, cause, waker ? {'Go to the waker': toWaker} : {});
  byId('panel-body').replaceChildren(column('stack', 'It waited in', stackList(stack)), ...(waker ? [column('waker', 'Its waker was in', stackList(waker.stack))] : []));
  if (!waker) return;
  const guessed = waker.link === 'guessed';
  overlay.path = [{track, start, duration, guessed, place: ''}, {track: waker.track, start: end, duration: 0, guessed, place: ''}];
  gather([track, waker.track]);
  move({open: new Set(place.open).add(waker.track), ...(end > place.until && {from: end - half, until: end + half})});
}
