// One stage's workers.

import { byId, html, meter, show } from './dom.js';
import { exact, percent } from './format.js';

// Of more workers than this, those with trouble or the most to do are shown.
const MOST_ROWS = 64;

function row({ name, worker }, stage) {
  const share = (value, kind) => html('td', {}, html('span.share', {}, meter(value, kind), percent(value)));
  const number = (value, kind = '') => html(`td.number.${kind}`, {}, exact(value));
  const remark = worker.retrying ? `retrying: ${worker.retrying}` : worker.last_panic ?? (worker.has_ended ? 'its input has ended' : '');
  return html('tr', {},
    html('th', { scope: 'row' }, name),
    share(worker.busy),
    share(worker.blocked, 'hot'),
    number(worker.queued + worker.outbox),
    stage.has_state && number(worker.keys),
    number(worker.restarts, worker.restarts ? 'bad' : ''),
    html('td.remark', { title: remark }, remark));
}

export function drawWorkers(stage) {
  const named = (workers, word) => workers.map((worker, index) => ({ name: `${word} ${index}`, worker }));
  const all = [...named(stage.workers, stage.count === 'dynamic' ? 'host' : 'worker'), ...named(stage.combiners, 'combiner')];
  if (all.length > MOST_ROWS) all.sort((a, b) => b.worker.restarts - a.worker.restarts || b.worker.busy - a.worker.busy);
  const numbers = ['Waiting', stage.has_state && 'Keys', 'Restarts'].filter(Boolean);
  const headings = [['', 'Busy', 'Blocked'].map(text => html('th', {}, text)), numbers.map(text => html('th.number', {}, text)), html('th')];
  show(byId('workers'),
    html('table', {}, html('thead', {}, html('tr', {}, headings)), html('tbody', {}, all.slice(0, MOST_ROWS).map(one => row(one, stage)))),
    all.length > MOST_ROWS && html('p.muted', {}, `and ${exact(all.length - MOST_ROWS)} with less to do`));
}
