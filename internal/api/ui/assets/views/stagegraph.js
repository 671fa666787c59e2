// A job's stages as a graph, each to the right of those that it follows.

/** @import { Stage } from '../shapes.js' */
import { address } from '../address.js';
import { h } from '../dom.js';
import { number } from '../format.js';
import { badge, failed, progress, standing, succeeded } from './widgets.js';

/** @typedef {{stage: Stage, column: number, y: number}} Place */

const leastWidth = 184;
const gap = 52;
const height = 78;
const down = height + 22;

/** @param {Stage} stage */
const follows = stage => [...(stage.after ?? []), ...(stage.after_each ?? [])];

/**
 * @param {Stage[]} stages
 * @returns {Map<string, Place>}
 */
function layOut(stages) {
  const places = new Map(stages.map(stage => [stage.name, { stage, column: -1, y: 0 }]));
  const before = (/** @type {Place} */ place) => follows(place.stage).flatMap(name => places.get(name) ?? []);
  /** @type {(place: Place) => number} */
  const columnOf = place => (place.column >= 0 ? place.column : (place.column = Math.max(-1, ...before(place).map(columnOf)) + 1));
  /** @type {Place[][]} */
  const columns = [];
  for (const place of places.values()) (columns[columnOf(place)] ??= []).push(place);
  const tallest = Math.max(...columns.map(column => column.length));
  // Ordering a column by where its lines come from saves most crossings.
  const pull = (/** @type {Place} */ place) => before(place).reduce((sum, from, _, all) => sum + from.y / all.length, 0);
  for (const column of columns) {
    column.sort((a, b) => pull(a) - pull(b)).forEach((place, row) => (place.y = (row + (tallest - column.length) / 2) * down));
  }
  return places;
}

/**
 * A line that skips a column runs in the gap below a row, so that it seems to join no stage on its way.
 * @param {Place} from
 * @param {Place} to
 * @param {Place[]} all
 * @param {number} width That of a stage's box.
 */
function edge(from, to, all, width) {
  const across = width + gap;
  /** @type {(x1: number, y1: number, x2: number, y2: number) => string} */
  const curve = (x1, y1, x2, y2) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  let [x, y] = [from.column * across + width, from.y + height / 2];
  let d = `M${x} ${y}`;
  for (let column = from.column + 1; column < to.column; column++) {
    const blocker = all.find(place => place.column === column && y >= place.y - 4 && y <= place.y + height + 4);
    const level = blocker ? blocker.y + (height + down) / 2 : y;
    d += `${curve(x, y, column * across, level)}h${width}`;
    [x, y] = [column * across + width, level];
  }
  return h('path', { class: 'edge', d: `${d}${curve(x, y, to.column * across - 2, to.y + height / 2)}m-6-4l6 4-6 4` });
}

/**
 * @param {string} job
 * @param {Stage[]} stages At least one.
 */
export function stageGraph(job, stages) {
  const places = layOut(stages);
  const all = [...places.values()];
  // Names are in a font of fixed width, so that the longest is sure to fit beside its badge.
  const width = Math.max(leastWidth, ...stages.map(stage => 120 + Math.ceil(7.6 * stage.name.length)));
  const across = width + gap;
  const size = { width: Math.max(...all.map(p => p.column)) * across + width, height: Math.max(...all.map(p => p.y)) + down };
  return h('div', 'scroll', h('div', { class: 'graph', style: `width:${size.width}px;height:${size.height}px` },
    h('svg', { ...size, 'aria-hidden': 'true' },
      all.map(to => follows(to.stage).flatMap(name => places.get(name) ?? []).map(from => edge(from, to, all, width)))),
    all.map(({ stage, column, y }) => h('a', {
      class: 'stage', key: stage.name, href: address('tasks', '', { job, stage: stage.name }), title: stage.name,
      style: `left:${column * across}px;top:${y}px;width:${width}px;height:${height}px`,
    },
    h('div', 'name', h('strong', {}, stage.name), badge(standing(stage))),
    progress(stage),
    h('span', 'quiet', succeeded(stage), failed(stage) > 0 && ` · ${number(failed(stage))} failed`)))));
}
