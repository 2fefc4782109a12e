"""Ops whose answers cannot be recorded: random draws, and checks that fail."""

import numpy as np
import pytest
import scipy.stats

import flatgraph
from flatgraph.errors import InvalidArgumentError

TYPES = {"int32": "DT_INT32", "float32": "DT_FLOAT"}
FLOAT = 'attr { key: "dtype" value { type: DT_FLOAT } }'
SEED = 'attr { key: "seed2" value { i: 5 } }'
MANY = np.int32([20_000])


def run(op, arrays, attributes):
    inputs = {f"in{index}": np.asarray(x) for index, x in enumerate(arrays)}
    text = "".join(
        f'node {{ name: "{name}" op: "Placeholder" '
        f'attr {{ key: "dtype" value {{ type: {TYPES[x.dtype.name]} }} }} }}\n'
        for name, x in inputs.items()
    )
    links = " ".join(f'input: "{name}"' for name in inputs)
    text += f'node {{ name: "y" op: "{op}" {links} {attributes} }}'
    return flatgraph.Executor(flatgraph.load(text.encode()), 1).run(inputs, ["y"])["y"]


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "truth"),
    [
        ("RandomUniform", [MANY], FLOAT, scipy.stats.uniform()),
        ("RandomUniformInt", [MANY, *np.int32([-1, 2])], "", scipy.stats.randint(-1, 2)),
        ("RandomStandardNormal", [MANY], FLOAT, scipy.stats.norm()),
        ("TruncatedNormal", [MANY], FLOAT, scipy.stats.truncnorm(-2, 2)),
        (
            "ParameterizedTruncatedNormal",
            [MANY, *np.float32([1, 2, 21, np.inf])],
            FLOAT,
            scipy.stats.truncnorm(10, np.inf, 1, 2),
        ),
        ("RandomGamma", [MANY, np.float32([0.7])], "", scipy.stats.gamma(0.7)),
        ("RandomPoissonV2", [MANY, np.float32(1.5)], "", scipy.stats.poisson(1.5)),
        ("Multinomial", [np.float32([[0, -np.inf, 0]]), MANY[0]], "", scipy.stats.norm(1, 1)),
    ],
)
def test_means_and_deviations(op, arrays, attributes, truth):
    draws = run(op, arrays, attributes + SEED)
    assert draws.size == MANY[0]
    assert (draws.mean(), draws.std()) == pytest.approx((truth.mean(), truth.std()), abs=0.03)


def test_a_shuffle_moves_whole_rows():
    x = np.arange(60, dtype="i4").reshape(30, 2)
    shuffled = run("RandomShuffle", [x], SEED).tolist()
    assert shuffled != x.tolist() == sorted(shuffled)


@pytest.mark.parametrize(("value", "found"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_check_numerics_reports_its_message(value, found):
    with pytest.raises(InvalidArgumentError, match=f"holds {found}.*the loss"):
        run(
            "CheckNumerics",
            [np.float32([1, value])],
            'attr { key: "message" value { s: "the loss" } }',
        )
