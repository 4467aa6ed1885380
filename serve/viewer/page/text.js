// Numbers as people read them, and elements that hold only text.
import {ServerGone, isAbandoned} from './api.js';

let clock = 'ns';

/** @param {string} name as JSON spells it */
export function useClock(name) {
  clock = name;
}

/** @param {number} count */
export const countText = (count) => count.toLocaleString('en-US');

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? '' : 's'}`;

/**
 * @param {number} time
 * @param {number} [step] the least difference that must show
 */
export function timeText(time, step = time / 100) {
  if (clock !== 'ns') return countText(Math.round(time));
  const scale = Math.min(Math.max(Math.floor(Math.log10(time || step || 1) / 3), 0), 3);
  const digits = Math.min(Math.max(3 * scale - Math.floor(Math.log10(step || 1)), 0), 3 * scale);
  return `${(time / 1000 ** scale).toFixed(digits)} ${['ns', 'µs', 'ms', 's'][scale]}`;
}

/** @param {number | null} duration */
export function durationText(duration) {
  if (duration === null) return 'unknown';
  return clock === 'ns' ? timeText(duration) : `${countText(duration)} ${clock}`;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Pick<HTMLElement, 'className' | 'id' | 'title' | 'onclick'>>} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * A line of a list.
 * @param {string} name
 * @param {string} remark
 * @param {() => void} [onclick]
 */
export function entry(name, remark, onclick) {
  const parts = [element('span', {className: 'name', title: name}, name), element('span', {className: 'faint'}, remark)];
  return element('li', {}, element(onclick ? 'button' : 'div', {className: 'entry', onclick}, ...parts));
}

/**
 * Says what went wrong: in `place`, or for a stopped server across the page.
 * @param {unknown} error
 * @param {HTMLElement} [place]
 */
export function showError(error, place) {
  if (isAbandoned(error)) return;
  const message = error instanceof Error ? error.message : String(error);
  place?.replaceChildren(element('p', {className: 'error'}, message));
  if (place && !(error instanceof ServerGone)) return;
  byId('problem').textContent = message;
  byId('problem').hidden = false;
}

// Light enough for dark text in both themes. They differ in lightness as well as in hue.
const PALETTE = ['#8fc7ea', '#f2c572', '#7fd1b9', '#e3aecb', '#b5bfe8', '#e8e08a', '#f0ab86', '#a9d6a0', '#c4cbd4', '#6fb3d9'];

/** @param {string} name */
export function colorOf(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 1000003;
  return PALETTE[hash % PALETTE.length];
}
