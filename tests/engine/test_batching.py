"""What the proof accepts gives the same bits in a batch, and what could differ is refused."""

import os

import numpy as np
import pytest

import flatgraph
from flatgraph.batching.proof import batching_obstacle
from flatgraph.batching.rows import UnprovenError
from flatgraph.ir.types import TensorType
from tests.support import models, recordings, tensorflow_recordings
from tests.support.batches import assert_same_bits, check_batch, kind_of, run_batch
from tests.support.onnx_texts import parsed

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64 first = {0},
    int64 step = {1}, int64 three = {3}, int64[2] pairs = {-1, 2}, int64[2] row = {1, -1},
    float[4, 4] w = {1, 2, 3, 4, 0, 1, 0, 2, 3, 1, 2, 0, 1, 1, 0, 5}>"""
SIZE = "s = Shape(x) n = Gather(s, first) "
LOOP = """s = Shape(x) h = ConstantOfShape(s)
    y = Loop(three, , h) <body = b (int64 i, bool go, float[N, 4] old) => (bool on, float[N, 4] new)
    {{ on = Identity(go) {} }}>"""
BRANCH = """y = If(c) <then_branch = a () => (float[N, 4] p) { p = Neg(x) },
    else_branch = b () => (float[N, 4] q) { q = Abs(x) }>"""

INDEPENDENT = {
    "product": "p = MatMul(x, w) y = Softmax(p)",
    "a product added to the rows": "p = MatMul(x, w) y = Add(p, x)",
    "a norm scaled by the rows": "y = LayerNormalization(x, x, x)",
    "rows last": "t = Transpose(x) y = MatMul(w, t)",
    "rows merged with another axis": "r = Reshape(x, pairs) y = ReduceSum(r, one)",
    "rows inside another axis": "t = Transpose(x) r = Reshape(t, last) y = Exp(r)",
    "joined along the rows": "e = Exp(x) y = Concat<axis = 0>(x, e)",
    "a constant for each row": "s = Shape(x) z = ConstantOfShape(s) y = Concat<axis = 1>(x, z)",
    "a product of each row with itself": (
        "a = Unsqueeze(x, one) b = Unsqueeze(x, last) y = MatMul(b, a)"
    ),
    "picks of its own row": SIZE
    + "r = Range(first, n, step) c = Unsqueeze(r, one) z = Mul(c, zero) "
    "i = Concat<axis = 1>(c, z) y = GatherND(x, i)",
    "a loop from zeros": LOOP.format("p = MatMul(old, w) a = Add(p, x) new = Tanh(a)"),
    "a weight": "y = Identity(w)",
}
MIXING = {
    "centred": "m = ReduceMean(x, zero) y = Sub(x, m)",
    "softmax": "y = Softmax<axis = 0>(x)",
    "all pairs": "t = Transpose(x) y = MatMul(x, t)",
    "sum of products": "t = Transpose(x) y = MatMul(t, x)",
    "first row": "y = Slice(x, zero, one, zero)",
    "first row, gathered": "y = Gather(x, zero)",
    "reversed": SIZE + "e = Sub(n, step) m = Neg(step) r = Range(e, m, m) y = Gather(x, r)",
    "reshaped across": "t = Transpose(x) s = Shape(x) r = Reshape(t, s) y = Add(r, x)",
    "one more row": "r = Slice(w, zero, one, zero) y = Concat<axis = 0>(r, x)",
    "a branch on the rows": "m = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(m) " + BRANCH,
    "in a loop, on the second iteration": LOOP.format("m = ReduceSum(old, zero) new = Add(m, x)"),
}
SIZED = {
    "divided by the size": SIZE + "f = Cast<to = 1>(n) y = Div(x, f)",
    "numbered": SIZE
    + "r = Range(first, n, step) f = Cast<to = 1>(r) c = Unsqueeze(f, one) y = Add(x, c)",
    "a branch on the size": SIZE + "c = Equal(n, step) " + BRANCH,
    "the shape": "y = Shape(x)",
    "a loop of as many iterations": LOOP.format("new = Add(old, x)").replace(
        "y = Loop(three", "n = Gather(s, first) y = Loop(n"
    ),
    "one long row": "r = Reshape(x, row) y = Softmax(r)",
}


def graph_of(nodes):
    return flatgraph.load(parsed(f"g (float[N, 4] x) => (y) {CONSTANTS} {{ {nodes} }}"))


def obstacle(graph):
    return batching_obstacle(graph, {"x": TensorType(np.dtype("f4"), (4,))})


def requests(rng, *sizes):
    return [{"x": rng.standard_normal((size, 4), np.float32)} for size in sizes]


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_get_the_same_bits(rng, name):
    check_batch(flatgraph.Executor(graph_of(INDEPENDENT[name]), 2), requests(rng, 1, 3, 1, 4))


@pytest.mark.parametrize("name", MIXING)
def test_rows_that_meet_are_refused(name):
    assert obstacle(graph_of(MIXING[name])).endswith("it mixes the rows of a batch")


@pytest.mark.parametrize("name", SIZED)
def test_reading_the_size_is_refused(name):
    assert "batch" in obstacle(graph_of(SIZED[name]))


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("r = RandomUniformLike(x) y = Add(x, r)", "(RandomUniformLike): it is not compiled"),
        ("y = NonZero(x)", "(NonZero): it is not compiled"),
        ("y, s, z = DynamicQuantizeLinear(x)", "(DynamicQuantizeLinear): it mixes the rows"),
        (SIZED["divided by the size"], "(Cast): its result depends on the size"),
        (SIZED["numbered"], "(Add): its result depends on the size"),
    ],
)
def test_the_node_is_named(nodes, reason):
    assert reason in obstacle(graph_of(nodes))


def test_a_proof_holds_only_for_the_sizes_that_its_guards_allow(rng):
    graph = graph_of(SIZE + "c = Greater(n, three) " + BRANCH)
    check_batch(executor := flatgraph.Executor(graph, 2), requests(rng, 1, 2))
    for sizes in ([2, 2], [4, 1]):
        with pytest.raises(UnprovenError, match="batch"):
            run_batch(executor, requests(rng, *sizes))


def test_one_proof_and_one_plan_serve_every_batch_and_length(rng):
    text = "g (float[N, L, 4] x) => (y) { t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t) }"
    executor = flatgraph.Executor(flatgraph.load(parsed(text)), 2)

    def batch(length, *sizes):
        return [{"x": rng.standard_normal((size, length, 4), np.float32)} for size in sizes]

    check_batch(executor, batch(5, 1, 2))
    for requests in (batch(2, 1, 1), batch(4, 3, 1, 9), batch(70, 2, 2)):
        assert all(kind_of(executor, x).is_proved(len(x["x"])) for x in requests)
        for inputs, result in zip(requests, run_batch(executor, requests), strict=True):
            assert result.planning_seconds == 0
            assert_same_bits(result, executor.run(inputs))


def test_trained_networks(rng):
    digits = flatgraph.load(models.DIGITS)
    images = [{digits.inputs[0]: rng.random((n, 8, 8), np.float32)} for n in (1, 2, 1, 7)]
    check_batch(flatgraph.Executor(digits, 2), images)
    recurrent = flatgraph.load(models.ROOT / "tests" / "tensorflow" / "saved_models" / "recurrent")
    texts = [{"tokens": rng.integers(0, 5, (n, 6), np.int32)} for n in (1, 2, 1)]
    check_batch(flatgraph.Executor(recurrent, 2), texts)


def recorded_requests(recording):
    """Its first row, then all its rows, then its last."""
    arrays = recording.inputs.values()
    if not all(x.ndim and x.size for x in arrays) or len({len(x) for x in arrays}) != 1:
        return None
    parts = slice(1), slice(None), slice(-1, None)
    return [{name: x[part] for name, x in recording.inputs.items()} for part in parts]


def test_recorded_graphs():
    """A sample of them, unless BATCH_EVERY=1."""
    batched, every = 0, int(os.environ.get("BATCH_EVERY", "40"))
    for recording in [*recordings.recordings(), *tensorflow_recordings.recordings()][::every]:
        if batch := recorded_requests(recording):
            try:
                check_batch(flatgraph.Executor(flatgraph.load(recording.graph), 2), batch)
                batched += 1
            except UnprovenError:
                pass
    assert batched > 600 / every
