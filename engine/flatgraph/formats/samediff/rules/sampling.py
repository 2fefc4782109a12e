"""Random ops. They draw from ND4J's distributions, but not its stream of numbers."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from flatgraph.compose import sampling
from flatgraph.compose.sampling import Distribution
from flatgraph.compose.shapes import only_element
from flatgraph.compose.special_functions import special
from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.arrays import dtype_of
from flatgraph.formats.samediff.flatgraph_generated import DType as Code
from flatgraph.formats.samediff.rules.formulas import computable, extremes
from flatgraph.formats.samediff.rules.registry import Arguments, Lowering, custom, leave_out, legacy
from flatgraph.formats.samediff.schema import DTYPE_NAMES
from flatgraph.ir.types import FLOAT32, FLOAT64, INT64, ORDERED, DType, Shape
from flatgraph.ops.primitive import broadcast_shapes, normal_axis, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT, few_integers, require_few, spend_on_sorting
from flatgraph.trace.tensor import Tensor, constant

_PER_DRAW = 40  # nanoseconds
_JAVA_TYPES = {
    DTYPE_NAMES[code]: code for code in (Code.HALF, Code.BFLOAT16, Code.FLOAT, Code.DOUBLE)
}


def _result_type(a: Arguments, default: DType = FLOAT32) -> DType:
    require_kind(a.dtype(default), ORDERED, "a random draw")
    return a.dtype(default)


def _log_normal(generator: Generator, shape: Shape, mean: Any, deviation: Any) -> Any:
    return np.exp(sampling.normal(generator, shape, mean, deviation))


def _truncated_normal(generator: Generator, shape: Shape, mean: Any, deviation: Any) -> Any:
    """Within two deviations of the mean."""
    tail = special().ndtr(-2)
    return mean + deviation * special().ndtri(generator.uniform(tail, 1 - tail, shape))


def _binomial(generator: Generator, shape: Shape, trials: Any, chance: Any) -> Any:
    return generator.binomial(int(trials), chance, shape)


def _exponential(generator: Generator, shape: Shape, rate: Any, _: Any) -> Any:
    return generator.standard_exponential(shape) / rate


def _legacy_shape(a: Arguments, source: Tensor | None) -> Shape:
    """Java keeps it in a field. C++ takes it as an input."""
    sizes = a.node.properties.get("shape")
    if sizes is None and source is not None:
        return few_integers(source)
    if sizes is None or not all(isinstance(size, int) for size in sizes):
        raise InvalidArgumentError("the node does not say what shape to draw")
    require_few(sizes, "sizes")
    return sizes


def _legacy_dtype(a: Arguments) -> DType:
    """The field decides: some of these ops declare double whatever they give."""
    declared = next((dtype for dtype in a.node.output_types if dtype is not None), FLOAT32)
    require_kind(declared, ORDERED, "a random draw")
    name = a.property("dataType", None)
    return dtype_of(_JAVA_TYPES[name]) if name in _JAVA_TYPES else declared


def _legacy_draw(distribution: Distribution, parameter_count: int) -> Lowering:
    def lower(a: Arguments, shape: Tensor | None = None) -> Tensor:
        first, second = a.float(0), a.float(1) if parameter_count > 1 else 0
        draws = sampling.draw(distribution, _legacy_shape(a, shape), first, second)
        return constant(draws, _legacy_dtype(a))

    return lower


def _mask(shape: Shape, chance: float, seed: int = 0) -> Tensor:
    require(0 <= chance <= 1, f"{chance} is not a probability")
    return constant(
        True if chance == 1 else sampling.draw(sampling.bernoulli, shape, chance, seed=seed)
    )


def _dropout(a: Arguments, x: Tensor) -> Tensor:
    require_kind(x.dtype, ORDERED, "dropout")
    return fn.where(_mask(x.shape, a.float(0)), x, 0)


def _inverted_dropout(a: Arguments, x: Tensor) -> Tensor:
    return _dropout(a, fn.floating(x) / a.float(0))


def _alpha_dropout(a: Arguments, x: Tensor) -> Tensor:
    return a.float(1) * fn.where(_mask(x.shape, a.float(0)), x, a.float(3)) + a.float(2)


def _probabilistic_merge(a: Arguments, x: Tensor, y: Tensor) -> Tensor:
    require(x.shape == y.shape, f"{x.type} and {y.type} differ in shape")
    return fn.where(_mask(x.shape, a.float(0)), y.astype(x.dtype), x)


def _linspace(a: Arguments, shape: Tensor | None = None) -> Tensor:
    length = a.property("length", None)
    sizes = (length,) if isinstance(length, int) else _legacy_shape(a, shape)
    fn.reserve(sizes, FLOAT64)
    count, start = math.prod(sizes), a.float(0)
    step = a.float(2, 0) or (a.float(1) - start) / max(count - 1, 1)
    return constant((start + step * np.arange(count)).reshape(sizes), _legacy_dtype(a))


def _choice(a: Arguments, x: Tensor, chances: Tensor) -> Tensor:
    require(x.size == chances.size > 0, f"{x.type} needs one chance each, not {chances.type}")
    draws = sampling.draw(
        sampling.uniform, _legacy_shape(a, None) if "shape" in a.node.properties else x.shape
    )
    spend_on_sorting(draws.size, x.size)
    picked = np.searchsorted(np.cumsum(sampling.doubles(chances))[:-1], draws, side="right")
    return fn.gather(fn.reshape(x, [x.size]), constant(picked))


def _binomial_by_element(a: Arguments, chances: Tensor | None = None) -> Tensor:
    if chances is None:
        draws = sampling.draw(_binomial, _legacy_shape(a, None), a.float(0), a.float(1))
    else:
        draws = sampling.draw(_binomial, chances.shape, a.float(0), sampling.doubles(chances))
    return constant(draws, _legacy_dtype(a))


_LEGACY: dict[int, tuple[str, Lowering]] = {
    0: ("distribution_uniform", _legacy_draw(sampling.uniform, 2)),
    1: ("dropout", _dropout),
    2: ("dropout_inverted", _inverted_dropout),
    3: ("probablistic_merge", _probabilistic_merge),
    5: ("choice", _choice),
    6: ("distribution_gaussian", _legacy_draw(sampling.normal, 2)),
    7: ("distribution_bernoulli", _legacy_draw(sampling.bernoulli, 1)),
    8: ("distribution_binomial", _legacy_draw(_binomial, 2)),
    9: ("distribution_binomial_ex", _binomial_by_element),
    10: ("distribution_lognormal", _legacy_draw(_log_normal, 2)),
    11: ("distribution_truncated", _legacy_draw(_truncated_normal, 2)),
    12: ("alpha_dropout", _alpha_dropout),
    13: ("distribution_exponential", _legacy_draw(_exponential, 1)),
    14: ("distribution_exponential_inv", _legacy_draw(_exponential, 1)),
    15: ("distribution_poisson", _legacy_draw(sampling.poisson, 1)),
    16: ("distribution_gamma", _legacy_draw(sampling.gamma, 2)),
}

for _number, (_name, _rule) in _LEGACY.items():
    legacy("RANDOM", _number, _name, _rule, compiled=False)
legacy("RANDOM", 4, "linspace_random", _linspace)

leave_out("reads or sets the state of ND4J's own generator", "get_seed", "set_seed")


@custom("randomuniform", compiled=False)
def random_uniform(
    a: Arguments, shape: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> Tensor:
    """Integers are real draws, truncated toward zero."""
    dtype = a.coded_dtype(0, FLOAT32)
    require_kind(dtype, ORDERED, "a random draw")
    bounds = [
        a.float(index, default)
        if given is None
        else sampling.doubles(only_element(given, "a bound"))
        for index, (given, default) in enumerate([(low, 0), (high, extremes(dtype)[1])])
    ]
    return constant(
        sampling.draw(sampling.uniform, few_integers(shape), bounds[0], bounds[1], a.integer(1, 0)),
        dtype,
    )


@custom("random_normal", "randomnormal", compiled=False)
def random_normal(a: Arguments, shape: Tensor) -> Tensor:
    return constant(
        sampling.draw(sampling.normal, few_integers(shape), a.float(0), a.float(1)), _result_type(a)
    )


@custom("random_bernoulli", compiled=False)
def random_bernoulli(a: Arguments, shape: Tensor) -> Tensor:
    return constant(
        sampling.draw(sampling.bernoulli, few_integers(shape), a.float(0)), _result_type(a)
    )


@custom("random_exponential", compiled=False)
def random_exponential(a: Arguments, shape: Tensor) -> Tensor:
    a.require(a.float(0) > 0, "the rate must be positive")
    return constant(sampling.draw(_exponential, few_integers(shape), a.float(0)), _result_type(a))


@custom("random_gamma", compiled=False)
def random_gamma(a: Arguments, shape: Tensor, alpha: Tensor, rate: Tensor | None = None) -> Tensor:
    rate = constant(1.0) if rate is None else rate
    sizes = few_integers(shape) + broadcast_shapes(alpha.shape, rate.shape)
    draws = sampling.draw(
        sampling.gamma, sizes, sampling.doubles(alpha), sampling.doubles(rate), a.integer(0, 0)
    )
    return constant(draws, _result_type(a, fn.floating(alpha).dtype))


@custom("random_poisson", compiled=False)
def random_poisson(a: Arguments, shape: Tensor, rate: Tensor) -> Tensor:
    draws = sampling.draw(
        sampling.poisson,
        few_integers(shape) + rate.shape,
        sampling.doubles(rate),
        seed=a.integer(0, 0),
    )
    return constant(draws, _result_type(a))


@custom("random_multinomial", compiled=False)
def random_multinomial(a: Arguments, logits: Tensor, count: Tensor) -> Tensor:
    """The argument is the batch's axis. The samples replace the classes, on the other one."""
    dtype = a.coded_dtype(1) if a.integer(1, -1) >= 0 else a.dtype(INT64)
    require_kind(dtype, ORDERED, "a random draw")
    require(logits.rank == 2 and logits.size, f"the logits must be a matrix, not {logits.type}")
    batch_axis = normal_axis(a.integer(0, -1), 2)
    rows = fn.move_axis(logits, batch_axis, 0).astype(FLOAT64)
    bounds = np.cumsum(fn.softmax(rows).value(), axis=1)[:, :-1]
    draws = sampling.draw(
        sampling.uniform, (rows.shape[0], only_element(count, "the count").integer())
    )
    spend_on_sorting(draws.size, rows.shape[1])
    fn.spend(5 * PER_OBJECT * len(draws))
    picked = [np.searchsorted(row, mine, "right") for row, mine in zip(bounds, draws, strict=True)]
    return fn.move_axis(constant(np.stack(picked), dtype), 0, batch_axis)


