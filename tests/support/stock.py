"""Messages as ND4J's Java writes and reads them, from literal slot numbers on the stock runtime.

Nothing here uses the product's schema or its reader, so it checks both.
"""

import struct

import flatbuffers
import ml_dtypes
import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

UNSIGNED = 8388608
TYPES = {  # DType code, and the flag in shape info
    np.dtype(name): entry
    for name, entry in {
        "bool": (1, 524288),
        "float16": (3, 4096),
        "float32": (5, 8192),
        "float64": (6, 16384),
        "int8": (7, 32768),
        "int16": (8, 65536),
        "int32": (9, 131072),
        "int64": (10, 262144),
        "uint8": (11, 32768 + UNSIGNED),
        "uint16": (12, 65536 + UNSIGNED),
        "uint32": (13, 131072 + UNSIGNED),
        "uint64": (14, 262144 + UNSIGNED),
        ml_dtypes.bfloat16: (17, 2048),
    }.items()
}
WEIGHT, CONSTANT, ARRAY, PLACEHOLDER = range(4)
IMPLICIT, EXPLICIT, EXPLICIT_AND_IMPLICIT, VARIABLE_SPACE, OPTIMIZED = range(5)
HASHES = {"add": -5176033361941572836, "matmul": -273014250715117663}


def encode(table):
    """A table is {slot: value}: a NumPy scalar or vector, text, a table, or a list of the two."""
    builder = flatbuffers.Builder(0)
    builder.Finish(_write(builder, table))
    return bytes(builder.Output())


def _write(builder, value):
    if isinstance(value, str | bytes):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    present = {slot: field for slot, field in value.items() if field is not None}
    children = {s: _write(builder, f) for s, f in present.items() if not isinstance(f, np.generic)}
    builder.StartObject(max(present, default=0) + 1)
    for slot, field in present.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            getattr(builder, f"PrependInt{8 * field.itemsize}Slot")(slot, int(field), 0)
    return builder.EndObject()


def pair(first, second=0):
    return {0: np.int32(first), 1: np.int32(second)}


def raw_array(info, data, code=5, big_endian=True):
    buffer = None if data is None else np.frombuffer(data, np.int8)
    return {0: np.array(info, np.int64), 1: buffer, 2: np.int8(code), 3: np.int8(big_endian)}


def array(x, order="C", big_endian=True):
    x = np.array(x, order=order)
    code, flag = TYPES[x.dtype]
    strides = [stride // x.itemsize for stride in x.strides]
    info = [x.ndim, *x.shape, *strides, flag + 8 * (x.size == 0), 1, ord(order.lower())]
    bits = x.view(f"u{x.itemsize}")
    data = (bits.byteswap() if big_endian else bits).tobytes(order)
    return raw_array(info, data if x.size else None, code, big_endian)


def variable(id, name, value=None, kind=WEIGHT, code=5, shape=None):
    return {
        0: pair(*id) if isinstance(id, tuple) else pair(id),
        1: name,
        2: np.int8(code),
        3: None if shape is None else np.array(shape, np.int64),
        4: value if value is None or isinstance(value, dict) else array(value),
        5: np.int32(-1),
        6: np.int8(kind),
    }


def node(id, name, op_name, inputs, op_type=21, op_num=None, iargs=(), targs=(), outputs=None):
    return {
        0: np.int32(id),
        1: name,
        2: np.int8(op_type),
        3: np.int64(HASHES.get(op_name, 0) if op_num is None else op_num),
        6: [pair(*x) if isinstance(x, tuple) else pair(x) for x in inputs],
        8: np.array(targs, np.float64),
        9: np.array(iargs, np.int64),
        15: outputs,
        16: op_name,
    }


def graph(variables, nodes, id=0, mode=VARIABLE_SPACE, outputs=(), training=None):
    declared = [pair(output) for output in outputs]
    return {
        0: np.int64(id),
        1: variables,
        2: nodes,
        3: declared,
        4: {3: np.int8(mode)},
        7: training,
    }


def request(id, values, mode=None, outputs=None, name=None, version=None, omit_timings=False):
    """The keys of `values` are names or id pairs."""
    variables = [
        variable(key, None, x) if isinstance(key, tuple) else variable(0, key, x)
        for key, x in values.items()
    ]
    configuration = None if mode is None else {3: np.int8(mode)}
    fields = np.int64(id), variables, configuration, outputs, name, version, np.int8(omit_timings)
    return encode(dict(enumerate(fields)))


class Reader:
    def __init__(self, data, position=None):
        self.data = data
        self.table = Table(
            data, struct.unpack_from("<I", data)[0] if position is None else position
        )

    def number(self, slot, kind):
        return self.table.GetSlot(4 + 2 * slot, 0, getattr(number_types, f"{kind}Flags"))

    def text(self, slot):
        offset = self.table.Offset(4 + 2 * slot)
        return self.table.String(self.table.Pos + offset).decode() if offset else None

    def child(self, slot):
        offset = self.table.Offset(4 + 2 * slot)
        assert offset, f"Java throws if slot {slot} is absent"
        return Reader(self.data, self.table.Indirect(self.table.Pos + offset))

    def vector(self, slot, kind):
        flags = getattr(number_types, f"{kind}Flags")
        return self.table.GetVectorAsNumpy(flags, self.table.Offset(4 + 2 * slot))

    def children(self, slot):
        offset = self.table.Offset(4 + 2 * slot)
        count = self.table.VectorLen(offset) if offset else 0
        places = (self.table.Vector(offset) + 4 * index for index in range(count))
        return [Reader(self.data, self.table.Indirect(place)) for place in places]


class Reply:
    """A FlatResult."""

    def __init__(self, data):
        root = Reader(data)
        self.id, self.code = root.number(0, "Int64"), root.number(5, "Int32")
        self.message, self.version = root.text(6), root.text(7)
        self.arrays = {v.text(1): _read_array(v.child(4)) for v in root.children(1)}
        self.ids = {v.text(1): _read_pair(v.child(0), "Int32") for v in root.children(1)}
        self.timings = {
            t.text(1): (t.number(0, "Int32"), _read_pair(t.child(2), "Int64"), t.number(3, "Int32"))
            for t in root.children(2)
        }


def _read_pair(reader, kind):
    return reader.number(0, kind), reader.number(1, kind)


def _read_array(reader):
    rank, *rest = reader.vector(0, "Int64").tolist()
    shape, strides, (flags, _, order) = rest[:rank], rest[rank:-3], rest[-3:]
    dtype = next(dtype for dtype, (code, _) in TYPES.items() if code == reader.number(2, "Int8"))
    assert (flags & ~8, order, reader.number(3, "Int8")) == (TYPES[dtype][1], 99, 0)
    assert bool(flags & 8) == (0 in shape)
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, reader.vector(1, "Int8").tobytes(), strides=steps)


def call(channel, method, message, service="org.nd4j.graph.GraphInferenceServer", timeout=60):
    return channel.unary_unary(f"/{service}/{method}")(message, timeout)
