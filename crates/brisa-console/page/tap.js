// Samples of a stage's items, as they come.

import { request, scope } from './api.js';
import { byId, html, show } from './dom.js';

const MOST_LINES = 200;

let tapped = null;
let isPaused = false;

byId('pause').addEventListener('click', () => {
  isPaused = !isPaused;
  byId('pause').textContent = isPaused ? 'Resume' : 'Pause';
});

// The lines stay text, so that no number is rounded. Splitting at strings is enough to colour the names.
function line(json) {
  const parts = json.split(/("(?:[^"\\]|\\.)*")/);
  const isName = index => index % 2 && parts[index + 1].trimStart().startsWith(':');
  return html('li', {}, parts.map((part, index) => isName(index) ? html('span.muted', {}, part) : part));
}

async function follow(name, signal) {
  const response = await request(['tap', name], { follow: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const samples = byId('samples');
  let rest = '';
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split('\n');
    rest = lines.pop();
    if (!isPaused) samples.prepend(...lines.reverse().map(line));
    while (samples.children.length > MOST_LINES) samples.lastChild.remove();
  }
}

// With no stage, it stops.
export function tap(stage) {
  const id = stage && JSON.stringify([scope.partition, stage.name]);
  if (tapped?.id == id && !tapped?.hasEnded) return;
  if (tapped?.id != id) show(byId('samples'));
  tapped?.controller.abort();
  tapped = stage && { id, controller: new AbortController() };
  if (!stage) return;
  byId('tap-note').textContent = `A sample of what it ${stage.kind === 'sink' ? 'takes' : 'emits'}, newest first`;
  const own = tapped;
  const ended = () => { own.hasEnded = true; };
  follow(stage.name, own.controller.signal).then(ended, ended);
}
