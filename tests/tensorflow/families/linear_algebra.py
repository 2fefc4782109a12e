import itertools

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
FLAGS = list(itertools.product((False, True), repeat=2))


def eigenvectors(x):
    """A vector's sign is free, so each is turned to start above 0."""
    values, vectors = raw.SelfAdjointEigV2(input=x)
    return values, vectors * tf.sign(vectors[..., :1, :]), tf.linalg.eigvalsh(x)


def cases(rng):
    square, sides = rng.standard_normal((2, 3, 3)), rng.standard_normal((2, 3, 2))
    positive = square @ square.mT + np.eye(3)
    for name, x in {"": square, " of none": square[:0], " of no rows": square[:, :0, :0]}.items():
        yield f"determinants{name}", lambda x: [tf.linalg.det(x), *tf.linalg.slogdet(x)], x
        yield f"MatrixInverse{name}", lambda x: [tf.linalg.inv(x), tf.linalg.inv(x, True)], x
        yield f"Lu{name}", lambda x: [*tf.linalg.lu(x), tf.linalg.lu(x, tf.int64)[1]], x
    yield (
        "determinants singular",
        lambda x: [tf.linalg.det(x), *tf.linalg.slogdet(x)],
        np.ones((2, 2)),
    )
    yield "Cholesky", tf.linalg.cholesky, np.tril(positive).astype("f4")
    yield "Cholesky indefinite", tf.linalg.cholesky, np.stack([positive[0], -positive[1]])
    yield "MatrixSquareRoot", tf.linalg.sqrtm, positive
    yield "SelfAdjointEigV2", eigenvectors, square
    yield "Cross", tf.linalg.cross, *rng.integers(-9, 9, (2, 2, 3), "i4")
    yield (
        "MatrixSolve",
        lambda a, b: [tf.linalg.solve(a, b, f) for f in (False, True)],
        square,
        sides,
    )
    for op, left in (
        ("MatrixTriangularSolve", square[:1]),
        ("BandedTriangularSolve", square[:, :2]),
    ):
        yield (
            op,
            lambda a, b, op=op: [
                getattr(raw, op)(matrix=a, rhs=b, lower=lower, adjoint=adjoint)
                for lower, adjoint in FLAGS
            ],
            left,
            sides,
        )
    for name, bands in {"": square, " singular": np.zeros((2, 3, 3))}.items():
        yield (
            f"TridiagonalSolve{name}",
            lambda a, b: raw.TridiagonalSolve(diagonals=a, rhs=b),
            bands,
            sides,
        )
    yield (
        "TridiagonalMatMul",
        lambda a, b, c, x: raw.TridiagonalMatMul(superdiag=a, maindiag=b, subdiag=c, rhs=x),
        *rng.standard_normal((3, 2, 1, 3)),
        sides,
    )
    for shape in ((2, 3, 3), (4, 2), (2, 4)):
        x = rng.standard_normal(shape)
        yield f"Qr {shape}", lambda x: [tf.linalg.qr(x), tf.linalg.qr(x, True)], x
        yield f"Svd {shape}", lambda x: [tf.linalg.svd(x, full, uv) for full, uv in FLAGS], x
        yield (
            f"MatrixSolveLs {shape}",
            lambda a, b: [
                raw.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=0.5 * penalised, fast=fast)
                for penalised, fast in FLAGS
            ],
            x,
            rng.standard_normal((*shape[:-1], 2)),
        )
