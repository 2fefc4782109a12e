"""What a load read, for models that are more than one file."""

import shutil

import numpy as np
import onnx
import pytest

import flatgraph
from flatgraph.formats.files import recording_files
from tests.formats.test_containers import sharded
from tests.support.models import ROOT
from tests.support.onnx_models import model_of


def external_data(folder):
    x = np.ones(2000, np.float32)
    nodes = [onnx.helper.make_node("Mul", ["x", "w"], ["y"])]
    model = onnx.load_from_string(model_of(nodes, {"x": x}, ["y"], {"w": x * 3}))
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="data")
    return folder / "m.onnx", folder / "data"


def saved_model(folder):
    model = shutil.copytree(ROOT / "tests/tensorflow/saved_models/version_1", folder / "m")
    return model, next(model.glob("variables/*.data-*"))


def shards(folder):
    for name, content in sharded().items():
        (folder / name).write_bytes(content)
    return folder / "model.shard0-of-3.sdnb", folder / "model.shard1-of-3.sdnb"


@pytest.fixture(params=[external_data, saved_model, shards])
def files(request, tmp_path):
    """The path to load, and another file that holds weights."""
    return request.param(tmp_path)


def files_read(path):
    with recording_files() as read:
        flatgraph.load(path)
    return read


def test_the_digest_is_of_the_content_of_every_file_that_was_read(files, tmp_path):
    path, weights = files
    content, read = weights.read_bytes(), files_read(path)
    digest = read.digest()
    weights.write_bytes(content + b"\0")
    with pytest.raises(flatgraph.InvalidArgumentError, match="changed while it was read"):
        read.digest()
    assert files_read(path).digest() != digest
    weights.write_bytes(content)
    (tmp_path / "notes.txt").write_text("not a part of the model")
    assert files_read(path).digest() == digest


def test_a_loaded_graph_does_not_depend_on_its_files(files):
    def weights_of(graph):
        names = [v.name for v in graph.variables.values() if v.kind == "weight"]
        return dict(flatgraph.Executor(graph, backend="reference").run({}, names))

    path, weights = files
    expected, graph = weights_of(flatgraph.load(path)), flatgraph.load(path)
    expected = {name: array.copy() for name, array in expected.items()}
    weights.write_bytes(b"")
    np.testing.assert_equal(weights_of(graph), expected)
