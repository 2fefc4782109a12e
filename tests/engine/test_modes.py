import numpy as np
import pytest

import flatgraph
from tests.support import models, stock


def hidden_faults():
    """On [0, -1], the logarithm's infinity and the root's NaN never reach the output."""
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x")
    logarithm, root = builder.op("log", x * x, name="log"), builder.op("sqrt", x, name="root")
    builder.op("less", logarithm, root, name="y")
    return builder.to_bytes()


def request(profiling_mode, execution_mode=0):
    values = [stock.variable(0, "x", np.float32([0, -1]))]
    return stock.encode({1: values, 2: {1: np.int8(execution_mode), 2: np.int8(profiling_mode)}})


@pytest.mark.parametrize(
    ("mode", "cause"), [(1, '"root".*NaN'), (2, '"log".*infinity'), (3, '"log".*infinity')]
)
def test_a_panic_names_the_first_node(mode, cause):
    with pytest.raises(flatgraph.InvalidArgumentError, match=cause):
        flatgraph.execute(hidden_faults(), request(mode))


@pytest.mark.parametrize("execution_mode", [0, 1, 2])
def test_without_a_panic_every_execution_mode_gives_the_answer(execution_mode):
    reply = stock.Reply(flatgraph.execute(hidden_faults(), request(0, execution_mode)))
    assert reply.arrays["y"].tolist() == [True, False]


def test_the_footprint_is_the_plans_memory():
    def footprint(mode):
        message = stock.request(0, {"in": np.ones((1000, 3), np.float32)}, mode)
        return stock.Reader(flatgraph.execute(models.trained(), message)).number(3, "Int64")

    assert (footprint(stock.IMPLICIT), footprint(stock.VARIABLE_SPACE)) == (8000, 24_000)
