"""Tensors, and the trace that records what is done to them.

An imported op is a Python function of tensors. Whatever it does to constants is computed at once
with NumPy, and the rest is recorded as primitives. So one function gives the reference result
(every operand is a constant), constant folding, and the graph that the planner compiles.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeAlias

import numpy as np

from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.ir.block import Block, Node, Source
from flatgraph.ir.constant import SMALL_BYTES, Constant, ConstantPool, Deferred, buffer_of, key_of
from flatgraph.ir.types import (
    BOOL,
    KINDS,
    MAX_RANK,
    ORDERED,
    STRING,
    Array,
    DType,
    Kind,
    Shape,
    TensorType,
)
from flatgraph.limits import DEFAULT_STEP_LIMIT, RunLimits
from flatgraph.ops import pieces
from flatgraph.ops.elementwise import FUNCTIONS, CheckDivisor, Instruction, Map, convert
from flatgraph.ops.movement import Broadcast, Concat, Reshape, Slice, Transpose
from flatgraph.ops.primitive import Primitive, require_kind, require_one_dtype
from flatgraph.trace.deadline import NO_DEADLINE, Deadline
from flatgraph.trace.ledger import Ledger
from flatgraph.trace.randomness import Randomness

# An empty tensor takes no memory, but its strides must still fit in 64 bits.
_MOST_CELLS = 2**56
_LONGEST_LIST = 2**20  # of integers that a rule reads into Python
_LEAST_DEFERRED_BYTES, _DEEPEST_DEFERRED = 2**15, 8
_VIEWS = Broadcast, Reshape, Slice, Transpose


class ValueNeeded(Exception):  # noqa: N818
    """Not an error: a rule asked for a value that is known only at run time.

    The planner answers by running that node in NumPy, between two compiled stages.
    """


class Tensor:
    """A value of fixed type and shape. `==` is identity: compare elements with `equal`."""

    __slots__ = ("constant", "type")
    __array_ufunc__ = None  # so that `numpy_scalar * tensor` comes here

    def __init__(self, type: TensorType, constant: Constant | None = None) -> None:
        self.type = type
        self.constant = constant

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

    def integers(self) -> tuple[int, ...]:
        """The elements of a shape or axes operand."""
        require_kind(self.dtype, ORDERED, "a list of integers")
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

    def astype(self, dtype: DType) -> "Tensor":
        if dtype == self.dtype:
            return self
        if STRING in (dtype, self.dtype):
            raise InvalidArgumentError("strings and numbers cannot be cast to each other")
        return apply(Map((Instruction("cast", (0,), dtype),)), self)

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


Operand: TypeAlias = Tensor | float
TracedNode: TypeAlias = Node[Primitive, Tensor]
TracedBlock: TypeAlias = Block[Primitive, Tensor]


class Trace:
    """Collects the primitives applied while it is `active`."""

    def __init__(
        self,
        memory_limit: int,
        pool: ConstantPool | None = None,
        step_limit: float = DEFAULT_STEP_LIMIT,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self.memory_limit = memory_limit
        self.step_limit = step_limit
        self.deadline = deadline
        self.pool = pool
        self.nodes: list[TracedNode] = []
        # Once this many more are recorded, a rule is told to run in NumPy instead.
        self.nodes_left = math.inf
        self.ledger = Ledger()
        self.sources: tuple[Source, ...] = ()
        # None while planning: a draw must be neither folded nor repeated.
        self.randomness: Randomness | None = None

    @staticmethod
    def within(limits: RunLimits, deadline: Deadline, pool: ConstantPool | None = None) -> "Trace":
        return Trace(limits.memory, pool, limits.step_seconds, deadline)

    @property
    def is_planning(self) -> bool:
        """If not, this is a run, and every value is known."""
        return self.randomness is None

    @contextmanager
    def active(self) -> Iterator["Trace"]:
        token = _active.set(self)
        try:
            # NaN and infinity are results, not faults.
            with np.errstate(all="ignore"), pieces.metered(self.check_cost):
                yield self
        finally:
            _active.reset(token)

    def check_size(self, type: TensorType) -> None:
        if type.rank > MAX_RANK:
            raise LimitExceededError(f"rank {type.rank} is above the limit of {MAX_RANK}")
        if type.nbytes > self.memory_limit or math.prod(filter(None, type.shape)) > _MOST_CELLS:
            raise LimitExceededError(
                f"a tensor of {type} is above the memory limit of {self.memory_limit} bytes"
            )

    def check_room(self, size: int) -> None:
        """For this many bytes, beside the arrays that the trace has made and still holds."""
        if self.ledger.exceeds(self.memory_limit - size):
            raise LimitExceededError(
                f"the run needs {self.ledger.held() + size} bytes, "
                f"above the memory limit of {self.memory_limit}"
            )

    def reserve(self, type: TensorType) -> None:
        self.check_size(type)
        self.check_room(type.nbytes)

    def charge(self, array: Array, made_from: Sequence[Constant] = ()) -> None:
        """A view of what it was made from is free."""
        buffer = buffer_of(array)
        at_hand = (x for x in made_from if x.is_settled)
        if buffer.nbytes > SMALL_BYTES and all(buffer is not buffer_of(x.array) for x in at_hand):
            self.ledger.add(buffer)
            self.check_room(0)

    def check_cost(self, nanoseconds: float) -> None:
        self.deadline.check()
        if nanoseconds > self.step_limit * 1e9:
            raise LimitExceededError(
                f"it would take about {nanoseconds / 1e9:.3g} s in a step that cannot be stopped, "
                f"above the step limit of {self.step_limit:g} s"
            )

    def apply(self, op: Primitive, operands: tuple[Tensor, ...]) -> Tensor:
        self.deadline.check()
        type = op.infer(*(operand.type for operand in operands))
        self.check_size(type)
        if 0 in type.shape:
            return Tensor(type, Constant(np.empty(type.shape, type.dtype)))
        constants = [operand.constant for operand in operands if operand.constant is not None]
        if len(constants) < len(operands):
            if self.nodes_left <= 0:
                raise ValueNeeded
            self.nodes_left -= 1
            result = Tensor(type)
            self.nodes.append(Node(op, operands, (result,), self.sources))
            return result

        if type.nbytes <= SMALL_BYTES:
            arrays = [constant.array for constant in constants]
            return Tensor(type, Constant(np.asarray(op.evaluate(*arrays), type.dtype)))
        compute = partial(_evaluate, op, type, constants)
        if self.pool is not None and _can_wait(op, type, operands):
            return Tensor(type, self.defer(repr(op), constants, compute))
        return Tensor(type, self.derive(repr(op) if self.pool else "", constants, compute))

    def defer(
        self, recipe: str, operands: Sequence[Constant], compute: Callable[[], Array]
    ) -> Constant:
        """Like `derive`, but `compute` waits until the array is read, in whatever trace that is."""
        pool = self.pool
        if pool is None:
            return self.derive(recipe, operands, compute)

        def settle() -> Constant:
            trace = active_trace()
            derived = pool.derive(recipe, operands, compute, trace.deadline.check)
            trace.charge(derived.array, operands)
            return derived

        return Deferred(key_of(recipe, operands), compute, settle, 1 + _depth(operands))

    def derive(
        self, recipe: str, operands: Sequence[Constant], compute: Callable[[], Array]
    ) -> Constant:
        if self.pool is None:
            derived = Constant(compute())
        else:
            derived = self.pool.derive(recipe, operands, compute, self.deadline.check)
        self.charge(derived.array, operands)
        return derived


def _evaluate(op: Primitive, type: TensorType, constants: Sequence[Constant]) -> Array:
    arrays = [constant.glimpse() for constant in constants]
    if not isinstance(op, _VIEWS):
        active_trace().check_room(type.nbytes)
    return np.asarray(op.evaluate(*arrays), type.dtype)


def _depth(constants: Sequence[Constant]) -> int:
    return max((x.depth for x in constants if isinstance(x, Deferred)), default=0)


def _can_wait(op: Primitive, type: TensorType, operands: Sequence[Tensor]) -> bool:
    """Work on weights, which each new plan would otherwise do again, and then only pack."""
    constants = [x.constant for x in operands if x.constant is not None]
    arrays = (x.array for x in constants if x.is_settled and not isinstance(x, Deferred))
    return (
        type.nbytes >= _LEAST_DEFERRED_BYTES
        and isinstance(op, Map | Reshape | Slice | Transpose | Concat)
        and type.dtype != STRING
        and type.size <= sum(x.size for x in operands)
        and _depth(constants) < _DEEPEST_DEFERRED
        and not any(0 in array.strides and array.size > 1 for array in arrays)  # a broadcast
    )


_active: ContextVar[Trace] = ContextVar("trace")


def active_trace() -> Trace:
    return _active.get()


def apply(op: Primitive, *operands: Tensor) -> Tensor:
    return _active.get().apply(op, operands)


def constant(value: object, dtype: DType | None = None) -> Tensor:
    array = np.asarray(value)
    if dtype is not None and dtype == STRING and array.size and array.dtype.kind not in "OU":
        raise InvalidArgumentError("it cannot make strings out of numbers")
    array = array if dtype is None else convert(array, dtype)
    # A view is most likely of an operand, which is charged already or is a weight.
    if array.base is None and (trace := _active.get(None)) is not None:
        trace.charge(array)
    return holding(array)


def holding(array: Array) -> Tensor:
    """For an array that something else made, and so is not charged to the trace."""
    return Tensor.holding(Constant(array))


def as_tensors(*operands: Operand) -> list[Tensor]:
    """A Python number takes the dtype of the first tensor beside it."""
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Tensor)), None)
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
