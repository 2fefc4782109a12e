import numpy as np
import pytest

from flatgraph.errors import InvalidArgumentError
from flatgraph.ops.trees import Branches, Forest, Votes
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import apply, constant
from tests.support.plans import plans_of
from tests.support.tracing import compiled, graph_of

CHILDREN = np.array([[1, 2], [-1, -2], [-3, -4]])
FOREST = Forest.of(
    Branches(np.arange(3), np.zeros(3, "f4"), np.zeros(3, int), CHILDREN, np.zeros(1, int)),
    Votes(np.arange(4), np.zeros(4, int), np.arange(4.0), 4, 1),
    "sum",
)


def on_columns(columns):
    return lambda x: apply(FOREST, fn.gather(x, constant(columns), 1))


@pytest.mark.parametrize(("columns", "steps"), [([4, 0, 4, 1], 1), ([-1, 0, 2], 2)])
def test_trees_read_their_columns_in_place(rng, columns, steps):
    x = rng.standard_normal((50, 6)).astype("f4")
    compiled(on_columns(columns), x)
    (plan,) = plans_of(graph_of(on_columns(columns), 1), {"x0": x})
    assert len(plan.schedule.steps) == steps


def test_a_column_that_is_not_there_is_still_an_error():
    with pytest.raises(InvalidArgumentError, match="index 6 is outside"):
        compiled(on_columns([0, 1, 2, 6]), np.zeros((2, 6), "f4"))
