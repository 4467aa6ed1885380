// The order and the heights of the rows, and their labels. Only those in sight have any elements.
import {MARK, SLICE} from './api.js';
import {go, move, place} from './place.js';
import {byId, durationText, element} from './text.js';

/** @typedef {import('./api.js').Track} Track */
/** @typedef {{ranges: number, counters: string[], calls: number, named: number}} Shape how many lanes of each kind */
/** @typedef {{track: Track, y: number, height: number, shape: Shape | null, isPinned: boolean}} Row */

export const AXIS = 28;
export const GUTTER = 250;
export const MARGIN = 12; // on the right, for a fault at the very end
export const HEAD = 22;
export const LANE = 16;
export const COUNTER_LANE = 28;
// Below the deepest call that has room for its name, lanes are thin, so that other rows stay in sight.
export const THIN_LANE = 3;
const NAMED_PIXELS = 30;
const MAX_NEAR = 12;
const NEARBY_ROWS = 60;
// A thread of a Go program does little of its own, so goroutines come before threads.
const KIND_ORDER = ['runtime', 'core', 'task', 'goroutine', 'thread'];

/** @type {Track[]} by id */
export const tracks = [];
/** @type {Track[]} */
let ordered = [];
/** @type {Track[]} */
let listed = [];
/** @type {Map<number, number>} the place of each listed track */
let places = new Map();
let listedFor = '';
/** @type {Map<number, Shape>} */
const shapes = new Map();
/** @type {Map<number, HTMLElement>} */
const labels = new Map();

/** @param {import('./api.js').Recording} recording */
export function useTracks(recording) {
  recording.tracks.forEach(([kind, name, busy, isUsed], i) => {
    tracks[i + 1] = {kind, name, busy, id: i + 1};
    if (isUsed) ordered.push(tracks[i + 1]);
  });
  ordered = ordered.sort((a, b) => KIND_ORDER.indexOf(a.kind) - KIND_ORDER.indexOf(b.kind) || b.busy - a.busy);
  return ordered;
}

function list() {
  const key = `${[...place.pinned]} ${place.near} ${place.filter}`;
  if (key === listedFor) return;
  const words = place.filter.toLowerCase().split(/\s+/).filter(Boolean);
  listedFor = key;
  const near = [...new Set(place.near)].filter((id) => tracks[id]);
  listed = ordered.flatMap((track) => (track.id === near[0] ? near.map((id) => tracks[id]) : near.includes(track.id) ? [] : track))
    .filter((track) => !place.pinned.has(track.id) && words.every((word) => track.name.toLowerCase().includes(word)));
  places = new Map(listed.map((track, i) => [track.id, i]));
}

/**
 * A row grows at once to fit its picture, but only shrinks when the view has come to rest.
 * @param {import('./api.js').Picture} picture
 * @param {boolean} mayShrink
 */
export function fitRows(picture, mayShrink) {
  const room = Math.ceil(innerHeight / 2 / LANE / place.open.size);
  for (const [id, row] of picture.rows) {
    const shape = (!mayShrink && shapes.get(id)) || {ranges: 0, counters: [], calls: 0, named: 0};
    const lane = Number(picture.isRough && tracks[id].kind !== 'runtime' && /[^0]/.test(row.busy));
    for (const {kind, depth, duration} of row.slices) {
      if (kind === SLICE.range) shape.ranges = Math.max(shape.ranges, depth + 1);
      if (kind !== SLICE.call) continue;
      shape.calls = Math.max(shape.calls, depth + 1 + lane);
      if (duration * picture.width >= NAMED_PIXELS * (picture.until - picture.from)) shape.named = Math.max(shape.named, depth + 1 + lane);
    }
    for (const {depth} of row.dense) shape.calls = Math.max(shape.calls, depth + 1);
    for (const {kind, text} of row.marks) {
      if (kind === MARK.counter && !shape.counters.includes(text)) shape.counters.push(text);
    }
    shape.calls = Math.max(shape.calls, lane);
    shape.named = Math.max(shape.named, Math.min(shape.calls, room));
    if (place.open.has(id)) shapes.set(id, shape);
  }
}

/** @param {number} id */
function extraHeight(id) {
  const shape = place.open.has(id) && shapes.get(id);
  return shape ? (shape.ranges + shape.named) * LANE + (shape.calls - shape.named) * THIN_LANE + shape.counters.length * COUNTER_LANE + 4 : 0;
}

/**
 * How far down the scrolling rows that one begins. Few are open, so this does not count through all.
 * @param {number} index
 */
function offsetOf(index) {
  let offset = index * HEAD;
  for (const id of place.open) offset += (places.get(id) ?? Infinity) < index ? extraHeight(id) : 0;
  return offset;
}

