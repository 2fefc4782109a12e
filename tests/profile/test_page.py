"""The page in a real Chromium: the one on the PATH, or in .venv/tools/bin."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import flatgraph
from flatserve.observability.profile.page import page_text
from flatserve.observability.profile.report import make_report
from tests.support import models, onnx_texts
from tests.support.profiles import ODD_NAMES, before_softmax, oddly_named, report_of

SEARCHED = os.pathsep.join([os.environ.get("PATH", ""), str(models.ROOT / ".venv/tools/bin")])
CHROMIUM = shutil.which("chromium", path=SEARCHED)
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"

# The layout's own faults: cards that overlap, and edges that do not lead down.
FAULTS = """() => {
  const cards = [...graph.layout.cards].sort((a, b) => a.x - b.x);
  let overlaps = cards.filter((card) => !Number.isFinite(card.x + card.top)).length;
  cards.forEach((a, i) => {
    for (let j = i + 1, b; (b = cards[j]) && b.x - a.x < a.width; j++) {
      overlaps += a.top < b.top + b.height && b.top < a.top + a.height;
    }
  });
  return [overlaps, graph.layout.edges.filter(({ from, to }) => from.rank >= to.rank).length];
}"""
# Where a node's card is in the window, and the colour at its edge.
CARD = """async (name) => {
  await new Promise(requestAnimationFrame);
  const { card } = nodes.find((node) => node.name === name);
  const { left, top, width, height } = graph.canvas.getBoundingClientRect();
  const x = (card.x - card.width / 2 + 6 - graph.x) * graph.scale + width / 2;
  const y = (card.top + 24 - graph.y) * graph.scale + height / 2;
  const colour = [...graph.drawing.pen.getImageData(x, y, 1, 1).data];
  return { x: left + x, y: top + y, scale: graph.scale, colour };
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if CHROMIUM is None:
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report's page, which must ask for nothing else and meet no error."""
    page, complaints, file = browser.new_page(), [], tmp_path / "profile.html"
    page.on("console", lambda message: "getImageData" in message.text or complaints.append(message))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda asked: asked.url == file.as_uri() or complaints.append(asked))

    def show(report):
        file.write_text(page_text(report), "utf-8")
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert not complaints


@pytest.fixture(scope="module")
def digits():
    """With times that are known, so that the page's order is too."""
    executor = flatgraph.Executor(flatgraph.load(models.DIGITS))
    profile = executor.profile({"image": np.zeros((1, 8, 8))}, runs=1)
    times = {"dense0": 5000, "dense1": 3000, "probabilities": 1500, "digit": 499, "scale": 1}
    nodes = tuple(replace(node, nanoseconds=times.get(node.name, 0)) for node in profile.nodes)
    return replace(profile, nodes=nodes)


@pytest.fixture
def page(show, digits):
    return show(make_report("digits", digits))


def names(page):
    return page.locator("#nodes .item .name").all_text_contents()


def selected(page):
    return page.locator("#details h2").text_content()


def test_the_table_sorts(page):
    assert names(page)[:5] == ["dense0", "dense1", "probabilities", "digit", "scale"]
    first = page.locator("#nodes .item").first.locator("td").all_text_contents()
    assert first == ["dense0matmul + add + relu[1, 64]", "5.00 µs", "50.0%", "1.7"]
    page.click("#nodes th >> text=GFLOP/s")
    assert names(page)[:2] == ["scale", "dense0"]
    page.click("#nodes th >> text=Node")
    ascending = names(page)
    page.click("#nodes th >> text=Node")
    assert ascending == sorted(ascending) == names(page)[::-1]


def test_slower_nodes_are_darker(page):
    cards = [page.evaluate(CARD, name) for name in names(page)[:5]]
    assert all(card["colour"][3] == 255 for card in cards)
    lightness = [sum(card["colour"]) for card in cards]
    assert lightness == sorted(set(lightness))


def test_the_graph_the_table_and_the_details_are_linked(page):
    card = page.evaluate(CARD, "dense0")
    page.mouse.click(card["x"], card["y"])
    assert "8.32 kFLOP at 1.7 GFLOP/s" in page.inner_text("#details")
    assert page.text_content("#nodes .item[aria-selected=true] .name") == selected(page) == "dense0"
    page.mouse.click(card["x"], card["y"] + 48 * card["scale"])  # its second fused row
    assert selected(page) == "hidden"
    page.click("#details >> text=dense1 (matmul)")
    assert selected(page) == "dense1"
    page.click("#nodes >> text=pixels")  # which has no card until now
    assert page.is_checked("#idle")
    page.keyboard.press("Escape")
    assert page.is_hidden("#details")
    page.click("#graph")
    assert selected(page) == "pixels"


