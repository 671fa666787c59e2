// A chart of counts over time.

import { h } from '../dom.js';
import { clock, number } from '../format.js';

/** @typedef {{name: string, colour: string, values: number[]}} Series */

const compact = new Intl.NumberFormat('en', { notation: 'compact' });

/**
 * Returns a round number that is at least n, and whose half is whole.
 * @param {number} n
 */
function ceiling(n) {
  const scale = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map(m => m * scale).find(top => top >= n && top % 2 === 0) ?? n;
}

/**
 * @param {'area' | 'bars'} style Bars stack their series, and areas overlap.
 * @param {{start: number, step: number}} time
 * @param {Series[]} series
 */
export function chart(style, { start, step }, series) {
  const sums = series[0].values.map((_, i) => series.reduce((sum, s) => (style === 'bars' ? sum + s.values[i] : Math.max(sum, s.values[i])), 0));
  const peak = Math.max(...sums);
  const top = ceiling(peak);
  const y = (/** @type {number} */ n) => 100 - (n / top) * 100;
  const at = (/** @type {number} */ i) => clock(start + i * step, step < 10_000);
  const label = `${series.map(s => s.name).join(' and ')} since ${at(0)}: at most ${number(peak)}, and last ${number(sums.at(-1) ?? 0)}`;
  return h('div', { class: 'chart', role: 'img', 'aria-label': label },
    h('div', 'y', [top, top / 2, 0].map(n => h('span', {}, compact.format(n)))),
    h('div', 'plot',
      h('svg', { viewBox: `0 0 ${sums.length} 100`, preserveAspectRatio: 'none' },
        h('path', { class: 'grid', d: [0, 50, 100].map(level => `M0 ${level}H${sums.length}`).join('') }),
        style === 'area' ? series.map(s => area(s, y)) : bars(series, y)),
      sums.map((_, i) => h('div', 'slice', h('div', 'tip', h('strong', {}, at(i + 1)),
        series.map(s => h('div', {}, `${number(s.values[i])} ${s.name}`)))))),
    h('div', 'x', [0, sums.length / 2, sums.length].map(i => h('span', {}, at(i)))));
}

/**
 * @param {Series} series
 * @param {(n: number) => number} y
 */
function area({ colour, values }, y) {
  const line = `M0 ${y(values[0])}${values.map((n, i) => `L${i + 1} ${y(n)}`).join('')}`;
  return h('g', colour, h('path', { class: 'area', d: `${line}V100H0z` }), h('path', { class: 'line', d: line }));
}

/**
 * @param {Series[]} series
 * @param {(n: number) => number} y
 */
function bars(series, y) {
  return series.map(({ colour, values }, level) => {
    const d = values.map((n, i) => {
      const below = series.slice(0, level).reduce((sum, s) => sum + s.values[i], 0);
      return n ? `M${i + 0.12} ${y(below)}V${y(below + n)}h.76V${y(below)}z` : '';
    });
    return h('path', { class: `bar ${colour}`, d: d.join('') });
  });
}
