// The row of tiles that says how the whole run is doing.

import { sparkline } from './chart.js';
import { byId, html, show } from './dom.js';
import { brief, bytes, counted, duration, percent, total } from './format.js';

function tile(id, label, value, detail, { kind = '', onclick, extra } = {}) {
  const attributes = onclick ? { id, type: 'button', onclick } : { id };
  return html(`${onclick ? 'button' : 'div'}.card.tile`, attributes,
    html('span.label', {}, label), html(`b.${kind}`, {}, value), html('span.muted', {}, detail), extra);
}

function input(stages) {
  const generators = stages.filter(stage => stage.kind === 'generator' && !stage.host);
  const length = Math.max(...generators.map(stage => stage.trend.length));
  const trend = Array.from({ length }, (_, index) => generators.reduce((sum, stage) => sum + (stage.trend.at(index - length) ?? 0), 0));
  const rate = [brief(total(generators, 'rate_in')), html('small', {}, '/s')];
  return tile('input', 'Input', rate, `${counted(total(generators, 'items_in'), 'item')} in all`, { extra: sparkline(trend) });
}

function bottleneck(stage, select) {
  if (!stage) return tile('bottleneck', 'Bottleneck', 'none', 'every stage keeps up', { kind: 'good' });
  const detail = stage.workers.find(worker => worker.retrying)?.retrying
    ?? `${percent(stage.busy)} busy, ${brief(total(stage.workers, 'queued'))} queued`;
  return tile('bottleneck', 'Bottleneck', stage.name, detail, { kind: 'hot', onclick: () => select(stage.name) });
}

function watermark(holder, select) {
  if (!holder) return tile('watermark', 'Watermark', 'at the end', 'windows close when input ends');
  const lag = holder.watermark ? [duration(holder.watermark_lag_seconds), html('small', {}, ' behind')] : 'not begun';
  return tile('watermark', 'Watermark', lag, ['held by ', html('em', {}, holder.name)], { onclick: () => select(holder.name) });
}

function checkpoint(last) {
  if (!last) return tile('checkpoint', 'Checkpoint', 'off', 'the run keeps no state');
  if (last.age_seconds == null) return tile('checkpoint', 'Checkpoint', 'none yet', '');
  const age = [duration(last.age_seconds), html('small', {}, ' ago')];
  return tile('checkpoint', 'Checkpoint', age, `${bytes(last.bytes)}, paused ${duration(last.pause_seconds)}`);
}

export function drawSummary(topology, select) {
  const { stages } = topology;
  const named = name => stages.find(stage => stage.name === name);
  const dead = total(stages, 'dead_letters');
  show(byId('summary'),
    input(stages),
    bottleneck(named(topology.bottleneck), select),
    watermark(named(topology.watermark_held_by), select),
    checkpoint(topology.checkpoint),
    tile('faults', 'Dead letters', brief(dead), counted(total(stages, 'restarts'), 'restart'), { kind: dead ? 'bad' : '' }));
}
