"""A tensor is copied at most once each way."""

import tracemalloc

import numpy as np
import pytest

import flatgraph
from flatgraph.flat_requests import run_request
from flatgraph.formats.samediff import flatgraph_generated as generated
from flatgraph.formats.samediff.arrays import CODES, shape_info
from flatgraph.formats.samediff.messages import (
    read_reply,
    read_request,
    write_request,
    write_result,
)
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
    return write_request("graph", {"in": x}, ("out",), False)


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
    executor = flatgraph.Executor(graph)
    assert copies(lambda: calls.inference_request("graph", {"in": LARGE}, (), True)) == {1}

    for data, conversions in ((our_request(LARGE), 0), (big_endian_request(LARGE), 1)):
        assert copies(lambda data=data: read_request(data)) == {conversions}
        request = read_request(data)
        result = run_request(executor, request)
        assert copies(lambda request=request: run_request(executor, request)) == {
            1
        }  # the output itself

    assert copies(lambda: write_result(graph, 0, "", result, False)) == {1}
    reply = write_result(graph, 0, "", result, False)
    assert copies(lambda: read_reply(reply)) == {1}
    out = read_reply(reply).result["out"]
    assert out.flags.writeable
    np.testing.assert_array_equal(out, -LARGE)


@pytest.mark.parametrize("dtype", ["?", "f2", bfloat16()])
def test_any_layout_of_any_type_goes_through_a_template(dtype):
    square = np.arange(9).reshape(3, 3).astype(dtype)
    inputs = {"strided": square.T[::2], "scalar": square[1, 1, ...], "empty": square[:0]}
    for _ in range(2):
        read = dict(read_request(write_request(1, inputs, (), False)).variables)
        for name, x in inputs.items():
            np.testing.assert_array_equal(read[name], x, strict=True)
