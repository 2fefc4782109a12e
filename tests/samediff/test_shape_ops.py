"""Shape and indexing ops against NumPy, where ND4J cannot run them or gives garbage."""

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.samediff.records import NodeRecord
from flatgraph.formats.samediff.rules import rule_named
from tests.support.tracing import assert_close, graph_with, run_guarded

X = np.arange(1, 61, dtype=np.float32).reshape(3, 4, 5)
M = X[0]
TEXT = np.array([["naïve,日本", ""], [",a,,", "b"]], object)


def run(backend, name, *arrays, iargs=(), outputs=1):
    rule = rule_named(name)
    node = NodeRecord(1, "node", "CUSTOM", rule.op_num, name, inputs=(), iargs=tuple(iargs))
    graph = graph_with(rule.bind(node), len(arrays), outputs)
    inputs = {f"x{index}": np.asarray(x) for index, x in enumerate(arrays)}
    results = list(run_guarded(flatgraph.Executor(graph, backend=backend), inputs).values())
    return results[0] if outputs == 1 else results


@pytest.mark.parametrize(
    ("masks", "begin", "end", "strides", "expected"),
    [
        ([0, 0, 0, 0, 0], [2, 3, 4], [0, -9, 0], [-1, -1, -3], X[2:0:-1, 3:-9:-1, 4:0:-3]),
        ([3, 0, 6, 0, 0], [1, 1, 1], [0, 0, 0], [-1, -2, -1], X[:0:-1, ::-2, 1::-1]),
        ([0, 0, 0, 0, 0], [-9, 1], [9, 99], [1, 1], X[:, 1:]),
        ([0, 0, 0, 0, 0], [-3, 0], [-1, -2], [1, 1], X[:-1, :-2]),
        ([0, 1, 0, 0, 0], [0, 1], [0, 3], [1, 1], X[..., 1:3]),
        ([0, 1, 0, 4, 2], [0, -1, 0], [0, 0, 0], [1, 1, 1], X[..., -1, None]),
    ],
)
def test_strided_slice(backend, masks, begin, end, strides, expected):
    assert_close(run(backend, "strided_slice", X, begin, end, strides, iargs=masks), expected)
    assert_close(run(backend, "strided_slice", X, iargs=masks + begin + end + strides), expected)


@pytest.mark.parametrize("shift", [-7, -2, -1, 2, 3, 5, 23])
def test_roll(backend, shift):
    assert_close(run(backend, "roll", X, iargs=[shift]), np.roll(X, shift))
    assert_close(run(backend, "roll", X, iargs=[shift, 0, -1]), np.roll(X, shift, (0, -1)))
    assert_close(run(backend, "roll", X, [shift, 1], [2, 1]), np.roll(X, (shift, 1), (2, 1)))


@pytest.mark.parametrize(
    ("name", "arrays", "iargs", "expected"),
    [
        ("order", [X], [1], X),
        ("set_shape", [X, [12, 5]], [], X.reshape(12, 5)),
        ("linear_copy", [X, [2, 30]], [], X.reshape(2, 30)),
        ("squeeze", [X[:1, :0]], [], X[0, :0]),
        ("tile", [M], [0, 2], np.tile(M, (0, 2))),
        ("tile_to_shape", [M], [2, 8, 5], np.tile(M, (2, 2, 1))),
        ("repeat", [M, [1, 0, 2, 1]], [0], np.repeat(M, [1, 0, 2, 1], 0)),
        ("strided_slice", [M, [1, 2], [3, 5]], [0] * 5, M[1:3, 2:]),
        ("create_view", [M, [1, 2, 1, -3, 3, 1, 0]], [], M[-3:3]),
        ("embedding_lookup", [M, [[3, 0], [1, 1]]], [0], M[[[3, 0], [1, 1]]]),
        ("sequence_mask", [[1, 3, 2], 2], [], np.arange(2) < [[1], [3], [2]]),
        ("scatter_update", [M, [3, 0, 3], X[1, :3]], [], np.stack([X[1, 1], *M[1:3], X[1, 2]])),
        ("dynamic_stitch", [[2], [0], M[:1], M[1:2]], [], np.stack([M[1], M[0] * 0, M[0]])),
        ("gather", [TEXT, [1]], [1], TEXT[:, 1:]),
        ("concat", [TEXT, TEXT.T], [0], np.concatenate([TEXT, TEXT.T])),
    ],
)
def test_one_result(backend, name, arrays, iargs, expected):
    assert_close(run(backend, name, *arrays, iargs=iargs), expected)


