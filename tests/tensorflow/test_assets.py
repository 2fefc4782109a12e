"""Vocabularies in a SavedModel's assets/, which are the only files that its graph can name."""

import random
import shutil

import pytest

import flatgraph
from flatgraph import InvalidArgumentError, LimitExceededError, UnsupportedError
from flatgraph.formats.tensorflow import tensorflow_pb2 as pb
from flatserve import Client
from flatserve.graphs.sources import Sources
from flatserve.server import Server
from tests.support.saved_models import MODELS, check, files_of, zipped


@pytest.fixture
def model(tmp_path):
    """With a file beside it that would do as its vocabulary."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "words.txt").write_text("a\nb\n")
    return shutil.copytree(MODELS / "assets_1", tmp_path / "model")


def check_loaded(name, source):
    check(name, flatgraph.Executor(flatgraph.load(source), backend="reference").run)


def rename_asset(model, name):
    saved = pb.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    (listed,) = saved.meta_graphs[0].collection_def["saved_model_assets"].any_list.value
    asset = pb.Asset.FromString(listed.value)
    asset.filename = name
    listed.value = asset.SerializeToString()
    (model / "saved_model.pb").write_bytes(saved.SerializeToString())


def test_they_come_by_zip_upload_and_repository_and_survive_a_restart(tmp_path):
    check_loaded("assets", zipped(files_of("assets"), "m/1/"))
    shutil.copytree(MODELS / "assets", tmp_path / "repository" / "watched" / "1")
    sources = Sources(store=tmp_path / "store", repositories=[tmp_path / "repository"])
    for is_first in True, False:
        with Server("127.0.0.1", 0, 0, sources=sources) as server, Client(server.address) as client:
            if is_first:
                client.register(MODELS / "assets", "uploaded")
            for name in "watched", "uploaded":
                check("assets", lambda x, outputs, name=name: client.infer(name, x, outputs))


@pytest.mark.parametrize("name", ["../../outside/words.txt", "{}/outside/words.txt"])
def test_no_name_leads_out(model, name):
    rename_asset(model, name.format(model.parent))
    files = {"saved_model.pb": (model / "saved_model.pb").read_bytes()}
    for source in model, zipped(files):
        with pytest.raises(InvalidArgumentError, match="outside the model's folder"):
            flatgraph.load(source)


@pytest.mark.parametrize("name", ["", "absent", "a\0b", "x" * 5000])
def test_a_name_that_is_no_file_is_refused(model, name):
    rename_asset(model, name)
    with pytest.raises(InvalidArgumentError, match='"assets/'):
        flatgraph.load(model)


@pytest.mark.parametrize(
    ("link", "target"), [("assets/words.txt", "outside/words.txt"), ("assets", "outside")]
)
def test_no_link_leads_out_at_load_or_at_upload(model, client, link, target):
    shutil.rmtree(model / "assets")
    (model / link).parent.mkdir(exist_ok=True)
    (model / link).symlink_to(model.parent / target)
    for take in flatgraph.load, client.register:
        with pytest.raises(InvalidArgumentError, match="outside the model's folder"):
            take(model)


def test_links_that_stay_inside_are_followed(model):
    (model / "assets").rename(model / "..data")
    (model / "assets").symlink_to("..data")
    (model.parent / "latest").symlink_to(model)
    check_loaded("assets_1", model.parent / "latest")


def test_a_path_that_is_no_asset_is_never_read(model):
    saved = pb.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    meta = saved.meta_graphs[0]
    del meta.collection_def["saved_model_assets"]
    (path,) = (node for node in meta.graph_def.node if node.name == "asset_path")
    path.attr["value"].tensor.string_val[:] = [bytes(model.parent / "outside" / "words.txt")]
    (model / "saved_model.pb").write_bytes(saved.SerializeToString())
    for source in model, meta.graph_def.SerializeToString():
        graph = flatgraph.load(source)
        assert any("not filled from the model's own" in op for op in graph.missing_ops)
    with pytest.raises(UnsupportedError):
        check_loaded("assets_1", model)


def test_a_request_has_no_path_to_replace():
    graph = flatgraph.load(MODELS / "assets")
    assert not [name for name in graph.variables if "asset" in name]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("words.txt_1", b"a\n\nb\nc", "line 2 is empty"),
        ("words.txt_2", b"a\nb", "2 lines, not 3"),
        ("words.txt_2", b"a\nb\na", "two values for one key"),
        ("words.txt", b"1,a,2\n1,b", "line 2 has no column 2"),
        ("words.txt", b"1,a,x", "not a number of type float32"),
        ("words.txt", b"4294967296,a,1", "not a number of type int32"),
    ],
)
def test_a_bad_vocabulary_is_refused(file, content, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        flatgraph.load(zipped(files_of("assets") | {f"assets/{file}": content}))


def test_a_vocabulary_counts_toward_the_memory_limit(model):
    (model / "assets" / "words.txt").write_bytes(b"a\n" * 2**16)
    with pytest.raises(LimitExceededError, match="vocabularies"):
        flatgraph.load(model, memory_limit=2**22)


def test_any_content_gives_a_table_or_a_typed_error():
    rng, files, loaded = random.Random(0), files_of("assets"), 0
    for _ in range(20):
        name = rng.choice(sorted(name for name in files if name.startswith("assets/")))
        data = bytearray(files[name])
        for _ in range(2):
            data[rng.randrange(len(data))] = rng.choice(b"\0\n\r,-.9_e\xff")
        try:
            graph = flatgraph.load(zipped(files | {name: bytes(data)}))
        except InvalidArgumentError:
            continue
        flatgraph.Executor(graph, backend="reference").run({"words": ["a", "\udcff"]})
        loaded += 1
    assert 0 < loaded < 20
