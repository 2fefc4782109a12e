"""SDNB files, their shards and zips. No released ND4J writes these, so the tests do."""

import struct
import zipfile

import numpy as np
import pytest

import flatgraph
from flatgraph import InvalidArgumentError, LimitExceededError, UnsupportedError
from flatgraph.formats.samediff import shards
from flatgraph.formats.samediff.manifest import read_manifest
from tests.formats.test_damage import edits, outcomes, run_graph, truncations
from tests.support import models, stock
from tests.support.containers import framed, inline, manifest, sdnb, with_values, zipped
from tests.support.models import B, W

JAVA_MANIFEST = (models.ROOT / "tests" / "java" / "fixtures" / "manifest.ser").read_bytes()
ODD_NAME = "é\0😀"


def table(**values):
    graph = models.trained_table()
    shapes = {"w": np.array(W.shape, np.int64), "b": np.array(B.shape, np.int64)}
    graph[1] = [v | {3: shapes[v[1]]} if v[1] in shapes else v for v in graph[1]]
    defaults = {"w": inline(W, "F"), "b": inline(B), "one": inline(np.float32(1))}
    return with_values(graph, defaults | values)


def weights_shard(index, appended=None, **values):
    names = [*(appended or ()), *values]
    variables = [stock.variable(i + 1, name, values.get(name)) for i, name in enumerate(names)]
    return sdnb(stock.graph(variables, []), appended, shard=index)


def sharded(base="model"):
    return {
        f"{base}.shard0-of-3.sdnb": sdnb(table(w=None, b=None, one=None), shard=0),
        f"{base}.shard1-of-3.sdnb": weights_shard(1, {"w": W}, one=inline(np.float32(1))),
        f"{base}.shard2-of-3.sdnb": weights_shard(2, b=inline(B)),
    }


def chunked(array, indices=(0, 1, 2), total=24):
    parts = zip(indices, np.split(array[1], [5, 16]), strict=True)
    chunks = [{0: np.int64(index), 1: part} for index, part in parts]
    return array | {1: None, 4: chunks[::-1], 5: np.int64(total)}


def write(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)


def assert_predicts(source):
    executor = flatgraph.Executor(flatgraph.load(source), backend="reference")
    np.testing.assert_array_equal(executor.run({"in": models.X})["out"], models.predicted())


def refused(source, error, message):
    with pytest.raises(error, match=message):
        flatgraph.load(source)


GOOD = {
    "bare": models.trained(),
    "bare, in chunks": stock.encode(
        with_values(models.trained_table(), {"w": chunked(stock.array(W))})
    ),
    "inline": sdnb(table()),
    "numbered chunks": sdnb(table(w=chunked(inline(W)))),
    "chunks at offsets": sdnb(table(w=chunked(inline(W, "F"), (0, 5, 16)))),
    "manifest and slots": sdnb(table(), {"w": W, "b": B}, "F"),
    "manifest alone": sdnb(table(), {"w": W, "b": B}, slots=False),
    "slots alone": sdnb(table(), {"w": W, "b": B}, "F", listed=False),
    "sdz": zipped({"notes/": b"", "notes/a.txt": b"hello", "model": sdnb(table(), {"w": W})}),
    "stored sdz": zipped({"any name": sdnb(table())}, zipfile.ZIP_STORED),
    "sharded sdz": zipped(dict(reversed(sharded().items()))),
    "shards without extensions": zipped({name[:-5]: data for name, data in sharded().items()}),
}


@pytest.mark.parametrize("kind", GOOD)
def test_content_decides(kind, tmp_path):
    assert_predicts(GOOD[kind])
    for name in ("model.fb", "model.zip", "model.sdnb", "model"):
        write(tmp_path, {name: GOOD[kind]})
        assert_predicts(tmp_path / name)


def test_a_container_can_be_uploaded(client):
    client.register(GOOD["sharded sdz"], name="m")
    np.testing.assert_array_equal(client.infer("m", {"in": models.X})["out"], models.predicted())


