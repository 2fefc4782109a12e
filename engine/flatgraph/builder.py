"""Builds SameDiff graphs in Python."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.feeds import as_array, conform
from flatgraph.formats.samediff.importer import import_graph
from flatgraph.formats.samediff.records import GraphRecord, NodeRecord, Pair, VariableRecord
from flatgraph.formats.samediff.rules import rule_named
from flatgraph.formats.samediff.writer import write_graph
from flatgraph.graph import Graph
from flatgraph.ir.types import DType


@dataclass(frozen=True, eq=False)
class Value:
    """A variable of a graph under construction."""

    builder: "GraphBuilder"
    name: str
    id: Pair

    def __add__(self, other: object) -> "Value":
        return self.builder.op("add", self, other)

    def __sub__(self, other: object) -> "Value":
        return self.builder.op("subtract", self, other)

    def __mul__(self, other: object) -> "Value":
        return self.builder.op("multiply", self, other)

    def __truediv__(self, other: object) -> "Value":
        return self.builder.op("divide", self, other)

    def __matmul__(self, other: object) -> "Value":
        return self.builder.op("matmul", self, other)


class GraphBuilder:
    """
    >>> builder = GraphBuilder()
    >>> x = builder.placeholder("x", "float32", (-1, 784))
    >>> builder.op("softmax", x @ builder.variable("w", weights), name="y")
    >>> builder.save("model.fb")
    """

    def __init__(self, id: int = 0) -> None:
        self._graph_id = id
        self._last_id = 0
        self._variables: dict[str, VariableRecord] = {}
        self._nodes: list[NodeRecord] = []

    def placeholder(
        self, name: str, dtype: DTypeLike = "float32", shape: Sequence[int] | None = None
    ) -> Value:
        """An input. -1 in `shape` is a size that varies."""
        sizes = None if shape is None else tuple(shape)
        return self._add(VariableRecord(self._next_id(), name, "PLACEHOLDER", _dtype(dtype), sizes))

    def variable(self, name: str, value: object, dtype: DTypeLike | None = None) -> Value:
        """A weight."""
        return self._holding(name, "VARIABLE", value, dtype)

    def constant(self, name: str, value: object, dtype: DTypeLike | None = None) -> Value:
        return self._holding(name, "CONSTANT", value, dtype)

    def op(
        self,
        op_name: str,
        *inputs: object,
        name: str | None = None,
        iargs: Iterable[int] = (),
        targs: Iterable[float] = (),
        bargs: Iterable[bool] = (),
        dimensions: Iterable[int] = (),
    ) -> Value:
        """Adds the op that SameDiff calls `op_name`. Arrays and numbers become constants."""
        rule = rule_named(op_name)
        if rule is None:
            raise UnsupportedError(f"there is no op {quoted(op_name)}")
        operands = tuple(self._operand(x).id for x in inputs)
        pair = self._next_id()
        result = self._add(VariableRecord(pair, name or self._fresh_name(op_name), "ARRAY"))
        self._nodes.append(
            NodeRecord(
                id=pair[0],
                name=result.name,
                op_type=rule.op_type,
                op_num=rule.op_num,
                op_name=rule.name,
                inputs=operands,
                iargs=tuple(map(int, iargs)),
                targs=tuple(map(float, targs)),
                bargs=tuple(map(bool, bargs)),
                dimensions=tuple(map(int, dimensions)),
                output_names=(result.name,),
            )
        )
        return result

    def build(self, outputs: Iterable[Value] = ()) -> Graph:
        """Without `outputs`, the graph gives the results that nothing reads."""
        return import_graph(self._record(outputs))

    def to_bytes(self, outputs: Iterable[Value] = ()) -> bytes:
        record = self._record(outputs)
        import_graph(record)  # what cannot be loaded is not written
        return write_graph(record)

    def save(self, path: str | os.PathLike[str], outputs: Iterable[Value] = ()) -> None:
        Path(path).write_bytes(self.to_bytes(outputs))

    def _record(self, outputs: Iterable[Value]) -> GraphRecord:
        pairs = tuple(self._operand(output).id for output in outputs)
        return GraphRecord(
            self._graph_id, tuple(self._variables.values()), tuple(self._nodes), pairs
        )

    def _next_id(self) -> Pair:
        self._last_id += 1
        return self._last_id, 0

    def _fresh_name(self, stem: str) -> str:
        name, number = stem, self._last_id
        while name in self._variables:
            name, number = f"{stem}_{number}", number + 1
        return name

    def _add(self, record: VariableRecord) -> Value:
        if not record.name or self._variables.setdefault(record.name, record) is not record:
            raise InvalidArgumentError(f"the name {quoted(record.name)} is empty or taken")
        return Value(self, record.name, record.id)

    def _holding(self, name: str, var_type: str, value: object, dtype: DTypeLike | None) -> Value:
        array = conform(name, value, None if dtype is None else _dtype(dtype)).copy()
        array.flags.writeable = False
        return self._add(VariableRecord(self._next_id(), name, var_type, array.dtype, None, array))

    def _operand(self, x: object) -> Value:
        if not isinstance(x, Value):
            return self.constant(self._fresh_name("constant"), x)
        if x.builder is not self:
            raise InvalidArgumentError(f"{quoted(x.name)} belongs to another builder")
        return x


def _dtype(dtype: DTypeLike) -> DType:
    try:
        return as_array("dtype", np.empty(0, str if dtype == "string" else dtype)).dtype
    except TypeError as error:
        raise InvalidArgumentError(str(error)) from None
