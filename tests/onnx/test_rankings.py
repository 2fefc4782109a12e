import numpy as np
import pytest

import flatgraph
from flatgraph.compose.rankings import top_k
from tests.support.onnx_models import check_op
from tests.support.tracing import graph_of

TIES = np.random.default_rng(0).integers(-3, 4, (30, 2, 40))


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("k", [1, 3, 30])
def test_top_k(axis, k):
    check_op("TopK", [TIES.astype("f4")], outputs=2, opset=9, axis=axis, k=k)
    for largest in (0, 1):
        check_op("TopK", [TIES], [[k]], outputs=2, axis=axis, largest=largest)


def test_k_must_fit():
    executor = flatgraph.Executor(graph_of(lambda x: top_k(x, 41), 1, 2))
    with pytest.raises(flatgraph.InvalidArgumentError, match="from 0 to 40"):
        executor.run({"x0": TIES})


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("ascending", [0, 1])
def test_unique(axis, ascending):
    for x in (TIES[:, :, 0] // 3, TIES[:, :, 0].astype(str).astype(object)):
        check_op("Unique", [x], outputs=4, axis=axis, sorted=ascending)
