// Keeps the canvas in step with the place. One quick picture is asked for at a time, and the last one is
// stretched meanwhile. When the view rests, the server is given longer to decode the detail.
import {ACTIVITY, FLAG, MARK, SLICE, askForPicture} from './api.js';
import {Painter, laneOf} from './paint.js';
import {onMove, place} from './place.js';
import {AXIS, GUTTER, HEAD, MARGIN, fitRows, foldedNearby, layOut, scrollTo, scrolled, showLabels} from './rows.js';
import {byId, counted, countText, durationText, showError} from './text.js';

const REST_MILLISECONDS = 200;
const MAX_WIDTH = 4096;
const MAX_ROWS = 200;

const scroller = byId('scroller');
export const canvas = /** @type {HTMLCanvasElement} */ (byId('canvas'));
export const painter = new Painter(canvas);

/** What is drawn over the rows. */
export const overlay = {
  /** @type {import('./api.js').Segment[]} */
  path: [],
  /** @type {{start: number, duration: number} | null} */
  drag: null,
};

/** @type {import('./api.js').Picture | null} */
let picture = null;
/** @type {import('./rows.js').Row[]} */
let rows = [];
let pictureKey = '';
let isAsking = false;
let isDrawDue = false;
let isFinal = false;
let restTimer = 0;
let scrollTop = 0; // as the page last set it
let refinement = new AbortController();
let hasDurations = true;

function wantedView() {
  const ids = rows.slice(-MAX_ROWS).map(({track}) => `${track.id}${place.open.has(track.id) ? 'c' : ''}`);
  return {from: place.from, until: place.until, width: Math.max(Math.min(painter.width - GUTTER - MARGIN, MAX_WIDTH), 1), rows: ids.join()};
}

function showState() {
  const state = isDrawDue || isAsking || !isPictureCurrent() ? 'asking' : isFinal ? 'final' : 'quick';
  canvas.dataset.picture = state;
  const rough = state === 'final' ? 'Grey stands for calls too short to draw. Zoom in to see them.' : 'Decoding…';
  const hasCalls = rows.some(({shape}) => shape?.calls);
  byId('detail-note').textContent = !rows.length ? 'No row matches the filter.' : picture?.isRough && hasCalls ? rough : '';
}

async function rest() {
  try {
    const view = JSON.parse(pictureKey);
    if (picture?.canRefine && view.rows.includes('c')) picture = await askForPicture(view, true, refinement.signal);
    if (picture) fitRows(picture, true);
    isFinal = true;
    paint();
    update();
  } catch (error) {
    showError(error);
  }
}

/** Whether the picture has all that is in sight. Rows that have only left it need no new one. */
function isPictureCurrent() {
  const [view, known] = [wantedView(), pictureKey && JSON.parse(pictureKey)];
  const ids = known ? known.rows.split(',') : [];
  if (!known || view.from !== known.from || view.until !== known.until || view.width !== known.width) return false;
  return view.rows.split(',').every((id) => !id || ids.includes(id));
}

async function update() {
  if (isAsking || isPictureCurrent()) return;
  const view = wantedView();
  // Only the rows have changed, so the user is scrolling.
  if (picture?.from === view.from && picture.until === view.until) {
    view.rows = [...new Set([...view.rows.split(','), ...foldedNearby().map(String)])].filter(Boolean).slice(0, MAX_ROWS).join();
  }
  clearTimeout(restTimer);
  refinement.abort();
  refinement = new AbortController();
  isAsking = true;
  isFinal = false;
  try {
    picture = await askForPicture(view, false);
    fitRows(picture, false);
  } catch (error) {
    showError(error);
  }
  pictureKey = JSON.stringify(view);
  isAsking = false;
  paint();
  restTimer = setTimeout(rest, REST_MILLISECONDS);
  update();
}

function paintSelection() {
  const {selection} = place;
  const range = overlay.drag ?? (selection?.kind === 'range' && selection);
  if (range) painter.range(range.start, range.duration);
  if (selection?.kind !== 'call' && selection?.kind !== 'wait') return;
  const row = rows.find(({track}) => track.id === selection.track);
  const slice = picture?.rows.get(selection.track)?.slices.find(({kind, start, duration, what}) =>
    start === selection.start && duration === selection.duration &&
    (selection.kind === 'call' ? kind === SLICE.call && what === selection.function : kind === SLICE.state));
  const [x, width] = painter.span(selection.start, selection.duration);
  if (!row || !slice || width <= 0) return;
  const [y, lane] = laneOf(row, slice);
  painter.highlight(x, y, width, lane - 1);
}

