// Places stages in columns, each after those that feed it. An edge that skips columns gets a lane in each, so that it
// passes no stage.

const LANE_HEIGHT = 4;
const SWEEPS = 9;

// `stages` come in the order that items flow. Gives each one's corner, and each edge's points. Columns that do not fit
// `room` go on in a further band below, and each point tells where the gap above its band is.
export function layOut(stages, { width, height, gapX, gapY }, room = Infinity) {
  const slot = (column, size) => ({ column, size, y: 0, before: [], after: [] });
  const slots = new Map(stages.map(stage => [stage.name, slot(0, height)]));
  const targetsOf = stage => stage.targets.map(target => slots.get(target.stage));
  for (const stage of stages) {
    for (const target of targetsOf(stage)) target.column = Math.max(target.column, slots.get(stage.name).column + 1);
  }
  // A generator goes just before its first target.
  for (const stage of stages.filter(stage => stage.kind === 'generator')) {
    slots.get(stage.name).column = Math.min(...targetsOf(stage).map(target => target.column)) - 1;
  }

  const all = [...slots.values()];
  const routes = stages.flatMap(stage => stage.targets.map(target => {
    const [path, last] = [[slots.get(stage.name)], slots.get(target.stage)];
    while (path.at(-1) !== last) {
      const previous = path.at(-1);
      const next = previous.column + 1 === last.column ? last : slot(previous.column + 1, LANE_HEIGHT);
      if (next !== last) all.push(next);
      previous.after.push(next);
      next.before.push(previous);
      path.push(next);
    }
    return { from: stage.name, target, path };
  }));

  const columns = [];
  for (const one of all) (columns[one.column] ??= []).push(one);
  columns.forEach(column => place(column, () => 0, gapY));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const [order, side] = sweep % 2 ? [columns.toReversed(), 'after'] : [columns, 'before'];
    for (const column of order) place(column, one => mean(one[side].map(other => other.y)) ?? one.y, gapY);
  }

  const top = Math.min(...all.map(one => one.y - one.size / 2));
  const [bandGap, bandHeight] = [3 * gapY, Math.max(...all.map(one => one.y + one.size / 2)) - top];
  const fitting = Math.max(2, Math.floor((room + gapX) / (width + gapX)));
  const bands = Math.ceil(columns.length / Math.min(fitting, columns.length));
  const across = Math.ceil(columns.length / bands);
  const left = one => (one.column % across) * (width + gapX);
  const bandTop = one => Math.floor(one.column / across) * (bandHeight + bandGap);
  const middle = one => bandTop(one) + one.y - top;
  const sides = one => [0, width].map(offset => [left(one) + offset, middle(one), bandTop(one) - bandGap / 2]);
  return {
    width: across * (width + gapX) - gapX,
    height: bands * (bandHeight + bandGap) - bandGap,
    corners: new Map([...slots].map(([name, one]) => [name, { x: left(one), y: middle(one) - height / 2 }])),
    edges: routes.map(({ from, target, path }) => ({ from, target, points: path.flatMap(sides).slice(1, -1) })),
  };
}

function mean(numbers) {
  return numbers.length ? numbers.reduce((sum, number) => sum + number) / numbers.length : undefined;
}

// Puts each slot as near its wish as the others allow. Those that would overlap form a block around their mean wish.
function place(column, wish, gap) {
  const wishes = new Map(column.map(one => [one, wish(one)]));
  column.sort((a, b) => wishes.get(a) - wishes.get(b));
  const blocks = [];
  let stacked = 0;
  for (const one of column) {
    one.y = stacked + one.size / 2;
    stacked += one.size + gap;
    let block = { members: [one], shift: wishes.get(one) - one.y };
    while (blocks.length && blocks.at(-1).shift > block.shift) {
      const members = [...blocks.pop().members, ...block.members];
      block = { members, shift: mean(members.map(member => wishes.get(member) - member.y)) };
    }
    blocks.push(block);
  }
  for (const { members, shift } of blocks) members.forEach(one => { one.y += shift; });
}
