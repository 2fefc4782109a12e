import numpy as np
import pytest

from flatgraph.ops.coupling import Couple
from flatgraph.trace.tensor import apply
from tests.support.tracing import compiled


@pytest.mark.parametrize("classes", [2, 3, 11])
def test_odds_that_agree_give_their_probabilities_back(rng, classes):
    p = rng.dirichlet(np.full(classes, 3), 70)
    first, second = np.triu_indices(classes, 1)
    odds = (p[:, first] / (p[:, first] + p[:, second])).astype("f4")
    odds[0, -1] = p[0] = np.nan
    result = compiled(lambda x: apply(Couple(classes), x), odds)
    np.testing.assert_allclose(result, p, atol=0.01)
