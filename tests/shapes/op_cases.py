"""The op cases of all three formats, as graphs whose inputs may have any shape."""

from functools import partial

import onnx
from onnx import numpy_helper

import flatgraph
from tests.shapes.resizing import opened
from tests.support import onnx_cases, recordings, tensorflow_recordings


def op_cases():
    """Each name's function gives a graph, a request that it accepts, and the outputs to ask for."""
    cases = {}
    for name, case in onnx_cases.CASES.items():
        if name not in onnx_cases.EXPECTED_FAILURES:
            cases[f"onnx/{name}"] = partial(_onnx_case, case, None)
            # The cases feed everything, but real models store weights and settings.
            if len(case.model.graph.input) > 1 and "_expanded" not in name:
                cases[f"onnx/{name}/stored"] = partial(_onnx_case, case, 1)
    for format, module in (("samediff", recordings), ("tensorflow", tensorflow_recordings)):
        cases |= {f"{format}/{each.name}": partial(_recorded, each) for each in module.recordings()}
    return cases


def _onnx_case(case, fed_count):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    names = [value.name for value in model.graph.input]
    inputs = dict(zip(names, map(onnx_cases.as_array, case.data_sets[0][0]), strict=False))
    if fed_count:
        for name in list(inputs)[fed_count:]:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        del model.graph.input[fed_count:]
    return opened(flatgraph.load(model.SerializeToString())), inputs, None


def _recorded(recording):
    return opened(flatgraph.load(recording.graph)), recording.inputs, list(recording.expected)
