"""ONNX models made in a test, and their answers from ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import flatgraph

onnxruntime.set_default_logger_severity(4)


def model_of(nodes, inputs, outputs, weights=None, opset=21, functions=()):
    """`inputs` maps names to arrays, which give the types. `outputs` is names."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    stored = [numpy_helper.from_array(x, name) for name, x in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", declared, results, stored)
    versions = {"": opset, "ai.onnx.ml": 3, **{function.domain: 1 for function in functions}}
    versions |= {node.domain: 1 for node in nodes if node.domain == "com.microsoft"}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)
    return model.SerializeToString()


def peer_answers(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_matches(got, expected, rtol, atol, name=""):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind in "fV":
        np.testing.assert_allclose(
            got.astype("f8"), expected.astype("f8"), rtol, atol, err_msg=name
        )
    else:
        np.testing.assert_array_equal(got, expected, name)


def check_model(model, inputs, rtol=1e-5, atol=1e-6):
    """Both back ends give what ONNX Runtime gives. Returns the compiled one's result."""
    expected, graph = peer_answers(model, inputs), flatgraph.load(model)
    for backend in ("reference", "jit"):
        result = flatgraph.Executor(graph, 2, backend).run(inputs)
        assert list(result) == list(expected)
        for name, array in expected.items():
            assert_matches(result[name], array, rtol, atol, f"{name} on {backend}")
    return result


def op_model(op, fed, stored=(), outputs=1, opset=21, **attributes):
    """One node and a request. Its inputs are those `fed`, then those `stored`. None omits one."""
    arrays = [None if x is None else np.asarray(x) for x in (*fed, *stored)]
    names = ["" if x is None else f"in{index}" for index, x in enumerate(arrays)]
    given = [(name, x) for name, x in zip(names, arrays, strict=True)]
    inputs, weights = (
        {n: x for n, x in part if n} for part in (given[: len(fed)], given[len(fed) :])
    )
    results = [f"out{index}" for index in range(outputs)]
    domain, _, op = op.rpartition(".")
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    return model_of([node], inputs, results, weights, opset), inputs


def check_op(*arguments, rtol=1e-5, atol=1e-6, **attributes):
    """Takes what `op_model` takes."""
    return check_model(*op_model(*arguments, **attributes), rtol, atol)
