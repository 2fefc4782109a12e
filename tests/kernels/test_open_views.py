import numpy as np

from flatgraph.trace import functions as fn
from tests.support.tracing import compiled


def test_columns_whose_open_number_turns_out_to_be_one_keep_their_step():
    """As when `RaggedTensor.from_sparse` compares each index with the one before."""

    def compare(x):
        rows = fn.sliced(x, [slice(None), slice(-1)])
        return fn.sliced(rows, [slice(1, None)]) - fn.sliced(rows, [slice(-1)])

    assert compiled(compare, np.arange(10).reshape(5, 2) ** 2).tolist() == [[4], [12], [20], [28]]
