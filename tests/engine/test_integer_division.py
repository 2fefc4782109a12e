"""An integer divisor of 0 is an error that names the dividing node, wherever that node ends up."""

import operator

import numpy as np
import pytest

import flatgraph
from flatgraph import InvalidArgumentError
from flatgraph.compose import arithmetic, reductions
from flatgraph.kernels.scalar_loop import ScalarLoopKernel
from tests.support.batches import check_batch
from tests.support.onnx_models import check_model
from tests.support.onnx_texts import parsed
from tests.support.plans import plans_of
from tests.support.tracing import compiled, graph_of

ROW = np.arange(1, 20)


def onnx_graph(nodes, inputs="int64[N] x, int64[N] d"):
    constants = "<int64 zero = {0}, int64 one = {1}, int64 ten = {10}, bool yes = {1}>"
    return flatgraph.load(parsed(f"g ({inputs}) => (y) {constants} {{ {nodes} }}"))


def blames(name):
    return pytest.raises(InvalidArgumentError, match=f'^node "{name}" .*: integer division by zero')


def run(graph, backend, **inputs):
    return flatgraph.Executor(graph, 2, backend).run(inputs)["y"].tolist()


def kernels_of(graph, **inputs):
    (plan,) = plans_of(graph, inputs)
    return [type(call.kernel) for step in plan.schedule.work() for call in step.calls]


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8"])
def test_a_zero_is_found_in_any_lane_and_any_task(dtype, backend):
    executor = flatgraph.Executor(graph_of(operator.truediv, 2), 2, backend)
    for size, places in [(1, [0]), (19, range(19)), (100_003, [0, 50_000, 100_002])]:
        x = np.full(size, 7, dtype)
        assert (executor.run({"x0": x, "x1": x})["y0"] == 1).all()
        for place in places:
            with blames("node"):
                executor.run({"x0": x, "x1": x * (np.arange(size) != place)})


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_each_sign_and_the_lowest_integer_over_minus_one(dtype):
    def results(x, y):
        floored = arithmetic.floored_quotient(x, y), arithmetic.floored_mod(x, y)
        return [x / y, arithmetic.truncated_mod(x, y), *floored]

    lowest = np.iinfo(dtype).min
    x, y = np.array([7, -7, 7, -7, lowest], dtype), np.array([2, 2, -2, -2, -1], dtype)
    assert [each.tolist() for each in compiled(results, x, y, outputs=4)] == [
        [3, -3, -3, 3, lowest],
        [1, -1, 1, -1, 0],
        [3, -4, -4, 3, lowest],
        [1, 1, -1, -1, 0],
    ]


@pytest.mark.parametrize(
    "nodes",
    [
        "q = Div(x, d) y = Identity(q)",
        "q = Mod(x, d) y = Identity(q)",
        "q = Mod<fmod = 1>(x, d) y = Identity(q)",
        "a = Add(x, one) b = Abs(d) q = Div(a, b) r = Mod(q, a) y = Neg(r)",
        "a = Div(ten, x) q = Mod(a, d) y = Mul(q, zero)",
        "q = Div(x, d) c = Equal(d, zero) y = Where(c, x, q)",
        "q = Div(x, zero) y = Identity(q)",
        "q = Mod(ten, zero) y = Add(x, q)",
        "m = Neg(x) q = Pow(d, m) y = Identity(q)",
    ],
)
def test_onnx(nodes, backend):
    with blames("q"):
        run(onnx_graph(nodes), backend, x=ROW, d=ROW - 19)


def test_after_a_product(backend):
    model = parsed("""g (uint8[1, 4] x, int32[1, 2] d) => (int32[1, 2] y)
        <int8[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> { p = MatMulInteger(x, w) y = Div(p, d) }""")
    x = np.ones((1, 4), "u1")
    check_model(model, {"x": x, "d": np.int32([[3, -7]])})
    with blames("y"):
        run(flatgraph.load(model), backend, x=x, d=np.int32([[3, 0]]))


@pytest.mark.parametrize("operands", ["x, d", "x, zero", "ten, zero"])
def test_only_a_branch_that_is_taken_fails(operands, backend):
    graph = onnx_graph(
        f"""y = If(c) <then_branch = a () => (int64 q) {{ q = Div({operands}) }},
            else_branch = b () => (int64 r) {{ r = Neg(x) }}>""",
        "int64 x, int64 d, bool c",
    )
    assert run(graph, backend, x=5, d=0, c=False) == -5
    with blames("q"):
        run(graph, backend, x=5, d=0, c=True)


