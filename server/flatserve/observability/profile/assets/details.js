// All that is known of one node, with links to the nodes about it.

const MOST_LINKS = 24;
const STATUSES = {
  compiled: { word: "compiled", meaning: "compiled" },
  numpy: { word: "NumPy", meaning: "ran in NumPy" },
  fused: { word: "fused", meaning: "fused: its time and work count in another node" },
  folded: { word: "folded", meaning: "folded: its result was known when the plan was made" },
  free: { word: "no step", meaning: "needs no step: a view, a repeat or a value handed on" },
  skipped: {
    word: "not run",
    meaning: "not run: its branch was not taken, or its loop made no iteration",
  },
};

function showDetails(panel, node, onPick) {
  panel.hidden = !node;
  if (!node) return;
  const button = (className, text, target) => {
    const made = element("button", className, text);
    made.addEventListener("click", () => onPick(target));
    return made;
  };
  const links = (nodes) =>
    nodes.filter(Boolean).map((x) => () => button("", `${x.name} (${x.op})`, x));
  const lines = (texts) => texts.map((text) => () => element("span", "", text));
  const facts = {
    ...(isTimed(node) ? { Time: lines(timeLines(node)), Work: lines([workLine(node)]) } : {}),
    Takes: lines(node.input_types),
    Gives: lines(node.output_types),
    Pins: lines(node.pins.map(axisText)),
    "Fused into": links([node.carrier]),
    Includes: links(node.members),
    Inside: links([node.holder]),
    Reads: [
      ...lines(node.reads_inputs.map((name) => `the input ${plain(name)}`)),
      ...links(node.reads),
    ],
    "Read by": [
      ...lines(node.gives.map(({ name }) => `the output ${plain(name)}`)),
      ...links(node.readers),
    ],
  };
  const list = element("dl");
  for (const [title, makers] of Object.entries(facts).filter(([, x]) => x.length)) {
    const shown = makers.slice(0, MOST_LINKS).map((make) => make());
    if (makers.length > MOST_LINKS)
      shown.push(element("span", "quiet", `and ${makers.length - MOST_LINKS} more`));
    list.append(element("dt", "", title), element("dd", "", ...shown));
  }
  const close = button("close", "×", null);
  close.ariaLabel = "Close";
  const kind = element("p", "quiet", `${node.op}, ${STATUSES[node.status].meaning}`);
  const heading = element("h2");
  for (const part of node.name.split(/(?=\/)/)) heading.append(part, element("wbr"));
  panel.replaceChildren(close, heading, kind, list);
  panel.scrollTop = 0;
}

function timeLines(node) {
  const range = `${timeText(node.least_nanoseconds)} to ${timeText(node.most_nanoseconds)}`;
  const line = `${timeText(node.nanoseconds)} (${range}), ${shareText(node.share)} of all`;
  return node.repeats > 1 ? [line, `It ran ${countText(node.repeats, "time")} in that.`] : [line];
}

function workLine(node) {
  if (node.flops === null) return "cannot be counted from shapes";
  if (!node.flops) return "no arithmetic";
  return `${flopsText(node.flops)} at ${rateText(node)} GFLOP/s`;
}
