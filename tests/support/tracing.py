"""Runs a function of tensors on both back ends, with a guard page after every input and output."""

import ctypes
import mmap
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

import flatgraph
from flatgraph.graph import Variable
from flatgraph.ir.block import Node, Source
from flatgraph.ir.types import KINDS, widened
from flatgraph.runtime import arenas, program
from flatgraph.trace.operations import Composite, Symbol
from flatgraph.trace.tensor import Tensor

TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def graph_of(function, input_count, output_count=1):
    def rule(*tensors):
        results = function(*tensors)
        return [results] if isinstance(results, Tensor) else results

    return graph_with(Composite(rule), input_count, output_count)


def graph_with(operation, input_count, output_count=1):
    """One node, from x0, x1, ... to y0, y1, ..."""
    inputs = tuple(Symbol(f"x{index}") for index in range(input_count))
    outputs = tuple(Symbol(f"y{index}") for index in range(output_count))
    variables = [
        Variable(s.name, (2 + i, 0), "input" if s in inputs else "result", None, None, s)
        for i, s in enumerate(inputs + outputs)
    ]
    node = Node(operation, inputs, outputs, (Source(1, "node", "function"),))
    return flatgraph.Graph(id=0, variables=variables, nodes=[node])


def guarded(shape, dtype):
    """An array of junk whose last byte is followed by a page that cannot be read or written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if sys.platform == "win32" or not size or np.dtype(dtype) == object:
        return np.empty(shape, dtype)
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    memory[:] = 0xFF
    guard = ctypes.c_void_p(memory.ctypes.data + usable)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[usable - size : usable].view(dtype).reshape(shape)


_GUARDING_NUMPY = SimpleNamespace(**{**vars(np), "empty": guarded})


def run_guarded(executor, inputs, outputs=None, timeout=None, seed=None, arena=None):
    """`arena` makes one of a given size."""
    placed = {name: guarded(x.shape, x.dtype) for name, x in inputs.items()}
    for name, x in inputs.items():
        placed[name][...] = x
    with (
        mock.patch.object(program, "np", _GUARDING_NUMPY),
        mock.patch.object(arenas, "borrow", arena or (lambda size: guarded((size,), np.uint8))),
        mock.patch.object(arenas, "result_array", guarded),
        mock.patch.object(arenas, "give_back", id),  # far quicker than a mock
    ):
        result = executor.run(placed, outputs, timeout, seed=seed)
    for name, x in inputs.items():
        assert placed[name].tobytes() == x.tobytes(), f"{name} was written to"
    return result


def assert_close(actual, expected, scale=1):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if KINDS[expected.dtype] != "float":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = TOLERANCES[expected.dtype.name]
    np.testing.assert_allclose(widened(actual), widened(expected), tolerance, tolerance * scale)


def stages(executor):
    return sorted(executor._compiled.plans.stages, key=lambda stage: stage.depth)


def is_all_native(executor):
    return not any(stage.following or stage.program.numpy_sources for stage in stages(executor))


def runs_no_numpy(executor):
    """It may have several stages."""
    return not any(
        stage.program.numpy_sources or (stage.following and stage.following.in_numpy.nodes)
        for stage in stages(executor)
    )


def compiled(function, *arrays, outputs=1, threads=2, native=True, scale=1):
    """The compiled result, once it is seen to equal the reference's."""
    graph = graph_of(function, len(arrays), outputs)
    inputs = {f"x{index}": np.asarray(x) for index, x in enumerate(arrays)}
    executor = flatgraph.Executor(graph, threads)
    result = run_guarded(executor, inputs)
    for name, expected in flatgraph.Executor(graph, backend="reference").run(inputs).items():
        assert_close(result[name], expected, scale)
    assert is_all_native(executor) == native
    return result["y0"] if outputs == 1 else list(result.values())


def sample(rng, shape, dtype="float32"):
    dtype = np.dtype(dtype)
    if KINDS[dtype] == "float":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    return np.asarray(rng.integers(-9, 10, shape) * rng.integers(0, 2, shape)).astype(dtype)
