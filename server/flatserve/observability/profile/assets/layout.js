// Places cards in layers, from top to bottom. A network is far deeper than it is wide, so its
// layers are then cut into columns, as in a newspaper, to fill the window.

const CARD = { width: 184, head: 44, row: 17, mostRows: 4, foot: 5 };
const GAP = { cards: 20, lanes: 12, layers: 22, columns: 44, turns: 5 };
// An edge that passes layers has a lane of its own in each. Past these, edges go straight.
const MOST_LANES_IN_A_LAYER = 16;
const MOST_LANES = 200000;
const LONGEST_LANE = 1000;
const MOST_TURNS = 6;

function layOut(cards, aspect) {
  const ordered = inOrder(cards);
  const layers = intoLayers(ordered);
  const edges = routedEdges(ordered, layers);
  for (const side of ["above", "below", "above", "below", "above"]) {
    for (const layer of side === "above" ? layers : [...layers].reverse()) align(layer, side);
  }
  return { cards, layers, edges, ...placeColumns(bestColumns(layers, aspect)) };
}

// Each card after its sources. An edge that would close a circle is left out of `before`.
function inOrder(cards) {
  const ordered = [];
  for (const root of cards) {
    const stack = root.before ? [] : [begun(root)];
    while (stack.length) {
      const card = stack.at(-1);
      const source = card.unvisited.next().value;
      if (!source) {
        card.before = [...card.sources].filter((other) => !other.unvisited);
        for (const other of card.before) other.after.push(card);
        card.unvisited = null;
        ordered.push(stack.pop());
      } else if (!source.before) {
        stack.push(begun(source));
      }
    }
  }
  return ordered;
}

function begun(card) {
  const rows = Math.min(Math.max(card.nodes.length - 1, 0), CARD.mostRows);
  return Object.assign(card, {
    before: [],
    after: [],
    above: [],
    below: [],
    edges: [],
    unvisited: card.sources.values(),
    x: 0,
    width: CARD.width,
    height: CARD.head + (rows && rows * CARD.row + CARD.foot),
    rows,
  });
}

function intoLayers(ordered) {
  const firstFree = (card) => card.before.reduce((rank, x) => Math.max(rank, x.rank + 1), 0);
  for (const card of ordered) card.rank = firstFree(card);
  // A side branch moves down to where it is needed, if that makes its edges no longer in all.
  for (const card of [...ordered].reverse()) {
    if (card.after.length >= Math.max(card.before.length, 1)) {
      card.rank = card.after.reduce((rank, x) => Math.min(rank, x.rank - 1), Infinity);
    }
  }
  const widest = Math.max(5, Math.ceil(Math.sqrt(ordered.length) / 2));
  const layers = [];
  const overflows = new Map(); // from a rank to the last layer that took its overflow
  for (const card of ordered) {
    const wanted = Math.max(card.rank, firstFree(card));
    card.rank = overflows.get(wanted) ?? wanted;
    while (layers[card.rank]?.items.length >= widest) card.rank++;
    overflows.set(wanted, card.rank);
    while (layers.length <= card.rank) layers.push({ items: [], height: 0, lanes: 0 });
    const layer = layers[card.rank];
    layer.items.push(card);
    layer.height = Math.max(layer.height, card.height);
    card.layer = layer;
  }
  return layers;
}

// All the edges from one card share a lane.
function routedEdges(ordered, layers) {
  const span = (card) => card.after.reduce((most, x) => Math.max(most, x.rank - card.rank - 1), 0);
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  let left = MOST_LANES;
  for (const [card, length] of ordered.map((x) => [x, span(x)]).sort((a, b) => a[1] - b[1])) {
    card.lanes = [];
    if (length > Math.min(left, LONGEST_LANE)) continue;
    const passed = layers.slice(card.rank + 1, card.rank + 1 + length);
    if (passed.some((layer) => layer.lanes >= MOST_LANES_IN_A_LAYER)) continue;
    for (const layer of passed) {
      const lane = { x: 0, width: 0, height: 0, layer, above: [], below: [] };
      join(card.lanes.at(-1) ?? card, lane);
      card.lanes.push(lane);
      layer.items.push(lane);
      layer.lanes++;
    }
    left -= length;
  }
  return ordered.flatMap((to) =>
    [...to.sources].map((from) => {
      const passed = to.rank - from.rank - 1;
      const edge = { from, to, passed, isRouted: passed >= 0 && passed <= from.lanes.length };
      if (edge.isRouted) join(from.lanes[passed - 1] ?? from, to);
      from.edges.push(edge);
      to.edges.push(edge);
      return edge;
    }),
  );
}