@custom("random_shuffle", compiled=False)
def random_shuffle(a: Arguments, x: Tensor) -> Tensor:
    if not x.rank or not x.size:
        return x
    fn.reserve(x.shape[:1], INT64)
    fn.spend(_PER_DRAW * x.shape[0])
    return fn.gather(x, constant(fn.random_generator(a.integer(0, 0)).permutation(x.shape[0])))


@custom("random_crop", compiled=False)
def random_crop(a: Arguments, x: Tensor, shape: Tensor) -> Tensor:
    sizes = few_integers(shape)
    fits = len(sizes) == x.rank and all(0 <= n <= m for n, m in zip(sizes, x.shape, strict=True))
    require(fits, f"{list(sizes)} cannot be cut from {x.type}")
    generator = fn.random_generator(a.integer(0, 0))
    starts = [int(generator.integers(m - n + 1)) for n, m in zip(sizes, x.shape, strict=True)]
    return fn.sliced(x, [slice(start, start + n) for start, n in zip(starts, sizes, strict=True)])


@custom("dropout", compiled=False)
def dropout(a: Arguments, x: Tensor, noise_shape: Tensor | None = None) -> Tensor:
    chance = a.float(0)
    require(chance > 0, "the chance to keep an element must be positive")
    shape = x.shape if noise_shape is None else few_integers(noise_shape)
    require(broadcast_shapes(shape, x.shape) == x.shape, f"{list(shape)} does not fit {x.type}")
    kept = fn.floating(computable(x)) / chance
    return fn.where(_mask(shape, chance, a.integer(0, 0)), kept, 0).astype(x.dtype)
