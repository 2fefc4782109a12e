import inspect
import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from flatgraph.ir.types import KINDS
from flatgraph.ops.elementwise import FUNCTIONS
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import elementwise
from tests.support.tracing import assert_close, compiled, sample

NATIVE = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()]


def awkward(dtype):
    if dtype.kind == "f":
        numbers = [0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-8, 20, -95, 300, 3e9, -1e19, 1e30]
        return np.array([*numbers, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    bounds = np.iinfo(dtype)
    small = np.array([0, 1, -1, 2, -2, 7, -7]).astype(dtype)
    return np.concatenate([small, np.array([bounds.min, bounds.max], dtype)])


def arity(name):
    evaluate = FUNCTIONS[name].evaluate
    return getattr(evaluate, "nin", None) or len(inspect.signature(evaluate).parameters)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_on_awkward_values(name):
    dtypes = [np.dtype(code) for code in "? i1 i4 i8 u1 u8 f4 f8".split()]
    for dtype in (d for d in dtypes if KINDS[d] in FUNCTIONS[name].kinds):
        operands = [awkward(dtype)[:, None], awkward(dtype)][: arity(name)]
        if dtype.kind != "f" and name in ("divide", "fmod"):
            operands[1] = operands[1][operands[1] != 0]
        if dtype.kind == "i" and name == "power":
            operands[0] = operands[0][1:]  # 0 has no negative powers
        native = name != "power" or dtype.kind == "f"
        compiled(lambda *x: elementwise(name, *x), *operands, native=native, scale=1e-30)


@pytest.mark.parametrize("source", NATIVE, ids=str)
def test_casts(source):
    compiled(lambda x: [x.astype(d) for d in NATIVE], awkward(source), outputs=len(NATIVE))


def test_floats_become_integers_as_in_java():
    x = np.array([1.9, -1.9, np.nan, 1e20, -np.inf], np.float32)
    result = compiled(lambda x: x.astype(np.dtype("i4")), x)
    assert result.tolist() == [1, -1, 0, 2**31 - 1, -(2**31)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "truth"),
    [("exp", np.exp), ("expm1", np.expm1), ("tanh", np.tanh), ("sigmoid", scipy.special.expit)],
)
def test_vector_maths_is_within_four_units_in_the_last_place(name, truth, dtype):
    limit = np.log(np.finfo(dtype).max)
    tiny = np.geomspace(1e-30, 1, 20_000)
    x = np.concatenate([np.linspace(-limit, limit, 200_001)[1:-1], tiny, -tiny]).astype(dtype)
    expected = truth(x.astype(np.longdouble))
    error = np.abs(compiled(lambda x: elementwise(name, x), x) - expected)
    assert (error / np.spacing(np.abs(expected).astype(dtype))).max() <= 4


def test_every_pattern_of_broadcasting(every_width, rng):
    shapes = list(itertools.product((1, 3), (1, 2), (1, 19)))
    for left, right in itertools.product([*shapes, ()], [*shapes, (19,)]):
        a, b = sample(rng, left), sample(rng, right)
        assert_close(compiled(lambda a, b: a - b, a, b), np.asarray(a - b))


@pytest.mark.parametrize("shape", [(300_001,), (3, 50_003), (7001, 5, 9)])
def test_a_chain_of_mixed_types_cut_into_tasks(every_width, rng, shape):
    def chain(x, counts, keep):
        return fn.where(keep & (x > 0), x * fn.sigmoid(x), counts.astype(x.dtype))

    x, counts, keep = sample(rng, shape), sample(rng, shape[-1:], "i8"), sample(rng, shape, "?")
    expected = np.where(keep & (x > 0), x * scipy.special.expit(x), counts).astype(np.float32)
    assert_close(compiled(chain, x, counts, keep), expected)


@pytest.mark.parametrize(
    ("name", "truth", "units"),
    [
        ("erf", scipy.special.erf, 7),
        ("erfc", scipy.special.erfc, 8),
        ("log", np.log, 2),
        ("log1p", np.log1p, 2),
        ("sin", np.sin, 3),
        ("cos", np.cos, 3),
    ],
)
def test_fitted_functions_over_all_of_float32(name, truth, units):
    spread = np.arange(1, 0x7F800000, 20_011, np.int32).view("f4")
    x = np.concatenate([spread, -spread, np.linspace(-11, 11, 400_001, dtype="f4")])
    with np.errstate(all="ignore"):
        x = x[np.isfinite(truth(x))]
    expected = truth(x.astype("f8"))
    error = np.abs(compiled(lambda x: elementwise(name, x), x) - expected)
    assert (error / np.spacing(np.abs(expected).astype("f4"))).max() <= units


def test_erf_reaches_exactly_one_so_that_gelu_vanishes():
    x = np.geomspace(3.9, 3e38, 1000, dtype="f4")
    assert (compiled(lambda x: elementwise("erf", -x), x) == -1).all()


def assert_same_floats(got, expected):
    """Bit for bit, but for a NaN's."""
    assert got.dtype == expected.dtype
    got, expected = got.astype("f4"), expected.astype("f4")
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all()


@pytest.mark.parametrize("dtype", [np.dtype("f2"), np.dtype(ml_dtypes.bfloat16)], ids=str)
class TestHalfFloats:
    def test_every_value_is_loaded(self, dtype):
        x = np.arange(2**16, dtype="u2").view(dtype)
        with np.errstate(all="ignore"):
            assert_same_floats(compiled(lambda x: x.astype(np.dtype("f4")), x), x.astype("f4"))

    def test_ties_and_their_neighbours_are_rounded(self, dtype):
        ties = np.arange(2**20, dtype="u4") << 12
        x = np.concatenate([ties - 1, ties, ties + 1]).view("f4")
        with np.errstate(all="ignore"):
            assert_same_floats(compiled(lambda x: x.astype(dtype), x), x.astype(dtype))

    def test_a_chain_is_rounded_once(self, dtype, every_width, rng):
        x, y = sample(rng, (5, 37), dtype), sample(rng, (5, 1), dtype)
        result = compiled(lambda x, y: fn.maximum(x * x + y, 0.25) / 3, x, y)
        a, b = x.astype("f4"), y.astype("f4")
        assert_same_floats(result, (np.maximum(a * a + b, 0.25) / 3).astype(dtype))

    def test_casts_with_every_other_type(self, dtype):
        with np.errstate(all="ignore"):
            x = awkward(np.dtype("f4")).astype(dtype)
            compiled(lambda x: [x.astype(d) for d in NATIVE], x, outputs=len(NATIVE))
            for other in NATIVE:
                native = (other, dtype) != ("f8", "f2")
                compiled(lambda x: x.astype(dtype), awkward(other), native=native)
