"""What ND4J gets wrong or cannot run, and bad matrices. The rest is in the recordings."""

import numpy as np
import pytest

import flatgraph
from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.formats.samediff.records import NodeRecord
from flatgraph.formats.samediff.rules.registry import CUSTOM_BY_NAME
from tests.support.tracing import graph_with


def run(name, *arrays, outputs=1, **arguments):
    rule = CUSTOM_BY_NAME[name]
    node = NodeRecord(id=1, name=name, op_type="CUSTOM", op_num=rule.op_num, **arguments)
    graph = graph_with(rule.bind(node), len(arrays), outputs)
    result = flatgraph.Executor(graph).run({f"x{n}": np.asarray(x) for n, x in enumerate(arrays)})
    return result["y0"] if outputs == 1 else [result[f"y{n}"] for n in range(outputs)]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def assert_equal(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-10)


def assert_orthonormal(columns):
    assert_equal(columns.mT @ columns - np.eye(columns.shape[-1]), 0)


AWKWARD = {
    "identity": np.eye(3),
    "zeros": np.zeros((3, 3)),
    "ones": np.ones((4, 4)),
    "cycle": np.roll(np.eye(5), 1, 0),
    "defective": np.triu(np.ones((3, 3))),
    "swap": np.array([[0.0, 1], [1, 0]]),
    "quarter turns": np.kron(np.eye(2), [[0.0, -1], [1, 0]]),
    "medium": normal(20, 20),
    "large": normal(70, 70),
}
ANY_SHAPE = {**AWKWARD, "wide": normal(2, 3, 5), "tall": normal(2, 20, 17), "row": normal(1, 3)}


@pytest.mark.parametrize("name", ANY_SHAPE)
@pytest.mark.parametrize("is_full", [False, True])
def test_qr_and_svd_rebuild_the_matrix(name, is_full):
    x = ANY_SHAPE[name]
    q, r = run("qr", x, outputs=2, bargs=(is_full,))
    assert_equal(q @ np.triu(r), x)
    s, u, v = run("svd", x, outputs=3, iargs=(is_full, 1, 16))
    size = s.shape[-1]
    assert_equal(s, np.linalg.svd(x, compute_uv=False))
    assert_equal(u[..., :size] * s[..., None, :] @ v[..., :size].mT, x)
    for factor in (q, u, v):
        assert factor.shape[-1] == (factor.shape[-2] if is_full else size)
        assert_orthonormal(factor)


@pytest.mark.parametrize("name", AWKWARD)
def test_eigenvectors_are_only_scaled(name):
    x = AWKWARD[name]
    values, vectors = (parts @ [1, 1j] for parts in run("eig", x, outputs=2))
    assert_equal(x @ vectors, vectors * values)
    assert_equal(np.linalg.norm(vectors, axis=0), 1)
    assert_equal(values.sum(), np.trace(x))


@pytest.mark.parametrize(("rows", "is_fast"), [(7, False), (2, True)])
def test_least_squares(rows, is_fast):
    a, b = normal(rows, 3), normal(rows, 2)
    assert_equal(run("lstsq", a, b, bargs=(is_fast,)), np.linalg.lstsq(a, b)[0])


def test_square_roots_of_a_deep_batch():
    x = normal(2, 2, 3, 3) + 5 * np.eye(3)
    root = run("sqrtm", x)
    assert_equal(root @ root, x)


def test_a_small_determinant_is_not_singular():
    assert_equal(run("matrix_inverse", np.eye(3) / 1000), np.eye(3) * 1000)


def test_a_singular_matrix_has_a_log_determinant_of_minus_infinity():
    assert run("log_matrix_determinant", np.ones((2, 2))) == -np.inf


@pytest.mark.parametrize(
    ("name", "arrays", "message"),
    [
        ("cholesky", [-np.eye(2)], "not positive definite"),
        ("logdet", [[[2.0, 1], [0, 2]]], "not symmetric"),
        ("matrix_inverse", [np.ones((2, 2))], "singular"),
        ("matrix_determinant", [np.ones((2, 3))], "not square"),
        ("solve", [np.eye(2), np.ones((3, 1))], "does not match"),
        ("sqrtm", [-np.eye(2)], "no real square root"),
        ("sqrtm", [[[0.0, 1], [0, 0]]], "square root"),
        ("eig", [np.eye(2) * np.nan], "NaN"),
        ("trace", [np.ones(3)], "not a matrix"),
        ("cross", [np.ones(2), np.ones(2)], "vectors of 3"),
    ],
)
def test_bad_matrices(name, arrays, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run(name, *arrays)


def test_a_huge_full_factor_is_refused():
    with pytest.raises(LimitExceededError):
        run("qr", np.ones((10**6, 1)), outputs=2, bargs=(True,))
