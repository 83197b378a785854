// Builds elements. Text only ever becomes a text node, so nothing in a record can be markup.

export const byId = id => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(node.style, value);
    else if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  return show(node, children);
}

// `tag` may have classes: 'span.muted'.
function maker(create) {
  return (tag, attributes = {}, ...children) => {
    const [name, ...classes] = tag.split('.');
    const node = create(name);
    if (classes.length) node.classList.add(...classes.filter(Boolean));
    return fill(node, attributes, children);
  };
}

export const html = maker(name => document.createElement(name));
export const svg = maker(name => document.createElementNS('http://www.w3.org/2000/svg', name));

export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(child => child != null && child !== false));
  return node;
}

const shownFor = new WeakMap();

// Draws only if `data` has changed, so that a selection, the focus or a click under way survives a poll.
export function showFor(node, data, draw) {
  const text = JSON.stringify(data);
  if (shownFor.get(node) !== text) show(node, draw());
  shownFor.set(node, text);
}

export const note = text => html('p.empty', {}, text);

export function meter(share, kind = '') {
  return html(`span.meter.${kind}`, {}, html('span', { style: { width: `${Math.min(share, 1) * 100}%` } }));
}
