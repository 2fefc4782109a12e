"""Real arrays to complex ones, and back. A complex array has a last axis of its two parts."""

from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import FLOAT32, FLOAT64
from flatgraph.ops.primitive import broadcast_shapes, require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, elementwise


def require_complex(x: Tensor) -> None:
    require(x.dtype in (FLOAT32, FLOAT64) and x.shape[-1:] == (2,), f"{x.type} is not complex")


def parts(x: Tensor) -> tuple[Tensor, Tensor]:
    require_complex(x)
    real, imaginary = (fn.reshape(fn.slice_axis(x, -1, i, i + 1), x.shape[:-1]) for i in (0, 1))
    return real, imaginary


@op("Complex", outputs=("out",))
def joined(real: Tensor, imaginary: Tensor) -> Tensor:
    shape = broadcast_shapes(real.shape, imaginary.shape)
    return fn.stack([fn.broadcast_to(real, shape), fn.broadcast_to(imaginary, shape)], -1)


@op("Real")
def real_part(x: Tensor) -> Tensor:
    return parts(x)[0]


@op("Imag")
def imaginary_part(x: Tensor) -> Tensor:
    return parts(x)[1]


@op("Conj")
def conjugate(x: Tensor) -> Tensor:
    real, imaginary = parts(x)
    return joined(real, -imaginary)


@op("Angle")
def angle(x: Tensor) -> Tensor:
    real, imaginary = parts(x)
    return elementwise("atan2", imaginary, real)


@op("ComplexAbs", outputs=("y",))
def magnitude(x: Tensor) -> Tensor:
    """No part is squared, since that could overflow or vanish."""
    real, imaginary = map(abs, parts(x))
    larger, smaller = fn.maximum(real, imaginary), fn.minimum(real, imaginary)
    ratio = fn.where(fn.equal(smaller, larger), 1, smaller / larger)
    return larger * fn.sqrt(1 + ratio * ratio)
