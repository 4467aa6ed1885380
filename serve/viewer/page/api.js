// The server's answers, and their types. Times are offsets from the recording's start.

/** @typedef {{track: number, start: number, duration: number, function: number}} Call */
/** @typedef {{kind: string, name: string, busy: number, id: number}} Track */
/**
 * @typedef {object} Recording
 * @property {string} title
 * @property {string} clock
 * @property {string} unit
 * @property {number} duration
 * @property {number} calls
 * @property {number} gaps
 * @property {boolean} has_durations
 * @property {string[]} caveats
 * @property {string[]} warnings
 * @property {string | null} focus_title
 * @property {Call} [focus]
 * @property {[string, string, number, boolean][]} tracks the first is track 1
 */
/**
 * `what` is a call's function, a state's activity, or a guest's track.
 * @typedef {{kind: number, start: number, duration: number, depth: number, text: string, what: number,
 *   flags: number}} Slice
 */
/** @typedef {{first: number, end: number, depth: number, text: string}} DenseRun in the picture's pixels */
/** @typedef {{kind: number, time: number, value: number, text: string, count: number}} Mark */
/** @typedef {{slices: Slice[], dense: DenseRun[], marks: Mark[], busy: string, isTooDeep: boolean}} RowPicture */
/**
 * @typedef {{from: number, until: number, width: number, isRough: boolean, canRefine: boolean,
 *   rows: Map<number, RowPicture>}} Picture
 */
/** @typedef {{track: number, start: number, duration: number, place: string, guessed: boolean}} Segment */

export const SLICE = {call: 0, state: 1, guest: 2, range: 3};
export const FLAG = {guessed: 1, unseen: 2, fault: 4};
export const MARK = {gap: 0, note: 1, counter: 2, fault: 3};
export const ACTIVITY = {running: 1, syscall: 2, runnable: 3, waiting: 4, unseen: 5, interrupted: 6};

export class ServerGone extends Error {
  constructor() {
    super('The server has stopped. Its terminal may say why; run "backtrail view" again to go on.');
  }
}

/** @param {unknown} error */
export const isAbandoned = (error) => error instanceof DOMException && error.name === 'AbortError';

/**
 * @param {string} path
 * @param {Record<string, string | number>} values
 * @param {AbortSignal} [signal]
 */
export async function request(path, values, signal) {
  const query = new URLSearchParams(Object.entries(values).map(([name, value]) => [name, String(value)]));
  const response = await fetch(`${path}?${query}`, {signal}).catch((error) => {
    throw isAbandoned(error) ? error : new ServerGone();
  });
  // A server that has been started again has another token.
  if (response.status === 403) throw new ServerGone();
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * @param {string} path
 * @param {Record<string, string | number>} [values]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function ask(path, values = {}, signal) {
  return (await request(path, values, signal)).json();
}

/**
 * @template T
 * @param {number[]} numbers
 * @param {number} size
 * @param {(at: number) => T} read
 */
const records = (numbers, size, read) => Array.from({length: numbers.length / size}, (_, i) => read(i * size));

/**
 * @param {{from: number, until: number, width: number, rows: string}} view
 * @param {boolean} isPatient
 * @param {AbortSignal} [signal]
 * @returns {Promise<Picture>}
 */
export async function askForPicture(view, isPatient, signal) {
  const answer = await ask('picture', isPatient ? {...view, patient: 1} : view, signal);
  /** @type {string[]} */
  const texts = answer.texts;
  /** @type {Map<number, RowPicture>} */
  const rows = new Map();
  for (const {track, slices: s, dense: d, marks: m, busy, too_deep: isTooDeep} of answer.rows) {
    rows.set(track, {
      slices: records(s, 7, (i) => ({
        kind: s[i], start: s[i + 1], duration: s[i + 2], depth: s[i + 3], text: texts[s[i + 4]], what: s[i + 5],
        flags: s[i + 6],
      })),
      dense: records(d, 4, (i) => ({first: d[i], end: d[i + 1], depth: d[i + 2], text: texts[d[i + 3]]})),
      marks: records(m, 5, (i) => ({kind: m[i], time: m[i + 1], value: m[i + 2], text: texts[m[i + 3]], count: m[i + 4]})),
      busy,
      isTooDeep,
    });
  }
  return {...view, isRough: answer.rough, canRefine: answer.can_refine, rows};
}
