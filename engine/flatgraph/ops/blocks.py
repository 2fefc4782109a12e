"""Products by weights of a few bits each, in blocks that share a scale."""

from dataclasses import dataclass

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.types import FLOAT32, UINT8, Array, DType, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import require
from flatgraph.ops.products import MatMul

BLOCK_SIZES = 16, 32, 64, 128, 256
HIGHEST_STEP = 127  # of an activation that is rounded to a byte


def split_codes(packed: Array, bits: int) -> Array:
    """One byte for each code along the last axis. The low bits of a byte come first."""
    count = 8 // bits
    codes = np.empty((*packed.shape, count), UINT8)
    for box in interruptible.boxes(packed.shape):
        for index in range(count):
            codes[(*box, index)] = packed[box] >> index * bits & 2**bits - 1
    return codes.reshape(*packed.shape[:-1], packed.shape[-1] * count)


def joined_codes(codes: Array, bits: int) -> Array:
    """The inverse of `split_codes`."""
    count = 8 // bits
    packed = np.zeros((*codes.shape[:-1], codes.shape[-1] // count), UINT8)
    for box in interruptible.boxes(packed.shape):
        for index in range(count):
            packed[box] |= codes[..., index::count][box] << index * bits
    return packed


@dataclass(frozen=True)
class BlockFormat:
    """A block is stored as its packed codes, its scale, and any zero point of its own.

    A weight is `(level - zero) * scale`. A code is its own level unless `levels` are given.
    """

    bits: int
    size: int  # in weights
    scale: DType
    zero: int | DType  # that of all blocks, or the type of each one's own
    levels: tuple[float, ...] = ()

    @property
    def code_bytes(self) -> int:
        return self.size * self.bits // 8

    @property
    def numbers(self) -> tuple[DType, ...]:
        """The types of what follows the codes."""
        return (self.scale,) if isinstance(self.zero, int) else (self.scale, self.zero)

    @property
    def nbytes(self) -> int:
        return self.code_bytes + sum(dtype.itemsize for dtype in self.numbers)

    @property
    def is_integral(self) -> bool:
        """Whether every weight is a whole number of times its scale."""
        return not self.levels and (isinstance(self.zero, int) or self.zero == UINT8)

    def fields(self, blocks: Array) -> list[Array]:
        """Views of the codes and of each of the `numbers`, for blocks along the last axis."""
        views, start = [blocks[..., : self.code_bytes]], self.code_bytes
        for dtype in self.numbers:
            views.append(blocks[..., start : start + dtype.itemsize].view(dtype))
            start += dtype.itemsize
        return views

    def weights(self, blocks: Array) -> Array:
        packed, scale, *own = self.fields(blocks)
        levels = np.array(self.levels or range(2**self.bits), FLOAT32)
        zero = np.asarray(own[0] if own else self.zero, FLOAT32)
        return np.asarray((levels[split_codes(packed, self.bits)] - zero) * scale.astype(FLOAT32))


@dataclass(frozen=True)
class BlockMatMul(MatMul):
    """float32 [..., K] by a constant of uint8 [bytes, N], whose every column is K / size blocks.

    With `rounds`, each block of A is first rounded to the steps of a signed byte.
    """

    format: BlockFormat
    rounds: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        (a, b), format = operands, self.format
        is_known = format.bits in (2, 4, 8) and format.size in BLOCK_SIZES
        has_levels = not format.levels or (format.bits, len(format.levels)) == (4, 16)
        require(is_known and has_levels and format.is_integral >= self.rounds, "no such format")
        fits = a.dtype == FLOAT32 and a.rank >= 2 and b.dtype == UINT8 and b.rank == 2
        if not fits or b.shape[0] % format.nbytes:
            raise InvalidArgumentError(f"{a} cannot be multiplied by the blocks of {b}")
        depth = b.shape[0] // format.nbytes * format.size
        return super().infer(a, TensorType(FLOAT32, (depth, b.shape[1])))

    def evaluate(self, *operands: Array) -> Array:
        a, b = operands
        depth, format = a.shape[-1], self.format
        rows = interruptible.reshaped(a, (-1, depth))
        rows = _rounded(rows, format.size) if self.rounds else rows
        result = np.empty((len(rows), b.shape[1]), FLOAT32)
        for (some,) in interruptible.boxes(b.shape[1:], interruptible.CELL_COST * depth):
            blocks = interruptible.dense(b.T[some]).reshape(-1, format.nbytes)
            weights = format.weights(blocks).reshape(-1, depth)
            result[:, some] = interruptible.product(rows, weights.T, FLOAT32)
        return result.reshape(*a.shape[:-1], b.shape[1])


def _rounded(rows: Array, size: int) -> Array:
    blocks = interruptible.copied(rows).reshape(-1, size)
    for box in interruptible.boxes(blocks.shape[:1], interruptible.CELL_COST * size):
        most = np.abs(blocks[box]).max(-1, keepdims=True)
        inverse = np.minimum(HIGHEST_STEP / most, np.finfo(FLOAT32).max)
        blocks[box] = np.rint(blocks[box] * inverse) * (most / HIGHEST_STEP)
    return blocks.reshape(rows.shape)
