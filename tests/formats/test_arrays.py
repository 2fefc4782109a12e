import struct

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.samediff.messages import read_request
from tests.support import stock
from tests.support.tracing import sample

F32 = 8192
SIX = np.arange(6, dtype=">f4").tobytes()


def read(table):
    return read_request(stock.request(0, {"x": table})).variables[0][1]


def echo(table, code):
    graph = stock.graph(
        [stock.variable(1, "x", kind=stock.PLACEHOLDER, code=code)],
        [stock.node(2, "y", "identity", [1])],
    )
    return flatgraph.execute(stock.encode(graph), stock.request(0, {"x": table}))


@pytest.mark.parametrize("dtype", stock.TYPES, ids=str)
def test_every_dtype_in_any_order_comes_back_as_java_reads_it(rng, dtype):
    for shape in [(), (3,), (2, 3, 4), (1, 5), (2, 0, 3)]:
        x = sample(rng, shape, dtype)
        for order, big_endian in [("C", True), ("F", True), ("C", False), ("F", False)]:
            reply = stock.Reply(echo(stock.array(x, order, big_endian), stock.TYPES[dtype][0]))
            np.testing.assert_array_equal(reply.arrays["y"], x, strict=True)


def test_rank_0_with_the_empty_flag_has_no_elements_and_the_type_of_its_flags():
    x = read(stock.raw_array([0, 131080, 1, 99], None, code=6))
    assert (x.shape, x.dtype) == ((0,), np.int32)


def test_only_a_byte_of_1_is_true():
    x = read(stock.raw_array([1, 3, 1, 524288, 1, 99], bytes([0, 1, 2]), code=1))
    assert x.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        pytest.param([2, 2, 2, 4, 1, F32, 0, 99], [[0, 1], [4, 5]], id="padded rows"),
        pytest.param([2, 2, 3, 10, 1, F32, 0, 99], [[0, 1, 2], [3, 4, 5]], id="C++ view"),
        pytest.param([2, 2, 3, 1, 10, F32, 0, 102], [[0, 2, 4], [1, 3, 5]], id="C++ F view"),
        pytest.param([2, 1, 6, 1, 1, F32, 1, 99], [[0, 1, 2, 3, 4, 5]], id="row vector"),
    ],
)
def test_strides(info, expected):
    assert read(stock.raw_array(info, SIX)).tolist() == expected


@pytest.mark.parametrize(
    "header",
    [struct.pack("<4q", 0, 2, 2, 5), struct.pack(">5q", 3, 0, 2, 2, 5)],
    ids=["current", "January 2019"],
)
def test_strings(header):
    table = stock.raw_array([1, 3, 1, 1048576, 1, 99], header + "é".encode() + b"a\xff\0", code=50)
    assert read(table).tolist() == ["é", "", "a\udcff\0"]
    written = stock.Reader(echo(table, 50)).children(1)[0].child(4).vector(1, "Int8").tobytes()
    assert written == struct.pack("<4q", 0, 2, 2, 5) + b"\xc3\xa9a\xff\0"


@pytest.mark.parametrize(
    ("info", "data", "code", "cause"),
    [
        ([2, 2, 4, 4, 1, F32, 1, 99], SIX, 5, "needs 32 bytes, but has 24"),
        ([2, 2, 2, 2, 1, F32, 1, 99], SIX, 5, "4 elements, not 6"),
        ([2, 2, 3, 0, 1, F32, 1, 99], SIX, 5, "overlap"),
        ([2, 2, 3, -3, 1, F32, 1, 99], SIX, 5, "overlap"),
        ([2, 2, 2, 9, 1, F32, 1, 99], SIX, 5, "overrun"),
        ([2, -2, -3, 3, 1, F32, 1, 99], SIX, 5, "impossible shape"),
        ([2, 0, 2**62, 3, 1, F32 + 8, 1, 99], None, 5, "impossible shape"),
        ([1, 6, 1, F32 + 8, 1, 99], SIX, 5, "marked as empty"),
        ([2, 2, 3], SIX, 5, "bad shape info"),
        ([], SIX, 5, "bad shape info"),
        ([1, 6, 1, F32, 1, 99], SIX, 33, "33 is not a valid DType"),
        ([1, 2, 1, 1048576, 1, 99], struct.pack("<3q", 0, 9, 1) + b"a", 50, "offsets"),
    ],
)
def test_a_bad_array_names_its_variable_and_its_fault(info, data, code, cause):
    with pytest.raises(flatgraph.InvalidArgumentError, match=f'variable "x".*{cause}'):
        read(stock.raw_array(info, data, code))


def test_types_and_layouts_that_we_lack_are_named():
    with pytest.raises(flatgraph.UnsupportedError, match="QINT8"):
        read(stock.raw_array([1, 24, 1, 32768, 1, 99], SIX, 15))
    with pytest.raises(flatgraph.UnsupportedError, match="sparse"):
        read(stock.raw_array([1, 6, 1, F32 + 2, 1, 99], SIX))
