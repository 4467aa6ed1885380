// Where the user is: the window, the selection and the rows. The address holds it all.

/**
 * @typedef {{kind: 'call'} & import('./api.js').Call
 *   | {kind: 'wait', track: number, start: number, duration: number}
 *   | {kind: 'range', start: number, duration: number}
 *   | {kind: 'function', name: string}} Selection
 */

export const place = {
  from: 0,
  until: 1,
  /** @type {Selection | null} */
  selection: null,
  filter: '',
  // The list is scrolled to so many pixels below the top of this track's row, whatever the rows above do.
  row: 0,
  top: 0,
  /** @type {Set<number>} */
  pinned: new Set(),
  /** @type {Set<number>} */
  open: new Set(),
  /** @type {number[]} rows that are listed together, where the first belongs */
  near: [],
};

const SELECTION_KEYS = {call: ['track', 'start', 'duration', 'function'], wait: ['track', 'start', 'duration'], range: ['start', 'duration']};
const LEAST_WINDOW = 10;
const SAVE_DELAY = 120;

/** @type {(() => void)[]} */
const listeners = [];
let length = 1;
let saveTimer = 0;

/** @param {() => void} listener */
export function onMove(listener) {
  listeners.push(listener);
}

function address() {
  const values = new URLSearchParams({from: String(place.from), until: String(place.until)});
  const {selection} = place;
  if (selection?.kind === 'function') {
    values.set('function', selection.name);
  } else if (selection) {
    values.set(selection.kind, SELECTION_KEYS[selection.kind].map((key) => Reflect.get(selection, key)).join('-'));
  }
  const {filter, row, top, pinned, open, near} = place;
  const rest = {filter, row, top, pinned: [...pinned].join('-'), open: [...open].join('-'), near: near.join('-')};
  for (const [name, value] of Object.entries(rest)) {
    if (value) values.set(name, String(value));
  }
  return `#${values}`;
}

function save() {
  clearTimeout(saveTimer);
  saveTimer = 0;
  delete document.documentElement.dataset.unsaved;
  history.replaceState(null, '', address());
}

/** @param {Partial<typeof place>} change */
function apply(change) {
  Object.assign(place, change);
  const width = Math.min(Math.max(Math.round(place.until - place.from) || length, LEAST_WINDOW), length);
  place.from = Math.min(Math.max(Math.round(place.from) || 0, 0), length - width);
  place.until = place.from + width;
  for (const listener of listeners) listener();
}

/**
 * A small move, which Back does not undo.
 * @param {Partial<typeof place>} change
 */
export function move(change) {
  apply(change);
  // Browsers limit how often the address may change.
  saveTimer ||= setTimeout(save, SAVE_DELAY);
  document.documentElement.dataset.unsaved = '';
}

/**
 * A step that Back undoes.
 * @param {Partial<typeof place>} change
 */
export function go(change) {
  save();
  history.pushState(null, '', address());
  apply(change);
  save();
}

/**
 * The window that shows a stretch of time with some room around it.
 * @param {{start: number, duration: number}} stretch
 */
export function around({start, duration}) {
  const margin = Math.max(duration / 8, LEAST_WINDOW);
  return {from: start - margin, until: start + duration + margin};
}

function readAddress() {
  const values = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const numbers = (name) => values.get(name)?.split('-').map(Number).filter(Number.isSafeInteger) ?? [];
  const name = values.get('function');
  /** @type {Selection | null} */
  let selection = name ? {kind: 'function', name} : null;
  for (const [kind, keys] of Object.entries(SELECTION_KEYS)) {
    const given = numbers(kind);
    if (given.length !== keys.length) continue;
    selection = /** @type {Selection} */ ({kind, ...Object.fromEntries(keys.map((key, i) => [key, given[i]]))});
  }
  move({
    from: Number(values.get('from')),
    until: Number(values.get('until')),
    selection,
    filter: values.get('filter') ?? '',
    row: Number(values.get('row')) || 0,
    top: Number(values.get('top')) || 0,
    pinned: new Set(numbers('pinned')),
    open: new Set(numbers('open')),
    near: numbers('near'),
  });
}

/**
 * Returns whether the address gave a place.
 * @param {number} duration of the recording
 */
export function startPlace(duration) {
  length = place.until = duration;
  addEventListener('popstate', readAddress);
  if (location.hash) readAddress();
  return Boolean(location.hash);
}