/** How far the list is scrolled, in pixels. */
export function scrolled() {
  list();
  return Math.max(offsetOf(places.get(place.row) ?? 0) + place.top, 0);
}

/** @param {number} offset */
function indexAt(offset) {
  let first = 0;
  for (let end = listed.length; end - first > 1;) {
    const middle = (first + end) >> 1;
    if (offsetOf(middle) <= offset) first = middle;
    else end = middle;
  }
  return first;
}

/** The folded rows a little above and below those in sight. Their pictures make scrolling smooth. */
export function foldedNearby() {
  const first = indexAt(scrolled());
  return listed.slice(Math.max(first - NEARBY_ROWS, 0), first + 2 * NEARBY_ROWS).map(({id}) => id).filter((id) => !place.open.has(id));
}

/** @param {number} offset */
export function scrollTo(offset) {
  const index = indexAt(offset);
  move({row: listed[index]?.id ?? 0, top: Math.round(offset - offsetOf(index))});
}

/**
 * @param {number} height of the canvas
 * @returns {{rows: Row[], length: number, pinnedEnd: number}} the pinned rows come last, to be drawn on top
 */
export function layOut(height) {
  const top = scrolled();
  /** @type {(track: Track, y: number, most: number) => Row} */
  const rowOf = (track, y, most) => ({
    track, y, height: Math.min(HEAD + extraHeight(track.id), most), isPinned: place.pinned.has(track.id),
    shape: (place.open.has(track.id) && shapes.get(track.id)) || null,
  });
  let pinnedEnd = AXIS;
  const pinned = [...place.pinned].filter((id) => tracks[id]).map((id) => {
    const row = rowOf(tracks[id], pinnedEnd, Math.max(height / 2 / place.pinned.size, HEAD));
    pinnedEnd += row.height;
    return row;
  });
  const first = indexAt(top);
  const rows = [];
  for (let i = first, y = pinnedEnd + offsetOf(first) - top; i < listed.length && y < height; i++) {
    rows.push(rowOf(listed[i], y, Infinity));
    y += rows[rows.length - 1].height;
  }
  return {rows: [...rows, ...pinned], length: pinnedEnd + offsetOf(listed.length), pinnedEnd};
}

/**
 * The change of place that opens a track's row and brings it into sight.
 * @param {number} id
 * @param {number} [depth] of a call in it
 */
export function reveal(id, depth = 0) {
  place.filter = place.pinned.has(id) || places.has(id) ? place.filter : '';
  list();
  const below = Math.max((depth + 4) * LANE - byId('scroller').clientHeight / 2, -HEAD);
  return {open: new Set(place.open).add(id), ...(places.has(id) && {row: id, top: Math.round(below)})};
}

/**
 * Scrolls to a call that the panel has come to hide.
 * @param {number} id
 * @param {number} depth
 */
export function keepInSight(id, depth) {
  const bottom = offsetOf(places.get(id) ?? 0) + AXIS + HEAD + depth * LANE;
  if (places.has(id) && bottom > scrolled() + byId('scroller').clientHeight) move(reveal(id, depth));
}

/**
 * Lists some rows right below the first of them, which stays where it is on the screen.
 * @param {number[]} ids
 */
export function gather(ids) {
  const near = [...new Set(ids)].slice(0, MAX_NEAR);
  if (near.length < 2 || String(near) === String(place.near)) return;
  const anchor = places.get(near[0]);
  move({near, filter: '', ...(anchor !== undefined && {row: near[0], top: scrolled() - offsetOf(anchor)})});
}

/**
 * @param {Set<number>} set
 * @param {number} id
 */
function toggled(set, id) {
  const copy = new Set(set);
  return copy.delete(id) ? copy : copy.add(id);
}

/** @param {Track} track */
function makeLabel({id, name, busy}) {
  const title = `${name}\nran for ${durationText(busy)}`;
  return element('div', {className: 'label'},
    element('button', {className: 'fold', title, onclick: () => move({open: toggled(place.open, id)})}, name),
    element('button', {className: 'pin', title: 'Keep this row on top', onclick: () => go({pinned: toggled(place.pinned, id)})}));
}

/** @param {Row[]} rows */
export function showLabels(rows) {
  const gone = new Set(labels.keys());
  for (const {track, y, height, isPinned} of rows) {
    const label = labels.get(track.id) ?? byId('labels').appendChild(makeLabel(track));
    labels.set(track.id, label);
    gone.delete(track.id);
    label.style.top = `${y - AXIS}px`;
    label.style.height = `${height}px`;
    label.classList.toggle('pinned', isPinned);
    label.children[0].setAttribute('aria-expanded', String(place.open.has(track.id)));
    label.children[1].textContent = isPinned ? 'unpin' : 'pin';
  }
  for (const id of gone) {
    labels.get(id)?.remove();
    labels.delete(id);
  }
}
