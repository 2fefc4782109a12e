"""Graphs inside a graph, as FlatGraph.subInstances holds them."""

import struct

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.samediff.reader import read_graph
from tests.support import stock

WEIGHT = np.arange(4096, dtype=np.float32)


def leaf():
    node = stock.node(2, "twice", "add", [1, 1]) | {7: np.array([1], np.int32), 13: np.int32(9)}
    return stock.encode(stock.graph([stock.variable(1, "w", WEIGHT)], [node]))


def holding(*named):
    instances = [{0: name, 1: np.frombuffer(data, np.uint8)} for name, data in named]
    return stock.encode(stock.graph([stock.variable(1, "x")], []) | {11: instances})


def nested(depth):
    return holding(("inner", nested(depth - 1))) if depth else leaf()


def test_sixteen_levels_are_read():
    graph = read_graph(nested(16))
    for _ in range(16):
        graph = graph.sub_graphs["inner"]
    np.testing.assert_array_equal(graph.variables[0].array, WEIGHT)
    assert (graph.nodes[0].scope_id, graph.nodes[0].output_ids, graph.sub_graphs) == (9, (1,), {})


def test_seventeen_levels_are_refused():
    with pytest.raises(flatgraph.LimitExceededError, match="more than 16 deep"):
        read_graph(nested(17))


def test_errors_name_the_sub_graph():
    with pytest.raises(flatgraph.InvalidArgumentError, match='sub-graph "f": not a valid'):
        read_graph(holding(("f", leaf()[:100])))
    with pytest.raises(flatgraph.InvalidArgumentError, match="two sub-graphs"):
        read_graph(holding(("f", leaf()), ("f", leaf())))


def test_shared_bytes_are_not_read_without_end():
    data = leaf()
    for _ in range(16):
        data = bytearray(holding(("a", data), ("b", b"")))
        first, second = (x.table.Pos + x.table.Offset(6) for x in stock.Reader(data).children(11))
        struct.pack_into(
            "<I", data, second, first + struct.unpack_from("<I", data, first)[0] - second
        )
    with pytest.raises(flatgraph.LimitExceededError, match="same bytes too many times"):
        read_graph(bytes(data))