function paint() {
  const layout = layOut(scroller.clientHeight);
  rows = layout.rows;
  byId('spacer').style.height = `${layout.length + scroller.clientHeight / 2}px`;
  byId('labels').style.height = `${scroller.clientHeight - AXIS}px`;
  if (Math.abs(scroller.scrollTop - scrolled()) >= 1) scroller.scrollTop = scrolled();
  scrollTop = scroller.scrollTop;
  showLabels(rows);
  painter.begin(scroller.clientWidth, scroller.clientHeight);
  for (const row of rows) painter.row(row, picture);
  painter.path(rows, overlay.path);
  painter.axis();
  paintSelection();
  showState();
}

export function draw() {
  if (isDrawDue) return;
  isDrawDue = true;
  showState();
  requestAnimationFrame(() => {
    isDrawDue = false;
    paint();
    update();
  });
}

/**
 * @param {import('./api.js').Slice} slice
 * @param {number} track
 * @returns {{text: string, selection?: import('./place.js').Selection, guest?: number}}
 */
function describe({kind, start, duration, text, what, flags}, track) {
  const remark = flags & FLAG.guessed ? 'It depends on a guess.'
    : kind === SLICE.call && !hasDurations ? `Samples have it for about ${durationText(duration)}.`
      : `${flags & FLAG.unseen ? 'At least ' : ''}${durationText(duration)}`;
  const found = {text: `${text}\n${remark}`};
  if (kind === SLICE.call) return {...found, selection: {kind: 'call', track, start, duration, function: what}};
  if (kind === SLICE.state && what === ACTIVITY.waiting) return {...found, selection: {kind: 'wait', track, start, duration}};
  return kind === SLICE.guest ? {...found, guest: what} : found;
}

/**
 * What is drawn at a point of the canvas.
 * @param {number} x
 * @param {number} y
 * @returns {ReturnType<typeof describe> | null}
 */
export function findAt(x, y) {
  const row = y > AXIS && rows.findLast((each) => y >= each.y && y < each.y + each.height);
  const content = row && picture?.rows.get(row.track.id);
  if (!row || !content || !picture) return null;
  const time = painter.timeAt(x);
  const mark = y < row.y + HEAD && content.marks.find((each) => each.kind !== MARK.counter &&
    x > painter.x(each.time) - 5 && x < painter.x(each.time + each.value) + 5);
  if (mark) return {text: mark.count > 1 ? `${mark.text}\nOne of ${counted(mark.count, 'event')} here` : mark.text};
  /** @param {{kind: number, depth: number}} slice */
  const isInLane = (slice) => {
    const [top, lane] = laneOf(row, slice);
    return y >= top && y < top + lane;
  };
  const hits = content.slices.filter((each) => time >= each.start && time <= each.start + each.duration && isInLane(each));
  const slice = hits.find(({kind}) => kind === SLICE.guest) ?? hits.at(-1);
  if (slice) return describe(slice, row.track.id);
  const pixel = Math.floor((time - picture.from) * picture.width / (picture.until - picture.from));
  const run = content.dense.find(({first, end, depth}) => pixel >= first && pixel < end && isInLane({kind: SLICE.call, depth}));
  if (run) return {text: `Short calls, such as ${run.text}\nZoom in to select one.`};
  const values = new Map(content.marks.filter((each) => each.kind === MARK.counter && each.time <= time).map((each) => [each.text, each.value]));
  return values.size ? {text: [...values].map(([name, value]) => `${name}: ${countText(value)}`).join('\n')} : null;
}

/** @param {import('./api.js').Recording} recording */
export function startTimeline(recording) {
  hasDurations = recording.has_durations;
  onMove(draw);
  new ResizeObserver(draw).observe(scroller);
  scroller.addEventListener('scroll', () => {
    if (scroller.scrollTop !== scrollTop) scrollTo(scroller.scrollTop);
  });
}
