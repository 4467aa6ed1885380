// The panel for a range of time: its flame graph, and its Perfetto file.
import {ask, request} from './api.js';
import {setHeading} from './details.js';
import {around, go} from './place.js';
import {byId, colorOf, countText, durationText, element, showError, timeText} from './text.js';

/** @typedef {{name: string, depth: number, left: number, weight: number}} Flame */

const FLAME_HEIGHT = 18;

/**
 * @param {[number, string, number][]} frames each after its caller, with its depth, name and weight
 * @returns {Flame[]}
 */
function layOut(frames) {
  const edges = [0];
  return frames.map(([depth, name, weight]) => {
    const left = edges[depth];
    edges[depth + 1] = left;
    edges[depth] += weight;
    return {name, depth, left, weight};
  });
}

/**
 * A click on a frame gives it the whole width.
 * @param {Flame[]} flames the first is the root
 * @param {Flame} focus
 * @param {(weight: number) => string} weightText
 */
function drawFlames(flames, focus, weightText) {
  const buttons = [];
  for (const flame of flames) {
    const left = Math.max((flame.left - focus.left) / focus.weight, 0);
    const right = Math.min((flame.left + flame.weight - focus.left) / focus.weight, 1);
    if (right - left < 0.0005) continue;
    const title = `${flame.name}\n${weightText(flame.weight)}, ${(100 * flame.weight / flames[0].weight).toFixed(1)}%`;
    const button = element('button', {className: 'flame', title, onclick: () => drawFlames(flames, flame, weightText)}, flame.name);
    Object.assign(button.style, {
      left: `${100 * left}%`, width: `${100 * (right - left)}%`, top: `${flame.depth * FLAME_HEIGHT}px`, background: colorOf(flame.name),
    });
    buttons.push(button);
  }
  byId('panel-body').replaceChildren(element('div', {id: 'flames'}, ...buttons));
}

/**
 * @param {{from: number, until: number}} range
 * @param {AbortSignal} signal
 */
async function save(range, signal) {
  const facts = byId('panel-facts');
  const before = facts.textContent;
  facts.textContent = 'Writing the file…';
  try {
    const href = URL.createObjectURL(await (await request('export', range, signal)).blob());
    Object.assign(element('a', {}), {href, download: `backtrail-${range.from}-${range.until}.pftrace`}).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    facts.textContent = before;
  } catch (error) {
    showError(error, byId('panel-body'));
  }
}

/**
 * @param {{start: number, duration: number}} selection
 * @param {import('./api.js').Recording} recording
 * @param {AbortSignal} signal
 */
export async function showRange(selection, recording, signal) {
  const {start, duration} = selection;
  const range = {from: start, until: start + duration};
  setHeading(`${durationText(duration)} from ${timeText(start, Math.max(duration / 100, 1))}`, 'What ran, on all rows. Click a frame to widen it.', {
    'Fit': () => go(around(selection)),
    'Save for Perfetto': () => save(range, signal),
  });
  /** @type {{total: number, frames: [number, string, number][]}} */
  const {total, frames} = await ask('flames', range, signal);
  if (!total) {
    byId('panel-body').replaceChildren(element('p', {}, 'No function ran in this range.'));
    return;
  }
  const flames = layOut([[0, 'all', total], ...frames]);
  drawFlames(flames, flames[0], recording.unit === recording.clock ? durationText : (weight) => `${countText(weight)} ${recording.unit}`);
}
