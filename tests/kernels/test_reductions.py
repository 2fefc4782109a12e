import itertools

import numpy as np
import pytest
import scipy.special

from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from tests.support.tracing import assert_close, compiled, sample

NUMPY = {"sum": np.sum, "mean": np.mean, "product": np.prod, "max": np.max, "min": np.min}
AXES = [None, (), (0,), (1,), (-1,), (0, 1), (0, 2), (2, 1)]


@pytest.mark.parametrize("reduction", NUMPY)
def test_reductions_over_any_axes(every_width, rng, reduction):
    x = sample(rng, (3, 21, 19))
    for axes, keep in itertools.product(AXES, (False, True)):
        result = compiled(lambda x, how=(axes, keep): fn.reduce(reduction, x, *how), x)
        expected = NUMPY[reduction](x.astype(float), axes, keepdims=keep)
        assert_close(result, np.asarray(expected, np.float32))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float64"])
@pytest.mark.parametrize("reduction", ["sum", "max", "min"])
def test_reductions_of_other_types(rng, reduction, dtype):
    x = sample(rng, (70, 777), dtype)
    for axis in (0, 1):
        result = compiled(lambda x, axis=axis: fn.reduce(reduction, x, [axis]), x, scale=10)
        assert_close(result, NUMPY[reduction](x, axis).astype(dtype), scale=10)


def test_a_long_sum_does_not_drift():
    x = np.full(5_000_000, 0.1, np.float32)
    assert compiled(lambda x: fn.reduce("mean", x), x) == np.float32(0.1)


def test_nothing_reduces_to_the_identity():
    x = np.zeros((2, 0), np.float32)
    results = compiled(lambda x: [fn.reduce(r, x, [1]) for r in NUMPY], x, outputs=5)
    np.testing.assert_array_equal([r[0] for r in results], [0, np.nan, 1, -np.inf, np.inf])


@pytest.mark.parametrize("reduction", ["max", "min"])
def test_ties_go_to_the_first_and_nan_wins(rng, reduction):
    x = sample(rng, (9, 23), "int32").astype(np.float32)
    x[4, 20] = x[4, 22] = x[7, 0] = np.nan
    for axis in (0, 1):
        value, position = compiled(
            lambda x, axes=(axis,): [f(reduction, x, axes) for f in (fn.reduce, fn.arg_reduce)],
            x,
            outputs=2,
        )
        assert_close(value, getattr(x, reduction)(axis))
        assert_close(position, getattr(x, f"arg{reduction}")(axis))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax(every_width, rng, dtype):
    for size, axis in itertools.product((1, 3, 8, 16, 37, 5000), (0, 1)):
        x = sample(rng, (5, size), dtype) * 10 + 1000
        result = compiled(lambda x, axis=axis: fn.softmax(x, axis), x, scale=1e-30)
        assert_close(result, scipy.special.softmax(x.astype(float), axis).astype(dtype), 1e-30)


def test_softmax_of_masked_and_broken_rows():
    x = np.array([[0, -np.inf, 0], [np.nan, 1, 2], [-np.inf] * 3], np.float32)
    np.testing.assert_array_equal(
        compiled(fn.softmax, x), [[0.5, 0, 0.5], [np.nan] * 3, [np.nan] * 3]
    )


@pytest.mark.parametrize("kind", ["max", "sum", "mean"])
@pytest.mark.parametrize(
    ("space", "window"),
    [
        ((17,), Window((3,), (2,), (1,), ((1, 1),))),
        ((8, 9), Window((2, 2), (2, 2), (1, 1), ((0, 0), (0, 1)))),
        ((9, 7), Window((3, 4), (1, 2), (3, 2), ((4, 2), (1, 3)))),
        ((4, 5, 6), Window((2, 3, 2), (1, 2, 3), (1, 1, 2), ((0, 1), (1, 1), (1, 0)))),
    ],
)
def test_pooling_ignores_its_padding(every_width, rng, kind, space, window):
    rank = len(space)
    for channels in (1, 5, 16, 21):
        x = sample(rng, (2, *space, channels))
        padded = np.pad(x, ((0, 0), *window.pads, (0, 0)), constant_values=np.nan)
        views = np.lib.stride_tricks.sliding_window_view(padded, window.extents, range(1, rank + 1))
        steps = (1, *window.strides, 1, *window.dilations)
        cells = views[tuple(slice(None, None, step) for step in steps)]
        expected = getattr(np, f"nan{kind}")(cells, tuple(range(-rank, 0)))
        assert_close(compiled(lambda x: fn.pool(kind, x, window), x), expected)
