"""What tests/tensorflow/record.py writes: small graphs of ours, with TensorFlow's answers."""

import base64
import json
import lzma
from functools import cache
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

FIXTURES = Path(__file__).parents[1] / "tensorflow" / "fixtures"


class Recording(NamedTuple):
    name: str
    graph: bytes
    inputs: dict
    expected: dict


def write(family, recorded):
    assert len({recording.name for recording in recorded}) == len(recorded), "a name is used twice"
    rows = [(r.name, _text(r.graph), _encoded(r.inputs), _encoded(r.expected)) for r in recorded]
    (FIXTURES / f"{family}.json.xz").write_bytes(lzma.compress(json.dumps(rows).encode()))


@cache
def recordings():
    return [
        Recording(
            f"{path.name.split('.')[0]}/{name}", base64.b64decode(graph), *map(_decoded, arrays)
        )
        for path in sorted(FIXTURES.glob("*.json.xz"))
        for name, graph, *arrays in json.loads(lzma.decompress(path.read_bytes()))
    ]


def _text(data):
    return base64.b64encode(data).decode()


def _encoded(arrays):
    def content(x):
        if x.dtype != object:
            return _text(x.tobytes())
        return [s.decode("utf-8", "surrogateescape") if isinstance(s, bytes) else s for s in x.flat]

    return {name: (x.dtype.name, x.shape, content(x)) for name, x in arrays.items()}


def _decoded(arrays):
    def cells(dtype, content):
        if dtype == "object":
            return np.array(content, object)
        dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
        return np.frombuffer(base64.b64decode(content), dtype)

    return {
        n: cells(dtype, content).reshape(shape) for n, (dtype, shape, content) in arrays.items()
    }