def test_split_v_finds_one_size(backend):
    parts = run(backend, "split_v", M, [1, -1, 1], iargs=[1], outputs=3)
    for part, expected in zip(parts, np.split(M, [1, 4], 1), strict=True):
        assert_close(part, expected)


UPDATES = [
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
    lambda old, new: new - old,
    lambda old, new: new / old,
    lambda old, new: new,
]


@pytest.mark.parametrize("kind", range(len(UPDATES)))
def test_scatter_update_of_columns(backend, kind):
    columns, updates, expected = [4, 1, 4], X[1, :, :3], M.copy()
    for column, update in zip(columns, updates.T, strict=True):
        expected[:, column] = UPDATES[kind](expected[:, column], update)
    iargs = [kind, 1, 0, len(columns), *columns]
    assert_close(run(backend, "scatter_update", M, updates, iargs=iargs), expected)


def test_split_text_and_make_it_dense(backend):
    comma = np.array(",", object)
    coordinates, pieces = run(backend, "compat_string_split", TEXT, comma, outputs=2)
    assert pieces.tolist() == ["naïve", "日本", "", "", "a", "", "", "b"]
    dense = run(backend, "compat_sparse_to_dense", coordinates, [2, 2, 4], pieces, comma)
    assert dense.tolist() == [
        [["naïve", "日本", ",", ","], ["", ",", ",", ","]],
        [["", "a", "", ""], ["b", ",", ",", ","]],
    ]


@pytest.mark.parametrize(
    ("name", "arrays", "iargs", "message"),
    [
        ("gather_nd", [M, [[0, 5]]], [], "outside"),
        ("reverse_sequence", [M, [1, 6, 1, 1]], [1, 0], "outside"),
        ("scatter_add", [M, [4], M[:1]], [], r"index \[4\] is outside \[4\]"),
        ("scatter_nd_update", [M, [[0, -1]], [1.0]], [], r"index \[0, -1\] is outside"),
        ("scatter_upd", [M, [0, 1], M], [], "expected updates of"),
        ("slice", [M], [1, 0, 4, 5], "1 to 5 is outside an axis of size 4"),
        ("strided_slice", [M], [0, 0, 0, 0, 1, 4, 5, 1], "index 4 is outside"),
        ("strided_slice", [M], [0, 0, 0, 0, 0, 0, 1, 0], "step cannot be 0"),
        ("split", [M], [2, 1], "cannot split 5 into 2"),
        ("mirror_pad", [M, [[4, 0], [0, 0]]], [0], "too short to mirror"),
        ("space_to_depth", [X[None]], [2, 1], "not a whole number of blocks"),
        ("invert_permutation", [[0, 2, 2]], [], "not a permutation"),
        ("range", [], [0, 5, -1], "never reach"),
        ("repeat", [M, [2]], [], "SameDiff.repeat does not save it"),
    ],
)
def test_bad_arguments(backend, name, arrays, iargs, message):
    with pytest.raises(flatgraph.InvalidArgumentError, match=message):
        run(backend, name, *arrays, iargs=iargs)


@pytest.mark.parametrize(
    ("name", "arrays", "iargs"),
    [
        ("range", [], [2**50]),
        ("eye", [], [2**24]),
        ("onehot", [[1]], [-1, 2**50]),
        ("tile", [M], [2**40, 1]),
        ("repeat", [M], [1, 1, 2**50, 1, 0]),
        ("sequence_mask", [[2**50]], []),
        ("scatter_nd", [[[0]], [1.0], [2**50]], []),
        ("dynamic_stitch", [[2**50], [1.0]], []),
    ],
)
def test_huge_results_are_refused(backend, name, arrays, iargs):
    with pytest.raises(flatgraph.LimitExceededError):
        run(backend, name, *arrays, iargs=iargs)
