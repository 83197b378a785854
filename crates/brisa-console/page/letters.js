// The most recent dead letters.

import { get } from './api.js';
import { byId, html, showFor } from './dom.js';
import { clock } from './format.js';

function entry(letter) {
  const where = letter.file && `${letter.file}:${letter.line}`;
  return html('li', {},
    html('div', {}, html('b', {}, letter.stage), html('span.muted', {}, where), html('time.muted', { title: letter.time }, clock(letter.time))),
    html('div.bad', {}, letter.reason),
    html('code', {}, JSON.stringify(letter.record)));
}

export async function drawLetters(total) {
  const letters = await get(['dead-letters']);
  const none = total ? 'None since this process began. The earlier ones are in the dead letter file.' : 'None. Every item has been handled.';
  showFor(byId('letters'), [letters, none], () => letters.length ? letters.map(entry) : html('li.empty', {}, none));
}
