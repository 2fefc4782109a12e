"""Files of trees have the names of text files, which are otherwise not taken for models."""

import pickle

import numpy as np
import pytest

import flatgraph
from flatserve.graphs import layout
from flatserve.graphs.sources import Sources
from tests.support.boosted_trees import X, lightgbm_model, xgboost_model
from tests.support.models import marked_graph
from tests.support.open_inference import triton
from tests.support.watching import poll_repositories

ROWS = X[:3].astype("f4")


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


def check(result, expected):
    np.testing.assert_allclose(result["variable"][:, 0], expected, 1e-5)


@pytest.mark.parametrize("name", ["xgboost.json", "xgboost.ubj", "model.txt", "fraud.json"])
def test_which_file_is_the_model(tmp_path, name):
    booster = xgboost_model()
    data = bytes(booster.save_raw("ubj" if name.endswith("ubj") else "json"))
    others = {"config.json": booster.save_config().encode(), "model.pkl": pickle.dumps({})}
    write(tmp_path, {name: data, "model.json": b"{}", "notes.txt": b"tree", **others})
    assert layout.find_graph("m", tmp_path) == tmp_path / name
    if name != "fraud.json":
        assert not layout.is_repository(tmp_path)
        assert flatgraph.load(tmp_path).outputs == ("variable",)
    write(tmp_path, {"graph.fb": marked_graph(1)})
    (tmp_path / "model.pkl").unlink()
    if not name.endswith("ubj"):
        assert layout.find_graph("m", tmp_path) == tmp_path / "graph.fb"


def test_a_repository_follows_its_file_and_calls_register_one(start, tmp_path):
    first, second, booster = lightgbm_model(), lightgbm_model(rounds=2), xgboost_model()
    version = tmp_path / "models/m/1"
    write(version, {"model.txt": first.model_to_string().encode(), "notes.txt": b"x"})
    server, client = start(sources=Sources({}, [tmp_path / "models"], 1e6))
    check(client.infer("m", {"X": ROWS}), first.predict(ROWS))
    second.save_model(version / "model.txt")
    for _ in range(2):
        poll_repositories(server)
    check(client.infer("m", {"X": ROWS}), second.predict(ROWS))
    client.register(version, "folder")
    check(client.infer("folder", {"X": ROWS}), second.predict(ROWS))
    files = {"file:1/xgboost.json": bytes(booster.save_raw("json")), "file:1/README.md": b"x"}
    with triton(server, "grpc") as peer:
        peer.client.load_model("sent", config="{}", files=files)
        for name, expected in ("sent", booster.inplace_predict(ROWS)), ("m", second.predict(ROWS)):
            check({"variable": peer.infer(name, {"X": ROWS}).as_numpy("variable")}, expected)
