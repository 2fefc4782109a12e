"""Runs one of TensorFlow's ops alone."""

import numpy as np

import flatgraph
from flatgraph.formats.tensorflow.rules import RULES
from tests.support.tracing import graph_with


def run(name, *arrays, outputs=1, memory_limit=2**30, backend="jit", **attributes):
    operation = RULES.bind(RULES.find(name), attributes, [True] * len(arrays), outputs)
    arrays = [x.astype(object) if x.dtype.kind == "U" else x for x in map(np.asarray, arrays)]
    graph = graph_with(operation, len(arrays), outputs)
    executor = flatgraph.Executor(graph, backend=backend, memory_limit=memory_limit)
    return executor.run({f"x{index}": x for index, x in enumerate(arrays)})["y0"]
