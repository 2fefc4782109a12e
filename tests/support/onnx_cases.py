"""The onnx package's schemas, and its node cases whose inputs and outputs are ordinary tensors."""

import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

from flatgraph.formats.onnx.opsets import OLDEST_OPSET

# Bool, string, integers of 8 to 64 bits and floats of 16 to 64, with bfloat16.
ORDINARY = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1), TensorProto.BFLOAT16}

with warnings.catch_warnings(action="ignore"):
    CASES = {
        case.name.removeprefix("test_"): case
        for case in load_model_tests(kind="node")
        if all(
            value.type.tensor_type.elem_type in ORDINARY
            for value in (*case.model.graph.input, *case.model.graph.output)
        )
    }
EXPECTED_FAILURES = dict(
    line.split(": ", 1)
    for path in (Path(__file__).parents[1] / "onnx" / "expected_failures").glob("*.txt")
    for line in path.read_text().splitlines()
)


def as_array(x):
    return numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x)


def is_current(schema):
    oldest = 1 if schema.domain else OLDEST_OPSET
    return not schema.deprecated and (
        schema.since_version >= oldest
        or onnx.defs.get_schema(schema.name, oldest).since_version == schema.since_version
    )


SCHEMAS = [schema for schema in onnx.defs.get_all_schemas_with_history() if is_current(schema)]
