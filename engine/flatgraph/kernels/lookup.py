"""Finds numbers among fixed keys by binary search, and strings in Python's dict."""

import ctypes
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from flatgraph.ir.constant import Constant
from flatgraph.ir.types import INT32, INT64, KINDS, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.expr import Expr, llvm_type

# Each step waits for a load, so several searches go in step.
_AT_ONCE = 4

# All are of CPython's stable ABI. Their addresses are data, since compiled code outlives a process.
_FUNCTIONS = "PyGILState_Ensure PyGILState_Release PyDict_GetItem PyLong_AsLongLong".split()
PYTHON_FUNCTIONS = Constant(
    np.array(
        [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in _FUNCTIONS], INT64
    )
)


@dataclass(frozen=True)
class FindKernel(Kernel):
    """Operands: values, result, the keys in order, their places. Parameter: how many keys."""

    dtype: DType
    is_strict: bool

    @property
    def can_fault(self) -> bool:
        return self.is_strict

    def emit(self, code: KernelCode) -> None:
        x, result = code.operand(0, self.dtype), code.operand(1, INT64)
        keys, places = code.operand(2, self.dtype), code.operand(3, INT64)
        (count,), right = code.parameters(1), code.region.right
        for first in code.range(code.region.left, right, _AT_ONCE):
            columns = [(first + i).at_most(right - 1) for i in range(_AT_ONCE)]
            values = [x[column] for column in columns]
            lows = [code.variable(code.number(0)) for _ in values]
            passed = code.variable(code.number(1))
            for done in code.while_below(passed, count):
                half = (count - done + 1) >> 1
                for value, low in zip(values, lows, strict=True):
                    middle = low.get() + half
                    low.set((keys[middle] <= value).choose(middle, low.get()))
                passed.set(done + half)
            for column, value, low in zip(columns, values, lows, strict=True):
                place = keys[low.get()].equals(value).choose(places[low.get()], -1)
                if KINDS[self.dtype] == "float":
                    last = keys[count - 1]
                    are_nan = value.differs(value) & last.differs(last)
                    place = are_nan.choose(places[count - 1], place)
                if self.is_strict:
                    with code.when(place < 0):
                        code.finish(1)
                result[column] = place


@dataclass(frozen=True)
class FindTextKernel(Kernel):
    """Operands: the strings, the result, a cell that holds the dict, and PYTHON_FUNCTIONS.

    It takes the GIL for a moment. To stop the tape for Python would cost as much as a small model.
    """

    is_strict: bool

    @property
    def can_fault(self) -> bool:
        return self.is_strict

    def stoppable(self) -> Kernel:
        """It must not end with the GIL in hand. Its tasks can be cut as short as need be."""
        return self

    def emit(self, code: KernelCode) -> None:
        texts, result, places = (code.operand(index, INT64) for index in range(3))
        lowest = code.variable(code.number(0))
        state = _call(code, "PyGILState_Ensure", INT32)
        for column in code.range(code.region.left, code.region.right):
            place = _call(code, "PyDict_GetItem", INT64, places[0], texts[column])
            result[column] = code.number(-1)
            with code.when(place.differs(0)):
                result[column] = _call(code, "PyLong_AsLongLong", INT64, place)
            lowest.set(lowest.get().at_most(result[column]))
        _call(code, "PyGILState_Release", INT32, state)  # it has no result, and none is read
        if self.is_strict:
            with code.when(lowest.get() < 0):
                code.finish(1)


def _call(code: KernelCode, name: str, result: DType, *arguments: Expr) -> Expr:
    values = [argument.value for argument in arguments]
    signature = ir.FunctionType(llvm_type(result), [value.type for value in values])
    address = code.operand(3, INT64)[_FUNCTIONS.index(name)]
    function = code.builder.inttoptr(address.value, signature.as_pointer())
    return Expr(code.builder, code.builder.call(function, values), result)
