"""Records to a `Graph`: resolves references, orders the nodes and finds each op's rule."""

import heapq
import json
from collections.abc import Sequence
from typing import Literal

from flatgraph.errors import InvalidArgumentError, quoted, quoted_list
from flatgraph.formats.samediff.records import GraphRecord, NodeRecord, Pair, VariableRecord
from flatgraph.formats.samediff.rules import find_rule
from flatgraph.graph import Graph, Variable
from flatgraph.ir.block import Node, Source, ancestors
from flatgraph.ir.constant import Constant
from flatgraph.trace.operations import LoadedNode, Missing, Symbol

_MERGE = 60
_MOST_OUTPUTS = 2**16


def import_graph(graph: GraphRecord) -> Graph:
    records = _ordered(graph.nodes)
    variables = _variables(graph)
    symbols = {pair: variable._symbol for pair, variable in variables.items()}
    counts = {node.id: 0 for node in records}
    for first, second in variables:
        if first in counts:
            counts[first] = max(counts[first], second + 1)
    nodes = [_import_node(record, symbols, counts[record.id]) for record in records]
    for pair in graph.outputs:
        if pair not in variables:
            raise InvalidArgumentError(f"the declared output {pair} is not in the graph")
    produced = {symbol for node in nodes for symbol in node.outputs}
    kept = [v for v in variables.values() if v.kind != "result" or v._symbol in produced]
    inputs = {v._symbol: v.name for v in kept if v.kind == "input"}
    labels = [name for name in _configured_labels(graph) if name in inputs.values()]
    return Graph(
        id=graph.id,
        variables=kept,
        nodes=nodes,
        labels=labels or _loss_labels(records, nodes, inputs),
        declared_outputs=dict.fromkeys(variables[pair].name for pair in graph.outputs),
        output_mode=graph.output_mode,
    )


def _ordered(nodes: Sequence[NodeRecord]) -> list[NodeRecord]:
    """In an order that can run, and otherwise in the file's."""
    positions = {node.id: position for position, node in enumerate(nodes)}
    if len(positions) < len(nodes):
        twice = next(node for index, node in enumerate(nodes) if positions[node.id] != index)
        raise InvalidArgumentError(f"two nodes have the id {twice.id}")
    readers: list[list[int]] = [[] for _ in nodes]
    waiting = []
    for position, node in enumerate(nodes):
        # A loop's Merge reads a later node. It is the one way that a graph may hold a cycle.
        is_merge = (node.op_type, node.op_num) == ("LOGIC", _MERGE)
        producers = {
            positions[i] for i, _ in node.inputs[: 1 if is_merge else None] if i in positions
        }
        waiting.append(len(producers))
        for producer in producers:
            readers[producer].append(position)
    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        position = heapq.heappop(ready)
        order.append(nodes[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        stuck = (node.name for node, count in zip(nodes, waiting, strict=True) if count)
        raise InvalidArgumentError(f"the graph has a cycle, in or before {quoted_list(stuck)}")
    return order


def _variables(graph: GraphRecord) -> dict[Pair, Variable]:
    nodes = {node.id: node for node in graph.nodes}
    records: dict[Pair, VariableRecord] = {}
    for record in graph.variables:
        if records.setdefault(record.id, record) is not record:
            raise InvalidArgumentError(f"two variables have the id {record.id}")
    # Java lists every op result as a variable. Other writers leave them to the nodes.
    implied = [(n.id, k) for n in graph.nodes for k in range(max(len(n.output_names), 1))]
    implied += [pair for node in graph.nodes for pair in node.inputs if pair[0] in nodes]
    for pair in implied:
        records.setdefault(pair, VariableRecord(pair, "", "ARRAY"))
    variables: dict[Pair, Variable] = {}
    names: set[str] = set()
    for pair, record in records.items():
        variable = variables[pair] = _variable(record, nodes.get(pair[0]))
        if variable.name in names:
            raise InvalidArgumentError(f"two variables have the name {quoted(variable.name)}")
        names.add(variable.name)
    return variables


def _variable(record: VariableRecord, producer: NodeRecord | None) -> Variable:
    first, index = record.id
    if producer is not None:
        if not 0 <= index < _MOST_OUTPUTS:
            raise InvalidArgumentError(f"node {quoted(producer.name)} has no output {index}")
        name = record.name or _result_name(producer, index)
        return Variable(name, record.id, "result", record.dtype, record.shape, Symbol(name))
    name, array = record.name or f"{first}:{index}", record.array
    if array is None:
        kind: Literal["input", "result"] = "result" if record.var_type == "ARRAY" else "input"
        return Variable(name, record.id, kind, record.dtype, record.shape, Symbol(name))
    if not array.size and record.dtype is not None:
        array = array.astype(record.dtype)
    symbol = Symbol(name, Constant(array))
    if record.var_type == "PLACEHOLDER":
        return Variable(name, record.id, "input", array.dtype, record.shape or array.shape, symbol)
    return Variable(name, record.id, "weight", array.dtype, array.shape, symbol)


def _result_name(node: NodeRecord, index: int) -> str:
    if index < len(node.output_names) and node.output_names[index]:
        return node.output_names[index]
    name = node.name or str(node.id)
    return f"{name}:{index}" if index else name


def _import_node(record: NodeRecord, symbols: dict[Pair, Symbol], output_count: int) -> LoadedNode:
    rule = find_rule(record)
    op_name = rule.name if rule else record.op_name or f"{record.op_type} {record.op_num}"
    source = Source(record.id, record.name or str(record.id), op_name)
    for pair in record.inputs:
        if pair not in symbols:
            raise InvalidArgumentError(f"{source} reads {pair}, which is not in the graph")
    if rule and not rule.accepts(len(record.inputs)):
        raise InvalidArgumentError(f"{source} takes {rule.arity} inputs, not {len(record.inputs)}")
    pairs = [(record.id, index) for index in range(output_count)]
    if any(pair not in symbols for pair in pairs):
        raise InvalidArgumentError(
            f"{source} declares output {output_count - 1}, but not all before it"
        )
    return Node(
        rule.bind(record) if rule else Missing(op_name),
        tuple(symbols[pair] for pair in record.inputs),
        tuple(symbols[pair] for pair in pairs),
        (source,),
    )


def _configured_labels(graph: GraphRecord) -> list[str]:
    try:
        labels = json.loads(graph.training_config)["dataSetLabelMapping"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []  # inference must not depend on the training configuration being readable
    names = labels if isinstance(labels, list) else []
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _loss_labels(
    records: Sequence[NodeRecord], nodes: Sequence[LoadedNode], inputs: dict[Symbol, str]
) -> list[str]:
    """The inputs behind the losses' label operands, unless they are behind a prediction too."""
    labels, predictions = [], []
    for record, node in zip(records, nodes, strict=True):
        rule = find_rule(record)
        if rule and rule.label_operand is not None:
            labels.append(node.inputs[rule.label_operand])
            predictions.append(node.inputs[1 if rule.label_operand == 0 else 0])

    def behind(wanted: list[Symbol]) -> set[Symbol]:
        return {*wanted, *(symbol for node in ancestors(nodes, wanted) for symbol in node.inputs)}

    only_labels = behind(labels) - behind(predictions)
    return [name for symbol, name in inputs.items() if symbol in only_labels]
