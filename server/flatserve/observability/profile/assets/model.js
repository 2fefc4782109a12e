// The report's nodes with their links, and the cards that the graph is drawn with.

// Bounds the edges that take the place of a long chain of hidden nodes.
const MOST_HANDED_ON = 64;

const isTimed = (node) => node.status === "compiled" || node.status === "numpy";
const isIdle = (node) => node.status === "folded" || node.status === "free";

function linkedNodes(report) {
  const nodes = report.nodes.map((node, position) => ({
    ...node,
    position,
    name: plain(node.name),
    op: plain(node.op),
    readers: [],
    gives: [],
    pins: [],
  }));
  const byId = new Map(nodes.map((node) => [node.id, node]));
  for (const node of nodes) {
    node.reads = node.reads_nodes.map((id) => byId.get(id));
    node.members = node.includes.map((id) => byId.get(id));
    node.carrier = byId.get(node.fused_into);
    node.holder = byId.get(node.inside);
    // Exporters end a name with its op, which is shown beside it anyway.
    const ending = `/${node.op}`;
    node.label = (node.name.endsWith(ending) && node.name.slice(0, -ending.length)) || node.name;
    node.searched = `${node.name}\n${node.op}`.toLowerCase();
    for (const other of node.reads) other.readers.push(node);
  }
  for (const output of report.outputs) {
    for (const id of output.made_by) byId.get(id).gives.push(output);
  }
  for (const pin of report.pins) byId.get(pin.id)?.pins.push(pin);
  return nodes;
}

// A card is a node with those fused into it, or an input or an output. Sets each node's `card`.
function makeCards(report, nodes, showsIdle) {
  const newCard = (fields) => ({ nodes: [], sources: new Set(), ...fields });
  const inputs = new Map(report.inputs.map((value) => [value.name, newCard({ value })]));
  const outputs = new Map(report.outputs.map((value) => [value, newCard({ value })]));
  const cards = [...inputs.values()];
  for (const node of nodes) {
    const hasCard = !node.carrier && (showsIdle || !isIdle(node));
    node.card = hasCard ? newCard({ nodes: [node, ...node.members] }) : null;
    if (hasCard) cards.push(node.card);
  }
  for (const node of nodes) node.card ??= node.carrier?.card;

  // A hidden node hands on what it reads. A folded one needs none of it at run time.
  const handedOn = new Map();
  const cardsOf = (node) => (node.card ? [node.card] : (handedOn.get(node) ?? []));
  for (const node of nodes) {
    const fed = node.reads_inputs.map((name) => inputs.get(name));
    const read = new Set([...fed, ...node.reads.flatMap(cardsOf)]);
    if (node.card) {
      read.delete(node.card);
      for (const source of read) node.card.sources.add(source);
    } else if (node.status === "free") {
      handedOn.set(node, [...read].slice(0, MOST_HANDED_ON));
    }
    for (const output of node.gives) {
      for (const source of cardsOf(node)) outputs.get(output).sources.add(source);
    }
  }
  return [...cards, ...outputs.values()];
}
