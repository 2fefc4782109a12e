"""Rankings, segments, counts and strings: what no recording can show."""

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.tensorflow.rules import RULES
from tests.support.tracing import graph_with


def run(name, *arrays, outputs=1, memory_limit=2**30, **attributes):
    operation = RULES.bind(RULES.find(name), attributes, [True] * len(arrays), outputs)
    arrays = [x.astype(object) if x.dtype.kind == "U" else x for x in map(np.asarray, arrays)]
    graph = graph_with(operation, len(arrays), outputs)
    executor = flatgraph.Executor(graph, memory_limit=memory_limit)
    return executor.run({f"x{index}": x for index, x in enumerate(arrays)})["y0"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("Sum", [0, 5, 0]), ("Prod", [1, 6, 1]), ("Max", [-128, 3, -128]), ("Min", [127, 2, 127])],
)
def test_segments_of_version_2_are_filled_with_the_identity(kind, expected):
    """TensorFlow has no CPU kernel for them outside XLA."""
    assert run(f"Segment{kind}V2", np.int8([2, 3]), [1, 1], 3).tolist() == expected


@pytest.mark.parametrize(
    ("name", "arrays", "message"),
    [
        ("SegmentSum", ([1, 2], [1, 0]), "sorted"),
        ("SegmentSum", ([1, 2], [0]), "for each row"),
        ("UnsortedSegmentMax", ([1, 2], [0, 2], 2), "not among 2"),
        ("UnsortedSegmentSum", (["a"], [0], 2), "not defined for string"),
        ("SparseSegmentSum", ([1.0], [-1], [0]), "negative"),
        ("SparseSegmentSum", ([1.0], [1], [0]), "outside"),
        ("Bincount", ([-1], 2, [1.0]), "negative"),
        ("Bincount", ([1], -2, [1.0]), "not a shape"),
        ("RaggedBincount", ([0, 3], [1], 2, [1.0]), "splits"),
        ("HistogramFixedWidth", ([np.nan], [0.0, 1.0], 2), "NaN"),
        ("HistogramFixedWidth", ([1.0], [1.0, 1.0], 2), "empty"),
        ("NthElement", ([1.0], 1), "no element 1"),
        ("LowerBound", ([[1]], [[1], [2]]), "same number of rows"),
        ("InTopKV2", ([[1.0]], [0, 0], 1), "for each row"),
        ("StringLength", ([1],), "needs strings"),
        ("Substr", (["ab"], 3, 1), "outside"),
        ("StringToNumber", (["1_0"],), "not a number"),
        ("DecodeBase64", (["a+=="],), "base64"),
        ("RegexFullMatch", (["a"], "("), "not valid"),
        ("RegexReplace", (["a"], "a", r"\1"), "backslash"),
        ("ReduceJoin", (["a"], [0, -1]), "repeat"),
    ],
)
def test_bad_operands_are_named(name, arrays, message):
    with pytest.raises(flatgraph.InvalidArgumentError, match=message):
        run(name, *arrays)


def test_strings_count_toward_the_memory_limit():
    with pytest.raises(flatgraph.LimitExceededError):
        run("RegexReplace", ["a" * 999], "a", "b" * 9999, memory_limit=2**20)
    with pytest.raises(flatgraph.LimitExceededError):
        run("ReduceJoin", [""] * 999, 0, separator="b" * 9999, memory_limit=2**20)
    with pytest.raises(flatgraph.LimitExceededError):
        run("AsString", [0] * 999, width=9999, memory_limit=2**20)
