"""Requests whose strings are files or messages: bad ones, large ones, and how they travel."""

import io
import json
import random
import struct
import zlib
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import flatgraph
from flatgraph import InvalidArgumentError, LimitExceededError, UnsupportedError
from flatgraph.formats.rulebook import TypeCode
from flatgraph.formats.tensorflow import tensorflow_pb2 as pb
from flatgraph.ops import interruptible
from flatserve.cli import main
from tests.support import tensorflow_ops
from tests.support.open_inference import ask, triton
from tests.support.tensorflow_recordings import recordings

run = partial(tensorflow_ops.run, backend="reference")


def recorded(name):
    (recording,) = (each for each in recordings() if each.name == name)
    return recording


def as_bytes(texts):
    return [text.encode(errors="surrogateescape") for text in texts.flat]


def scalar(data):
    return np.array(data, object)


def saved(format, **options):
    Image.new("RGB", (9, 8)).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def png_claiming(side, more=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return saved("PNG")[:8] + header + more + saved("PNG")[33:]


@pytest.mark.parametrize(
    ("name", "tries"),
    [
        ("features/rows", 150),
        ("features/sequences", 100),
        ("image_files/jpeg", 80),
        ("image_files/any", 80),
        ("signals/speech", 80),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_changed_bytes_give_an_answer_or_a_typed_error(name, tries):
    recording, rng, refused = recorded(name), random.Random(0), 0
    graph, given = flatgraph.load(recording.graph), recording.inputs["in0"]
    executor = flatgraph.Executor(graph, backend="reference", memory_limit=2**24)
    for _ in range(tries):
        texts = as_bytes(given)
        data = bytearray(texts[row := rng.randrange(len(texts))])
        place = rng.randrange(len(data))
        data[place : place + rng.choice([1, 1, 1, 0, 9])] = rng.randbytes(1)
        texts[row] = bytes(data)
        try:
            executor.run({"in0": np.array(texts, object).reshape(given.shape)}, recording.expected)
        except (InvalidArgumentError, LimitExceededError, UnsupportedError):
            refused += 1
    assert 0 < refused < tries


def example(**lists):
    features = {key: {"int64_list": {"value": values}} for key, values in lists.items()}
    return pb.Example(features={"feature": features}).SerializeToString()


@pytest.mark.parametrize(
    ("data", "default", "shape", "cause"),
    [
        (example(), np.int64([]), (2,), 'example 0 lacks "x", which is required'),
        (example(x=[]), np.int64([1, 2]), (2,), r'"x" has 0 values, and its shape is \[2\]'),
        (example(x=[1, 2, 3]), np.int64(0), (-1, 2), "no multiple of 2"),
        (example(x=[1]), np.float32(0), (), "given as int64_list, not as float_list"),
        (example(x=[1])[:-1], np.int64(0), (), "string 0 is not a valid tf.Example"),
    ],
)
def test_an_example_that_does_not_fit_is_refused(data, default, shape, cause):
    code = TypeCode(pb.DT_INT64 if default.dtype == "i8" else pb.DT_FLOAT)
    settings = {"dense_keys": ["x"], "Tdense": [code], "dense_shapes": [shape]}
    with pytest.raises(InvalidArgumentError, match=cause):
        run("ParseSingleExample", scalar(data), default, **settings)


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def integers_of(texts):
    """Their values under "x"."""
    settings = {"sparse_types": [TypeCode(pb.DT_INT64)], "Nsparse": 1, "Ndense": 0}
    return run("ParseExample", np.array(texts, object), "", "x", outputs=3, **settings)


def test_examples_are_read_as_protobuf_reads_them():
    def entry(*parts):
        return field(1, field(1, b"".join(parts)))

    key, unknown = field(1, b"x"), b"\x78\x01\x7d1234\x7912345678" + field(9, b"?")
    packed, lone = field(3, field(1, b"\1\x81\1")), field(3, b"\x08\x07" + unknown)
    texts = [
        example(x=[-1, 2**63 - 1, -(2**63)], xx=[1], y=[2], w=[3]),
        entry(field(2, packed + lone), key),
        entry(key, field(2, packed + field(1, field(1, b"text")) + unknown + lone)),
        entry(key, field(2, packed)) + unknown + entry(key, field(2, lone)),
        entry(key),
        b"",
    ]
    lists = [pb.Example.FromString(text).features.feature["x"].int64_list.value for text in texts]
    expected = [[row, place] for row, x in enumerate(lists) for place in range(len(x))]
    assert integers_of(texts).tolist() == expected
    settings = {"dense_keys": ["x"], "Tdense": [TypeCode(pb.DT_INT64)], "dense_shapes": [(-1,)]}
    for text, values in zip(texts, lists, strict=True):
        assert run("ParseSingleExample", scalar(text), np.int64(0), **settings).tolist() == values


def test_a_cut_example_never_reads_its_neighbour():
    whole = example(x=[300, 5])
    for size in range(1, len(whole)):
        with pytest.raises(InvalidArgumentError, match="string 1 is not a valid"):
            integers_of([whole, whole[:size], whole[size:]])


def test_examples_in_several_lots_keep_their_rows(monkeypatch):
    texts = [example(x=range(row % 4)) for row in range(40)]
    expected = integers_of(texts).tolist()
    monkeypatch.setattr(interruptible, "PIECE_COST", 500)
    assert integers_of(texts).tolist() == expected
    with pytest.raises(InvalidArgumentError, match="string 40 is not a valid"):
        integers_of([*texts, b"\n\1"])


@pytest.mark.parametrize("format", ["GIF", "BMP", "TIFF"])
def test_other_image_formats_are_refused_by_name(format):
    for op in "DecodeImage", "DecodeGif", "DecodeBmp":
        with pytest.raises(UnsupportedError, match=f"is a {format}: only JPEG and PNG"):
            run(op, scalar(saved(format)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a JPEG or PNG"),
        (saved("JPEG")[:-9], "not a valid JPEG"),
        (saved("PNG")[:45], "not a valid PNG"),
    ],
    ids=["empty", "jpeg", "png"],
)
def test_an_image_that_is_cut_short_is_refused(data, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        run("DecodeImage", scalar(data))


def test_pixels_are_counted_before_any_are_made(monkeypatch):
    jpeg = saved("JPEG").replace(struct.pack(">BHH", 8, 8, 9), struct.pack(">BHH", 8, 4000, 4000))
    frame = struct.pack(">IIIIIHHBB", 0, 4000, 4000, 0, 0, 1, 1, 1, 0)
    animation = chunk(b"acTL", struct.pack(">II", 1, 0)) + chunk(b"fcTL", frame)
    files = jpeg, png_claiming(4000), png_claiming(4000, animation)
    monkeypatch.delattr(Image.core, "new")
    monkeypatch.delattr(Image.core, "fill")
    for data in files:
        with pytest.raises(LimitExceededError, match="an image of 4000 by 4000 pixels"):
            run("DecodeImage", scalar(data), memory_limit=2**25)


def test_a_jpeg_of_endless_scans_is_refused():
    data = saved("JPEG", progressive=True)
    data = data.replace(struct.pack(">BHH", 8, 8, 9), struct.pack(">BHH", 8, 4000, 4000))
    scan = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(LimitExceededError, match="step limit"):
        run("DecodeJpeg", scalar(data[:-2] + scan * 1000 + data[-2:]))


def test_bytes_survive_every_protocol(server, client):
    recording = recorded("features/rows")
    client.register(recording.graph, "parser")
    rows = np.array(as_bytes(recording.inputs["in0"]), object)
    name = next(n for n, x in recording.expected.items() if "\udcff\0" in x.ravel().tolist())
    expected = recording.expected[name]
    assert client.infer("parser", {"in0": rows}, [name])[name].tolist() == expected.tolist()
    for transport in "grpc", "binary":
        with triton(server, transport) as peer:
            answer = peer.infer("parser", {"in0": rows}, [name]).as_numpy(name)
        assert answer.tolist() == as_bytes(expected)
    data = recording.inputs["in0"].tolist()
    body = {
        "inputs": [{"name": "in0", "datatype": "BYTES", "shape": [3], "data": data}],
        "outputs": [{"name": name}],
    }
    reply = ask(server, "/v2/models/parser/infer", json.dumps(body).encode()).json
    assert reply["outputs"][0]["data"] == expected.tolist()


def test_the_command_sends_an_image_file_as_it_is(server, client, tmp_path):
    recording = recorded("image_files/cmyk")
    client.register(recording.graph, "decoder")
    (tmp_path / "a.jpg").write_bytes(as_bytes(recording.inputs["in0"])[0])
    command = ["infer", "decoder", str(tmp_path / "a.jpg"), "--json", "-s", server.address]
    outputs = json.loads(CliRunner().invoke(main, command).output)["outputs"]
    assert outputs["out0"] == recording.expected["out0"].tolist()
