import itertools
from functools import partial

import numpy as np
import tensorflow as tf

EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "abc,cde->abde": [(2, 3, 4), (4, 2, 3)],
    "aecd,abcd->acbe": [(2, 3, 2, 4), (2, 5, 2, 4)],
    "...ij,...jk->...ki": [(2, 1, 2, 3), (3, 3, 4)],
    "iji->j": [(3, 2, 3)],
    "i,j->ji": [(2,), (3,)],
    "ab,bc->": [(2, 0), (0, 3)],
}


def cases(rng):
    raw = tf.raw_ops
    for flip_a, flip_b in itertools.product((False, True), repeat=2):
        a, b = rng.random((2, 3), "f4"), rng.random((3, 4), "f4")
        product = partial(tf.matmul, transpose_a=flip_a, transpose_b=flip_b)
        yield f"MatMul {flip_a} {flip_b}", product, a.T if flip_a else a, b.T if flip_b else b
    x, y = rng.random((2, 3, 2), "f4"), rng.random((2, 3, 4), "f4")
    yield "BatchMatMul", lambda x, y: raw.BatchMatMul(x=x, y=y, adj_x=True), x, y
    wide = rng.random((3, 1, 4, 2), "f4")
    yield "BatchMatMulV2", lambda x, y: raw.BatchMatMulV2(x=x, y=y, adj_y=True), x, wide
    small = rng.integers(-128, 128, (2, 3, 3), np.int8)
    yield "BatchMatMulV3", lambda x: raw.BatchMatMulV3(x=x, y=x, Tout=tf.int32), small
    sparse = partial(raw.SparseMatMul, transpose_a=True, a_is_sparse=True)
    yield "SparseMatMul", lambda a, b: sparse(a=a, b=b), x[0], y[0]
    for equation, shapes in EQUATIONS.items():
        operands = [rng.random(shape, "f4") for shape in shapes]
        yield (
            f"Einsum {equation}",
            lambda *xs, e=equation: raw.Einsum(inputs=xs, equation=e),
            *operands,
        )
