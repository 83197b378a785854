// The topology, with each stage's rate and load.

import { sparkline } from './chart.js';
import { byId, html, meter, show, svg } from './dom.js';
import { brief, counted, percent, total } from './format.js';
import { layOut } from './layout.js';

const ROOMY = { width: 188, height: 96, gapX: 64, gapY: 22 };
const COMPACT = { width: 132, height: 50, gapX: 34, gapY: 13 };
// Below this scale the text would not be legible, so the graph wraps.
const SMALLEST = 0.8;
const PADDING = 26;
const TURN = 24;

let drawn = { shape: null, nodes: new Map(), edges: [] };

function curve(points) {
  return points.map(([x, y, gapY], index) => {
    if (index === 0) return `M${x},${y}`;
    const [fromX, fromY] = points[index - 1];
    if (x < fromX) {
      const [right, left] = [fromX + TURN, x - TURN];
      return `C${right},${fromY} ${right},${gapY} ${fromX},${gapY} H${x} C${left},${gapY} ${left},${y} ${x},${y}`;
    }
    const middle = (fromX + x) / 2;
    return `C${middle},${fromY} ${middle},${y} ${x},${y}`;
  }).join('');
}

function fit(stages) {
  const room = byId('graph').offsetWidth - 2 * PADDING - 2;
  const roomy = layOut(stages, ROOMY);
  const isRoomy = roomy.width * SMALLEST <= room && roomy.height <= 480;
  const [size, layout] = isRoomy ? [ROOMY, roomy] : [COMPACT, layOut(stages, COMPACT, room / SMALLEST)];
  return { size, layout, scale: Math.max(SMALLEST, Math.min(1, room / layout.width)) };
}

function build(stages, select) {
  const { size, layout, scale } = fit(stages);
  const pixels = (width, height) => ({ width: `${width}px`, height: `${height}px` });
  const nodes = new Map([...layout.corners].map(([name, { x, y }]) => {
    const style = { left: `${x}px`, top: `${y}px`, ...pixels(size.width, size.height) };
    return [name, html('button.node', { type: 'button', 'data-stage': name, style, onclick: () => select(name) })];
  }));
  const edges = layout.edges.map(edge => ({ ...edge, line: svg('path.edge', { d: curve(edge.points) }) }));
  const labels = layout.edges.filter(({ target }) => size === ROOMY && (target.output || target.routing !== 'random'));
  const lines = svg('svg', { width: layout.width, height: layout.height }, edges.map(edge => edge.line), labels.map(label));
  const canvas = show(byId('canvas'), lines, [...nodes.values()]);
  canvas.className = size === ROOMY ? 'roomy' : 'compact';
  canvas.style.transform = `scale(${scale})`;
  Object.assign(byId('frame').style, pixels(layout.width * scale, layout.height * scale), { padding: `${PADDING}px` });
  return { nodes, edges };
}

function label({ target, points }) {
  const [[, fromY], [x, y]] = points.slice(-2);
  return svg('text', { x: x - 6, y: fromY < y - 1 ? y + 15 : y - 7, 'text-anchor': 'end' }, target.output ?? target.routing);
}

function flag(stage, topology) {
  const generators = topology.stages.filter(other => other.kind === 'generator' && !other.host).length;
  if (stage.workers.some(worker => worker.retrying)) return html('span.flag.bad', {}, 'retrying');
  if (stage.name === topology.bottleneck) return html('span.flag.hot', {}, 'bottleneck');
  if (stage.name === topology.watermark_held_by && generators > 1) return html('span.flag.slow', {}, 'holds watermark');
  return null;
}

function footnote(stage) {
  const queued = total([...stage.workers, ...stage.combiners], 'queued') + total(stage.workers, 'outbox');
  if (stage.restarts) return html('span.bad', {}, counted(stage.restarts, 'restart'));
  if (stage.dead_letters) return html('span.bad', {}, `${brief(stage.dead_letters)} dead`);
  if (stage.blocked >= 0.1) return `${percent(stage.blocked)} blocked`;
  if (stage.has_state) return counted(total(stage.workers, 'keys'), 'key');
  return queued ? `${brief(queued)} queued` : '';
}

function face(stage, topology) {
  const count = stage.count === 1 ? '' : stage.count === 'dynamic' ? ' per key' : ` ×${stage.count}`;
  return [
    flag(stage, topology),
    html('span.title', {}, html('b', {}, stage.name), html('span.muted', {}, stage.worker + count)),
    html('span.rate', {}, html('span', {}, brief(stage.rate_in), html('small', {}, '/s')), sparkline(stage.trend)),
    html('span.foot', {}, html('span', {}, `${percent(stage.busy)} busy`), html('span', {}, footnote(stage))),
    meter(stage.busy),
  ];
}

export function drawGraph(topology, selected, select) {
  const { stages } = topology;
  const shape = JSON.stringify([byId('graph').offsetWidth, stages.map(stage => [stage.name, stage.kind, stage.targets])]);
  if (drawn.shape !== shape) drawn = { shape, ...build(stages, select) };
  for (const stage of stages) {
    const node = show(drawn.nodes.get(stage.name), face(stage, topology));
    node.title = `${stage.name}: ${stage.worker}`;
    node.setAttribute('aria-pressed', stage.name === selected);
    node.classList.toggle('bottleneck', stage.name === topology.bottleneck);
    node.classList.toggle('troubled', stage.restarts + stage.dead_letters > 0);
  }
  const rates = new Map(stages.map(stage => [stage.name, stage.rate_out]));
  const most = Math.max(1, ...rates.values());
  for (const { from, target, line } of drawn.edges) {
    line.style.strokeWidth = 1.25 + 2.25 * Math.sqrt(rates.get(from) / most);
    line.classList.toggle('idle', rates.get(from) === 0);
    line.classList.toggle('near', from === selected || target.stage === selected);
  }
}

export function reveal(name) {
  drawn.nodes.get(name)?.scrollIntoView({ block: 'nearest', inline: 'center' });
}
