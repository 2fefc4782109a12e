import itertools

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
FLAGS = list(itertools.product((False, True), repeat=2))


def reducing(names, choices):
    def function(x):
        return [
            getattr(raw, name)(input=x, axis=tf.constant(axes, tf.int32), keep_dims=keep)
            for name in names.split()
            for axes, keep in choices
        ]

    return function


def scanning(op, axis):
    return lambda x: [op(x=x, axis=axis, exclusive=e, reverse=r) for e, r in FLAGS]


def cases(rng):
    x = rng.standard_normal((2, 3, 4), "f4")
    numeric = "Sum Mean Prod Max Min EuclideanNorm"
    choices = [([0, -1], True), (1, False)]
    yield "reduce floats", reducing(numeric, choices), x
    yield "reduce integers", reducing(numeric, choices[1:]), (x * 9).astype("i4")
    yield "reduce nothing", reducing(numeric, [([1], False)]), x[:, :0]
    yield "reduce no axes", reducing(numeric, [([], False)]), x[0]
    yield "reduce a scalar", reducing(numeric, [([], True)]), np.float32(-2)
    yield "mean of bytes", reducing("Mean", choices[1:]), rng.integers(100, 256, (2, 5), "u1")
    yield "mean of no integers", reducing("Mean", choices[1:]), np.zeros((2, 0), "i4")
    yield "All Any", reducing("All Any", choices), x > 0
    yield "All Any of nothing", reducing("All Any", choices[1:]), x[:, :0] > 0
    yield "ArgMax ArgMin", lambda x: [tf.argmax(x, -1), tf.argmin(x, 1, tf.int32)], x.round()
    yield "Cumsum", scanning(raw.Cumsum, 1), x
    yield "Cumsum integers", scanning(raw.Cumsum, -1), np.arange(5)
    yield "Cumprod", scanning(raw.Cumprod, 0), x[0]
    yield "CumulativeLogsumexp", scanning(raw.CumulativeLogsumexp, -1), x[0] * 100
