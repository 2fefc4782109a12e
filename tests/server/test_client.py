import socket

import grpc
import numpy as np
import pytest

import flatgraph
import flatserve
from flatserve.protos import management_pb2 as pb
from tests.support import models, stock


def test_register_describe_list_and_forget(client, tmp_path):
    path = tmp_path / "model.v2.fb"
    path.write_bytes(models.trained())
    info = client.register(path)
    assert (info.name, info.id, info.version, info.weight_bytes) == ("model.v2", None, "1", 36)
    assert info.inputs == (
        flatserve.VariableInfo("in", "float32", (-1, 3)),
        flatserve.VariableInfo("label", "float32", (-1, 2), optional=True),
    )
    assert info.outputs == (flatserve.VariableInfo("out", "float32", None),)
    assert info.ops == {"add": 1, "matmul": 1, "mean_sqerr_loss": 1, "relu": 1}
    assert client.list() == [info] == [client.describe("model.v2")]
    with pytest.raises(flatserve.AlreadyExistsError):
        client.register(path)
    client.forget("model.v2")
    assert client.list() == []
    with pytest.raises(flatserve.NotFoundError):
        client.forget("model.v2")


def test_a_result_is_like_the_executors(client):
    client.register(models.trained(id=3))
    for graph in ("3", 3):
        result = client.infer(graph, {"in": models.X.tolist()})
        assert list(result) == ["out"]
        np.testing.assert_array_equal(result["out"], models.predicted(), strict=True)
        assert result["out"].flags.writeable
        assert [(t.name, t.charged_to) for t in result.timings] == [
            ("mmul", None),
            ("add", 8),
            ("relu", 8),
        ]
    assert not client.infer(3, {"in": models.X}, "logits", timings=False).timings
    client.forget(3)
    assert client.list() == []


def test_a_replacement_keeps_the_id_and_the_default_outputs(client, channel):
    client.register(models.trained(), "model", id=5, outputs=["logits"])
    stock.call(channel, "ReplaceGraph", models.trained(id=5))
    info = client.replace(models.trained(), "model")
    assert (info.id, info.version, [v.name for v in info.outputs]) == (5, "3", ["logits"])
    with pytest.raises(flatserve.AlreadyExistsError, match='id 5 is in use by graph "model"'):
        client.replace(models.trained(), "other", id=5)
    client.replace(models.trained(), "model", id=6)
    with pytest.raises(flatserve.NotFoundError):
        client.infer(5)


@pytest.mark.parametrize("options", [{"name": "a\nb"}, {"name": "a" * 256}, {"outputs": ["outt"]}])
def test_a_bad_registration(client, options):
    with pytest.raises(flatgraph.InvalidArgumentError):
        client.register(models.trained(), **options)
    assert client.list() == []


def test_graphs_and_arrays_above_grpcs_default_limit(client, rng):
    weights = rng.random((3, 700_000), np.float32)
    client.register(models.trained(weights), "large")
    result = client.infer("large", {"in": np.eye(3), "b": weights}, ["logits"])
    np.testing.assert_array_equal(result["logits"], 2 * weights)


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [b"\xff\xff"],
        [pb.UploadRequest(chunk=models.trained())],
        [pb.UploadRequest(header=pb.UploadHeader(size=10**6), chunk=models.trained())],
    ],
    ids=["empty", "junk", "no header", "cut short"],
)
def test_a_broken_upload_changes_nothing(client, channel, messages):
    encoded = [m if isinstance(m, bytes) else m.SerializeToString() for m in messages]
    with pytest.raises(grpc.RpcError) as raised:
        channel.stream_unary("/flatserve.v1.Management/Upload")(iter(encoded))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert client.list() == []


def test_a_stream_raises_or_yields_its_errors(client):
    client.register(models.trained(), "model")
    items = [{"in": models.X}, {"in": models.B}, {"in": -models.X}]
    _, error, last = client.stream("model", items, return_errors=True)
    assert isinstance(error, flatgraph.InvalidArgumentError)
    np.testing.assert_array_equal(last["out"], models.predicted(-models.X))
    with pytest.raises(flatgraph.InvalidArgumentError, match="cannot take the shape"):
        list(client.stream("model", items))
    with pytest.raises(flatgraph.InvalidArgumentError, match="not an array"):
        list(client.stream("model", [{"in": None}]))


def test_a_deadline(client):
    client.register(models.slow_graph(), "slow")
    with pytest.raises(flatgraph.DeadlineExceededError):
        client.infer("slow", {"x": np.eye(2000, dtype=np.float32)}, timeout=0.5)


def test_no_server():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with (
            flatserve.Client(address, retries=2) as client,
            pytest.raises(flatserve.UnavailableError, match=address),
        ):
            client.list()
