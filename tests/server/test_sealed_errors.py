"""No message quotes a sealed graph's values. Each case first shows that an open graph's does."""

import json

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import helper
from tritonclient.utils import InferenceServerException

import flatgraph
from flatserve.graphs.sources import Sources
from flatserve.observability import logs
from tests.support import stock
from tests.support.onnx_models import model_of
from tests.support.onnx_texts import parsed
from tests.support.open_inference import ask, body_of
from tests.support.queueing import LOOK_UP

SECRET = 7319
X = np.ones(1, np.int64)

ASSERTING_GRAPH_DEF = b"""
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT64 } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_INT64 } }
       attr { key: "value" value { tensor { dtype: DT_INT64 tensor_shape {} int64_val: 7319 } } } }
node { name: "ok" op: "Greater" input: "x" input: "w" }
node { name: "culprit" op: "Assert" input: "ok" input: "w" }
node { name: "y" op: "Identity" input: "x" input: "^culprit" }
"""


def asserting(in_a_loop):
    b = flatgraph.GraphBuilder()
    x = b.placeholder("x", "int64", (1,))

    def checked(value):
        check = b.op("Assert", value < 0, value * SECRET, name="culprit")
        return b.op("add", value, value, after=[check])

    if in_a_loop:
        return b.to_bytes(b.while_loop(lambda i: i < 5, checked, [x]))
    return b.to_bytes([checked(x)])


def onnx_graph(op, *inputs, secret=SECRET):
    """`scaled` is the input times a weight."""
    nodes = [
        helper.make_node("Mul", ["x", "w"], ["scaled"]),
        helper.make_node(op, inputs, ["y"], name="culprit"),
    ]
    weights = {"w": np.array([secret]), "table": np.zeros(3, np.float32)}
    return model_of(nodes, {"x": X}, ["y"], weights)


def messages(server, client, channel, name, id):
    """Of one request's failure, on each protocol."""
    with pytest.raises(flatgraph.Error) as single:
        client.infer(name, {"x": X})
    (streamed,) = client.stream(name, [{"x": X}], return_errors=True)
    with pytest.raises(grpc.RpcError) as by_id:
        stock.call(channel, "InferenceRequest", stock.request(id, {"x": X}))
    given = triton.InferInput("x", [1], "INT64").set_data_from_numpy(X)
    with (
        triton.InferenceServerClient(server.address) as theirs,
        pytest.raises(InferenceServerException) as by_grpc,
    ):
        theirs.infer(name, [given])
    by_http = ask(server, f"/v2/models/{name}/infer", body_of({"x": X}))
    assert type(streamed) is single.type
    texts = single.value, streamed, by_id.value.details(), by_grpc.value.message()
    return single.type, [*map(str, texts), by_http.json["error"]]


@pytest.mark.parametrize(
    ("graph", "fault"),
    [
        (asserting(in_a_loop=False), "the assertion failed"),
        (asserting(in_a_loop=True), "the assertion failed"),
        (ASSERTING_GRAPH_DEF, "the assertion failed"),
        (onnx_graph("Gather", "table", "scaled"), "an index is outside"),
        (onnx_graph("Reshape", "table", "scaled"), "does not fit"),
        (onnx_graph("Unsqueeze", "table", "scaled"), "does not fit"),
        (onnx_graph("ConstantOfShape", "scaled", secret=SECRET * 10**9), "limit"),
    ],
    ids=["Assert", "loop", "TensorFlow", "index", "shape", "axis", "size"],
)
def test_a_failed_run(server, client, channel, graph, fault):
    client.register(graph, "open", id=1), client.register(graph, "closed", id=2, seal=True)
    kind, texts = messages(server, client, channel, "open", 1)
    assert all(str(SECRET) in text for text in texts)
    sealed_kind, texts = messages(server, client, channel, "closed", 2)
    assert sealed_kind is kind
    for text in texts:
        assert str(SECRET) not in text
        assert all(part in text for part in ("culprit", fault, '"x" int64[1]', "sealed"))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, 'no value was given for "x"'),
        ({"x": np.array([0.5])}, "cannot hold 0.5"),
        ({"x": X[None]}, r"declared \[1\], and cannot take the shape \[1, 1\]"),
    ],
)
def test_a_fault_in_the_request_is_told_in_full(client, inputs, cause):
    client.register(onnx_graph("Abs", "scaled"), "m", seal=True)
    with pytest.raises(flatgraph.InvalidArgumentError, match=cause):
        client.infer("m", inputs)


@pytest.mark.parametrize("is_sealed", [False, True])
def test_a_failed_warm_up_in_the_list_and_the_log(start, tmp_path, capsys, is_sealed):
    broken = onnx_graph("Reshape", "x", "w")
    for folder, graph in {"m/1": onnx_graph("Abs", "x"), "m/2": broken, "cold/1": broken}.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "model.onnx").write_bytes(graph)
    with logs.sent_to_stderr("info"):
        _, client = start(sources=Sources(repositories=[tmp_path], seal_all=is_sealed))
    events = map(json.loads, capsys.readouterr().err.splitlines())
    logged = {text for event in events if (text := event.get("error") or event.get("cold_because"))}
    assert len(logged) == 2
    for text in (*logged, client.describe("m").error):
        assert ("culprit" in text, str(SECRET) in text) == (True, not is_sealed)


@pytest.mark.parametrize("is_sealed", [False, True])
def test_a_file_that_does_not_parse(start, tmp_path, is_sealed):
    (folder := tmp_path / "m" / "1").mkdir(parents=True)
    damaged = ASSERTING_GRAPH_DEF + b'node { name: "w" op: %d }' % SECRET
    (folder / "model.pbtxt").write_bytes(damaged)
    _, client = start(sources=Sources(repositories=[tmp_path], seal_all=is_sealed))
    (info,) = client.list()
    assert (str(SECRET) in info.error, "withheld" in info.error) == (not is_sealed, is_sealed)


def test_the_log_of_a_failed_run_names_the_node_and_no_value(client, caplog):
    client.register(parsed(LOOK_UP), "g", outputs=["y"], seal=True)
    with pytest.raises(flatgraph.InvalidArgumentError):
        client.infer("g", {"i": [SECRET]})
    (line,) = [record.fields for record in caplog.records if record.msg == "a request failed"]
    assert ("Gather" in line["error"], str(SECRET) in str(line)) == (True, False)
