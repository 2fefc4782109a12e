import numpy as np
import pytest

from flatgraph.trace import functions as fn
from tests.support.tracing import compiled


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_one_element_fills_a_row_or_the_end_of_one(every_width, dtype):
    def fill(x):
        return fn.concat([x, fn.broadcast_to(fn.sliced(x, [slice(2, 3)]), [133])], 0)

    compiled(fill, np.array([1, 2, 3], dtype))
