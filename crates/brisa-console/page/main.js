// Polls the run, and keeps what is selected in the address, so that a link leads to the same view.

import { Refused, get, token } from './api.js';
import { drawCluster } from './cluster.js';
import { byId } from './dom.js';
import { brief, duration, total } from './format.js';
import { drawGraph, reveal } from './graph.js';
import { drawLetters } from './letters.js';
import { drawState } from './state.js';
import { drawSummary } from './summary.js';
import { tap } from './tap.js';
import { drawWorkers } from './workers.js';

const POLL_EVERY = 1000;
const tabs = [...document.querySelectorAll('[data-tab]')];

let topology = null;

const selection = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function select(changes) {
  const entries = Object.entries({ ...selection(), ...changes }).filter(([, value]) => value != null);
  history.replaceState(null, '', `#${new URLSearchParams(entries)}`);
  draw();
}

function selectStage(stage) {
  byId('search').value = '';
  select({ stage, key: null });
  reveal(stage);
}

function setPhase(phase) {
  byId('phase').textContent = phase;
  document.body.dataset.phase = phase;
}

function facts(stage) {
  const key = stage.key.length ? ` by ${stage.key.join(', ')}` : '';
  const counts = [stage.kind !== 'generator' && `${brief(stage.items_in)} in`, stage.kind !== 'sink' && `${brief(stage.items_out)} out`];
  const watermark = stage.watermark && `watermark ${duration(stage.watermark_lag_seconds)} behind`;
  const holder = stage.watermark_held_by && stage.watermark_held_by !== topology.watermark_held_by && `held by ${stage.watermark_held_by}`;
  return [stage.worker + key, ...counts, watermark, holder].filter(Boolean).join(' · ');
}

async function drawStage(stage, { tab: wanted, key }) {
  const isOffered = tab => tab === 'tap' || tab === 'workers' || (tab === 'state' && stage.has_state);
  const tab = [wanted, 'state', 'workers'].find(isOffered);
  byId('stage-name').textContent = stage.name;
  byId('stage-facts').textContent = facts(stage);
  for (const button of tabs) {
    button.disabled = !isOffered(button.dataset.tab);
    button.setAttribute('aria-selected', button.dataset.tab === tab);
    byId(button.dataset.tab).hidden = button.dataset.tab !== tab;
  }
  tap(tab === 'tap' && !document.hidden ? stage : null);
  if (tab === 'workers') drawWorkers(stage);
  if (tab === 'state') await drawState(stage, key, chosen => select({ stage: stage.name, key: chosen }));
}

async function draw() {
  if (!topology) return;
  const { stages } = topology;
  const chosen = selection();
  const stage = stages.find(one => one.name === chosen.stage)
    ?? stages.find(one => one.worker === 'window')
    ?? stages.find(one => one.has_state)
    ?? stages[0];
  document.title = `${topology.name} · Brisa`;
  byId('name').textContent = topology.name;
  byId('uptime').textContent = `up ${duration(topology.uptime_seconds)}`;
  drawSummary(topology, selectStage);
  drawGraph(topology, stage.name, selectStage);
  await drawStage(stage, chosen).catch(report);
}

function askForToken(isAsked) {
  const wasAsked = !byId('login').hidden;
  byId('login').hidden = !isAsked;
  byId('refused').hidden = !token.get();
  if (isAsked) document.querySelector('main').hidden = true;
  if (isAsked && !wasAsked) byId('token').focus();
}

function report(error) {
  if (error instanceof Refused && error.status === 401) {
    askForToken(true);
    setPhase('locked');
  } else if (!(error instanceof Refused)) {
    setPhase('disconnected');
    console.warn(error);
  }
}

async function refresh() {
  try {
    const hasRun = await drawCluster(selection().partition, partition => select({ partition }));
    askForToken(false);
    document.querySelector('main').hidden = !hasRun;
    if (!hasRun) return setPhase('standing by');
    topology = await get(['topology']);
    setPhase(topology.phase);
    // A worker that is in a long call holds up its state, and nothing else.
    await Promise.all([Promise.race([draw(), pause()]), drawLetters(total(topology.stages, 'dead_letters'))]);
  } catch (error) {
    report(error);
  }
}

const pause = () => new Promise(resolve => setTimeout(resolve, POLL_EVERY));

function setTheme(theme) {
  if (theme) document.documentElement.style.colorScheme = theme;
}

tabs.forEach(button => button.addEventListener('click', () => select({ tab: button.dataset.tab })));
byId('search').addEventListener('input', () => select({ key: null }));
byId('finder').addEventListener('submit', event => {
  event.preventDefault();
  select({ key: byId('search').value });
});
byId('login').addEventListener('submit', event => {
  event.preventDefault();
  token.set(byId('token').value.replace(/[^!-~]/g, ''));
  refresh();
});
byId('theme').addEventListener('click', () => {
  const current = localStorage.getItem('theme') ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');
  localStorage.setItem('theme', current === 'dark' ? 'light' : 'dark');
  setTheme(localStorage.getItem('theme'));
});
addEventListener('resize', draw);
addEventListener('hashchange', draw);
document.addEventListener('visibilitychange', draw);

setTheme(localStorage.getItem('theme'));
for (;;) {
  await Promise.all([document.hidden || refresh(), pause()]);
}
