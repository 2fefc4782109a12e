"""Messages are written and parsed once for all shapes, and read as the full parse reads them."""

import pickle
import random
import struct
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.flatbuffer import Buffer
from flatgraph.formats.parse_cache import ParseCache
from flatgraph.formats.samediff import flatgraph_generated as generated
from flatgraph.formats.samediff import messages, templates, timings
from flatgraph.formats.samediff.messages import (
    read_reply,
    read_request,
    write_request,
    write_result,
)
from flatgraph.formats.samediff.schema import ARRAY, REQUEST, RESULT, TIMING, VARIABLE
from flatgraph.ir.block import Source
from flatgraph.result import TimedNodes
from tests.support import stock

GRAPH = SimpleNamespace(variable=lambda name: SimpleNamespace(id=(len(name), 0)))
NODES = TimedNodes(
    (Source(4, "", ""), Source(2, "four", ""), Source(-7, "größe", "")), (2, None, None)
)
CACHES = (messages, "_requests"), (messages, "_replies"), (timings, "_outlines")


@pytest.fixture(autouse=True)
def no_outlines(monkeypatch):
    for module, name in CACHES:
        monkeypatch.setattr(module, name, ParseCache(2**20))


def arrays(rows, columns=3):
    cells = np.arange(rows * columns).reshape(rows, columns)
    return {"ids": cells.astype("i4"), "mask": cells % 2 == 0, "k": np.array(rows / 2)}


def our_request(values):
    return write_request("graph", values, ("out",), False)


def stock_request(values):
    return stock.request(1, values)


def our_reply(values, nanoseconds=(0, 5, 2**40), footprint=64, nodes=NODES):
    result = flatgraph.Result(values, nodes, np.array(nanoseconds), 0, footprint)
    return write_result(GRAPH, 9, "1", result, False)


def listed(values):
    return [(key, x.dtype, x.shape, repr(x.tolist())) for key, x in values]


def whole_request(data):
    request = read_request(data)
    request.variables = listed(request.variables)
    return request


def whole_reply(data):
    result, code, message = read_reply(data)
    return listed(result.items()), list(result.timings), result.footprint, code, message


def outcome(read, data):
    try:
        return read(data)
    except flatgraph.Error as error:
        return repr(error)


def assert_as_afresh(read, original, changes):
    """Each is read after the original, and also thrice, so that its own outline is added."""
    for data in changes:
        for module, name in CACHES:
            setattr(module, name, ParseCache(2**20))
        expected = outcome(read, data)
        assert [outcome(read, data) for _ in range(2)] == [expected] * 2
        for module, name in CACHES:
            setattr(module, name, ParseCache(2**20))
        read(original), read(original)
        assert outcome(read, data) == expected


def mutations(data):
    choose = random.Random(0)
    yield from (data[:size] for size in range(len(data) - 100, len(data)))
    yield from (data[:size] for size in range(0, len(data) - 100, 7))
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= choose.choice((1, 2, 4, 8, 128))
        yield bytes(changed)
    for position in range(0, len(data) - 3, 4):
        word = choose.choice((0, 1, 4, len(data) - position, 2**31, 2**32 - 4, 2**32 - 1))
        yield data[:position] + struct.pack("<I", word) + data[position + 4 :]


@pytest.mark.parametrize(
    ("write", "read"),
    [(our_request, whole_request), (stock_request, whole_request), (our_reply, whole_reply)],
)
def test_a_damaged_message_reads_as_it_would_the_first_time(write, read):
    rows = 2 if write is stock_request else 5
    assert_as_afresh(read, write(arrays(2)), mutations(write(arrays(rows))))


def array_tables(data):
    variables = Buffer(bytes(data), "request").root().tables(REQUEST.variables)
    return [variable.table(VARIABLE.ndarray) for variable in variables]


def test_shape_info_is_judged_as_in_the_full_parse():
    original = our_request({"x": np.arange(6, dtype="f4").reshape(2, 3)})
    start, _ = array_tables(original)[0].span(ARRAY.shape, 8)
    shapes = (3, 2), (6, 1), (-2, -3), (0, 6), (2, 2), (2**62 + 3, 2), (2**63 - 1, 2**63 - 6)
    before, after = original[:start], original[start + 48 :]
    changes = [
        before + struct.pack("<6q", rank, *shape, *strides, flags) + after
        for shape in shapes
        for strides in ((shape[1], 1), (1, shape[0]), (0, 0))
        for rank, flags in ((2, 8192), (2, 0), (2, 8), (2, 2), (1, 8192))
    ]
    assert_as_afresh(whole_request, original, changes)