def test_pan_zoom_and_fit(page):
    before = page.evaluate(CARD, "dense1")
    page.mouse.move(before["x"], before["y"])
    page.mouse.down()
    page.mouse.move(before["x"] + 50, before["y"] - 30)
    page.mouse.up()
    page.mouse.wheel(0, -200)
    page.click("#nodes-tab")
    after = page.evaluate(CARD, "dense1")
    assert after["scale"] > before["scale"]
    assert (after["x"], after["y"]) == pytest.approx((before["x"] + 50, before["y"] - 30), abs=2)
    assert page.is_hidden("#details")
    page.click("#fit")
    assert page.evaluate(CARD, "dense1") == before


def test_search_and_ops(page):
    page.fill("#search", "DENSE")
    assert page.text_content("#matches") == "2 nodes, 80.0% of the time"
    assert page.evaluate(CARD, "digit")["colour"][3] < 128
    for expected in ("dense0", "dense1", "dense0"):
        page.press("#search", "Enter")
        assert selected(page) == expected
    page.click("#ops-tab")
    page.click("#ops >> text=softmax")
    page.click("#nodes-tab")
    assert names(page) == ["probabilities"]


def test_names_stay_text(show):
    page = show(report_of(oddly_named(), {ODD_NAMES[0]: np.ones((1, 4))}, ODD_NAMES[1]))
    escaped = "two\\u{a}lines \\u{1b}[2J\\u{202e}gnp.\\u{2028}"
    assert set(names(page)) == {*ODD_NAMES[1:3], escaped}
    for position, name in enumerate(names(page)):
        page.locator("#nodes .item").nth(position).click()
        assert selected(page) == name
    assert page.title().startswith(ODD_NAMES[1])
    assert ODD_NAMES[0] in page.text_content("#setting")
    assert (page.locator("script").count(), page.locator("img, svg").count()) == (2, 0)


def test_the_policy_lets_nothing_be_fetched(browser, digits):
    page = browser.new_page()
    page.set_content(page_text(make_report("digits", digits)))
    assert page.evaluate("fetch('data:,text').then(() => 'fetched', () => 'refused')") == "refused"
    page.close()


@pytest.mark.parametrize("example", ["nested loops", "growing", "branches True False", "functions"])
def test_control_flow_is_laid_out(show, example):
    page = show(report_of(*onnx_texts.EXAMPLES[example]))
    assert page.evaluate(FAULTS)[0] == 0
    page.evaluate("document.getElementById('idle').click()")
    assert page.evaluate(FAULTS)[0] == 0
    assert page.evaluate("nodes.every((node) => node.card)")


@pytest.mark.parametrize(("count", "reach"), [(1000, 4), (1000, 1000), (10_000, 8)])
def test_large_graphs(show, digits, rng, count, reach):
    """Each node reads two of those just before it, which makes a graph deep, or of all."""
    nodes = [
        replace(
            digits.nodes[1],
            id=i,
            name=f"n{i}.",
            status="compiled",
            nanoseconds=count - i,
            reads_nodes=tuple({*rng.integers(max(i - reach, 0), i, 2).tolist()} if i else ()),
        )
        for i in range(count)
    ]
    large = replace(digits, nodes=tuple(nodes), order=tuple(range(count)), outputs=())
    page = show(make_report("large", large))
    assert page.evaluate(FAULTS) == [0, 0]
    if count == 1000:  # fitted, a card can still be seen and clicked
        assert page.evaluate("graph.scale * CARD.width") > 12
    assert len(names(page)) < 100
    page.evaluate("document.getElementById('nodes').scrollTop = 1e9")
    page.click(f"#nodes >> text=n{count - 1}.")
    page.keyboard.press("Escape")
    page.click("#graph")
    assert selected(page) == f"n{count - 1}."


def test_a_pin_is_named_as_text(show, monkeypatch):
    before_softmax(monkeypatch, int)
    page = show(report_of(oddly_named(), {ODD_NAMES[0]: np.ones((3, 4))}))
    assert f"Each new size of axis 0 of {ODD_NAMES[0]} needs" in page.inner_text("#pins")
    page.evaluate("goTo(nodes.find((node) => node.op === 'softmax'))")
    assert f"axis 0 of {ODD_NAMES[0]}" in page.inner_text("#details")
