// Plots.

import { svg } from './dom.js';
import { brief, clock, exact } from './format.js';

const TREND_LENGTH = 60;

export function sparkline(values) {
  const most = Math.max(...values, 1) * 1.15;
  const first = TREND_LENGTH - values.length;
  const line = values.map((value, index) => `${first + index},${20 - (20 * value) / most}`).join(' ');
  return svg('svg.spark', { viewBox: `0 0 ${TREND_LENGTH - 1} 20`, preserveAspectRatio: 'none', 'aria-hidden': true },
    values.length > 1 && [
      svg('polygon', { points: `${first},20 ${line} ${TREND_LENGTH - 1},20` }),
      svg('polyline', { points: line }),
    ]);
}

// Round numbers that cover the range, zero among them.
function ticks(least, most) {
  const rough = (most - least || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find(factor => factor * unit >= rough);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  return Array.from({ length: Math.max(last - first, 1) + 1 }, (_, index) => (first + index) * step);
}

// Each bar has `start` and `end` in milliseconds, a `value`, and whether it `isOpen`.
export function barChart(bars, width, height) {
  const plot = { left: 44, right: width - 4, top: 8, bottom: height - 22 };
  const extreme = (pick, field, first) => bars.reduce((best, bar) => pick(best, bar[field]), first);
  const [start, end] = [extreme(Math.min, 'start', Infinity), extreme(Math.max, 'end', -Infinity)];
  const levels = ticks(extreme(Math.min, 'value', 0), extreme(Math.max, 'value', 0));
  const x = time => plot.left + ((plot.right - plot.left) * (time - start)) / (end - start || 1);
  const y = value => plot.bottom - ((plot.bottom - plot.top) * (value - levels[0])) / (levels.at(-1) - levels[0]);

  const grid = levels.map(level => [
    svg('line', { x1: plot.left, x2: plot.right, y1: y(level), y2: y(level) }),
    svg('text', { x: plot.left - 8, y: y(level) + 4, 'text-anchor': 'end' }, brief(level)),
  ]);
  const marks = [[end, 'end'], [start, 'start'], [(start + end) / 2, 'middle']].slice(0, Math.max(1, width / 110));
  const times = marks.map(([time, anchor]) =>
    svg('text', { x: x(time), y: height - 4, 'text-anchor': anchor }, clock(time, end - start) + (anchor === 'end' ? ' UTC' : '')));
  const shapes = bars.map(bar => {
    const room = x(bar.end) - x(bar.start);
    const gap = Math.min(room / 4, 6);
    const box = {
      x: x(bar.start) + gap / 2,
      y: y(Math.max(bar.value, 0)),
      width: Math.max(room - gap, 1),
      height: Math.max(Math.abs(y(bar.value) - y(0)), 1),
      rx: 1.5,
    };
    const text = `${new Date(bar.start).toISOString()}: ${exact(bar.value)}${bar.isOpen ? ', still open' : ''}`;
    return svg(bar.isOpen ? 'rect.open' : 'rect', box, svg('title', {}, text));
  });
  return svg('svg.chart', { width, height, role: 'img' }, grid, times, shapes);
}
