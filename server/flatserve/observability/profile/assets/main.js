// Fills the page in, and keeps the graph, the tables and the details on the same node.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const nodes = linkedNodes(report);
const ops = report.ops.map((op, position) => ({ ...op, position, op: plain(op.op) }));
const slowest = nodes.reduce((most, node) => Math.max(most, node.nanoseconds), 0);

const graph = new GraphView(byId("graph"), slowest, (node) => select(node));
const nodeColumns = [
  { title: "Node", key: (node) => node.name, fill: fillNodeCell },
  ...costColumns(nodes, (node) => STATUSES[node.status].word),
];
const opColumns = [
  { title: "Op", key: (op) => op.op, fill: (cell, op) => cell.append(op.op) },
  numberColumn(
    "Nodes",
    (op) => op.nodes,
    "70px",
    (op) => op.nodes.toLocaleString("en"),
  ),
  ...costColumns(ops, () => "none"),
];
const nodeTable = new Table(byId("nodes"), nodeColumns, nodeColumns[1], goTo);
const opTable = new Table(byId("ops"), opColumns, opColumns[2], (op) => {
  byId("search").value = `op:${op.op}`;
  search();
  opTable.select(op);
});

function showSummary() {
  const { runs, total } = report;
  const inputs = report.inputs.slice(0, 4).map(({ name, type }) => `${plain(name)} ${type}`);
  const stages = report.stages > 1 ? [countText(report.stages, "stage")] : [];
  const setting = [countText(report.threads, "thread"), report.precision, ...stages, ...inputs];
  document.title = `${plain(report.name)} · flatserve profile`;
  byId("name").append(plain(report.name));
  byId("setting").append(setting.join(" · "));
  byId("setting").title = setting.join("\n");
  const figures = {
    [`Median of ${countText(runs.count, "run")}`]: timeText(runs.nanoseconds),
    "In nodes": timeText(total.nanoseconds),
    Work: (total.flops === null ? "≥ " : "") + flopsText(total.counted_flops),
    "GFLOP/s": rateText(total),
    "Nodes timed": `${report.order.length.toLocaleString("en")} of ${nodes.length.toLocaleString("en")}`,
    Tensors: sizeText(report.footprint),
  };
  for (const [title, text] of Object.entries(figures)) {
    byId("figures").append(element("div", "", element("dt", "", title), element("dd", "", text)));
  }
  const stops = Array.from({ length: 21 }, (_, i) => heatColour((i / 20) ** HEAT_POWER));
  byId("ramp").style.background = `linear-gradient(to right, ${stops.join()})`;
  byId("slowest").append(timeText(slowest));
  byId("idle-choice").hidden = !nodes.some(isIdle);
}

function showPins() {
  byId("pins").hidden = !report.pins.length;
  for (const pin of report.pins) {
    const node = `node ${plain(pin.name)} (${plain(pin.op)}) pins it`;
    const cause = pin.id === null ? "no single node is the cause" : node;
    const text = `Each new size of ${axisText(pin)} needs a new plan: ${cause}.`;
    byId("pins").append(element("li", "", text));
  }
}

function showGraph() {
  graph.show(makeCards(report, nodes, byId("idle").checked));
}

function select(node) {
  graph.selected = node;
  graph.redraw();
  showDetails(byId("details"), node, goTo);
  nodeTable.select(node);
}

function goTo(node) {
  if (node && !node.card) {
    byId("idle").checked = true;
    showGraph();
  }
  select(node);
  if (node) graph.reveal(node.card);
}

// "op:Conv" finds the nodes of just that op. Other text is looked for in names and ops.
function search() {
  const query = byId("search").value.trim();
  const [op, text] = [query.startsWith("op:") && query.slice(3), query.toLowerCase()];
  const found = nodes.filter((node) => node.op === op || node.searched.includes(text));
  const share = shareText(found.reduce((sum, node) => sum + node.share, 0));
  byId("matches").textContent = query && `${countText(found.length, "node")}, ${share} of the time`;
  graph.matches = query ? new Set(found) : null;
  graph.redraw();
  nodeTable.show(found);
  nodeTable.select(graph.selected);
  opTable.select(null);
}

function showTab(chosen) {
  for (const id of ["nodes", "ops"]) {
    byId(id).hidden = id !== chosen;
    byId(`${id}-tab`).ariaSelected = String(id === chosen);
  }
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  const { items } = nodeTable;
  if (event.key !== "Enter" || !items.length) return;
  const position = items.indexOf(graph.selected);
  goTo(items.at(event.shiftKey ? Math.max(position, 0) - 1 : (position + 1) % items.length));
});
byId("idle").addEventListener("change", showGraph);
byId("fit").addEventListener("click", () => graph.fit());
byId("zoom-in").addEventListener("click", () => graph.zoom(1.5));
byId("zoom-out").addEventListener("click", () => graph.zoom(1 / 1.5));
byId("nodes-tab").addEventListener("click", () => showTab("nodes"));
byId("ops-tab").addEventListener("click", () => showTab("ops"));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") select(null);
});

showSummary();
showPins();
showGraph();
search();
opTable.show(ops);
