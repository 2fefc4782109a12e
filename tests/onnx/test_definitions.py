"""Each op that ONNX defines by a function body, in each version and type that its schema has."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import flatgraph
from flatgraph.formats.onnx.definitions import is_defined
from flatgraph.formats.onnx.opsets import OLDEST_OPSET
from tests.support.onnx_cases import CASES, EXPECTED_FAILURES, ORDINARY, SCHEMAS, as_array
from tests.support.onnx_models import assert_matches, model_of
from tests.support.tracing import TOLERANCES

DTYPES = {
    f"tensor({TensorProto.DataType.Name(code).lower()})": helper.tensor_dtype_to_np_dtype(code)
    for code in ORDINARY
}
# No case of theirs has one right answer on float32 or integer tensors.
WITHOUT_CASES = {"Bernoulli", "CastLike", "SequenceMap"}


def is_float(dtype):
    return dtype.name in TOLERANCES


def allowed_types(schema):
    return {
        constraint.type_param_str: [DTYPES[n] for n in constraint.allowed_type_strs if n in DTYPES]
        for constraint in schema.type_constraints
    }


def takes_floats(schema):
    return any(map(is_float, allowed_types(schema).get(schema.inputs[0].type_str, ())))


def type_names(parameters, names):
    return {name: each.type_str for each, name in zip(parameters, names, strict=False) if name}


def fullest_case(schema):
    """Of the onnx package's cases that this version can take, the one with most inputs."""

    def fits(case):
        node, *others = case.model.graph.node
        return (
            not others
            and node.op_type == schema.name
            and len(node.input) <= schema.max_input
            and len(node.output) <= schema.max_output
            and all(a.name in schema.attributes and a.type != a.GRAPH for a in node.attribute)
            and all(
                as_array(x).dtype.name in ("float32", "int32", "int64")
                for x in case.data_sets[0][0]
            )
        )

    cases = [case for name, case in CASES.items() if name not in EXPECTED_FAILURES and fits(case)]
    return max(cases, key=lambda case: len(case.model.graph.input))


def run(schema, node, inputs, backend="reference"):
    opset = onnx.defs.onnx_opset_version() if schema.domain else schema.since_version
    model = onnx.load_from_string(
        model_of([node], inputs, filter(None, node.output), opset=max(opset, OLDEST_OPSET))
    )
    if schema.domain:
        model.opset_import.append(helper.make_opsetid(schema.domain, schema.since_version))
    return flatgraph.Executor(flatgraph.load(model.SerializeToString()), 1, backend).run(inputs)


@pytest.mark.parametrize(
    "schema",
    [s for s in SCHEMAS if is_defined(s) and takes_floats(s) and s.name not in WITHOUT_CASES],
    ids=lambda schema: f"{schema.name}-{schema.since_version}",
)
def test_every_mixture_of_float_types(schema):
    case, allowed = fullest_case(schema), allowed_types(schema)
    (node,), (arrays, outputs) = case.model.graph.node, case.data_sets[0]
    inputs = {
        x.name: as_array(array) for x, array in zip(case.model.graph.input, arrays, strict=True)
    }
    given, made = type_names(schema.inputs, node.input), type_names(schema.outputs, node.output)
    varied = sorted(
        {given[name] for name, x in inputs.items() if is_float(x.dtype)} & allowed.keys()
    )
    for choice in itertools.product(*(filter(is_float, allowed[name]) for name in varied)):
        dtypes = dict(zip(varied, choice, strict=True))
        retyped = {name: x.astype(dtypes.get(given[name], x.dtype)) for name, x in inputs.items()}
        results = run(schema, node, retyped)
        # The expected values are float32.
        tolerance = max(TOLERANCES[dtype.name] for dtype in (*choice, np.dtype("f4")))
        for name, expected in zip(made, map(as_array, outputs), strict=True):
            dtype = dtypes.get(made[name], expected.dtype)
            scale = np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=0)
            assert_matches(results[name], expected.astype(dtype), 0, tolerance * scale, str(dtypes))


def test_attention_takes_a_mask_of_any_number_type(rng):
    schema, node = onnx.defs.get_schema("Attention"), helper.make_node("Attention", "qkvm", "y")
    inputs = {name: rng.standard_normal((1, 2, 3, 4), "f4") for name in "qkv"}
    mask = rng.integers(0, 3, (3, 3))
    expected = run(schema, node, inputs | {"m": mask.astype("f4")})["y"]
    for dtype in allowed_types(schema)["U"]:
        if dtype.kind != "b":
            got = run(schema, node, inputs | {"m": mask.astype(dtype)})["y"]
            assert_matches(got, expected, 1e-5, 1e-6, dtype.name)


@pytest.mark.parametrize("op", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_a_window_in_every_type(op):
    schema, inputs = onnx.defs.get_schema(op), {"n": np.array(9, "i4")}
    expected = run(schema, helper.make_node(op, "n", "y"), inputs)["y"]
    for dtype in allowed_types(schema)["T2"]:
        node = helper.make_node(
            op, "n", "y", output_datatype=helper.np_dtype_to_tensor_dtype(dtype)
        )
        assert_matches(run(schema, node, inputs)["y"], expected.astype(dtype), 0, 0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_normalising_numbers_that_are_far_from_zero(dtype, backend, rng):
    x = (1000 + 4 * rng.standard_normal((2, 3, 4, 5))).astype(dtype)
    centred = x - x.mean((0, 2, 3), "f8", keepdims=True)
    expected = centred / (centred.std((0, 2, 3), keepdims=True) + 1e-9)
    schema = onnx.defs.get_schema("MeanVarianceNormalization", 13)
    y = run(schema, helper.make_node(schema.name, "x", "y"), {"x": x}, backend)["y"]
    assert_matches(y, expected.astype(dtype), 0, 4 * TOLERANCES[dtype])
