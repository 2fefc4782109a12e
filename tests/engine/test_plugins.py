import numpy as np
import pytest

import flatgraph
from flatgraph.formats.samediff.rules.registry import BY_NUMBER, CUSTOM_BY_NAME
from flatserve import Client
from tests.support import stock
from tests.support.processes import serving


@pytest.fixture(autouse=True)
def forget_user_ops():
    before = [(table, set(table)) for table in (BY_NUMBER, CUSTOM_BY_NAME)]
    yield
    for table, keys in before:
        for key in set(table) - keys:
            del table[key]


def same_type(arguments, x):
    return x.dtype, x.shape


def run(op_name, x, backend="jit", results=1, **arguments):
    builder = flatgraph.GraphBuilder()
    outputs = builder.ops(op_name, builder.placeholder("x") + 1, names=results, **arguments)
    graph = flatgraph.load(builder.to_bytes([-output for output in outputs]))
    return [y.tolist() for y in flatgraph.Executor(graph, backend=backend).run({"x": x}).values()]


def test_a_users_op_runs_between_compiled_steps(backend):
    flatgraph.register_op("rotate", same_type, lambda a, x: np.roll(x, a.integers[0]))
    assert run("rotate", [0, 1, 2], backend, iargs=[1]) == [[-3, -1, -2]]


def test_several_results(backend):
    flatgraph.register_op("ends", lambda a, x: [(x.dtype, ())] * 2, lambda a, x: [x[0], x[-1]])
    assert run("ends", [0, 1, 2], backend, results=2) == [-1, -3]


@pytest.mark.parametrize(
    ("implementation", "cause"),
    [
        (lambda a, x: x[:1], r"gave float32\[1\], but its shape rule promised float32\[2\]"),
        (lambda a, x: x.sort(), "read-only"),
    ],
)
def test_an_op_that_breaks_its_word_is_an_error(backend, implementation, cause):
    flatgraph.register_op("faulty", same_type, implementation)
    with pytest.raises(flatgraph.InvalidArgumentError, match=cause):
        run("faulty", [1, 0], backend)


def test_our_ops_cannot_be_overridden():
    with pytest.raises(flatgraph.InvalidArgumentError, match="already"):
        flatgraph.register_op("matmul", same_type, lambda a, x: x)


def test_serve_loads_a_plugin(tmp_path):
    (tmp_path / "my_ops.py").write_text(
        "import flatgraph\nflatgraph.register_op('flip', lambda a, x: x, lambda a, x: x[::-1])\n"
    )
    x = stock.variable(1, "x", kind=stock.PLACEHOLDER)
    (tmp_path / "g.fb").write_bytes(
        stock.encode(stock.graph([x], [stock.node(2, "y", "flip", [1])]))
    )
    with serving("g.fb", "--plugin", "my_ops", cwd=tmp_path) as address, Client(address) as client:
        assert client.infer("g", {"x": [1, 2]})["y"].tolist() == [2, 1]


def test_a_list_of_one_result(backend):
    flatgraph.register_op("twice", lambda a, x: [(x.dtype, x.shape)], lambda a, x: [2 * x])
    assert run("twice", [0, 1], backend) == [[-2, -4]]


@pytest.mark.parametrize("promise", [None, (2,), ("no such type", (2,)), ("float32", 2)])
def test_a_shape_rule_that_gives_no_type_is_an_error(promise):
    flatgraph.register_op("faulty", lambda a, x: promise, lambda a, x: x)
    with pytest.raises(flatgraph.InvalidArgumentError, match="not a NumPy dtype and a shape"):
        run("faulty", [1, 0])
