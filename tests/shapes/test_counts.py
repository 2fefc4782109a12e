"""Results whose size depends on data, on requests in which the counts fall every way."""

import numpy as np
import pytest

import flatgraph
from tests.shapes.comparison import Comparison, Refusal
from tests.support.onnx_models import assert_matches, peer_answers
from tests.support.onnx_texts import parsed
from tests.support.tracing import runs_no_numpy, stages

CLASSES = 5
NUMBERS = """
    zero = Constant<value = float {0}>() half = Constant<value = float {0.5}>()
    none = Constant<value = int64 {0}>() first = Constant<value = int64[1] {0}>()
    three = Constant<value = int64[1] {3}>() most = Constant<value = int64[1] {1000}>()
"""
# As torchvision's SSD is exported: the best few of each class, and then suppression in a branch.
ONE_CLASS = """
    label# = Constant<value = int64 {#}>() own# = Gather<axis = 1>(scores, label#)
    passes# = Greater(own#, zero) rows# = NonZero(passes#) places# = Transpose(rows#)
    passed# = GatherND(own#, places#) again# = NonZero(passes#) twins# = Transpose(again#)
    corners# = GatherND(boxes, twins#) count# = Shape(passed#)
    both# = Concat<axis = 0>(count#, three) k# = ReduceMin(both#)
    best#, order# = TopK(passed#, k#) chosen# = Gather(corners#, order#)
    length# = Shape(best#) labels# = Expand(label#, length#)
"""


def each(text, between=", "):
    return between.join(text.replace("#", str(label)) for label in range(CLASSES))


DETECTOR = f"""g (float[N, 4] boxes, float[N, {CLASSES}] scores) => (float[?, 4] y, int64[?] z) {{
    {NUMBERS} {each(ONE_CLASS, "")}
    all = Concat<axis = 0>({each("chosen#")}) best = Concat<axis = 0>({each("best#")})
    labels = Concat<axis = 0>({each("labels#")}) size = Size(all) is_empty = Equal(size, none)
    kept = If(is_empty) <
        then_branch = a () => (int64[?] nothing) {{ nothing = Constant<value = int64[0] {{}}>() }},
        else_branch = b () => (int64[?] numbers) {{
            image = Unsqueeze(all, first) row = Unsqueeze(best, first) table = Unsqueeze(row, first)
            triples = NonMaxSuppression(image, table, most, half)
            two = Constant<value = int64 {{2}}>() numbers = Gather<axis = 1>(triples, two)
        }}>
    y = Gather(all, kept) z = Gather(labels, kept) }}"""

# As its Faster R-CNN is: each level pools its own regions, which are then put back in order.
LEVELS = f"""g (float[1, 3, 8, 8] x, float[N, 4] boxes, float[N, {CLASSES}] scores) => (float y) {{
    {NUMBERS} levels = ArgMax<axis = 1, keepdims = 0>(scores)
    cells = Constant<value = int64[3] {{3, 2, 2}}>() n = Shape(levels)
    shape = Concat<axis = 0>(n, cells) y0 = Expand(zero, shape)
    column = Constant<value = int64[4] {{-1, 1, 1, 1}}>()
""".replace("(float y)", f"(float[N, 3, 2, 2] y{CLASSES})")
LEVELS += "".join(
    f"""
    level# = Constant<value = int64 {{#}}>() is# = Equal(levels, level#) rows# = NonZero(is#)
    places# = Squeeze(rows#, first) own# = Gather(boxes, places#) owners# = Mul(places#, none)
    pooled# = RoiAlign<output_height = 2, output_width = 2>(x, own#, owners#)
    shape# = Shape(pooled#) index# = Reshape(places#, column) spread# = Expand(index#, shape#)
    y{level + 1} = ScatterElements(y#, spread#, pooled#)""".replace("#", str(level))
    for level in range(CLASSES)
)
LEVELS += "}"


def request(rng, count):
    corners = rng.uniform(0, 5, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 4, (count, 2))]).astype("f4")
    scores = rng.standard_normal((count, CLASSES)) + rng.uniform(-2.5, 0.5, CLASSES)
    return {"boxes": boxes, "scores": scores.astype("f4")}


def executor_after_traffic(text, rng, **more):
    model = parsed(text)
    executor = flatgraph.Executor(flatgraph.load(model), 1)
    for _ in range(12):
        inputs = {**more, **request(rng, rng.integers(8, 20))}
        result = executor.run(inputs)
        for name, expected in peer_answers(model, inputs).items():
            assert_matches(result[name], expected, 1e-5, 1e-5, name)
    assert runs_no_numpy(executor)
    assert not any(stage.pins for stage in stages(executor))
    return executor


def test_a_count_for_each_class(rng):
    executor = executor_after_traffic(DETECTOR, rng)
    assert [stage.depth for stage in stages(executor)] == [0, 1, 2]
    nothing = {**request(rng, 9), "scores": np.zeros((9, CLASSES), "f4")}
    assert executor.run(nothing)["y"].shape == (0, 4)


def test_a_count_for_each_level(rng):
    executor = executor_after_traffic(LEVELS, rng, x=rng.standard_normal((1, 3, 8, 8), "f4"))
    assert [stage.depth for stage in stages(executor)] == [0, 1]


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ReduceSum(rows, first)",
        "t = Transpose(rows) y = MatMul(t, rows)",
        "y = Softmax<axis = 0>(rows)",
        "y = Squeeze(rows)",
        "y = Add(rows, others)",
        "y = Gather(rows, none)",
        "y = Concat<axis = 0>(rows, x, others)",
        "t = Transpose(rows) flat = Constant<value = int64[1] {-1}>() y = Reshape(t, flat)",
        "pads = Constant<value = int64[4] {1, 0, 0, 1}>() y = Pad(rows, pads)",
        "y = Slice(rows, first, three)",
        """total = ReduceSum<keepdims = 0>(x) is_more = Greater(total, zero) y = If(is_more) <
            then_branch = a () => (float[?, 2] p) { p = Neg(rows) },
            else_branch = b () => (float[?, 2] q) { q = Abs(rows) }>""",
    ],
)
def test_a_plan_serves_only_the_counts_that_it_can(nodes):
    """Whichever count it was made for."""
    graph = flatgraph.load(
        parsed(f"""g (float[3, 2] x, bool[3] mask, bool[3] other) => (float y) {{ {NUMBERS}
            rows = Compress<axis = 0>(x, mask) others = Compress<axis = 0>(x, other) {nodes} }}""")
    )
    x = np.arange(6, dtype="f4").reshape(3, 2)
    reference = flatgraph.Executor(graph, backend="reference")
    counts = [(0, 0), (1, 1), (2, 2), (1, 3), (0, 1), (2, 3)]
    for start in range(3):
        comparison = Comparison(graph)
        for count, more in counts[start:] + counts[:start]:
            offered = {"x": x, "mask": np.arange(3) < count, "other": np.arange(3) < more}
            inputs = {name: offered[name] for name in graph.inputs}
            got, expected = (comparison.answer(e, inputs) for e in (comparison.executor, reference))
            if Refusal in (type(got), type(expected)):
                assert got == expected
            else:
                assert_matches(got["y"], expected["y"], 1e-6, 0)