def test_many_variables_cannot_share_one_tensor():
    small = {f"x{index}": np.ones(1, "u1") for index in range(20)}
    data = bytearray(our_request({**small, "x19": np.ones(10**5, "u1")}))
    *others, last = array_tables(data)
    cells, _ = last.span(ARRAY.buffer, 1)
    for table in others:
        pointer = table.locate(ARRAY.buffer)
        struct.pack_into("<I", data, pointer, cells - 4 - pointer)
        struct.pack_into("<q", data, table.span(ARRAY.shape, 8)[0] + 8, 10**5)
    for _ in range(2):
        read_request(our_request(small))
    with pytest.raises(flatgraph.LimitExceededError, match="same bytes too many times"):
        read_request(bytes(data))


def test_a_name_inside_a_tensor_is_read_every_time():
    for name in (b"one", b"one", b"two", b"two"):
        data = bytearray(our_request({"x": np.frombuffer(b"\3\0\0\0" + name + b"\0", np.uint8)}))
        pointer = Buffer(bytes(data), "request").root().locate(REQUEST.name)
        struct.pack_into("<I", data, pointer, len(data) - 8 - pointer)
        assert read_request(bytes(data)).name == name.decode()


def test_a_stock_client_s_repeated_shape_is_not_parsed(monkeypatch):
    for _ in range(2):
        read_request(stock_request(arrays(2))).variables.clear()
    monkeypatch.delattr(messages, "_parse_request")
    values = {name: x[::-1] if x.ndim else x for name, x in arrays(2).items()}
    assert whole_request(stock_request(values)).variables == listed(values.items())


def test_a_new_shape_builds_and_parses_no_table(monkeypatch):
    for rows in (1, 2):
        whole_request(our_request(arrays(rows))), whole_reply(our_reply(arrays(rows)))
    for module, name in (templates, "serialize"), (messages, "_read_value"), (timings, "Source"):
        monkeypatch.delattr(module, name)
    monkeypatch.delattr(timings, "TimingVector")
    for rows, columns in (3, 3), (1, 1), (40, 7), (1000, 2):
        values = arrays(rows, columns)
        assert whole_request(our_request(values)).variables == listed(values.items())
        got, times, footprint, _, _ = whole_reply(our_reply(values, (rows, 0, 9), rows - 1))
        assert (got, footprint) == (listed(values.items()), rows - 1)
        assert [timing.nanoseconds for timing in times] == [rows, 0, 9]


@pytest.mark.parametrize("rows", [4, 0, 1, 300])
def test_the_stock_runtime_reads_a_patched_reply(rows):
    our_reply(arrays(2))
    data = our_reply(arrays(rows), (0, rows, 2**40), rows)
    reply = stock.Reply(data)
    assert listed(reply.arrays.items()) == listed(arrays(rows).items())
    assert reply.timings == {
        "": (4, (0, 0), 2),
        "four": (2, (rows, rows), 0),
        "größe": (-7, (2**40, 2**40), 0),
    }
    root = generated.FlatResult.GetRootAs(data)
    assert root.FootprintForward() == rows
    assert root.Variables(0).ShapeAsNumpy().tolist() == [rows, 3]
    # What a C++ verifier asks of a long.
    assert all(root.Timing(i).Timing()._tab.Pos % 8 == 4 for i in range(3))


def test_a_name_that_is_not_utf_8_is_sent_escaped():
    nodes = TimedNodes((Source(1, "sc\udcffle", ""),), (None,))
    (timing,) = read_reply(our_reply({}, [1], nodes=nodes)).result.timings
    assert timing.name == "sc\\udcffle"


def test_timings_are_read_only_when_asked_for():
    data = bytearray(our_reply(arrays(2)))
    timing = Buffer(bytes(data), "reply").root().tables(RESULT.timing)[1]
    struct.pack_into("<I", data, timing.locate(TIMING.name), 2**30)
    result = read_reply(bytes(data)).result
    assert listed(result.items()) == listed(arrays(2).items())
    for _ in range(2):
        with pytest.raises(flatgraph.InvalidArgumentError, match="not a valid FlatResult: a vec"):
            result.timings  # noqa: B018


def test_a_received_result_can_be_pickled():
    result = read_reply(our_reply(arrays(2))).result
    assert list(pickle.loads(pickle.dumps(result)).timings) == list(result.timings)


def test_a_received_result_does_not_hold_its_arrays_twice():
    x = np.ones(2**20, "u1")
    tracemalloc.start()
    try:
        kept = [read_reply(our_reply({"x": x, "y": x})).result for _ in range(2)][1:]
        assert tracemalloc.get_traced_memory()[0] < 2.5 * x.nbytes
    finally:
        tracemalloc.stop()
    assert len(kept[0].timings) == 3


def test_outlines_are_bounded():
    outlines, texts = ParseCache(12_000), [b"%4d" % number for number in range(95)]
    for text in texts:
        outlines.add([0], text + b"cells", [(0, 4), (4, 9)], [(4, 9)], text)
    assert outlines.find(0, texts[-1] + b"other cells") == texts[-1]
    assert sum(outlines.find(0, text + b"cells") is not None for text in texts) <= 10
