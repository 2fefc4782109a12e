import itertools
from functools import partial

import tensorflow as tf


def cases(rng):
    for flip_a, flip_b in itertools.product((False, True), repeat=2):
        a, b = rng.random((2, 3), "f4"), rng.random((3, 4), "f4")
        product = partial(tf.matmul, transpose_a=flip_a, transpose_b=flip_b)
        yield f"MatMul {flip_a} {flip_b}", product, a.T if flip_a else a, b.T if flip_b else b
