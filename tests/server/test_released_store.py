"""A store that an earlier release wrote opens whole. released_store/write.py says what it holds."""

import json
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import flatgraph
import flatserve
from tests.support.processes import serving

RELEASED = Path(__file__).with_name("released_store")
GRAPHS = json.loads((RELEASED / "answers.json").read_text())

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")


@contextmanager
def opened(store, workers):
    with (
        serving("--store", store, "--workers", workers) as address,
        flatserve.Client(address) as client,
    ):
        yield client


def check_graphs(client, graphs):
    listed = {graph.name: graph for graph in client.list()}
    assert listed.keys() == graphs.keys()
    for name, expected in graphs.items():
        graph = listed[name]
        assert not graph.error, name
        for field in "id", "version", "sealed":
            assert getattr(graph, field) == expected[field], (name, field)
        assert [output.name for output in graph.outputs] == expected["outputs"], name
        for call in expected["calls"]:
            for key in {name, graph.id} - {None}:
                result = client.infer(key, {"x": np.float32(call["x"])})
                assert list(result) == list(call["answer"]), name
                for output, answer in call["answer"].items():
                    np.testing.assert_allclose(
                        result[output], np.float32(answer), 1e-6, err_msg=name, strict=True
                    )


def replacement():
    builder = flatgraph.GraphBuilder()
    hidden = builder.op("neg", builder.placeholder("x", "float32", (-1, 3)), name="hidden")
    return builder.to_bytes([builder.op("abs", hidden, name="out")])


def once_replaced(graph):
    """It keeps its id, seal and default outputs."""
    x = np.float32([[1, -2, 3]])
    answer = {name: {"hidden": -x, "out": abs(x)}[name] for name in graph["outputs"]}
    return graph | {
        "version": str(int(graph["version"]) + 1),
        "calls": [{"x": x, "answer": answer}],
    }


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=needs_linux)])
def test_every_graph_is_as_it_was_and_can_be_replaced(tmp_path, workers):
    with tarfile.open(RELEASED / "store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = tmp_path / "store"
    assert list(store.glob("running/*.server")), "the server that wrote it was killed"
    replaced = {name: once_replaced(graph) for name, graph in GRAPHS.items()}

    with opened(store, workers) as client:
        check_graphs(client, GRAPHS)
        with pytest.raises(flatserve.PermissionDeniedError):
            client.infer("sealed", {"x": np.ones((1, 3), np.float32)}, ["w"])
        with pytest.raises(flatserve.NotFoundError):
            client.describe("forgotten")
        for name in GRAPHS:
            client.replace(replacement(), name)
        check_graphs(client, replaced)

    with opened(store, workers=1) as client:
        check_graphs(client, replaced)