@pytest.mark.parametrize("dtype", stock.TYPES, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_every_dtype_and_shape(dtype, order):
    cube = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    values = {"cube": cube, "scalar": cube[0, 0, 1], "empty": cube[:, :0]}
    tables = {name: inline(x, order) for name, x in values.items()}
    tables["nothing"] = tables["scalar"] | {1: None}
    variables = [stock.variable(i + 1, *item) for i, item in enumerate(tables.items())]
    graph = stock.graph([*variables, stock.variable(9, "large")], [])
    record = shards.read_single(sdnb(graph, {"large": cube}, order))
    expected = values | {"nothing": np.empty(0, dtype), "large": cube}
    assert {
        v.name: (v.array.dtype, v.array.shape, v.array.tobytes()) for v in record.variables
    } == {name: (x.dtype, x.shape, x.tobytes()) for name, x in expected.items()}


def test_a_manifest_from_java():
    spans = {"w": (4096, 24), "b": (4120, 8), ODD_NAME: (4128, 8)}
    assert read_manifest(memoryview(JAVA_MANIFEST)) == spans
    # Java ends with a reference to the first 8, where the tests' writer has a new one.
    assert manifest(spans)[:-16] == JAVA_MANIFEST[:-7]
    graph = table(w=None, b=None)
    graph[1].append(stock.variable(10, ODD_NAME, shape=[2]))
    blobs = W.tobytes() + B.tobytes() + bytes(8)
    assert_predicts(framed(stock.encode(graph).ljust(4096 - 32, b"\0"), blobs, JAVA_MANIFEST))


@pytest.mark.parametrize("outputs", [["logits"], [stock.pair(4)]], ids=["names", "ids"])
def test_declared_outputs(outputs):
    assert shards.read_single(sdnb(table() | {3: outputs})).outputs == ((4, 0),)


def test_sub_graphs_have_the_same_encoding_and_share_weights():
    inner = np.frombuffer(stock.encode(table(w=None, b=inline(2 * B))), np.uint8)
    instances = [{0: "f", 1: inner}, {0: "unsaved"}]
    record = shards.read_single(sdnb(table() | {11: instances}, {"w": W}))
    assert list(record.sub_graphs) == ["f"]
    arrays = {v.name: v.array for v in record.sub_graphs["f"].variables}
    np.testing.assert_array_equal(arrays["b"], 2 * B)
    np.testing.assert_array_equal(arrays["w"], W)


def test_values_that_the_writer_dropped():
    refused(sdnb(table(one=None)), InvalidArgumentError, 'no value for "one"')
    graph = table()
    graph[1] += [stock.variable(10, "unread", code=50), stock.variable(11, "empty", shape=(0, 2))]
    arrays = {v.name: v.array for v in shards.read_single(sdnb(graph)).variables}
    assert "unread" not in arrays
    assert arrays["empty"].shape == (0, 2)


def test_external_files_are_not_opened(tmp_path):
    write(tmp_path, {"w.bin": W.tobytes()})
    external = {1: None, 6: str(tmp_path / "w.bin"), 7: np.int8(1)}
    bare = stock.encode(with_values(models.trained_table(), {"w": stock.array(W) | external}))
    for data in (bare, sdnb(table(w=inline(W) | external))):
        refused(data, UnsupportedError, 'variable "w": an array is kept in an external file')


def listing(spans):
    graph = stock.encode(table(w=None, b=None)).ljust(4096 - 32, b"\0")
    return framed(graph, bytes(40), manifest(spans) if isinstance(spans, dict) else spans)


BAD = {
    "only 10 bytes": GOOD["inline"][:10],
    "cut short: it has": GOOD["inline"][:-1],
    "saving had not finished": b"SDNB\0\0\0\1" + b"\xff" * 16 + GOOD["inline"][24:],
    "needs 24 bytes, but has 0": sdnb(table(w=inline(W) | {1: None})),
    "needs 24 bytes, but has 28": listing({"w": (4096, 28)}),
    "impossible shape": sdnb(table(w=inline(W) | {0: np.array([-3, -2])})),
    "not a valid memory order": sdnb(table(w=inline(W) | {3: np.int8(2)})),
    "gaps or repeats": sdnb(table(w=chunked(inline(W), (0, 1, 3)))),
    "have 24 bytes, not 48": sdnb(table(w=chunked(inline(W), total=48))),
    'of "w" at byte 4120 are outside': listing({"w": (4120, 24)}),
    'of "w" at byte -1 are outside': listing({"w": (-1, 24)}),
    '"w" and "b" overlap': listing({"w": (4096, 24), "b": (4100, 8)}),
    'lists "v", but its graph': listing({"v": (4096, 24)}),
    "not a Java object stream": listing(b"{}"),
    'class "java.util.TreeMap"': listing(JAVA_MANIFEST.replace(b"util.HashMap", b"util.TreeMap")),
    "nested too deeply": listing(b"\xac\xed\0\5" + b"s" * 5000),
    "not one map": listing(b"\xac\xed\0\5t\0\1a"),
    'only shard "0"': sharded()["model.shard0-of-3.sdnb"],
    'only shard "2"': sharded()["model.shard2-of-3.sdnb"],
    "not a valid zip": GOOD["sdz"][:-30],
    "Bad CRC": GOOD["stored sdz"].replace(B.tobytes(), bytes(8)),
    "not the shards of one model": zipped({"a": GOOD["inline"], "b": GOOD["inline"]}),
}


@pytest.mark.parametrize("cause", BAD)
def test_errors_name_the_cause(cause):
    refused(BAD[cause], InvalidArgumentError, cause)


def with_directory_field(archive, offset, layout, value):
    data = bytearray(archive)
    struct.pack_into(layout, data, data.rindex(b"PK\1\2") + offset, value)
    return data


UNSUPPORTED = {
    "SDNB version 2": b"SDNB\0\0\0\2" + GOOD["inline"][8:],
    "ModelSerializer.*asFlatFile": zipped({"configuration.json": "{}", "coefficients.bin": ""}),
    'holds "model.fb".*unzip that': zipped({"model.fb": models.trained()}),
    "holds nothing": zipped({}),
    "neither stored nor deflated": with_directory_field(GOOD["sdz"], 10, "<H", zipfile.ZIP_BZIP2),
    "is encrypted": with_directory_field(GOOD["sdz"], 8, "<H", 1),
}


@pytest.mark.parametrize("cause", UNSUPPORTED)
def test_refusals(cause):
    refused(UNSUPPORTED[cause], UnsupportedError, cause)


def test_zip_bombs():
    bomb = zipped({"model": GOOD["inline"] + bytes(2**24)})
    assert_predicts(bomb)
    refused(with_directory_field(bomb, 24, "<I", 2**31), LimitExceededError, "would unpack to")
    refused(with_directory_field(bomb, 24, "<I", 5000), InvalidArgumentError, "Bad CRC")
    refused(zipped({str(n): b"" for n in range(4097)}), LimitExceededError, "4097 entries")


@pytest.mark.parametrize("name", ["a.b.shard0-of-3.sdnb", "a.b.shard2-of-3.sdnb", "a.b.sdnb"])
def test_shards_beside_a_path(name, tmp_path):
    write(tmp_path, sharded("a.b") | sharded("other"))
    assert_predicts(tmp_path / name)


def test_shards_of_two_saves(tmp_path):
    write(tmp_path, sharded() | {"model.shard0-of-2.sdnb": b""})
    assert_predicts(tmp_path / "model.shard0-of-3.sdnb")
    refused(tmp_path / "model", InvalidArgumentError, "not the shards of one model")
    refused(tmp_path / "absent", InvalidArgumentError, "cannot read")


SECOND = "model.shard1-of-3.sdnb"
BAD_SHARDS = {
    f'1 of 3 shards are missing, starting with "{SECOND}"': {SECOND: None},
    "past the last shard": {"model.shard3-of-3.sdnb": weights_shard(3, b=inline(B))},
    f'"{SECOND}": not a valid SDNB file: it is cut short': {SECOND: sharded()[SECOND][:-9]},
    'says that it is shard "2"': {SECOND: weights_shard(2, {"w": W})},
    "from another model": {SECOND: weights_shard(1, {"w": W.T})},
    'two shards hold "b"': {SECOND: weights_shard(1, {"b": B})},
    'no value for "one"': {SECOND: weights_shard(1, {"w": W})},
}


@pytest.mark.parametrize("cause", BAD_SHARDS)
def test_bad_shards(cause, tmp_path):
    files = {name: data for name, data in (sharded() | BAD_SHARDS[cause]).items() if data}
    write(tmp_path, files)
    for source in (zipped(files), tmp_path / "model.shard0-of-3.sdnb"):
        refused(source, InvalidArgumentError, cause)


@pytest.mark.parametrize(
    "kind",
    ["numbered chunks", "manifest and slots", "manifest alone", "slots alone", "sharded sdz"],
)
def test_damage(kind):
    data = GOOD[kind]
    assert outcomes(flatgraph.load, truncations(data)) == {"error": len(data)}
    counts = outcomes(run_graph({"in": models.X}), edits(data, 1500))
    assert min(counts["result"], counts["error"]) > 20


def test_damaged_manifests():
    def attempt(data):
        read_manifest(memoryview(data))

    assert outcomes(attempt, truncations(JAVA_MANIFEST))["result"] == 1  # no bytes, no entries
    counts = outcomes(attempt, edits(JAVA_MANIFEST, 10000))
    assert min(counts["result"], counts["error"]) > 500
