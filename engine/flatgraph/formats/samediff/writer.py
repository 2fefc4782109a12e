"""Records to FlatGraph bytes, through the generated code."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np

from flatgraph.errors import InvalidArgumentError, LimitExceededError, quoted
from flatgraph.formats.samediff import flatgraph_generated as generated
from flatgraph.formats.samediff.arrays import CODES, array_bytes, shape_info
from flatgraph.formats.samediff.records import GraphRecord, NodeRecord, VariableRecord
from flatgraph.ir.types import Array, DType, TensorType

# Java finds a custom op's class by name. These names lead it to legacy classes, and loading fails.
_LEGACY_NUMBERS = {
    "SCALAR": {"relu": 39, "relu6": 40},
    "TRANSFORM_SAME": {"cube": 6, "square": 12},
    "TRANSFORM_STRICT": {
        "sigmoid": 26,
        "softplus": 28,
        "tanh": 29,
        "hardtanh": 33,
        "softsign": 34,
        "selu": 42,
        "rint": 48,
    },
    "REDUCE_FLOAT": {"reduce_mean": 0, "reduce_norm1": 2, "reduce_norm2": 3, "reduce_sqnorm": 7},
    "REDUCE_SAME": {"reduce_sum": 0, "reduce_max": 1, "reduce_min": 2, "reduce_prod": 3},
}
_LEGACY_TWINS = {
    name: (op_type, number)
    for op_type, ops in _LEGACY_NUMBERS.items()
    for name, number in ops.items()
}


def serialize(message: Any, size_hint: int = 0) -> bytes:
    """`message` is an object of the generated code's `...T` classes."""
    try:
        builder = flatbuffers.Builder(size_hint + 1024)
        builder.Finish(message.Pack(builder))
    except flatbuffers.builder.BuilderSizeError:
        raise LimitExceededError("a FlatBuffer cannot hold more than 2 GiB") from None
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{quoted(error.object)} is not valid Unicode") from None
    return bytes(builder.Output())


def array_header(type: TensorType) -> Any:
    return generated.FlatArrayT(shape=shape_info(type), buffer=[], dtype=CODES[type.dtype])


def write_graph(graph: GraphRecord) -> bytes:
    message = generated.FlatGraphT(
        id=graph.id,
        variables=list(map(_variable, graph.variables)),
        nodes=[_node(_as_java_loads_it(node)) for node in graph.nodes],
        outputs=[generated.IntPairT(*pair) for pair in graph.outputs],
        configuration=generated.FlatConfigurationT(outputMode=int(graph.output_mode)),
        placeholders=[v.name for v in graph.variables if v.var_type == "PLACEHOLDER"],
        lossVariables=list(graph.loss_variables) or None,
        trainingConfig=graph.training_config or None,
        subInstances=[
            generated.SameDiffSubInstanceT(name, np.frombuffer(write_graph(inner), np.uint8))
            for name, inner in graph.sub_graphs.items()
        ]
        or None,
    )
    return serialize(message, sum(v.array.nbytes for v in graph.variables if v.array is not None))


def _array(array: Array | None) -> Any:
    if array is None:
        return None
    message = array_header(TensorType(array.dtype, array.shape))
    message.buffer = np.frombuffer(array_bytes(array), np.int8)
    return message


def _code(dtype: DType | None) -> int:
    return int(generated.DType.INHERIT) if dtype is None else CODES[dtype]


def _variable(variable: VariableRecord) -> Any:
    return generated.FlatVariableT(
        id=generated.IntPairT(*variable.id),
        name=variable.name,
        dtype=_code(variable.dtype),
        shape=variable.shape,
        ndarray=_array(variable.array),
        device=-1,
        variabletype=getattr(generated.VarType, variable.var_type),
        controlDeps=variable.control_deps or None,
    )


def _as_java_loads_it(node: NodeRecord) -> NodeRecord:
    if node.op_type != "CUSTOM" or node.op_name not in _LEGACY_TWINS or len(node.inputs) != 1:
        return node
    op_type, op_num = _LEGACY_TWINS[node.op_name]
    twin = replace(node, op_type=op_type, op_num=op_num, iargs=(), targs=(), bargs=())
    if op_type == "SCALAR":
        cutoff = np.array(node.targs[0] if node.targs else 0.0)
        dtype = node.output_types[0] if node.output_types else None  # Java needs the input's
        with np.errstate(all="ignore"):
            return replace(twin, scalar=cutoff.astype(dtype))
    if op_type.startswith("REDUCE"):
        axes = node.iargs or node.dimensions
        if any(abs(axis) >= 2**31 for axis in axes):
            return node  # `dimensions` cannot hold them
        return replace(twin, dimensions=axes, bargs=(any((node.bargs or node.targs)[:1]),))
    return twin


def _node(node: NodeRecord) -> Any:
    return generated.FlatNodeT(
        id=node.id,
        name=node.name,
        opType=getattr(generated.OpType, node.op_type),
        opNum=node.op_num,
        opName=node.op_name,
        properties=[_property(name, values) for name, values in node.properties.items()],
        inputPaired=[generated.IntPairT(*pair) for pair in node.inputs],
        output=node.output_ids,
        scopeId=node.scope_id,
        extraParams=node.targs,
        extraInteger=node.iargs,
        extraBools=node.bargs,
        extraTypes=list(map(_code, node.dargs)),
        extraStrings=node.sargs,
        dimensions=node.dimensions,
        scalar=_array(node.scalar),
        outputNames=node.output_names,
        outputTypes=list(map(_code, node.output_types)),
        controlDeps=node.control_deps or None,
    )


def _property(name: str, values: Sequence[Any]) -> Any:
    field = {bool: "b", float: "d", str: "s"}.get(type(values[0]), "i") if values else "i"
    shape = [] if len(values) == 1 else [len(values)]
    return generated.FlatPropertiesT(name=name, shape=shape, **{field: values})
