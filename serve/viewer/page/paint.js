// Draws the axis and the rows. A picture is drawn at the present window, whichever it was made for.
import {ACTIVITY, FLAG, MARK, SLICE} from './api.js';
import {place} from './place.js';
import {AXIS, COUNTER_LANE, GUTTER, HEAD, LANE, MARGIN, THIN_LANE} from './rows.js';
import {colorOf, countText, element, timeText} from './text.js';

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./api.js').Slice} Slice */
/** @typedef {import('./api.js').Picture} Picture */
/** @typedef {import('./api.js').RowPicture} RowPicture */

const SLICE_INK = '#14181d';
const LETTER_WIDTH = 6.2;
const THEME_COLORS = ['paper', 'band', 'line', 'ink', 'faint', 'accent', 'running', 'runnable', 'away', 'waiting', 'range', 'gap', 'path', 'dense'];

/**
 * The top and the height of a slice's lane.
 * @param {Row} row
 * @param {Pick<Slice, 'kind' | 'depth'>} slice
 */
export function laneOf({y, shape}, {kind, depth}) {
  if (kind === SLICE.state || kind === SLICE.guest) return [y + 3, LANE];
  if (!shape) return [kind === SLICE.range && !depth ? y + 3 : NaN, LANE];
  const ranges = y + HEAD + shape.counters.length * COUNTER_LANE;
  if (kind === SLICE.range) return [ranges + depth * LANE, LANE];
  const thin = Math.max(depth - shape.named, 0);
  return [ranges + (shape.ranges + depth - thin) * LANE + thin * THIN_LANE, depth < shape.named ? LANE : THIN_LANE];
}

