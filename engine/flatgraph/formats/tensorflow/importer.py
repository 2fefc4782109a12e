"""A GraphDef to a `Graph`."""

from collections.abc import Mapping
from typing import BinaryIO, Literal

from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.formats import protobuf
from flatgraph.formats.dataflow import flow_of, markers, structure
from flatgraph.formats.tensorflow import tensorflow_pb2 as pb
from flatgraph.formats.tensorflow.rules import RULES
from flatgraph.formats.tensorflow.tensors import TensorReader, dtype_of, shape_of
from flatgraph.graph import Graph, Variable
from flatgraph.ir.block import Node, Source
from flatgraph.ir.constant import Constant
from flatgraph.ir.types import DType, Shape
from flatgraph.limits import load_limits
from flatgraph.ops.primitive import require
from flatgraph.trace.operations import (
    NO_VALUE,
    PASS_ON,
    Composite,
    LoadedNode,
    Missing,
    Operation,
    Symbol,
)
from flatgraph.trace.tensor import Tensor

# The way from a GraphDef to the tensor_content of its constants.
_GRAPH: protobuf.Paths = {1: {5: {2: {8: {4: None}}}}}
_MOST_OUTPUTS = 2**16
_PLAIN: dict[str, Operation] = {
    "Identity": PASS_ON,
    "NoOp": Composite(lambda: [Tensor.holding(NO_VALUE)], 0),
    "Switch": markers.SWITCH,
    "Merge": markers.MERGE,
    "Exit": markers.EXIT,
    "NextIteration": markers.NEXT_ITERATION,
    "LoopCond": PASS_ON,
}


def load_graph_def(stream: BinaryIO) -> Graph:
    graph = pb.Graph()
    blobs = protobuf.parse(stream, graph, _GRAPH, "TensorFlow GraphDef")
    load_limits().check_nodes(len(graph.node))
    return _Importer(graph, TensorReader(blobs)).graph()


class _Importer:
    def __init__(self, graph: pb.Graph, tensors: TensorReader) -> None:
        self._tensors = tensors
        self._nodes = {node.name: node for node in graph.node}
        require(len(self._nodes) == len(graph.node), "two nodes have the same name")
        self._variables: list[Variable] = []
        self._results: dict[str, list[Symbol]] = {}
        self._stored: dict[str, Symbol] = {}

    def graph(self) -> Graph:
        sources = [Source(id, n.name, n.op) for id, n in enumerate(self._nodes.values(), 1)]
        for source in sources:
            self._declare(self._nodes[source.name], source)
        imported = (self._import_node(self._nodes[source.name], source) for source in sources)
        unstructured = [node for node in imported if node is not None]
        nodes = structure(unstructured)
        made = {symbol for node in nodes for symbol in node.outputs}
        kept = [v for v in self._variables if v.kind != "result" or v._symbol in made]
        return Graph(id=0, variables=kept, nodes=nodes, flow=flow_of(unstructured))

    def _declare(self, node: pb.Node, source: Source) -> None:
        def add(
            kind: Literal["input", "weight", "result"],
            symbol: Symbol,
            index: int = 0,
            dtype: DType | None = None,
            shape: Shape | None = None,
        ) -> Symbol:
            self._variables.append(
                Variable(symbol.name, (source.id, index), kind, dtype, shape, symbol)
            )
            return symbol

        try:
            if node.op == "Const":
                array = self._tensors.array(node.attr["value"].tensor)
                symbol = Symbol(node.name, Constant(array))
                self._stored[node.name] = add("weight", symbol, 0, array.dtype, array.shape)
            elif node.op == "Placeholder":
                shape = shape_of(node.attr["shape"].shape) if "shape" in node.attr else None
                dtype = dtype_of(node.attr["dtype"].type)
                self._stored[node.name] = add("input", Symbol(node.name), 0, dtype, shape)
        except UnsupportedError:
            pass
        if node.name in self._stored:
            # What nodes read of a constant with control inputs is a copy that waits for them.
            self._results[node.name] = [
                Symbol(node.name) if node.input else self._stored[node.name]
            ]
        else:
            self._results[node.name] = [
                add("result", Symbol(f"{node.name}:{index}" if index else node.name), index)
                for index in range(_output_count(node))
            ]

    def _import_node(self, node: pb.Node, source: Source) -> LoadedNode | None:
        try:
            inputs = [self._read(name) for name in node.input if not name.startswith("^")]
            awaited = [self._awaited(name[1:]) for name in node.input if name.startswith("^")]
            outputs = tuple(self._results[node.name])
            if node.name in self._stored:
                stored = self._stored[node.name]
                return Node(PASS_ON, (stored, *awaited), outputs, ()) if node.input else None
            op = self._operation(node, len(inputs), len(outputs))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{source}: {error}") from None
        return Node(op, (*inputs, *(() if op is markers.MERGE else awaited)), outputs, (source,))

    def _operation(self, node: pb.Node, inputs: int, outputs: int) -> Operation:
        if node.op == "Enter":
            return markers.enter(node.attr["frame_name"].s)
        if node.op in _PLAIN:
            return _PLAIN[node.op]
        rule = RULES.find(node.op)
        if rule is None:
            return Missing(node.op)
        attributes: Mapping[str, object] = {
            name: self._tensors.attribute(value) for name, value in sorted(node.attr.items())
        }
        return RULES.bind(rule, attributes, [True] * inputs, outputs)

    def _read(self, reference: str) -> Symbol:
        name, _, index = reference.partition(":")
        require(name in self._results, f"it reads {quoted(name)}, which is not in the graph")
        results, position = self._results[name], int(index or 0)
        if position >= len(results) and RULES.find(self._nodes[name].op) is None:
            return results[0]  # of an op that we lack
        require(position < len(results), f"{quoted(name)} has no output {position}")
        return results[position]

    def _awaited(self, name: str) -> Symbol:
        """A Switch has run, and is live, whichever of its outputs is."""
        node = self._nodes.get(name)
        return self._read(node.input[0] if node and node.op == "Switch" and node.input else name)


def _output_count(node: pb.Node) -> int:
    rule = RULES.find(node.op)
    if rule is None:
        return 2 if node.op == "Switch" else 1
    if not isinstance(rule.outputs, str):
        return len(rule.outputs)
    counter = node.attr[rule.outputs]
    count = len(counter.list.type) or counter.i
    require(0 <= count <= _MOST_OUTPUTS, f"{quoted(node.name)} cannot have {count} outputs")
    return max(count, 1)
