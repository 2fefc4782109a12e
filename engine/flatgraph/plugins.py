"""Ops that users add."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.feeds import as_array
from flatgraph.formats.samediff.rules.registry import CUSTOM_BY_NAME, Arguments, custom
from flatgraph.ir.types import Array, TensorType
from flatgraph.ops.primitive import Primitive, require
from flatgraph.trace.tensor import Tensor, apply, constant


class OpArguments(NamedTuple):
    """A node's iArgs, tArgs, bArgs and strings."""

    integers: tuple[int, ...]
    floats: tuple[float, ...]
    flags: tuple[bool, ...]
    strings: tuple[str, ...]


def register_op(
    name: str, shape_rule: Callable[..., Any], implementation: Callable[..., Any]
) -> None:
    """Adds a SameDiff custom op, for every graph that this process loads from now on.

    `shape_rule(arguments, *inputs)` sees each input's `dtype` and `shape`, and returns the result's
    `(dtype, shape)`, or a list of them. `implementation(arguments, *arrays)` returns the array, or
    a list. It must give the same answer each time: on constants it is called only once.
    Either may raise ValueError to refuse its inputs.
    """
    if name in CUSTOM_BY_NAME:
        raise InvalidArgumentError(f"there is already an op {quoted(name)}")

    def lower(a: Arguments, *inputs: Tensor) -> list[Tensor]:
        arguments = OpArguments(a.integers, a.floats, a.flags, a.node.sargs)
        promised = shape_rule(arguments, *(x.type for x in inputs))
        gives_list = isinstance(promised, list)
        types = tuple(map(_tensor_type, promised if gives_list else [promised]))
        op = _UserOp(implementation, arguments, types, gives_list)
        if len(types) == 1:
            return [apply(op, *inputs)]
        return [constant(array) for array in op.results(*(x.value() for x in inputs))]

    custom(name, is_plugin=True)(lower)


def _tensor_type(promised: Any) -> TensorType:
    try:
        dtype, shape = promised
        sample, sizes = np.empty(0, dtype), tuple(map(int, shape))
    except (TypeError, ValueError):
        raise InvalidArgumentError(
            f"its shape rule gave {quoted(str(promised))}, not a NumPy dtype and a shape"
        ) from None
    require(min(sizes, default=0) >= 0, f"its shape rule gave the shape {list(sizes)}")
    return TensorType(as_array("the result", sample).dtype, sizes)


@dataclass(frozen=True)
class _UserOp(Primitive):
    implementation: Callable[..., Any]
    arguments: OpArguments
    types: tuple[TensorType, ...]
    gives_list: bool

    def infer(self, *operands: TensorType) -> TensorType:
        return self.types[0]

    def evaluate(self, *operands: Array) -> Array:
        return self.results(*operands)[0]

    def results(self, *operands: Array) -> Sequence[Array]:
        views = [operand.view() for operand in operands]
        for view in views:
            view.flags.writeable = False
        returned = self.implementation(self.arguments, *views)
        several = returned if self.gives_list else [returned]
        arrays = [as_array("the result", x) for x in several]
        actual = tuple(TensorType(x.dtype, x.shape) for x in arrays)
        if actual != self.types:
            gave, promised = (", ".join(map(str, types)) for types in (actual, self.types))
            raise InvalidArgumentError(f"it gave {gave}, but its shape rule promised {promised}")
        return arrays