def test_a_loop_over_single_numbers_stays_one_kernel(backend):
    graph = onnx_graph(
        """y = Loop(n, yes, zero) <body = b (int64 i, bool go, int64 s) => (bool on, int64 t) {
            on = Identity(go) u = Sub(a, i) v = Sub(b, i)
            q = Div(ten, u) r = Mod(ten, v) both = Add(q, r) t = Add(s, both) }>""",
        "int64 n, int64 a, int64 b",
    )
    assert ScalarLoopKernel in kernels_of(graph, n=3, a=3, b=4)
    assert run(graph, backend, n=3, a=3, b=4) == (3 + 5 + 10) + (2 + 1 + 0)
    assert run(graph, backend, n=0, a=0, b=0) == 0
    for name, a, b in [("q", 3, 4), ("r", 4, 3)]:
        with blames(name):
            run(graph, backend, n=9, a=a, b=b)


def test_a_constant_divisor_costs_no_step():
    graph = onnx_graph("a = Add(x, d) q = Div(a, ten) y = Mod(q, ten)")
    assert len(kernels_of(graph, x=ROW, d=ROW)) == 1


def test_nothing_is_divided_where_there_are_no_numbers(backend):
    assert run(onnx_graph("y = Div(x, zero)", "int64[N] x"), backend, x=ROW[:0]) == []
    assert compiled(lambda x: reductions.mean(x, None, False), ROW[:0]) == 0


@pytest.mark.parametrize("nodes", ["y = Div(x, d)", "q = Div(x, d) n = NonZero(q) y = Neg(n)"])
def test_a_warm_up_on_zeros_leaves_nothing_to_plan(nodes):
    executor = flatgraph.Executor(onnx_graph(nodes), 2)
    executor.warm_up({"x": 0 * ROW, "d": 0 * ROW})
    assert executor.run({"x": ROW, "d": ROW}).planning_seconds == 0


def test_rows_that_divide_are_batched():
    executor = flatgraph.Executor(onnx_graph("y = Mod(x, d)"), 2)
    check_batch(executor, [{"x": 9 + ROW[:size], "d": ROW[:size]} for size in (1, 3, 5)])


def tensorflow_graph(op):
    text = "".join(
        f'node {{ name: "{name}" op: "Placeholder" '
        'attr { key: "dtype" value { type: DT_INT64 } } }'
        for name in "xd"
    )
    return flatgraph.load(f'{text} node {{ name: "y" op: "{op}" input: "x" input: "d" }}'.encode())


@pytest.mark.parametrize("op", "Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod".split())
def test_tensorflow(op, backend):
    with blames("y"):
        run(tensorflow_graph(op), backend, x=ROW, d=ROW - 19)


def samediff_graph(op, names, **arguments):
    builder = flatgraph.GraphBuilder()
    builder.op(op, *(builder.placeholder(name, "int64") for name in names), name="y", **arguments)
    return builder.build()


@pytest.mark.parametrize(
    "op",
    (
        "divide realdiv reversedivide floordiv truncatediv mod reversemod floormod fmod remainder "
        "div_pairwise rdiv_pairwise truncatemod_pairwise"
    ).split(),
)
def test_samediff(op, backend):
    with blames("y"):
        run(samediff_graph(op, "xd"), backend, x=ROW - 1, d=ROW - 19)


@pytest.mark.parametrize("op", "div rdiv floordiv truncatediv mod floormod fmod".split())
def test_samediff_with_a_scalar(op, backend):
    with blames("y"):
        run(samediff_graph(f"{op}_scalar", "xd"), backend, x=ROW - 1, d=0)


def test_samediff_reciprocal_and_scatter(backend):
    with blames("y"):
        run(samediff_graph("Reciprocal", "x"), backend, x=ROW - 1)
    with blames("y"):
        run(samediff_graph("scatter_div", "xid"), backend, x=ROW, i=[2, 3], d=[1, 0])


def test_ops_that_define_a_zero_divisor_give_zero(backend):
    for graph in (tensorflow_graph("DivNoNan"), samediff_graph("divide_no_nan", "xd")):
        assert run(graph, backend, x=[7, -7], d=[0, 2]) == [0, -3]
