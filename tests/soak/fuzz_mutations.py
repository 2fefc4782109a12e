"""Changes to a graph or a request that keep its structure, and so get past the readers."""

import io
import json
import math
import random
import re
import struct
import zipfile
from dataclasses import replace

import atheris
import numpy as np
import onnx
from onnx import numpy_helper

from flatgraph.formats.samediff.messages import read_request, write_request
from flatgraph.formats.samediff.reader import read_graph
from flatgraph.formats.samediff.rules.registry import BY_NUMBER
from flatgraph.formats.samediff.writer import write_graph
from flatgraph.ir.types import bfloat16
from tests.support.containers import zipped

SMALL = (-3, -2, -1, 0, 1, 2, 3, 4, 7, 33)
LARGE = (1000, 2**16, 10**6, 2**31 - 1, -(2**31), 2**32, 2**40, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 1.0, 1e-300, 1e6, 1e18, 1e300, -1e300, math.inf, -math.inf, math.nan)
SIZES = (0, 0, 1, 1, 2, 3, 8, 100, 2000)
DTYPES = [*map(np.dtype, "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 O".split()), bfloat16()]
RULES = list(BY_NUMBER.values())
MOST_CELLS = 8192


def joined(graph, request):
    return struct.pack("<I", len(graph)) + graph + request


def split(data):
    end = 4 + int.from_bytes(data[:4], "little")
    return data[4:end], data[end:]


def mutated(data, most_bytes, seed):
    choose = random.Random(seed)
    graph, request = split(data)
    if choose.random() < 0.7:
        graph = _changed(choose, graph, _BY_START.get(graph[:2], _flat_graph))
    else:
        request = _changed(choose, request, _request)
    result = joined(graph, request)
    return result if len(result) <= most_bytes else data


def crossed(first, second, most_bytes, seed):
    """The first's graph with the inputs of the second, or with none, so that they are made up."""
    graph, request = split(first)[0], split(second)[1] if seed % 2 else b""
    return joined(graph, request)[:most_bytes]


def _changed(choose, data, by_meaning):
    kind = choose.random()
    if kind < 0.7:
        try:
            with np.errstate(all="ignore"):
                return by_meaning(choose, data)
        except Exception:  # it is damaged, of another format, or changed past what can be written
            pass
    if kind < 0.85 and len(data) >= 8:
        return _number_in_place(choose, data)
    return atheris.Mutate(data, len(data) + 64)


def _integer(choose):
    return choose.choice(choose.choice((SMALL, LARGE)))


