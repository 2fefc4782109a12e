"""Integers with a scale for each block. A gather or a product reads them as they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from flatgraph.compose.blocks import block_product, block_weights, looked_up, repeated, unpacked
from flatgraph.formats.onnx.nibbles import Nibbles
from flatgraph.formats.onnx.rules.block_products import require_block_size
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.ir.types import FLOAT32, FLOATS, INT64, INTEGERS, UINT8, Array, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.blocks import BLOCK_SIZES, joined_codes, split_codes
from flatgraph.ops.movement import Gather, Transpose
from flatgraph.ops.primitive import Primitive, normal_axis, require, require_kind
from flatgraph.ops.products import MatMul
from flatgraph.trace import functions as fn
from flatgraph.trace.recodings import postponed, recoded
from flatgraph.trace.tensor import Compressed, Tensor, apply


@dataclass(frozen=True)
class Blocked:
    """`(x - zero) * scale`, where the last two have one element for each block along an axis."""

    x: Tensor
    scale: Tensor
    zero: Tensor | None
    axis: int
    size: int

    def gathered(self, indices: Tensor, axis: int) -> Tensor:
        x = self.x
        if isinstance(x, Nibbles) and axis < x.rank - 1 and x.shape[-1] % 2 == 0:
            rows = fn.reshape(x.packed, (*x.shape[:-1], x.shape[-1] // 2))
            steps = looked_up(fn.gather(rows, indices, axis), x.levels.astype(FLOAT32))
        else:
            steps = fn.gather(x, indices, axis).astype(FLOAT32)
        if self.zero is not None:
            steps = steps - self.spread(self.zero, indices, axis, x.shape)
        return steps * self.spread(self.scale, indices, axis, x.shape)

    def spread(self, numbers: Tensor, indices: Tensor, axis: int, shape: Shape) -> Tensor:
        """Those of the blocks that a gather from an array of this shape takes its elements from."""
        length = shape[self.axis]
        if axis == self.axis:
            blocks = fn.where(indices < 0, indices + length, indices) / self.size
            return fn.gather(numbers, blocks, axis).astype(FLOAT32)
        along = self.axis + (indices.rank - 1) * (self.axis > axis)
        return repeated(fn.gather(numbers, indices, axis).astype(FLOAT32), self.size, length, along)

    def product(self, a: Tensor) -> Tensor | None:
        """For a matrix whose depth is the axis of the blocks. None if no kernel takes them."""
        x, size = self.x, self.size
        depth, columns = x.shape[self.axis], x.shape[1 - self.axis]
        if size >= depth:
            size = min(max(depth & -depth, 64), max(BLOCK_SIZES))
        if size < min(BLOCK_SIZES) or size.bit_count() > 1 or self.scale.dtype.itemsize > 4:
            return None
        shape = columns, -(-depth // size)
        bits, stored = (4, x.packed) if isinstance(x, Nibbles) else (8, x)
        middle = 2 ** (bits - 1) if x.kind == "int" else 0
        layout = _Layout(x.shape, self.axis, bits, middle, shape[1] * size)
        type = TensorType(UINT8, (columns, layout.depth * bits // 8))
        codes = recoded(
            repr(layout), type, [stored], layout.of, [partial(layout.undo, stored.type)]
        )

        def by_column(numbers: Tensor) -> Tensor:
            return fn.broadcast_to(fn.move_axis(numbers, self.axis, 1), shape)

        def unsigned(zero: Tensor) -> Tensor:
            return (by_column(zero).astype(UINT8) + middle) & (2**bits - 1)

        zeros: Tensor | int = middle
        if self.zero is not None:
            recipe = f"unsigned {layout}"
            zeros = postponed(recipe, TensorType(UINT8, shape), [self.zero], unsigned)
        return block_product(
            a, *block_weights(codes, by_column(self.scale), zeros, shape, bits, size)
        )


@dataclass(frozen=True)
class _Layout:
    """Between a matrix of codes as ONNX has it, and whole blocks of unsigned ones by column."""

    shape: Shape
    axis: int
    bits: int
    middle: int
    depth: int  # with padding

    def of(self, stored: Array) -> Array:
        codes = split_codes(interruptible.dense(stored).view(UINT8).reshape(-1), self.bits)
        codes = np.moveaxis(codes[: np.prod(self.shape)].reshape(self.shape), self.axis, 1)
        padded = np.zeros((len(codes), self.depth), UINT8)
        interruptible.fill(padded[:, : codes.shape[1]], codes)
        return joined_codes(padded, self.bits) ^ self._sign_bits

    def undo(self, type: TensorType, packed: Array) -> Array:
        columns = split_codes(packed ^ self._sign_bits, self.bits)[:, : self.shape[self.axis]]
        codes = np.zeros(type.size * 8 // self.bits, UINT8)
        matrix = codes[: columns.size].reshape(self.shape)
        interruptible.fill(matrix, np.moveaxis(columns, 1, self.axis))
        return joined_codes(codes, self.bits).view(type.dtype).reshape(type.shape)

    @property
    def _sign_bits(self) -> int:
        return self.middle * 0x11 if self.bits == 4 else self.middle


class Dequantised(Compressed):
    """A matrix of float32, which is worked out only if some other op than these reads it."""

    __slots__ = ("_blocked", "_is_transposed")

    def __init__(self, floats: Tensor, blocked: Blocked, is_transposed: bool = False) -> None:
        super().__init__(floats.type, floats.constant)
        self._blocked, self._is_transposed = blocked, is_transposed

    def shortcut(self, op: Primitive, operands: Sequence[Tensor]) -> Tensor | None:
        blocked, is_transposed = self._blocked, self._is_transposed
        if op == Transpose((1, 0)):
            floats = apply(op, Tensor(self.type, self.constant))
            return Dequantised(floats, blocked, not is_transposed)
        if isinstance(op, Gather) and not is_transposed:
            return blocked.gathered(operands[1], op.axis)
        if type(op) is MatMul and operands[0] is not self and blocked.axis == is_transposed:
            return blocked.product(operands[0])
        return None


@op("com.microsoft.GatherBlockQuantized")
def gather_block_quantised(
    x: Tensor,
    indices: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """An index that is out of range gives zeros."""
    require_block_size(block_size)
    require_kind(scale.dtype, FLOATS, "a scale")
    require_kind(indices.dtype, INTEGERS, "indexing")
    axis, along = normal_axis(gather_axis, x.rank), normal_axis(quantize_axis, x.rank)
    if isinstance(x, Nibbles):
        require(bits == 4, f"its data has 4 bits, not {bits}")
    else:
        require(x.dtype == UINT8, f"needs int4, uint4 or uint8, not {x.type}")
        require(
            0 == axis < along == x.rank - 1,
            "uint8 is gathered by its first axis, in blocks along its last",
        )
    in_byte = 1 if isinstance(x, Nibbles) else 8 // bits
    shape = (*x.shape[:-1], x.shape[-1] * in_byte)
    count = -(-shape[along] // block_size)
    for given, length in ((scale, count), (zero, -(-count // in_byte))):
        expected = (*shape[:along], length, *shape[along + 1 :])
        if given is not None:
            require(given.shape == expected, f"{given.type} does not fit the blocks of {x.type}")
    if zero is not None:
        is_alike = (zero.dtype, isinstance(zero, Nibbles)) == (x.dtype, isinstance(x, Nibbles))
        require(is_alike, "the zero points must have the type of the data")
    indices, size = indices.astype(INT64), shape[axis]
    inside = fn.clip(indices, -size, size - 1)
    blocked = Blocked(x, scale, zero, along, block_size)
    if isinstance(x, Nibbles):
        result = blocked.gathered(inside, axis)
    else:
        steps = unpacked(fn.gather(x, inside), bits, shape[-1], FLOAT32)
        if zero is None:
            steps = steps - 2 ** (bits - 1)
        else:
            zeros = unpacked(fn.gather(zero, inside), bits, count, FLOAT32)
            steps = steps - repeated(zeros, block_size, shape[-1])
        result = steps * blocked.spread(scale, inside, axis, shape)
    is_inside = fn.reshape(fn.equal(indices, inside), indices.shape + (1,) * (x.rank - 1 - axis))
    return fn.where(is_inside, result, 0).astype(scale.dtype)
