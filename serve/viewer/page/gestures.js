// The mouse, the trackpad, and the keys that Perfetto has.
import {around, go, move, place} from './place.js';
import {GUTTER, reveal} from './rows.js';
import {byId} from './text.js';
import {canvas, draw, findAt, overlay, painter} from './timeline.js';

const DRAG_PIXELS = 4;
const KEY_ZOOM = 1.5;
const KEY_PAN = 0.15;

const tooltip = byId('tooltip');
/** @type {number | null} */
let pointerX = null;
/** @type {{x: number, time: number, pans: boolean, hasMoved: boolean} | null} */
let press = null;

/** @param {number} factor above 1 shows more */
function zoom(factor) {
  const pivot = pointerX === null ? (place.from + place.until) / 2 : painter.timeAt(pointerX);
  move({from: pivot - (pivot - place.from) * factor, until: pivot + (place.until - pivot) * factor});
}

/** @param {number} time */
function pan(time) {
  const step = Math.sign(time) * Math.max(Math.abs(time), 1);
  move({from: place.from + step, until: place.until + step});
}

/** @param {PointerEvent} event */
function showTooltip(event) {
  const found = findAt(event.offsetX, event.offsetY);
  canvas.style.cursor = found?.selection || found?.guest ? 'pointer' : '';
  tooltip.hidden = !found;
  tooltip.textContent = found?.text ?? '';
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
}

/** @param {PointerEvent} event */
function onPointerMove(event) {
  pointerX = Math.min(Math.max(event.offsetX, GUTTER), painter.x(place.until));
  if (!press) {
    showTooltip(event);
    return;
  }
  press.hasMoved ||= Math.abs(event.offsetX - press.x) > DRAG_PIXELS;
  if (!press.hasMoved) return;
  tooltip.hidden = true;
  if (press.pans) {
    const shift = press.time - painter.timeAt(event.offsetX);
    move({from: place.from + shift, until: place.until + shift});
    return;
  }
  const [start, end] = [Math.min(press.time, place.until), painter.timeAt(pointerX)].map(Math.round).sort((a, b) => a - b);
  overlay.drag = end > start ? {start, duration: end - start} : null;
  draw();
}

/** @param {PointerEvent} event */
function onPointerUp(event) {
  const {drag} = overlay;
  const found = press && !press.hasMoved && (findAt(event.offsetX, event.offsetY) ?? {text: ''});
  press = overlay.drag = null;
  tooltip.hidden = true;
  if (drag) go({selection: {kind: 'range', ...drag}});
  else if (found && found.guest) go(reveal(found.guest));
  else if (found && (found.selection || place.selection)) go({selection: found.selection ?? null});
}

/** @param {WheelEvent} event */
function onWheel(event) {
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const across = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
  // A pinch on a trackpad comes as a wheel with Ctrl.
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(Math.min(Math.max(event.deltaY * pixels, -50), 50) / 100));
  else if (event.shiftKey || Math.abs(across) > Math.abs(event.deltaY)) pan(painter.timeAt(GUTTER + across * pixels) - place.from);
  else return;
  tooltip.hidden = true;
  event.preventDefault();
}

export const showWhole = () => go({from: 0, until: Infinity});

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  const {selection} = place;
  /** @type {Record<string, () => void>} by the key's position, so that any layout has the same four */
  const moves = {
    KeyW: () => zoom(1 / KEY_ZOOM),
    KeyS: () => zoom(KEY_ZOOM),
    KeyA: () => pan((place.from - place.until) * KEY_PAN),
    KeyD: () => pan((place.until - place.from) * KEY_PAN),
  };
  /** @type {Record<string, () => void>} */
  const commands = {
    'f': () => selection && selection.kind !== 'function' && go(around(selection)),
    '0': showWhole,
    '/': () => byId('search').focus(),
    'escape': () => selection && go({selection: null}),
  };
  const action = moves[event.code] ?? commands[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  tooltip.hidden = true;
  action();
}

export function startGestures() {
  canvas.addEventListener('pointerdown', (event) => {
    if (event.button > 1 || event.offsetX < GUTTER) return;
    const pans = event.shiftKey || event.button === 1 || event.pointerType === 'touch';
    press = {x: event.offsetX, time: painter.timeAt(event.offsetX), pans, hasMoved: false};
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', onPointerMove);
  canvas.addEventListener('pointerup', onPointerUp);
  canvas.addEventListener('pointercancel', () => {
    press = overlay.drag = null;
  });
  canvas.addEventListener('pointerleave', () => {
    pointerX = null;
    tooltip.hidden = true;
  });
  canvas.addEventListener('wheel', onWheel, {passive: false});
  addEventListener('keydown', onKey);
}
