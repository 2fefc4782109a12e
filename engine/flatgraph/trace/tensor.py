"""Tensors. What is done to them goes to the active trace.

An imported op is a Python function of tensors. Whatever it does to constants is computed at once
with NumPy, and the rest is recorded as primitives. So one function gives the reference result
(every operand is a constant), constant folding, and the graph that the planner compiles.

While planning, a shape may hold symbolic sizes (`flatgraph.sizes`). What is computed from those is
no constant, but a `Derived` tensor.
"""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Protocol, TypeAlias

import numpy as np

from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.ir.block import Block, Node
from flatgraph.ir.constant import Constant
from flatgraph.ir.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    KINDS,
    ORDERED,
    STRING,
    Array,
    DType,
    Kind,
    Shape,
    TensorType,
    is_half,
)
from flatgraph.ops.context import ACTIVE_TRACE
from flatgraph.ops.creation import Literal
from flatgraph.ops.elementwise import FUNCTIONS, CheckDivisor, Instruction, Map, convert
from flatgraph.ops.primitive import Primitive, require_kind, require_one_dtype
from flatgraph.sizes import Real, Size
from flatgraph.trace import size_folding

_LONGEST_LIST = 2**20  # of integers that a rule reads into Python


class ValueNeeded(Exception):  # noqa: N818
    """Not an error: a rule asked for a value that is known only at run time.

    The planner answers by running that node in NumPy, between two compiled stages.
    """


class IntegersNeeded(ValueNeeded):
    """A later stage can take these as sizes, so the node need not run in NumPy."""


