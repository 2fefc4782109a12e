"""Element types and tensor types."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Kind: TypeAlias = Literal["bool", "int", "uint", "float", "string"]
Precision: TypeAlias = Literal["float32", "bfloat16"]

MAX_RANK = 32  # ND4J's own limit

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
# Arrays of str. Bytes that are not UTF-8 are kept as surrogate escapes.
STRING: DType = np.dtype(object)
# The dtype of the empty array that stands for no value at all.
ABSENT: DType = np.dtype("V1")

T = TypeVar("T")


def bfloat16() -> DType:
    import ml_dtypes  # takes most of a second, which only graphs that use it should pay

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


class ByDType(dict[DType, T]):
    """A table that has an entry for bfloat16 without importing it. Only `[]` finds that one."""

    def __init__(self, entries: dict[DType, T], for_bfloat16: T) -> None:
        super().__init__(entries)
        self._for_bfloat16 = for_bfloat16

    def __missing__(self, dtype: DType) -> T:
        if not is_bfloat16(dtype):
            raise KeyError(dtype)
        return self._for_bfloat16


_NUMPY_KINDS: dict[DType, Kind] = {
    BOOL: "bool",
    STRING: "string",
    **{np.dtype(f"i{size}"): "int" for size in (1, 2, 4, 8)},
    **{np.dtype(f"u{size}"): "uint" for size in (1, 2, 4, 8)},
    **dict.fromkeys((FLOAT16, FLOAT32, FLOAT64), "float"),
}
KINDS: ByDType[Kind] = ByDType(_NUMPY_KINDS, "float")

FLOATS: frozenset[Kind] = frozenset({"float"})
INTEGERS: frozenset[Kind] = frozenset({"int", "uint"})
NUMBERS: frozenset[Kind] = FLOATS | INTEGERS
BITS: frozenset[Kind] = INTEGERS | {"bool"}
ORDERED: frozenset[Kind] = NUMBERS | {"bool"}
ANYTHING: frozenset[Kind] = ORDERED | {"string"}


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}{list(self.shape)}"


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == STRING else dtype.name


def is_supported(dtype: DType) -> bool:
    return dtype in KINDS or is_bfloat16(dtype)


def is_half(dtype: DType) -> bool:
    return dtype == FLOAT16 or is_bfloat16(dtype)


def widened(array: Array) -> Array:
    """16-bit floats are stored, not computed in: arithmetic takes them as float32."""
    return array.astype(FLOAT32) if is_half(array.dtype) else array


def dense_strides(shape: Shape) -> Shape:
    """The strides, in elements, of a C-contiguous array."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)
