"""A message within the size limit cannot make its reader do unbounded work."""

import gc
import struct
import tracemalloc
import weakref
import zipfile

import numpy as np
import pytest

import flatgraph
from flatgraph import InvalidArgumentError, LimitExceededError
from flatgraph.formats.flatbuffer import Buffer, Quota
from flatgraph.formats.samediff import shards, templates
from flatgraph.formats.samediff.arrays import array_bytes
from flatgraph.formats.samediff.messages import read_request, write_request, write_result
from flatgraph.formats.samediff.reader import read_graph
from tests.support import containers, models, stock


def with_list(slot, count):
    """The list's offsets lead nowhere, so only its length can be what is refused."""
    return stock.encode({slot: np.full(count, -1, np.int32)})


def empty_strings(count):
    return stock.raw_array([1, count, 1, 1 << 20, 1, 99], bytes(8 * count + 8), 50, False)


def graph_with(fields):
    node = stock.node(2, "n", "add", [1, 1]) | fields
    return stock.encode(stock.graph([stock.variable(1, "x", models.B)], [node]))


REQUESTS = {
    "variables": ("32768 tables", lambda: with_list(1, 2**15 + 1)),
    "outputs": ("32768 tables", lambda: with_list(3, 2**15 + 1)),
    "strings": ("1048576 arguments", lambda: stock.request(0, {"x": empty_strings(2**20)})),
    "text": ("4194304 bytes", lambda: stock.request(0, {}, outputs=["a" * 2**21] * 3)),
    "name": ("a name of 4097", lambda: stock.request(0, {}, name="a" * 4097)),
}
GRAPHS = {
    "nodes": ("node limit", lambda: with_list(2, 250_001)),
    "variables": ("1000001 entries", lambda: with_list(1, 10**6 + 1)),
    "flags": ("8000000 arguments", lambda: graph_with({10: np.zeros(8_000_001, np.int8)})),
    "name": ("a name of 4097", lambda: graph_with({1: "a" * 4097})),
    "derived names": ("names have more", lambda: graph_with({1: "a" * 4096, 15: [""] * 2**15})),
    "manifest": ("8000000 arguments", lambda: containers.framed(graph_with({}), b"", bytes(2**23))),
    "directory": (
        "directory has",
        lambda: containers.zipped({f"{n:60000}": b"" for n in range(40)}),
    ),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_requests_are_refused_by_count(kind):
    cause, make = REQUESTS[kind]
    with pytest.raises(LimitExceededError, match=cause):
        read_request(make())


@pytest.mark.parametrize("kind", GRAPHS)
def test_graphs_are_refused_by_count(kind):
    cause, make = GRAPHS[kind]
    with pytest.raises(LimitExceededError, match=cause):
        flatgraph.load(make())


def test_the_caps_grow_with_the_node_limit():
    graph = flatgraph.load(graph_with({10: np.zeros(8_000_001, np.int8)}), node_limit=300_000)
    assert graph.outputs == ("n",)


def test_shards_and_sub_graphs_share_a_quota(monkeypatch):
    outer = Buffer(
        stock.encode({0: np.frombuffer(stock.encode({0: "abc"}), "u1")}), "x", Quota(text=5)
    )
    assert outer.root().nested(0).root().string(0) == "abc"
    with pytest.raises(LimitExceededError, match="5 bytes of names"):
        outer.root().nested(0).root().string(0)

    monkeypatch.setattr(shards, "model_quota", lambda: Quota(entries=2))
    graphs = [stock.graph([stock.variable(1, name, containers.inline(1.0))], []) for name in "abc"]
    files = {f"m.shard{i}-of-3": containers.sdnb(graph) for i, graph in enumerate(graphs)}
    with pytest.raises(LimitExceededError, match=r"shard[12]-of-3.*2 tables"):
        flatgraph.load(containers.zipped(files))


def test_zip_entries_cannot_share_their_bytes():
    data = bytearray(containers.zipped({"a": bytes(999), "b": b""}, zipfile.ZIP_STORED))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 20, 999)
    with pytest.raises(InvalidArgumentError, match="entries overlap"):
        flatgraph.load(data)


def test_a_zip_is_unpacked_only_within_the_memory_limit():
    values = {"w": models.W, "b": models.B, "one": np.float32(1)}
    graph = containers.sdnb(models.trained_table(), values)
    archive = containers.zipped({"m": graph + bytes(3 * 2**20)})
    assert flatgraph.load(archive).inputs == ("in",)
    with pytest.raises(LimitExceededError, match="the zip, unpacked"):
        flatgraph.load(archive, memory_limit=2**20)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "big_endian"), [("f4", False), ("f4", True), ("?", False)])
def test_weights_are_copied_once(rng, order, dtype, big_endian):
    weight = rng.integers(0, 2, (1024, 1024)).astype(dtype)
    variable = stock.variable(1, "w", stock.array(weight, order, big_endian))
    data = stock.encode(stock.graph([variable], []))
    tracemalloc.start()
    try:
        stored = read_graph(data).variables[0].array
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * weight.nbytes
    assert (stored.flags.c_contiguous, stored.flags.aligned) == (True, True)
    assert not np.shares_memory(stored, np.frombuffer(data, np.uint8))
    np.testing.assert_array_equal(stored, weight, strict=True)


def test_one_string_many_times_is_not_written():
    with pytest.raises(LimitExceededError, match="characters"):
        array_bytes(np.broadcast_to(np.array("a" * 2**20, object), 2**12))


def test_templates_let_a_plan_go():
    graph = flatgraph.load(models.trained())
    result = flatgraph.Executor(graph, backend="reference").run({"in": models.X})
    assert stock.Reply(write_result(graph, 0, "", result, False)).timings
    nodes = weakref.ref(result.timings.nodes)
    del result
    gc.collect()
    assert nodes() is None


def test_templates_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(templates, "_MOST_KEPT_BYTES", 10_000)
    for number in range(20):
        name = f"{number:4000}"
        assert read_request(write_request(0, {}, [name], False)).outputs == (name,)
    assert templates._request_template.cache_info().currsize <= 2
    assert templates.request_layout.cache_info().currsize <= 2