export class Painter {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d', {alpha: false}));
    this.width = this.height = 1;
    /** @type {Record<string, string>} */
    this.colors = {};
    /** @type {Map<string, string>} */
    this.nameColors = new Map();
    this.readTheme();
  }

  readTheme() {
    const probe = document.body.appendChild(element('i', {}));
    for (const name of THEME_COLORS) {
      probe.style.color = `var(--${name})`;
      this.colors[name] = getComputedStyle(probe).color;
    }
    probe.remove();
  }

  /** @param {number} time */
  x(time) {
    return GUTTER + (time - place.from) * (this.width - GUTTER - MARGIN) / (place.until - place.from);
  }

  /** @param {number} x */
  timeAt(x) {
    return place.from + (x - GUTTER) * (place.until - place.from) / (this.width - GUTTER - MARGIN);
  }

  /**
   * The part of a stretch of time that is in sight, as its left edge and its width.
   * @param {number} start
   * @param {number} duration
   */
  span(start, duration) {
    const left = Math.max(this.x(start), GUTTER - 2);
    return [left, Math.min(this.x(start + duration), this.width + 2) - left];
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  begin(width, height) {
    const {canvas, pen} = this;
    const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, {width: across, height: down});
    Object.assign(canvas.style, {width: `${width}px`, height: `${height}px`});
    Object.assign(this, {width, height});
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = '11px system-ui, sans-serif';
    pen.textBaseline = 'middle';
    this.fill(this.colors.paper, 0, 0, width, height);
  }

  /** @type {(color: string, x: number, y: number, width: number, height: number, alpha?: number) => void} */
  fill(color, x, y, width, height, alpha = 1) {
    this.pen.fillStyle = color;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  /** @type {(text: string, color: string, x: number, y: number, room: number) => void} */
  write(text, color, x, y, room) {
    const letters = Math.floor((room - 6) / LETTER_WIDTH);
    if (letters < 3) return;
    this.pen.fillStyle = color;
    this.pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, Math.max(x, GUTTER) + 3, y, room - 6);
  }

  /** @type {(color: string, x: number, y: number, width: number, height: number, isDashed: boolean) => void} */
  outline(color, x, y, width, height, isDashed) {
    this.pen.strokeStyle = color;
    this.pen.lineWidth = isDashed ? 1 : 2;
    this.pen.setLineDash(isDashed ? [3, 3] : []);
    this.pen.strokeRect(x + 0.5, y + 0.5, Math.max(width - 1, 1), height - 1);
  }

  /**
   * Two rims, so that one shows against the slice and one against the page.
   * @type {(x: number, y: number, width: number, height: number) => void}
   */
  highlight(x, y, width, height) {
    this.outline(this.colors.ink, x - 1, y - 1, width + 2, height + 2, false);
    this.outline(SLICE_INK, x, y, width, height, false);
  }

  /** @param {string} name */
  colorOf(name) {
    if (!this.nameColors.has(name)) this.nameColors.set(name, colorOf(name));
    return /** @type {string} */ (this.nameColors.get(name));
  }

  axis() {
    const rough = (place.until - place.from) * 130 / (this.width - GUTTER);
    const power = Math.max(10 ** Math.floor(Math.log10(rough)), 1);
    const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
    this.fill(this.colors.band, 0, 0, this.width, AXIS);
    this.fill(this.colors.line, 0, AXIS - 1, this.width, 1);
    for (let time = Math.ceil(place.from / step) * step; time <= place.until; time += step) {
      const x = Math.round(this.x(time));
      this.fill(this.colors.faint, x, AXIS - 9, 1, 8);
      this.write(timeText(time, step), this.colors.faint, x, AXIS / 2, 130);
    }
  }

  /**
   * @param {Row} row
   * @param {Slice} slice
   */
  slice(row, slice) {
    const {colors} = this;
    const [x, width] = this.span(slice.start, slice.duration);
    const [y, lane] = laneOf(row, slice);
    if (width <= 0 || !(y < this.height && y > -LANE)) return;
    const states = ['', colors.running, colors.away, colors.runnable, colors.waiting, colors.paper, colors.away];
    const isFaint = slice.kind === SLICE.state && (slice.what === ACTIVITY.waiting || slice.what === ACTIVITY.unseen);
    const color = slice.flags & FLAG.fault ? colors.gap : ['', states[slice.what], '', colors.range][slice.kind];
    this.fill(color || this.colorOf(slice.text), x, y, width - (width > 3 ? 0.6 : 0), lane - 1);
    if (slice.flags & FLAG.guessed) this.outline(colors.ink, x, y, width, lane - 1, true);
    if (lane === LANE) this.write(slice.text, isFaint ? colors.faint : SLICE_INK, x, y + LANE / 2, width);
  }

  /**
   * Shows how busy each pixel was. In a rough picture, that also stands for the calls that are left out.
   * @param {Row} row
   * @param {RowPicture} content
   * @param {Picture} picture
   */
  busy(row, content, picture) {
    const pixel = (picture.until - picture.from) / picture.width;
    const depths = new Uint8Array(picture.width);
    const hasCalls = picture.isRough && row.shape && row.track.kind !== 'runtime';
    for (const {kind, start, duration, depth} of hasCalls ? content.slices : []) {
      const [first, end] = [start, start + duration].map((time) => Math.max(Math.round((time - picture.from) / pixel), 0));
      if (kind === SLICE.call) depths.fill(depth + 1, first, end);
    }
    for (let first = 0, end = 1; first < picture.width; first = end++) {
      while (end < picture.width && content.busy[end] === content.busy[first] && depths[end] === depths[first]) end++;
      const level = Number(content.busy[first]);
      const [x, width] = this.span(picture.from + first * pixel, (end - first) * pixel);
      if (!level || width <= 0) continue;
      const alpha = 0.4 + 0.15 * level;
      this.fill(row.track.kind === 'runtime' ? this.colors.range : this.colors.running, x, row.y + 3, width, LANE - 1, alpha);
      const [y, lane] = laneOf(row, {kind: SLICE.call, depth: depths[first]});
      if (hasCalls) this.fill(this.colors.dense, x, y, width, lane - 1, alpha);
    }
  }

  /** @type {(row: Row, x: number, width: number) => void} */
  gap(row, x, width) {
    const {pen} = this;
    this.fill(this.colors.gap, x, row.y, Math.max(width, 2), row.height, width > 4 ? 0.15 : 1);
    if (width <= 4) return;
    pen.save();
    pen.beginPath();
    pen.rect(x, row.y, width, HEAD);
    pen.clip();
    pen.beginPath();
    for (let at = x - HEAD; at < x + width; at += 7) {
      pen.moveTo(at, row.y + HEAD);
      pen.lineTo(at + HEAD, row.y);
    }
    Object.assign(pen, {strokeStyle: this.colors.gap, lineWidth: 1.5}).setLineDash([]);
    pen.stroke();
    pen.restore();
  }

  /**
   * @param {Row} row
   * @param {RowPicture} content
   */
  counters(row, content) {
    row.shape?.counters.forEach((name, lane) => {
      const values = content.marks.filter(({kind, text}) => kind === MARK.counter && text === name);
      const most = Math.max(1, ...values.map(({value}) => value));
      const bottom = row.y + HEAD + (lane + 1) * COUNTER_LANE - 2;
      values.forEach(({time, value}, i) => {
        const [x, width] = this.span(time, (values[i + 1]?.time ?? place.until) - time);
        const height = Math.max((COUNTER_LANE - 4) * value / most, 1);
        if (width > 0) this.fill(this.colors.accent, x, bottom - height, width, height, 0.4);
      });
      this.write(`${name}, up to ${countText(most)}`, this.colors.ink, GUTTER, bottom - COUNTER_LANE + 10, 400);
    });
  }

  /**
   * @param {Row} row
   * @param {import('./api.js').Mark} mark
   */
  mark(row, {kind, time, value}) {
    const {pen} = this;
    const [x, width] = this.span(time, kind === MARK.gap ? value : 0);
    if (width < 0 || kind === MARK.counter) return;
    if (kind === MARK.gap) {
      this.gap(row, x, width);
      return;
    }
    if (kind === MARK.fault) this.fill(this.colors.gap, x - 2, row.y, 3, row.height);
    pen.fillStyle = kind === MARK.fault ? this.colors.gap : this.colors.ink;
    pen.fill(new Path2D(`M${x - 5} ${row.y + 1}h10l-5 8z`));
  }

  /**
   * @param {Row} row
   * @param {Picture | null} picture
   */
  row(row, picture) {
    const {pen} = this;
    const content = picture?.rows.get(row.track.id);
    pen.save();
    pen.beginPath();
    pen.rect(GUTTER, row.y, this.width, row.height);
    pen.clip();
    if (row.isPinned) this.fill(this.colors.paper, GUTTER, row.y, this.width, row.height);
    this.fill(this.colors.line, GUTTER, row.y + row.height - 1, this.width, 1);
    if (picture && content) {
      const pixel = (picture.until - picture.from) / picture.width;
      this.busy(row, content, picture);
      this.counters(row, content);
      for (const {first, end, depth, text} of content.dense) {
        const [x, width] = this.span(picture.from + first * pixel, (end - first) * pixel);
        const [y, lane] = laneOf(row, {kind: SLICE.call, depth});
        if (width > 0 && y < this.height && y > -LANE) this.fill(this.colorOf(text), x, y, width, lane - 1);
      }
      for (const slice of content.slices) if (slice.kind !== SLICE.guest) this.slice(row, slice);
      for (const slice of content.slices) if (slice.kind === SLICE.guest) this.slice(row, slice);
      for (const mark of content.marks) this.mark(row, mark);
      if (content.isTooDeep) this.write('Deeper calls are not drawn.', this.colors.gap, GUTTER, row.y + row.height - 10, 300);
    }
    pen.restore();
  }

  /**
   * A line along each row that the path is on, and from row to row.
   * @param {Row[]} rows
   * @param {import('./api.js').Segment[]} segments
   */
  path(rows, segments) {
    const {pen} = this;
    const heights = new Map(rows.map(({track, y}) => [track.id, y + HEAD - 2]));
    pen.strokeStyle = this.colors.path;
    segments.forEach(({track, start, duration, guessed}, i) => {
      const [x, width] = this.span(start, duration);
      const [y, before] = [heights.get(track), heights.get(segments[i - 1]?.track)];
      if (y === undefined || width < 0) return;
      pen.setLineDash(guessed ? [4, 3] : []);
      pen.lineWidth = 3;
      pen.stroke(new Path2D(`M${x} ${y}h${Math.max(width, 1)}`));
      pen.lineWidth = 1;
      if (before !== undefined && before !== y) pen.stroke(new Path2D(`M${x} ${before}V${y}`));
    });
  }

  /**
   * @param {number} start
   * @param {number} duration
   */
  range(start, duration) {
    const [x, width] = this.span(start, duration);
    if (width < 0) return;
    this.fill(this.colors.accent, x, 0, width, this.height, 0.14);
    for (const edge of [x, x + width]) this.fill(this.colors.accent, edge - 0.5, 0, 1, this.height);
  }
}
