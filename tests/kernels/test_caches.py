import numpy as np
import pytest

from flatgraph.ops.caches import Append
from flatgraph.trace.tensor import apply
from tests.support.tracing import compiled, sample


@pytest.mark.parametrize(("dtype", "width"), [("float32", 19), ("float16", 3)])
def test_each_row_keeps_its_own_past(every_width, rng, dtype, width):
    past, new = (sample(rng, (5, 2, length, width), dtype) for length in (6, 2))
    kept = np.array([0, 3, 6, -9, 2**62])
    result = compiled(lambda *operands: apply(Append(9), *operands), past, new, kept)
    for row, count in enumerate([0, 3, 6, 0, 6]):
        zeros = np.zeros((2, 7 - count, width), dtype)
        expected = np.concatenate([past[row, :, :count], new[row], zeros], 1)
        np.testing.assert_array_equal(result[row], expected)


def test_a_long_cache_is_cut_into_tasks(rng):
    past, new = (sample(rng, (1, 1, length, 64)) for length in (9000, 5000))
    compiled(lambda *operands: apply(Append(20_000), *operands), past, new, np.array([8000]))