// Puts each item as near as it can be to the mean of its neighbours on one side. Items that
// would overlap are pooled into a block, which sits at the mean of their wishes.
function align({ items }, side) {
  for (const item of items) {
    // Cards keep in line with cards, and lanes give way.
    const pull = (other) => (Boolean(other.width) === Boolean(item.width) ? 1 : 0.02);
    const total = item[side].reduce((sum, other) => sum + pull(other), 0);
    const moment = item[side].reduce((sum, other) => sum + pull(other) * other.x, 0);
    item.wish = total ? moment / total : item.x;
  }
  // The cards stay about the middle, or a deep network would wander sideways.
  const cards = items.filter((item) => item.width);
  const drift = cards.reduce((sum, card) => sum + card.wish, 0) / cards.length;
  for (const card of cards) card.wish -= drift;
  items.sort((a, b) => a.wish - b.wish);
  const blocks = [];
  let offset = 0;
  items.forEach((item, i) => {
    const left = items[i - 1];
    if (left)
      offset += (left.width + item.width) / 2 + (left.width && item.width ? GAP.cards : GAP.lanes);
    item.offset = offset;
    const weight = item.width ? 1 : 1e-6;
    const block = { start: i, weight, at: item.wish - offset };
    while (blocks.length && blocks.at(-1).at > block.at) {
      const other = blocks.pop();
      block.at =
        (block.at * block.weight + other.at * other.weight) / (block.weight + other.weight);
      block.weight += other.weight;
      block.start = other.start;
    }
    blocks.push(block);
  });
  blocks.forEach(({ start, at }, i) => {
    for (const item of items.slice(start, blocks[i + 1]?.start)) item.x = at + item.offset;
  });
}

// The cut at which the whole is largest in a window of this width over height.
function bestColumns(layers, aspect) {
  const whole = layers.reduce((sum, layer) => sum + layer.height + GAP.layers, 0);
  let best = { size: Infinity };
  for (let count = 1; count === 1 || whole / count > 400; count = Math.ceil(count * 1.1)) {
    const columns = cutColumns(layers, whole / count);
    const width = columns.reduce((sum, x) => sum + x.right - x.left + GAP.columns, 0);
    const height = columns.reduce((most, x) => Math.max(most, x.height), 0);
    const size = Math.max(width / aspect, height, 700); // what fits already needs no more columns
    if (size < best.size) best = { size, columns };
  }
  return best.columns;
}

function cutColumns(layers, height) {
  const columns = [];
  let reached = 0;
  for (const layer of layers) {
    if (reached + layer.height / 2 >= height * columns.length) {
      columns.push({ layers: [], left: Infinity, right: -Infinity, height: -GAP.layers });
    }
    const column = columns.at(-1);
    column.layers.push(layer);
    column.height += layer.height + GAP.layers;
    reached += layer.height + GAP.layers;
    for (const item of layer.items) {
      column.left = Math.min(column.left, item.x - item.width / 2);
      column.right = Math.max(column.right, item.x + item.width / 2);
    }
  }
  return columns.filter((column) => column.left <= column.right);
}

// Gives every item its place, and returns the bounds of the whole.
function placeColumns(columns) {
  let [left, bottom] = [0, 0];
  for (const column of columns) {
    let top = 0;
    for (const layer of column.layers) {
      Object.assign(layer, { column, top, bottom: top + layer.height });
      layer.items.forEach((item, i) => {
        item.x += left - column.left;
        item.top = top;
        // How far out its edges go, if they must turn into the next column.
        item.turn = GAP.turns * (2 + Math.min(layer.items.length - 1 - i, MOST_TURNS - 1));
      });
      top = layer.bottom + GAP.layers;
    }
    [column.left, column.right] = [left, left + column.right - column.left];
    left = column.right + GAP.columns;
    bottom = Math.max(bottom, column.height);
  }
  const margin = GAP.turns * (MOST_TURNS + 1);
  return {
    left: -margin,
    top: -margin,
    right: left - GAP.columns + margin,
    bottom: bottom + margin,
  };
}
