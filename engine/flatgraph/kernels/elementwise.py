"""A chain of elementwise functions in one pass, with broadcasting."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from flatgraph.ir.types import FLOAT32, DType, is_half
from flatgraph.kernels import vector_math
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.conversions import cast, from_memory, stored_as, to_memory
from flatgraph.kernels.expr import Expr
from flatgraph.kernels.rows import each_row
from flatgraph.kernels.target import Target
from flatgraph.ops.elementwise import Instruction


def _divide(x: Expr, y: Expr) -> Expr:
    if x.kind == "float":
        return x / y
    quotient = x / _safe_divisor(y)
    return y.equals(-1).choose(-x, quotient) if x.kind == "int" else quotient


def _safe_divisor(y: Expr) -> Expr:
    """The CPU traps on the lowest integer over -1, and on 0, which lanes past a row's end hold."""
    return (y.equals(0) | y.equals(-1) if y.kind == "int" else y.equals(0)).choose(1, y)


def _is_within_width(count: Expr) -> Expr:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


def _shift_right(x: Expr, count: Expr) -> Expr:
    sign = x >> 8 * x.dtype.itemsize - 1 if x.kind == "int" else 0
    return _is_within_width(count).choose(x >> count, sign)


def _from_c_library(name: str) -> Callable[..., Expr]:
    return lambda x, *others: x.per_lane(name, *others)


def _from_llvm(name: str) -> Callable[..., Expr]:
    return lambda x: x.intrinsic(name)


_C_FUNCTIONS = "tan asin acos atan atan2 sinh cosh asinh acosh atanh"
_POLYNOMIAL = frozenset("exp expm1 tanh sigmoid erf erfc log log1p sin cos".split())
_PER_LANE = frozenset({*_C_FUNCTIONS.split(), "power", "fmod"})
_VECTORS_AT_ONCE = 4

EMITTERS: dict[str, Callable[..., Expr]] = {
    **{name: _from_c_library(name) for name in _C_FUNCTIONS.split()},
    **{name: _from_llvm(name) for name in ("floor", "ceil", "rint", "trunc", "sqrt")},
    "exp": vector_math.exp,
    "expm1": vector_math.expm1,
    "log": vector_math.log,
    "log1p": vector_math.log1p,
    "erf": vector_math.erf,
    "erfc": vector_math.erfc,
    "sin": vector_math.sin,
    "cos": vector_math.cos,
    "tanh": vector_math.tanh,
    "sigmoid": vector_math.sigmoid,
    "maximum": vector_math.maximum,
    "minimum": vector_math.minimum,
    "negative": operator.neg,
    "abs": abs,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "fmod": lambda x, y: x.per_lane("fmod", y) if x.kind == "float" else x % _safe_divisor(y),
    "power": _from_c_library("pow"),
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_left": lambda x, count: _is_within_width(count).choose(x << count, 0),
    "shift_right": _shift_right,
    "equal": Expr.equals,
    "not_equal": Expr.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "where": Expr.choose,
}


def run_instructions(
    instructions: Sequence[Instruction], inputs: Sequence[Expr], target: Target
) -> list[Expr]:
    """All the registers: the inputs, then each result."""
    registers = list(inputs)
    for function, operands, dtype in instructions:
        arguments = [registers[index] for index in operands]
        if function == "cast":
            registers.append(cast(arguments[0], dtype, target))
        else:
            registers.append(EMITTERS[function](*arguments))
    return registers


@dataclass(frozen=True)
class MapKernel(Kernel):
    """Operands: the inputs, then the result, which may be one of them.

    Parameters: each operand's step along a row (0 or 1), then a row table of them all.
    """

    instructions: tuple[Instruction, ...]
    dtypes: tuple[DType, ...]
    # Inputs that are one number whatever the shapes are. They stay in a register.
    scalars: tuple[bool, ...]

    def emit(self, code: KernelCode) -> None:
        dtypes = (*self.dtypes, self.instructions[-1].dtype)
        widest = max(*dtypes, *(step.dtype for step in self.instructions), key=lambda d: d.itemsize)
        has_halves = any(map(is_half, dtypes))
        lanes = min(
            code.target.lanes(FLOAT32 if widest.itemsize < 4 and has_halves else widest), 16
        )
        *inputs, result = (
            code.operand(index, stored_as(dtype)) for index, dtype in enumerate(dtypes)
        )
        steps = code.parameters(len(inputs))
        fixed = {i: x[0] for i, x in enumerate(inputs) if self.scalars[i]}
        functions = [step.function for step in self.instructions]
        # A polynomial waits on its own last step, so several vectors go through it side by side.
        is_slow = widest == FLOAT32 and not _PER_LANE & {*functions} and _POLYNOMIAL & {*functions}
        wide = _VECTORS_AT_ONCE * lanes if is_slow else lanes

        for offsets in each_row(code, code.parameter_words + len(dtypes), len(dtypes)):
            rows = {}
            for index, source in enumerate(inputs):
                if index not in fixed:
                    # An input that repeats along the row is read from a vector of copies.
                    copies = code.stack_array(source.dtype, wide)
                    with code.when(steps[index].equals(0)):
                        copies.store(source[offsets[index]].splat(wide))
                    rows[index] = (source + offsets[index]).unless(steps[index].equals(0), copies)
            for column, count, mask in self._vectors(code, lanes, wide):
                loaded = {i: (row + column * steps[i]).load(count, mask) for i, row in rows.items()}
                loaded |= {i: number.splat(count) for i, number in fixed.items()}
                registers = [
                    from_memory(loaded[i], dtype, code.target)
                    for i, dtype in enumerate(self.dtypes)
                ]
                last = run_instructions(self.instructions, registers, code.target)[-1]
                (result + offsets[-1] + column).store(
                    to_memory(last, dtypes[-1], code.target), mask
                )

    def _vectors(
        self, code: KernelCode, lanes: int, wide: int
    ) -> Iterator[tuple[Expr, int, Expr | None]]:
        left, right = code.region.left, code.region.right
        if wide > lanes:
            left = right - ((right - left) & (wide - 1))
            for column in code.range(code.region.left, left, wide):
                yield column, wide, None
        for column, mask in code.vectors(left, right, lanes):
            yield column, lanes, mask
