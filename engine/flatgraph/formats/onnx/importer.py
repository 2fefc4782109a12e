"""A ModelProto to a `Graph`."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import onnx

from flatgraph.errors import Error, InvalidArgumentError, UnsupportedError, quoted
from flatgraph.formats import protobuf
from flatgraph.formats.dataflow.markers import ordered
from flatgraph.formats.onnx.rules import RULES
from flatgraph.formats.onnx.tensors import TensorReader, dtype_of, text
from flatgraph.graph import Graph, OutputMode, Variable
from flatgraph.ir.block import Node, Source
from flatgraph.ir.constant import Constant
from flatgraph.ir.types import FLOAT32, INT64, STRING, Array, DType, Shape
from flatgraph.limits import load_limits
from flatgraph.ops.primitive import require
from flatgraph.trace.operations import PASS_ON, LoadedNode, Missing, Operation, Symbol

OLDEST_OPSET = 7

# The ways from a ModelProto to the raw_data of its tensors.
_TENSOR: protobuf.Paths = {9: None}
_GRAPH: dict[int, Any] = {5: _TENSOR}
_GRAPH[1] = {5: {5: _TENSOR, 6: _GRAPH}}
_MODEL: protobuf.Paths = {7: _GRAPH, 25: {7: _GRAPH[1]}}

_CONSTANT_TYPES = {"float": FLOAT32, "int": INT64, "string": STRING}


def load_model(stream: BinaryIO, folder: Path | None) -> Graph:
    model = onnx.ModelProto()
    blobs = protobuf.parse(stream, model, _MODEL, "ONNX model")
    require(model.HasField("graph"), "not a valid ONNX model: it has no graph")
    opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
    require(opsets, "not a valid ONNX model: it states no opset, and may be cut short")
    if opsets.get("", 0) > onnx.defs.onnx_opset_version():
        raise UnsupportedError(
            f"the model has opset {opsets['']}, and the newest that is known here is "
            f"{onnx.defs.onnx_opset_version()}: export it for an earlier one"
        )
    importer = _GraphImporter(TensorReader(blobs, folder), opsets, itertools.count(1), {})
    nodes = importer.nodes_of(model.graph)
    outputs = [text(output.name) for output in model.graph.output]
    for name in outputs:
        require(name in importer.variables, f"the output {quoted(name)} is not in the graph")
    return Graph(
        id=0,
        variables=list(importer.variables.values()),
        nodes=nodes,
        declared_outputs=dict.fromkeys(outputs),
        output_mode=OutputMode.EXPLICIT,
    )


class _GraphImporter:
    """For one GraphProto. `outer` is the values of the graphs around it."""

    def __init__(
        self,
        tensors: TensorReader,
        opsets: Mapping[str, int],
        ids: Iterator[int],
        outer: MutableMapping[str, Symbol],
    ) -> None:
        self._tensors, self._opsets, self._ids = tensors, opsets, ids
        self.variables: dict[str, Variable] = {}
        self._symbols = ChainMap({}, outer)
        self._declared: dict[str, onnx.TypeProto] = {}
        self._nodes: list[LoadedNode] = []

    def nodes_of(self, graph: onnx.GraphProto) -> list[LoadedNode]:
        load_limits().check_nodes(len(graph.node) + len(graph.initializer) + len(graph.input))
        described = *graph.value_info, *graph.output, *graph.input
        self._declared = {text(value.name): value.type for value in described}
        for tensor in graph.initializer:
            self._add_weight(text(tensor.name), partial(self._tensors.array, tensor))
        for sparse in graph.sparse_initializer:
            read = partial(
                self._tensors.densified, sparse.values, sparse.indices, list(sparse.dims)
            )
            self._add_weight(text(sparse.values.name), read)
        stored = set(self.variables)  # older models list their weights as inputs too
        for name in (text(value.name) for value in graph.input):
            if name not in stored:
                self._declare(name, (next(self._ids), 0), "input")
        sources = [(node, self._declare_results(node)) for node in graph.node]
        for node, source in sources:
            if source is not None:
                with _blaming(source):
                    self._nodes.append(self._import_node(node, source))
        return ordered(self._nodes)

    def _declare(
        self,
        name: str,
        id: tuple[int, int],
        kind: Literal["input", "weight", "result"],
        array: Array | None = None,
    ) -> Symbol:
        require(name not in self.variables, f"two values have the name {quoted(name)}")
        symbol = self._symbols[name] = Symbol(name, None if array is None else Constant(array))
        dtype, shape = (
            _stated(self._declared.get(name)) if array is None else (array.dtype, array.shape)
        )
        self.variables[name] = Variable(name, id, kind, dtype, shape, symbol)
        return symbol

    def _add_weight(self, name: str, read: Callable[[], Array]) -> None:
        id = next(self._ids)
        try:
            with _blaming(f"the weight {quoted(name)}"):
                array = read()
        except UnsupportedError as lack:
            missing = Missing(f"a constant of {lack}")
            results = (self._declare(name, (id, 0), "result"),)
            self._nodes.append(Node(missing, (), results, (Source(id, name, "Constant"),)))
        else:
            self._declare(name, (id, 0), "weight", array)

    def _declare_results(self, node: onnx.NodeProto) -> Source | None:
        """None for a Constant, which is a weight like any other."""
        names, op = [text(name) for name in node.output], _op_name(node)
        if op == "Constant" and len(names) == len(node.attribute) == 1:
            self._add_weight(names[0], partial(self._constant, node.attribute[0]))
            return None
        source = Source(next(self._ids), text(node.name) or next(filter(None, names), op), op)
        for index, name in enumerate(names):
            if name:
                self._declare(name, (source.id, index), "result")
        return source

    def _constant(self, attribute: onnx.AttributeProto) -> Array:
        value = self._tensors.attribute(attribute)
        if isinstance(value, UnsupportedError):
            raise UnsupportedError(str(value).removeprefix("a tensor of "))
        if isinstance(value, np.ndarray):
            return value
        try:
            kind = text(attribute.name).removeprefix("value_").removesuffix("s")
            return np.array(value, _CONSTANT_TYPES[kind])
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InvalidArgumentError(f"{quoted(text(attribute.name))} is not a value") from None

    def _import_node(self, node: onnx.NodeProto, source: Source) -> LoadedNode:
        names = [text(name) for name in node.input]
        for name in filter(None, names):
            require(name in self._symbols, f"it reads {quoted(name)}, which is not in the graph")
        inputs = tuple(self._symbols[name] for name in names if name)
        outputs = tuple(self._symbols[text(name)] if name else Symbol("") for name in node.output)
        return Node(self._operation(node, source, names), inputs, outputs, (source,))

    def _operation(self, node: onnx.NodeProto, source: Source, inputs: list[str]) -> Operation:
        domain = _domain(node.domain)
        version = self._opsets.get(domain, 0)
        if source.op == "Identity" and len(inputs) == 1 and inputs[0] and not node.attribute:
            return PASS_ON
        rule = RULES.find(source.op, version)
        if rule is None or (not domain and _changed_since(source.op, version)):
            is_known = source.op in RULES.rules
            return Missing(f"{source.op} of opset {version}" if is_known else source.op)
        attributes = {text(a.name): self._tensors.attribute(a) for a in node.attribute}
        return RULES.bind(rule, attributes, [bool(name) for name in inputs], len(node.output))


def _changed_since(op: str, version: int) -> bool:
    """Whether an op of an opset older than those we know has another meaning by then."""
    if version >= OLDEST_OPSET:
        return False
    return not onnx.defs.has(op, OLDEST_OPSET) or (
        onnx.defs.get_schema(op, OLDEST_OPSET).since_version > version
    )


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _op_name(node: onnx.NodeProto) -> str:
    domain = _domain(node.domain)
    return f"{domain}.{text(node.op_type)}" if domain else text(node.op_type)


def _stated(type: onnx.TypeProto | None) -> tuple[DType | None, Shape | None]:
    if type is None or not type.HasField("tensor_type"):
        return None, None
    tensor = type.tensor_type
    sizes = tuple(d.dim_value if d.HasField("dim_value") else -1 for d in tensor.shape.dim)
    try:
        dtype = dtype_of(tensor.elem_type)
    except UnsupportedError:
        dtype = None
    return dtype, sizes if tensor.HasField("shape") else None


@contextmanager
def _blaming(culprit: object) -> Iterator[None]:
    try:
        yield
    except UnsupportedError:
        raise
    except Error as error:
        raise type(error)(f"{culprit}: {error}") from None
