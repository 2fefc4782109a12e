"""Random ops: their distributions beside ND4J's own draws and SciPy's, and their seeding."""

import numpy as np
import pytest
from scipy import stats

import flatgraph
from flatgraph.errors import InvalidArgumentError, LimitExceededError
from tests.support.recordings import recordings

COUNT = 4000
DRAWS = [r for r in recordings() if r.name.startswith("Sampling/draws of")]


def executor_for(op, *inputs, backend="reference", **arguments):
    builder = flatgraph.GraphBuilder()
    builder.op(op, *inputs, name="y", **arguments)
    return flatgraph.Executor(builder.build(), backend=backend)


def draw(op, *inputs, **arguments):
    return executor_for(op, *inputs, **arguments).run({}, seed=1)["y"]


@pytest.mark.parametrize("recording", DRAWS, ids=lambda recording: recording.name)
def test_draws_are_distributed_as_nd4js(recording):
    executor = flatgraph.Executor(flatgraph.load(recording.graph), backend="reference")
    ((name, theirs),) = recording.expected.items()
    ours = [executor.run(recording.inputs, [name], seed=seed)[name] for seed in range(10)]
    assert stats.ks_2samp(np.ravel(ours), theirs.ravel(), method="asymp").pvalue > 1e-3


@pytest.mark.parametrize(
    ("op", "targs", "expected"),
    [
        ("distribution_exponential", [4], stats.expon(scale=0.25)),
        ("distribution_exponential_inv", [4], stats.expon(scale=0.25)),
        ("distribution_gamma", [3, 2], stats.gamma(3, scale=0.5)),
        ("distribution_poisson", [3], stats.poisson(3)),
        ("distribution_binomial_ex", [9, 0.25], stats.binom(9, 0.25)),
    ],
)
def test_distributions_that_samediff_cannot_build(op, targs, expected):
    operand = np.full(COUNT, 0.25) if op.endswith("_ex") else [COUNT]
    theirs = expected.rvs(COUNT, random_state=0)
    assert stats.ks_2samp(draw(op, operand, targs=targs), theirs, method="asymp").pvalue > 1e-3


def test_alpha_dropout_gives_dropped_elements_one_value():
    y = draw("alpha_dropout", np.full(COUNT, 3.0), targs=[0.8, 2, 1, -5])
    assert set(y) == {7, -9}
    assert np.mean(y == 7) == pytest.approx(0.8, abs=0.03)


def test_merge_takes_y_with_the_chance_given():
    y = draw("probablistic_merge", np.zeros(COUNT), np.ones(COUNT), targs=[0.2])
    assert y.mean() == pytest.approx(0.2, abs=0.03)


def test_choice_follows_its_chances():
    y = draw("choice", np.arange(COUNT) % 2, np.tile([0.4, 1.6], COUNT // 2) / COUNT)
    assert y.mean() == pytest.approx(0.8, abs=0.03)


def test_dropout_drops_whole_rows_by_its_noise_shape():
    y = draw("dropout", np.ones((50, 3)), [50, 1], targs=[0.5])
    assert {tuple(row) for row in y} == {(0, 0, 0), (2, 2, 2)}


def test_multinomial_draws_each_column_from_its_own_logits():
    y = draw("random_multinomial", np.array([[0, 50.0], [-np.inf, 0], [50, 0]]), 4)
    np.testing.assert_array_equal(y, [[2, 0]] * 4)


def test_shuffle_moves_whole_rows():
    x = np.arange(40).reshape(20, 2)
    y = draw("random_shuffle", x)
    assert (y != x).any()
    np.testing.assert_array_equal(y[np.argsort(y[:, 0])], x)


def test_crop_cuts_a_block_from_anywhere():
    x = np.arange(12).reshape(3, 4)
    executor = executor_for("random_crop", x, [2, 2])
    crops = [executor.run({}, seed=seed)["y"] for seed in range(60)]
    assert {int(crop[0, 0]) for crop in crops} == {0, 1, 2, 4, 5, 6}
    assert all((crop - crop[0, 0] == x[:2, :2]).all() for crop in crops)


def test_a_run_repeats_only_with_a_seed(backend):
    executor = executor_for("random_normal", [8], targs=[0, 1], backend=backend)
    first, again, other, *unseeded = (
        executor.run({}, seed=seed)["y"].tolist() for seed in (1, 1, 2, None, None)
    )
    assert first == again != other
    assert unseeded[0] != unseeded[1]
    assert first == draw("random_normal", [8], targs=[0, 1]).tolist()


def test_a_nodes_own_seed_repeats_it(backend):
    def run(seed):
        executor = executor_for(
            "randomuniform", [8], iargs=[5, seed], targs=[0, 1], backend=backend
        )
        return executor.run({})["y"].tolist()

    assert run(7) == run(7) != run(8)


@pytest.mark.parametrize(
    ("op", "inputs", "targs", "message"),
    [
        ("random_normal", [[-2]], [0, 1], "not a shape"),
        ("random_poisson", [[2], [-1.0]], [], "parameters are not valid"),
        ("dropout", [[1.0]], [1.5], "not a probability"),
        ("dropout", [np.ones((2, 1)), [2, 3]], [0.5], "does not fit"),
        ("random_crop", [np.ones(2), [3]], [], "cannot be cut"),
    ],
)
def test_bad_arguments(op, inputs, targs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        draw(op, *inputs, targs=targs)


def test_a_draw_is_held_to_the_memory_limit():
    with pytest.raises(LimitExceededError):
        draw("random_normal", [2**25, 2**25], targs=[0, 1])
