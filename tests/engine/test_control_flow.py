"""Branches and loops from the builder, saved and loaded again."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatgraph
from tests.support.tracing import assert_close, is_all_native, run_guarded, stages


@pytest.fixture
def b():
    return flatgraph.GraphBuilder()


def executor_of(builder, outputs=(), backend="jit"):
    return flatgraph.Executor(flatgraph.load(builder.to_bytes(outputs)), 2, backend)


def times(result):
    return {timing.name: timing.nanoseconds for timing in result.timings}


def test_an_untaken_branch_does_not_run(b, backend):
    x, index = b.placeholder("x"), b.placeholder("index", "int64")
    results = b.cond(
        index < 3,
        lambda: b.op("gather", x, index, name="lookup"),
        lambda: b.op("reduce_sum", x, name="total"),
        names=["y"],
    )
    executor = executor_of(b, results, backend)
    for position, expected, idle in ((1, 20, "total"), (99, 60, "lookup")):
        result = executor.run({"x": [10, 20, 30], "index": position})
        assert (result["y"], times(result)[idle]) == (expected, 0)
    assert backend == "reference" or is_all_native(executor)


def test_a_fault_in_a_branch_counts_only_if_it_is_taken(b, backend):
    x = b.placeholder("x")
    b.cond(
        b.placeholder("flag", "bool"), lambda: -x, lambda: b.op("matmul", x, x, name="bad"), ["y"]
    )
    executor = executor_of(b, backend=backend)
    assert executor.run({"x": [[1, 2]], "flag": True})["y"].tolist() == [[-1, -2]]
    with pytest.raises(flatgraph.InvalidArgumentError, match=r'"bad".*inner sizes'):
        executor.run({"x": [[1, 2]], "flag": False})


def test_a_long_scalar_loop_is_one_step(b):
    stop = b.placeholder("stop", "int64")
    b.while_loop(lambda i, t: i < stop, lambda i, t: (i + 1, t + i), [0, 0], ["i", "total"])
    executor = executor_of(b)
    for iterations in (0, 1, 9_999, 10_000, 10_001, 1_000_000):
        result = executor.run({"stop": iterations})
        assert (result["i"], result["total"]) == (iterations, iterations * (iterations - 1) // 2)
    assert is_all_native(executor)
    assert sum(timing.charged_to is not None for timing in result.timings) >= 3


def test_variables_change_all_at_once(b, backend):
    x, y = b.placeholder("x"), b.placeholder("y")
    step = lambda n, p, q: (n + 1, q, p)  # noqa: E731
    b.while_loop(lambda n, p, q: n < 3, step, [0, x, y], ["n", "p", "q"])
    for size in (1, 5):
        result = executor_of(b, backend=backend).run({"x": [1] * size, "y": [2] * size})
        assert (result["p"].tolist(), result["q"].tolist()) == ([2] * size, [1] * size)


def test_a_variable_that_nobody_wants_is_not_computed(b, backend):
    label = b.placeholder("never fed")
    b.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, t + label), [0, label], ["i", "t"])
    assert executor_of(b, backend=backend).run({}, "i")["i"] == 3


def test_deeply_nested_loops(b, backend):
    def nested(depth, x):
        if not depth:
            return x + 1
        step = lambda i, p, q: (i + 1, nested(depth - 1, q), p)  # noqa: E731
        return b.while_loop(lambda i, p, q: i < 1, step, [0, x, x])[1]

    assert list(
        executor_of(b, [nested(30, b.placeholder("x"))], backend).run({"x": 1}).values()
    ) == [2]


def test_a_loop_that_reads_and_writes_at_its_counter_stays_in_the_tape(b, backend):
    x, stop = b.placeholder("x"), b.placeholder("stop", "int64")

    def body(i, y):
        place = b.op("stack", i, 0)
        row = b.op("strided_slice", x, place, place + 1, [1, 1], iargs=[2, 0, 2, 0, 1])
        first = b.op("slice", x, place, [1, 1])
        return i + 1, b.op("scatter_upd", y, b.op("stack", 2 - i), row + first)

    b.while_loop(lambda i, y: i < stop, body, [0, x * 0], ["i", "y"])
    executor, rows = executor_of(b, backend=backend), [[1, 2], [3, 4], [5, 6]]
    assert executor.run({"x": rows, "stop": 3})["y"].tolist() == [[10, 11], [6, 7], [2, 3]]
    with pytest.raises(flatgraph.InvalidArgumentError, match="index 3 is outside"):
        executor.run({"x": rows, "stop": 4})
    assert backend == "reference" or len(stages(executor)) == 1


def test_numpy_ops_of_fixed_shape_keep_a_loop_in_the_tape(b):
    stop = b.placeholder("stop", "int64")

    def body(i, x):
        check = b.op("Assert", i < 4, i, name="check")
        q, r = b.ops("qr", x + b.op("random_normal", [2, 2], targs=[0, 1]), names=2)
        return i + 1, b.op("identity", r @ q, after=[check])

    b.while_loop(lambda i, x: i < stop, body, [0, np.eye(2, dtype="f4")], ["i", "x"])
    compiled, reference = (executor_of(b, backend=backend) for backend in ("jit", "reference"))
    for seed in (1, 2):
        actual, expected = (e.run({"stop": 4}, seed=seed)["x"] for e in (compiled, reference))
        assert_close(actual, expected, scale=10)
    with pytest.raises(flatgraph.InvalidArgumentError, match=r'"check".*failed: "4"'):
        compiled.run({"stop": 5})
    assert [stage.following for stage in stages(compiled)] == [None]


def test_a_branch_that_only_asserts_is_not_pruned(b, backend):
    x = b.placeholder("x")
    guard = b.cond(x > 0, lambda: x, lambda: b.op("identity", x, after=[b.op("Assert", x >= 0)]))
    executor = executor_of(b, [b.op("neg", x, name="y", after=guard)], backend)
    assert [executor.run({"x": value})["y"] for value in (1, 0)] == [-1, 0]
    with pytest.raises(flatgraph.InvalidArgumentError, match="assertion failed"):
        executor.run({"x": -1})


def test_a_weight_inside_a_loop_can_be_replaced(b, backend):
    w = b.variable("w", np.float32([[2]]))
    b.while_loop(
        lambda i, x: i < 3, lambda i, x: (i + 1, x @ w), [0, np.float32([[1]])], ["i", "x"]
    )
    executor = executor_of(b, backend=backend)
    assert [executor.run(fed)["x"].item() for fed in ({}, {"w": [[3]]}, {})] == [8, 27, 8]


@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize("body", [lambda x: x + 1, lambda x: x], ids=["working", "empty"])
def test_a_timeout_stops_an_endless_loop(b, backend, size, body):
    b.while_loop(lambda x: True, body, [np.zeros(size)])
    with pytest.raises(flatgraph.DeadlineExceededError):
        executor_of(b, backend=backend).run(timeout=0.3)


def counting_scopes(b, body_of_third):
    """The program of libnd4j's three-variable scope test, in GraphState's manner."""
    zeros = np.zeros((2, 2), np.float32)
    alpha, phi, omega = state = b.loop_variables(zeros, zeros, zeros)
    condition, body, spare = b.scope("condition"), b.scope("body"), b.scope("spare")
    with body:
        larger = alpha + 25
    with condition:
        condition.returns(b.op("lt_scalar", b.op("reduce_sum", alpha), np.float32(400)))
    with spare:
        b.while_loop(
            lambda x: x < 1, lambda x: x + 1, [b.op("tanh", b.constant("c", 0.0), name="gone")]
        )
    b.forget_scope(spare)
    with body:
        body.returns(larger, phi + 7, body_of_third(omega))
    b.while_loop(condition, body, state)
    return [alpha + 10, phi + 5, omega]


def test_scope_while_three_vars(b, backend):
    executor = executor_of(b, counting_scopes(b, lambda omega: omega), backend)
    assert [x.tolist() for x in executor.run().values()] == [[[n] * 2] * 2 for n in (110, 33, 0)]
    assert "tanh" not in executor.graph.ops


def test_scope_while_nested(b, backend):
    def inner(omega):
        return b.while_loop(lambda x: b.op("reduce_sum", x) < 100, lambda x: x + 10, [omega])[0]

    result = executor_of(b, counting_scopes(b, inner), backend).run()
    assert [x.tolist() for x in result.values()] == [[[n] * 2] * 2 for n in (110, 33, 30)]


def test_scope_while_tensor_array(b, backend):
    matrix = b.constant("matrix", np.arange(1, 11).reshape(5, 2), "float32")
    rows = b.op("strided_slice", b.op("shape_of", matrix), iargs=[0, 0, 0, 0, 1, 0, 1, 1])
    handle, flow = b.ops("create_list", rows, names=2)

    def body(i, flow):
        begin, end = b.op("stack", i), b.op("stack", i + 1)
        row = b.op("strided_slice", b.op("expose", matrix), begin, end, [1], iargs=[0, 0, 0, 0, 1])
        return i + 1, b.op("write_list", b.op("expose", handle), i, row * 3, flow)

    _, flow = b.while_loop(lambda i, _: b.op("lt_scalar", i, rows), body, [0, flow])
    everything = b.op("range", np.int32(0), b.op("size_list", handle, flow), np.int32(1))
    executor = executor_of(b, [b.op("gather_list", handle, everything, flow), flow], backend)
    for _ in range(2):  # a list belongs to one run, and is no output
        (stacked,) = executor.run().values()
        assert stacked.tolist() == [[3, 6], [9, 12], [15, 18], [21, 24], [27, 30]]


def test_the_other_list_ops(b, backend):
    x = np.arange(6.0).reshape(3, 2)
    columns = b.op("unstack_list", x, iargs=[1])
    shorter = b.op("delete_list", b.op("clone_list", columns), 0)
    outputs = [
        b.op("pick_list", columns, iargs=[1, 0], after=[shorter]),
        b.op("stack_list", shorter),
    ]
    unwritten = b.op("read_list", shorter, 1)
    executor = executor_of(b, outputs, backend)
    assert [y.tolist() for y in executor.run().values()] == [[[1, 3, 5], [0, 2, 4]], [1, 3, 5]]
    with pytest.raises(flatgraph.InvalidArgumentError, match="element 1 of a list of 1"):
        executor.run({}, unwritten.name)


def test_an_assertion_runs_before_what_waits_for_it(b, backend):
    x = b.placeholder("x")
    check = b.op("Assert", x > 0, ["x must be positive:"], x, name="check")
    executor = executor_of(b, [b.op("sqrt", x, name="root", after=[check]), check], backend)
    assert dict(executor.run({"x": 4})) == {"root": 2}
    with pytest.raises(flatgraph.InvalidArgumentError, match=r'"check".*must be positive: -1'):
        executor.run({"x": -1}, "root")


def random_values(b, rng, values, depth):
    """Adds a few values of one shape to those in reach."""
    values = list(values)

    def pick(among):
        return among[-1 - int(rng.integers(min(len(among), 4)))]

    def block(*own, count=2):
        made = random_values(b, rng, [*values, *own], depth + 1)
        return [pick(made) for _ in range(count)]

    for _ in range(rng.integers(1, 5)):
        x, y, kind = pick(values), pick(values), rng.integers(7 if depth < 3 else 4)
        if kind < 2:
            values.append(x - y if kind else x * 0.5)
        elif kind == 2:
            values.append(b.op("tanh", x * y + 0.5))
        elif kind == 3:
            values.append(b.op("softmax", x) + y)
        elif kind < 6:
            values += b.cond(b.op("reduce_sum", x - y) > 0.01, block, block)
        else:
            iterations = int(rng.integers(4))
            values += b.while_loop(
                lambda i, *_, iterations=iterations: i < iterations,
                lambda i, *own: (i + 1, *block(*own)),
                [0, x, y],
            )[1:]
    return values


@settings(max_examples=50)
@given(st.integers(0, 2**32), st.sampled_from([1, 1, 3, 20]))
def test_random_control_flow_compiles_to_what_the_reference_gives(seed, size):
    b, rng = flatgraph.GraphBuilder(), np.random.default_rng(seed)
    placeholders = [b.placeholder(name, "float64", [size]) for name in "xy"]
    outputs = random_values(b, rng, random_values(b, rng, placeholders, 0), 0)[-3:]
    compiled, reference = (executor_of(b, outputs, backend) for backend in ("jit", "reference"))
    for _ in range(3):
        inputs = {name: rng.standard_normal(size) for name in "xy"}
        result = run_guarded(compiled, inputs)
        for name, expected in reference.run(inputs).items():
            assert_close(result[name], expected, scale=1e3)
    assert is_all_native(compiled)