class Tensor:
    """A value of one type and shape. `==` is identity: compare elements with `equal`."""

    __slots__ = ("constant", "type", "wide")
    __array_ufunc__ = None  # so that `numpy_scalar * tensor` comes here

    def __init__(self, type: TensorType, constant: Constant | None = None) -> None:
        self.type = type
        self.constant = constant
        self.wide: Tensor | None = None  # of a half: the float32 that it was rounded from

    @staticmethod
    def holding(constant: Constant) -> "Tensor":
        return Tensor(constant.type, constant)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def kind(self) -> Kind:
        return KINDS[self.type.dtype]

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    def value(self) -> Array:
        if self.constant is None:
            raise ValueNeeded
        return self.constant.array

    @property
    def is_known(self) -> bool:
        """Whether it has a `value`."""
        return self.constant is not None

    def elements(self, may_guard: bool = True) -> Array | None:
        """As an object array, if they are few and follow from sizes and constants."""
        if self.constant is None or not size_folding.can_hold_sizes(self.type):
            return None
        return self.constant.array.astype(object)

    def integers(self) -> tuple[int, ...]:
        """The elements of a shape or axes operand. They may be symbolic."""
        require_kind(self.dtype, ORDERED, "a list of integers")
        if self.constant is None:
            if (elements := self.elements()) is not None:
                return tuple(map(math.trunc, elements.flat))
            if not self.is_known:
                raise IntegersNeeded
        if self.value().size > _LONGEST_LIST:
            raise LimitExceededError(
                f"a list of {self.size} integers is above the limit of {_LONGEST_LIST}"
            )
        numbers = self.value().reshape(-1).tolist()
        if self.kind == "float" and not all(map(math.isfinite, numbers)):
            raise InvalidArgumentError("expected integers, not NaN or infinity")
        return tuple(map(int, numbers))

    def integer(self) -> int:
        if self.size != 1:
            raise InvalidArgumentError(f"expected one integer, not {self.type}")
        return self.integers()[0]

    def pinned(self) -> "Tensor":
        """As a constant."""
        return self if self.constant is not None else holding(self.value())

    def astype(self, dtype: DType) -> "Tensor":
        """Ops that read a half result see the number before it was rounded (`halves.py`)."""
        if dtype == self.dtype:
            return self
        result = self.rounded_to(dtype)
        if is_half(dtype):
            result.wide = self.astype(FLOAT32)
        return result

    def rounded_to(self, dtype: DType) -> "Tensor":
        """A cast that the graph itself asks for."""
        x = self if self.wide is None or KINDS[dtype] != "float" else self.wide
        if dtype == x.dtype:
            return x
        if STRING in (dtype, x.dtype):
            raise InvalidArgumentError("strings and numbers cannot be cast to each other")
        return apply(Map((Instruction("cast", (0,), dtype),)), x)

    def __bool__(self) -> bool:
        raise NotImplementedError("a tensor has no truth value: use where() or value()")

    def __repr__(self) -> str:
        return f"Tensor({self.type})"

    def __neg__(self) -> "Tensor":
        return elementwise("negative", self)

    def __abs__(self) -> "Tensor":
        return elementwise("abs", self)

    def __invert__(self) -> "Tensor":
        return elementwise("not", self)

    def __add__(self, other: "Operand") -> "Tensor":
        return elementwise("add", self, other)

    def __radd__(self, other: float) -> "Tensor":
        return elementwise("add", other, self)

    def __sub__(self, other: "Operand") -> "Tensor":
        return elementwise("subtract", self, other)

    def __rsub__(self, other: float) -> "Tensor":
        return elementwise("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Tensor":
        return elementwise("multiply", self, other)

    def __rmul__(self, other: float) -> "Tensor":
        return elementwise("multiply", other, self)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return elementwise("divide", self, other)

    def __rtruediv__(self, other: float) -> "Tensor":
        return elementwise("divide", other, self)

    def __pow__(self, other: "Operand") -> "Tensor":
        return elementwise("power", self, other)

    def __and__(self, other: "Operand") -> "Tensor":
        return elementwise("and", self, other)

    def __or__(self, other: "Operand") -> "Tensor":
        return elementwise("or", self, other)

    def __xor__(self, other: "Operand") -> "Tensor":
        return elementwise("xor", self, other)

    def __lt__(self, other: "Operand") -> "Tensor":
        return elementwise("less", self, other)

    def __le__(self, other: "Operand") -> "Tensor":
        return elementwise("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Tensor":
        return elementwise("less", other, self)

    def __ge__(self, other: "Operand") -> "Tensor":
        return elementwise("less_equal", other, self)


class Compressed(Tensor):
    """A weight that some ops can read in a smaller form, so that its array is never made."""

    __slots__ = ()

    def shortcut(self, op: Primitive, operands: Sequence[Tensor]) -> Tensor | None:
        """The op's result, if it is one of those."""
        raise NotImplementedError


Operand: TypeAlias = Tensor | float
TracedNode: TypeAlias = Node[Primitive, Tensor]
TracedBlock: TypeAlias = Block[Primitive, Tensor]


class _Tracer(Protocol):
    """What tensors ask of the active trace."""

    def apply(self, op: Primitive, operands: tuple[Tensor, ...]) -> Tensor: ...
    def charge(self, array: Array) -> None: ...


_TRACER: ContextVar[_Tracer] = ACTIVE_TRACE


def apply(op: Primitive, *operands: Tensor) -> Tensor:
    return _TRACER.get().apply(op, operands)


def constant(value: object, dtype: DType | None = None) -> Tensor:
    if (
        not isinstance(value, np.ndarray | int | float)
        and (sizes := _literal(value, dtype)) is not None
    ):
        return sizes
    array = np.asarray(value)
    if dtype is not None and dtype == STRING and array.size and array.dtype.kind not in "OU":
        raise InvalidArgumentError("it cannot make strings out of numbers")
    array = array if dtype is None else convert(array, dtype)
    # A view is most likely of an operand, which is charged already or is a weight.
    if array.base is None and (trace := _TRACER.get(None)) is not None:
        trace.charge(array)
    return holding(array)


def _literal(value: object, dtype: DType | None) -> Tensor | None:
    """For a symbolic number, or a flat sequence with one in it."""
    numbers = list(value) if isinstance(value, list | tuple) else [value]
    if not any(isinstance(number, Size | Real) for number in numbers):
        return None
    if dtype is None:
        dtype = FLOAT64 if any(isinstance(number, float | Real) for number in numbers) else INT64
    type = TensorType(dtype, (len(numbers),) if isinstance(value, list | tuple) else ())
    if not size_folding.can_hold_sizes(type):
        return None
    try:
        return apply(Literal(type, tuple(size_folding.in_dtype(n, dtype) for n in numbers)))
    except OverflowError:
        return None


def holding(array: Array) -> Tensor:
    """For an array that something else made, and so is not charged to the trace."""
    return Tensor.holding(Constant(array))


def as_tensors(*operands: Operand) -> list[Tensor]:
    """A Python number takes the dtype of the first tensor beside it."""
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Tensor)), None)
    if dtype is not None and is_half(dtype):
        return [
            x if isinstance(x, Tensor) else constant(x, FLOAT32).astype(dtype) for x in operands
        ]
    return [x if isinstance(x, Tensor) else constant(x, dtype) for x in operands]


def elementwise(name: str, *operands: Operand) -> Tensor:
    tensors = as_tensors(*operands)
    function = FUNCTIONS[name]
    dtype = require_one_dtype(*(tensor.type for tensor in tensors))
    require_kind(dtype, function.kinds, name)
    if name in ("divide", "fmod") and KINDS[dtype] != "float" and tensors[0].size:
        tensors[1] = apply(CheckDivisor(), tensors[1])
    instruction = Instruction(name, tuple(range(len(tensors))), BOOL if function.is_test else dtype)
    return apply(Map((instruction,)), *tensors)