def _number_in_place(choose, data):
    width = choose.choice((1, 2, 4, 4, 8, 8))
    start = choose.randrange(len(data) // width) * width
    number = (_integer(choose) % 256**width).to_bytes(width, choose.choice(("little", "big")))
    return data[:start] + number + data[start + width :]


def _edited(choose, values, new):
    """With one value replaced, added or dropped, or all replaced."""
    place = choose.randint(0, len(values))
    before, after = tuple(values[:place]), tuple(values[place + 1 :])
    replaced = (*before, new, *after)
    inserted = (*before, new, *values[place:])
    return choose.choice((*[replaced] * 4, inserted, before + after, (new,) * len(values)))


def _array(choose, x):
    kind = choose.randrange(4)
    if kind == 0:
        dtype = choose.choice(DTYPES)
        if "O" in (dtype.kind, x.dtype.kind):
            return np.full(x.shape, "a b" if dtype.kind == "O" else 1, dtype)
        return x.astype(dtype)
    if kind == 1 or not x.size or x.dtype.kind == "O":
        shape = _edited(choose, x.shape, choose.choice(SIZES))
        if 0 in shape:  # an empty array can have any other sizes, at no cost
            return np.empty([n and choose.choice((n, n, 2**24, 2**40)) for n in shape], x.dtype)
        return np.resize(x, shape) if math.prod(shape) <= MOST_CELLS else x
    number = np.array(choose.choice(FLOATS) if x.dtype.kind in "fV" else _integer(choose))
    changed = x.copy()
    changed.flat[choose.choice((slice(None), choose.randrange(x.size)))] = number.astype(x.dtype)
    return changed


def _node(choose, node, graph):
    rule, dtype = choose.choice(RULES), choose.choice(DTYPES)
    iargs = {"iargs": _edited(choose, node.iargs, _integer(choose))}
    inputs = {"inputs": _edited(choose, node.inputs, choose.choice(graph.variables).id)}
    op = {"op_type": rule.op_type, "op_num": rule.op_num, "op_name": rule.name}
    changes = [
        *[iargs] * 4,
        *[inputs, op] * 2,
        {"targs": _edited(choose, node.targs, choose.choice(FLOATS))},
        {"bargs": _edited(choose, node.bargs, choose.random() < 0.5)},
        {"dargs": _edited(choose, node.dargs, dtype)},
        {"output_types": _edited(choose, node.output_types, choose.choice((dtype, None)))},
        {"dimensions": _edited(choose, node.dimensions, choose.choice(SMALL))},
        {"control_deps": (choose.choice(graph.nodes).name,)},
    ]
    if node.properties:
        name = choose.choice(list(node.properties))
        value = choose.choice((*SMALL, 2**31 - 1, 0.5, True, "a"))
        changes.append({"properties": {**node.properties, name: (value,)}})
    return replace(node, **choose.choice(changes))


def _flat_graph(choose, data):
    graph = read_graph(data)
    nodes, variables = list(graph.nodes), list(graph.variables)
    index = choose.randrange(len(variables))
    if choose.random() < 0.6:
        index = choose.randrange(len(nodes))
        nodes[index] = _node(choose, nodes[index], graph)
    elif variables[index].array is None:
        variables[index] = replace(variables[index], dtype=choose.choice([None, *DTYPES]))
    else:
        array = _array(choose, variables[index].array)
        variables[index] = replace(variables[index], array=array, dtype=array.dtype)
    return write_graph(replace(graph, nodes=tuple(nodes), variables=tuple(variables)))


def _zip(choose, data):
    """Changes an entry under a fresh checksum."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = {name: archive.open(name).read(2**16) for name in archive.namelist()}
    name = choose.choice(list(entries))
    return zipped(entries | {name: _number_in_place(choose, entries[name])})


def _text(choose, data):
    """Changes a number in JSON, or in LightGBM's text."""
    start, stop = choose.choice([*re.finditer(rb"-?[0-9][0-9.eE+-]*", data)]).span()
    number = choose.choice((_integer(choose), _integer(choose), choose.choice(FLOATS), [], {}))
    return data[:start] + json.dumps(number).encode() + data[stop:]


def _onnx(choose, data):
    """Changes a weight, an operand or an attribute, or lets the inputs have any type."""
    model = onnx.load_from_string(data)
    graph, kind = model.graph, choose.randrange(6)
    node = choose.choice(graph.node)
    if kind < 2:
        weight = choose.choice(graph.initializer)
        changed = _array(choose, numpy_helper.to_array(weight))
        weight.CopyFrom(numpy_helper.from_array(changed, weight.name))
    elif kind == 2:
        names = [each.name for each in (*graph.input, *graph.initializer)]
        node.input[:] = _edited(choose, node.input, choose.choice(("", choose.choice(names))))
    elif kind == 3:
        declared = choose.choice(graph.input).type.tensor_type
        declared.elem_type = onnx.helper.np_dtype_to_tensor_dtype(choose.choice(DTYPES))
        declared.ClearField("shape")
    else:
        attribute, whole, real = (
            choose.choice(node.attribute),
            _integer(choose),
            choose.choice(FLOATS),
        )
        if attribute.type == attribute.INT:
            attribute.i = whole
        elif attribute.type == attribute.FLOAT:
            attribute.f = real
        else:
            values, new = (attribute.ints, whole) if attribute.ints else (attribute.floats, real)
            values[:] = _edited(choose, values, new)
    return model.SerializeToString()


_BY_START = {b"PK": _zip, b'{"': _text, b"tr": _text, b"\x08\x0a": _onnx}  # of ir_version 10


def _request(choose, data):
    request = read_request(data)
    inputs = {str(key): x for key, x in request.variables}
    name = choose.choice(list(inputs))
    inputs[name] = _array(choose, inputs[name])
    return write_request(0, inputs, request.outputs or (), request.omit_timings)
