// Which node of a cluster has which partition.

import { get, scope } from './api.js';
import { byId, html, showFor } from './dom.js';

// Has the other requests go to the chosen partition, or else to the first that is here. Gives whether there is one.
export async function drawCluster(chosen, choose) {
  const all = await get(['cluster']);
  const here = all.filter(one => one.is_here).map(one => one.partition);
  scope.partition = here.includes(chosen) ? chosen : here[0];
  const chip = ({ partition, is_here: isHere }) => html('button.chip',
    { type: 'button', disabled: isHere ? null : '', 'aria-pressed': partition === scope.partition, onclick: () => choose(partition) }, partition);
  const node = ([label, partitions]) => html('div', {},
    html(label ? 'b' : 'b.bad', {}, label ?? 'no node'), partitions[0].is_here && html('span.muted', {}, 'this node'), partitions.map(chip));
  byId('cluster').hidden = !all.length;
  showFor(byId('cluster'), [all, scope.partition], () => [...Map.groupBy(all, one => one.node)].map(node));
  return !all.length || here.length > 0;
}
