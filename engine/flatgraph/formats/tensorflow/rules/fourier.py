"""Fourier transforms over the last one, two or three axes."""

import math
from functools import partial

import numpy as np

from flatgraph.formats.tensorflow.rules.complex_parts import require_complex
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import FLOAT32, FLOAT64, Array, DType, Shape
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_CELL, few_integers
from flatgraph.trace.tensor import Tensor, constant

TRANSFORMS: list[str] = []


def _numbers(x: Tensor) -> Array:
    require_complex(x)
    return np.ascontiguousarray(x.value()).view(f"c{2 * x.dtype.itemsize}")[..., 0]


def _pairs(numbers: Array) -> Tensor:
    pairs = np.ascontiguousarray(numbers).view(numbers.real.dtype)
    return constant(pairs.reshape(*numbers.shape, 2))


def _axes(rank: int, shape: Shape) -> range:
    require(len(shape) >= rank, f"a transform of {rank} axes cannot take {list(shape)}")
    return range(-rank, 0)


def spend_on_transform(shape: Shape, rank: int, dtype: DType) -> None:
    fn.reserve((*shape, 2, 2), dtype)
    fn.spend(PER_CELL * math.prod(shape) * math.prod(shape[-rank:]).bit_length() / 4)


def _lengths(rank: int, lengths: Tensor) -> Shape:
    sizes = few_integers(lengths)
    fits = len(sizes) == rank and min(sizes) > 0
    require(fits, f"{list(sizes)} are not the lengths of {rank} axes")
    return sizes


def _require_enough(shape: Shape, needed: Shape) -> None:
    fits = all(size >= least for size, least in zip(shape[-len(needed) :], needed, strict=True))
    require(fits, f"the last axes of {list(shape)} must be at least {list(needed)}")


def _complex(rank: int, is_inverse: bool, x: Tensor) -> Tensor:
    import scipy.fft  # slow to import, and few graphs need it

    numbers = _numbers(x)
    axes = _axes(rank, numbers.shape)
    spend_on_transform(numbers.shape, rank, x.dtype)
    transform = scipy.fft.ifftn if is_inverse else scipy.fft.fftn
    return _pairs(transform(numbers, axes=axes)) if x.size else x


def _real(rank: int, x: Tensor, lengths: Tensor) -> Tensor:
    """A longer axis is cut short."""
    import scipy.fft

    require(x.dtype in (FLOAT32, FLOAT64), f"a real transform cannot take {x.type}")
    samples, axes, sizes = x.value(), _axes(rank, x.shape), _lengths(rank, lengths)
    _require_enough(x.shape, sizes)
    spend_on_transform(x.shape, rank, x.dtype)
    return _pairs(scipy.fft.rfftn(samples, sizes, axes))


def _inverse_real(rank: int, x: Tensor, lengths: Tensor) -> Tensor:
    import scipy.fft

    numbers = _numbers(x)
    axes, sizes = _axes(rank, numbers.shape), _lengths(rank, lengths)
    _require_enough(numbers.shape, (*sizes[:-1], sizes[-1] // 2 + 1))
    spend_on_transform((*numbers.shape[:-rank], *sizes), rank, x.dtype)
    return constant(scipy.fft.irfftn(numbers, sizes, axes))


for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    for _name, _rule, _shaping in (
        ("FFT", partial(_complex, _rank, False), ()),
        ("IFFT", partial(_complex, _rank, True), ()),
        ("RFFT", partial(_real, _rank), (1,)),
        ("IRFFT", partial(_inverse_real, _rank), (1,)),
    ):
        op(_name + _suffix, compiled=False, shape_operands=_shaping)(_rule)
        TRANSFORMS.append(_name + _suffix)
