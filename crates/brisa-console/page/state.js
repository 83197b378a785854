// Finds a key, and shows its state.

import { Refused, get } from './api.js';
import { barChart } from './chart.js';
import { byId, html, meter, note, showFor } from './dom.js';
import { duration, exact } from './format.js';

const CHART_HEIGHT = 196;
const byText = new Intl.Collator('en', { numeric: true }).compare;

// For each stage, the field that is plotted.
const plotted = new Map();
let list = { stage: null };
let turn = 0;

const text = value => typeof value === 'string' ? value : typeof value === 'number' ? exact(value) : JSON.stringify(value);
const figure = (label, value) => html('div.figure', {}, html('span.label', {}, label), html('b', {}, text(value)));
const chart = bars => bars.length ? barChart(bars, byId('value').clientWidth - 32, CHART_HEIGHT) : note('No step has a number for this field.');

function windows(state, stage, redraw) {
  const rows = [...(state.history ?? []), ...state.open];
  if (!rows.length) return note('It holds no window just now.');
  const fields = Object.keys(rows[0]).filter(name => name !== 'start' && name !== 'end');
  const field = fields.includes(plotted.get(stage.name)) ? plotted.get(stage.name) : fields[0];
  const latest = state.history?.at(-1) ?? rows.at(-1);
  const choices = fields.map(name => {
    const onclick = () => { plotted.set(stage.name, name); redraw(); };
    return html('button.chip', { type: 'button', 'data-field': name, 'aria-pressed': name === field, onclick }, name, html('b', {}, text(latest[name])));
  });
  const bars = rows.filter(row => typeof row[field] === 'number')
    .map(row => ({ start: Date.parse(row.start), end: Date.parse(row.end), value: row[field], isOpen: state.open.includes(row) }));
  return [html('div.chips', {}, choices), chart(bars)];
}

function fieldsWithLives({ fields }) {
  const entries = Object.entries(fields);
  if (!entries.length) return note('All of its fields have expired.');
  return html('table', {},
    html('thead', {}, html('tr', {}, ['Field', 'Value', 'Time left'].map(heading => html('th', {}, heading)))),
    html('tbody', {}, entries.map(([name, { value, expires, seconds_left: left, seconds_in_all: life }]) => html('tr', {},
      html('th', { scope: 'row' }, name),
      html('td', {}, html('code', {}, text(value))),
      html('td.left', { title: expires }, left == null ? 'never expires' : html('span.share', {}, meter(left / life), duration(left)))))));
}

function totals({ total, periods = [] }) {
  return html('div.figures', {}, periods.length
    ? periods.toReversed().slice(0, 4).map(period => figure(`total from ${period.start.replace('T', ' ').replace('Z', ' UTC')}`, period.total))
    : figure('total', total));
}

function view(state, stage, redraw) {
  if (stage.worker === 'window' && state?.open) return windows(state, stage, redraw);
  if (stage.worker === 'ttl' && state?.fields) return fieldsWithLives(state);
  if (stage.worker === 'counter' && state?.total != null) return totals(state);
  return html('pre', {}, JSON.stringify(state, null, 2));
}

// Pages that were asked for stay, and a search goes on until it has found something.
async function findKeys(stage, search, wantsMore) {
  if (list.stage !== stage.name || list.search !== search) list = { stage: stage.name, search, keys: [], pages: 0 };
  const own = list;
  if (own.pages > 1 && !wantsMore) return own;
  let page = { keys: [], next: wantsMore ? own.next : 0 };
  while (!page.keys.length && page.next != null && own === list) page = await get(['state', stage.name], { search, cursor: page.next });
  const keys = wantsMore ? [...new Set([...own.keys, ...page.keys])] : page.keys;
  return Object.assign(own, { keys: keys.sort(byText), next: page.next, pages: wantsMore ? own.pages + 1 : 1 });
}

function drawKeys({ keys, next }, chosen, choose, more) {
  showFor(byId('keys'), [list.stage, keys, next, chosen], () => [
    keys.map(key => html('button', { type: 'button', title: key, 'aria-pressed': key === chosen, onclick: () => choose(key) }, key || '""')),
    next != null && html('button.more', { type: 'button', onclick: more }, 'More…'),
    !keys.length && note('No key'),
  ]);
}

async function stateOf(stage, key) {
  try {
    return { state: await get(['state', stage.name], { key }) };
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    return { problem: error.message };
  }
}

// Without a key of the user's choice, it shows the first.
export async function drawState(stage, chosen, choose, wantsMore = false) {
  const own = ++turn;
  const found = await findKeys(stage, byId('search').value, wantsMore);
  const key = chosen ?? found.keys[0];
  const { state, problem } = key == null ? { problem: 'No key holds state just now.' } : await stateOf(stage, key);
  if (own !== turn) return;
  drawKeys(found, key, choose, () => drawState(stage, key, choose, true));
  const data = [stage.name, key, state, problem, plotted.get(stage.name), byId('value').clientWidth];
  showFor(byId('value'), data, () => problem ? note(problem) : view(state, stage, () => drawState(stage, key, choose)));
}
