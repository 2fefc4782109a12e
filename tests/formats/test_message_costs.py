"""A request's outline is parsed once, and a tensor is copied at most once each way."""

import struct
import tracemalloc

import numpy as np
import pytest

import flatgraph
from flatgraph import wire
from flatgraph.formats.flatbuffer import Buffer
from flatgraph.formats.outlines import Outlines
from flatgraph.formats.samediff import flatgraph_generated as generated
from flatgraph.formats.samediff import messages
from flatgraph.formats.samediff.arrays import CODES, shape_info
from flatgraph.formats.samediff.schema import REQUEST
from flatgraph.formats.samediff.writer import serialize
from flatgraph.ir.types import TensorType, bfloat16
from flatserve.client import calls

LARGE = np.arange(2**20, dtype=np.float32).reshape(1024, 1024)


def big_endian_request(x):
    array = generated.FlatArrayT(
        shape=shape_info(TensorType(x.dtype, x.shape)),
        buffer=np.frombuffer(x.astype(x.dtype.newbyteorder(">")).tobytes(), np.int8),
        dtype=CODES[x.dtype],
        byteOrder=generated.ByteOrder.BE,
    )
    variable = generated.FlatVariableT(name="in", ndarray=array)
    return serialize(generated.FlatInferenceRequestT(id=1, variables=[variable]))


def our_request(x):
    return wire.write_request("graph", {"in": x}, ("out",), False)


def parsed_afresh(data):
    return messages._parse_request(messages._request_buffer(data))


def outcome(read, data):
    try:
        request = read(data)
    except flatgraph.Error as error:
        return repr(error)
    request.variables = [(key, x.dtype, x.shape, repr(x.tolist())) for key, x in request.variables]
    return request


@pytest.mark.parametrize("write", [our_request, big_endian_request])
@pytest.mark.parametrize("dtype", ["f4", "i8", "u1", "?"])
def test_a_second_request_is_not_parsed_and_has_its_own_values(write, dtype, monkeypatch):
    first, second = np.array([[[1, 0, 0]], [[0, 2, 3]]]).astype(dtype)
    wire.read_request(write(first)).variables.clear()
    monkeypatch.delattr(messages, "_parse_request")
    ((name, x),) = wire.read_request(write(second)).variables
    assert name == "in"
    np.testing.assert_array_equal(x, second, strict=True)


@pytest.mark.parametrize("write", [our_request, big_endian_request])
def test_a_change_to_any_byte_reads_as_it_would_the_first_time(write):
    original = write(np.arange(6, dtype=np.int32).reshape(2, 3))
    for position in range(len(original)):
        for bit in (1, 4, 128):
            changed = bytearray(original)
            changed[position] ^= bit
            for data in (original, bytes(changed), bytes(changed)):
                assert outcome(wire.read_request, data) == outcome(parsed_afresh, data)


def test_a_name_inside_a_tensor_is_read_every_time():
    for name in (b"one", b"two"):
        data = bytearray(our_request(np.frombuffer(b"\3\0\0\0" + name + b"\0", np.uint8)))
        pointer = Buffer(bytes(data), "request").root().locate(REQUEST.name)
        struct.pack_into("<I", data, pointer, len(data) - 8 - pointer)
        assert wire.read_request(bytes(data)).name == name.decode()


def test_outlines_are_bounded():
    outlines, texts = Outlines(10), [b"%4d" % number for number in range(95)]
    for text in texts:
        outlines.add(text + b"cells", [(4, 9)], [(0, 4), (4, 9)], text)
    assert outlines.find(texts[-1] + b"other") == texts[-1]
    assert sum(outlines.find(text + b"cells") is not None for text in texts) <= 10


def copies(work):
    """The most memory that it holds at once, in large tensors: the first time, and again."""
    counts = set()
    for _ in range(2):
        tracemalloc.start()
        try:
            work()
            counts.add(round(tracemalloc.get_traced_memory()[1] / LARGE.nbytes))
        finally:
            tracemalloc.stop()
    return counts


def test_a_large_tensor_is_copied_at_most_once_each_way():
    builder = flatgraph.GraphBuilder()
    builder.op("neg", builder.placeholder("in", "float32", LARGE.shape), name="out")
    graph = flatgraph.load(builder.to_bytes())
    responder = wire.Responder(flatgraph.Executor(graph))
    assert copies(lambda: calls.inference_request("graph", {"in": LARGE}, (), True)) == {1}

    for data, conversions in ((our_request(LARGE), 0), (big_endian_request(LARGE), 1)):
        assert copies(lambda data=data: wire.read_request(data)) == {conversions}
        request = wire.read_request(data)
        result = responder.run(request)
        assert copies(lambda request=request: responder.run(request)) == {1}  # the output itself

    assert copies(lambda: wire.write_result(graph, 0, "", result, False)) == {1}
    reply = wire.write_result(graph, 0, "", result, False)
    assert copies(lambda: wire.read_reply(reply)) == {1}
    out = wire.read_reply(reply).result["out"]
    assert out.flags.writeable
    np.testing.assert_array_equal(out, -LARGE)


@pytest.mark.parametrize("dtype", ["?", "f2", bfloat16()])
def test_any_layout_of_any_type_goes_through_a_template(dtype):
    square = np.arange(9).reshape(3, 3).astype(dtype)
    inputs = {"strided": square.T[::2], "scalar": square[1, 1, ...], "empty": square[:0]}
    for _ in range(2):
        read = dict(wire.read_request(wire.write_request(1, inputs, (), False)).variables)
        for name, x in inputs.items():
            np.testing.assert_array_equal(read[name], x, strict=True)
