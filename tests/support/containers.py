"""SDNB files and zips, laid out as SameDiffSerializer's source says, on tests.support.stock."""

import io
import itertools
import struct
import zipfile

import numpy as np

from tests.support import stock

_HANDLE = 0x7E0000


def _text(text):
    """Java's modified UTF-8."""
    units = struct.iter_unpack("<H", text.encode("utf-16-le"))
    raw = b"".join(chr(unit).encode("utf-8", "surrogatepass") for (unit,) in units)
    raw = raw.replace(b"\0", b"\xc0\x80")
    return struct.pack(">H", len(raw)) + raw


def _class(name, version, flags, *fields):
    header = b"r" + _text(name) + bytes.fromhex(version) + struct.pack(">BH", flags, len(fields))
    return header + b"".join(fields) + b"x"


def _reference(handle):
    return b"q" + struct.pack(">i", _HANDLE + handle)


def manifest(spans):
    """A LinkedHashMap of Pairs of Longs, as ObjectOutputStream writes it, if no Long repeats."""
    data = b"\xac\xed\0\5s"
    data += _class("java.util.LinkedHashMap", "34c04e5c106cc0fb", 2, b"Z" + _text("accessOrder"))
    fields = b"F" + _text("loadFactor"), b"I" + _text("threshold")
    data += _class("java.util.HashMap", "0507dac1c31660d1", 3, *fields)
    data += b"p" + struct.pack(">fi2sii", 0.75, 12, b"w\x08", 16, len(spans))
    key = b"L" + _text("key") + b"t" + _text("Ljava/lang/Object;")
    value = b"L" + _text("value") + _reference(5)
    pair = _class("org.nd4j.common.primitives.Pair", "0000000000000077", 2, key, value) + b"p"
    long = _class("java.lang.Long", "3b8be490cc8f23df", 2, b"J" + _text("value"))
    long += _class("java.lang.Number", "86ac951d0b94e08b", 2) + b"p"
    for name, span in spans.items():
        data += b"t" + _text(name) + b"s" + pair
        pair = _reference(4)
        for number in span:
            data += b"s" + long + struct.pack(">q", number)
            long = _reference(7)
    return data + b"x\0"


def inline(x, order="C"):
    x = np.asarray(x)
    code = stock.TYPES[x.dtype][0]
    return stock.raw_array(x.shape, x.tobytes(order) if x.size else None, code, order == "F")


def with_values(graph, values):
    """`values` maps the names of variables to FlatArray tables, or to None."""
    return graph | {1: [v | {4: values[v[1]]} if v[1] in values else v for v in graph[1]]}


def framed(graph, blobs, manifest_bytes):
    start = 32 + len(graph) + len(blobs)
    header = struct.pack(">4siqqq", b"SDNB", 1, start, len(manifest_bytes), 32)
    return header + graph + blobs + manifest_bytes


def sdnb(graph, appended=None, order="C", slots=True, listed=True, shard=None):
    """`slots`: as recent writers do, describe the appended arrays in the FlatGraph too."""
    appended = appended or {}
    blobs = [x.tobytes(order) for x in appended.values()]
    sizes = list(map(len, blobs))
    offsets = itertools.accumulate(sizes, initial=0)
    spans = dict(zip(appended, zip(offsets, sizes, strict=False), strict=True))
    stubs = {
        name: inline(appended[name], order)
        | {1: None, 5: np.int64(size), 8: np.int64(offset), 9: np.int64(size)}
        for name, (offset, size) in spans.items()
    }
    graph = with_values(graph, stubs if slots else dict.fromkeys(stubs))
    if shard is not None:
        graph |= {9: ["nd4j.format.version", "shard.index"], 10: ["1", str(shard)]}
    data = stock.encode(graph)
    spans = {name: (32 + len(data) + offset, size) for name, (offset, size) in spans.items()}
    return framed(data, b"".join(blobs), manifest(spans) if listed else b"")


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return stream.getvalue()
