"""If, Loop, Scan, sequences and optionals, against ONNX Runtime."""

import numpy as np
import pytest

import flatgraph
from flatgraph.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedError,
)
from flatgraph.kernels.scalar_loop import ScalarLoopKernel
from flatgraph.plan.steps import Jump, KernelStep, Label
from tests.support.onnx_models import check_model
from tests.support.onnx_texts import EXAMPLES, X, parsed, scalar_loop
from tests.support.plans import plans_of

on_both = pytest.mark.parametrize("backend", ["jit", "reference"])


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_agrees_with_onnx_runtime(name):
    check_model(*EXAMPLES[name])


@pytest.mark.parametrize("name", ["constant count", "nested loops", "scan", "scan across"])
def test_a_loop_of_fixed_length_is_all_kernels(name):
    model, inputs = EXAMPLES[name]
    (plan,) = plans_of(flatgraph.load(model), inputs)
    assert {type(step) for step in plan.schedule.steps} == {KernelStep, Label, Jump}


@pytest.mark.parametrize("name", ["bounded", "fed count"])
def test_a_loop_with_a_limit_is_compiled(name):
    model, inputs = EXAMPLES[name]
    plans = plans_of(flatgraph.load(model), inputs)
    assert any(isinstance(step, Jump) for plan in plans for step in plan.schedule.steps)


@pytest.mark.parametrize("count", ["n", "many"])
def test_a_scalar_loop_is_one_kernel(count):
    graph, inputs = flatgraph.load(scalar_loop(count)), {"x": np.float32(1), "n": 10_000}
    (plan,) = plans_of(graph, inputs)
    steps = plan.schedule.steps
    _, loop, *jumps = steps[[type(step) for step in steps].index(Label) :][:4]
    assert isinstance(loop.calls[0].kernel, ScalarLoopKernel)
    assert all(isinstance(step, Jump) for step in jumps)
    # y = y / 2 + i settles at 2 * i - 2.
    assert flatgraph.Executor(graph, 1).run(inputs)["y"] == 2 * 9999 - 2


@on_both
def test_an_endless_loop_meets_its_deadline(backend):
    executor = flatgraph.Executor(flatgraph.load(scalar_loop('""')), 1, backend)
    with pytest.raises(DeadlineExceededError):
        executor.run({"x": np.float32(1)}, timeout=0.2)


@on_both
@pytest.mark.parametrize(
    ("name", "changed", "message"),
    [
        ("fed count", {"n": 5}, r'"row" \(Gather\).*4'),
        ("scan", {"a": X[:3]}, r"\(Scan\): it cannot scan together float32\[3, 3\]"),
        ("batched scan", {"lengths": [5, 1]}, "no sequence of length 5"),
        ("sequences 1", {"i": 4}, r"\(SequenceAt\): a list of 4 has no element 4"),
        ("sequences 1", {"i": -5}, r"\(SequenceAt\): a list of 4 has no element -5"),
        ("growing", {"n": 0}, "the sequence is empty"),
    ],
)
def test_a_fault_names_its_node(name, changed, message, backend):
    model, inputs = EXAMPLES[name]
    with pytest.raises(InvalidArgumentError, match=message):
        flatgraph.Executor(flatgraph.load(model), 1, backend).run(inputs | changed)


def test_a_weight_that_a_body_reads_can_be_replaced():
    model, inputs = EXAMPLES["constant count"]
    result = flatgraph.Executor(flatgraph.load(model), 1).run(inputs | {"one": 10, "four": 2})
    assert result["iterations"].tolist() == [10, 11]


def nested_branches(depth):
    nodes = "r = Neg(x)"
    for _ in range(depth):
        nodes = f"""r = If(p) <then_branch = a () => (float r) {{ {nodes} }},
            else_branch = b () => (float r) {{ r = Identity(x) }}>"""
    return parsed(f"g (float x, bool p) => (float r) {{ {nodes} }}")


def test_nesting_is_limited():
    graph = flatgraph.load(nested_branches(5), nesting_limit=5)
    assert flatgraph.Executor(graph, 1).run({"x": 2, "p": True})["r"] == -2
    with pytest.raises(LimitExceededError, match="nested more than 5 deep"):
        flatgraph.load(nested_branches(6), nesting_limit=5)


BODY = "body = b (int64 i, bool c) => (bool d, float e) { d = Identity(c)\n e = Identity(%s) }"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = If(x)", 'attribute "then_branch" is missing'),
        ("y = Loop <body = 1> ()", 'attribute "body" has the wrong type'),
        (f'y = Loop("", "", x) <{BODY % "x"}>', "must have 3 inputs and 2 outputs, not 2 and 2"),
        (f'y = Loop("", "") <{BODY % "z"}>', 'it reads "z", which is not in the graph'),
        (f'y = Loop("", "") <{BODY % "y"}>', "cycle"),
        (f"y = Scan(x) <num_scan_inputs = 2, {BODY % 'x'}>", "cannot scan 2 of 1 inputs"),
    ],
)
def test_a_malformed_node_is_refused_at_load(nodes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        flatgraph.load(parsed(f"g (float x) => (float y) {{ {nodes} }}"))


def test_an_unknown_attribute_is_an_op_that_we_lack():
    model = parsed(f'g (float x) => (float y) {{ y = Loop("", "") <fast = 1, {BODY % "x"}> }}')
    assert flatgraph.load(model).missing_ops == ("Loop with attribute fast",)


def test_what_cannot_be_sent_blocks_only_what_needs_it():
    graph = flatgraph.load(
        parsed("""g (float[4, 3] x, seq(float[3]) s, float8e4m3fn[2] tiny)
        => (seq(float[?, 3]) rows, int64 count, int64 given, float[2] wide) {
            rows = SplitToSequence(x)
            count = SequenceLength(rows)
            given = SequenceLength(s)
            wide = Cast <to = 1> (tiny)
        }""")
    )
    executor = flatgraph.Executor(graph, 1)
    assert executor.run({"x": X}, ["count"])["count"] == 4
    for output, message in {
        "rows": r'an output that is a sequence" \(at "rows"\)',
        "given": r'an input that is a sequence" \(at "s"\)',
        "wide": r'an input that is of float8e4m3fn" \(at "tiny"\)',
    }.items():
        with pytest.raises(UnsupportedError, match=message):
            executor.run({"x": X}, [output])


@on_both
def test_an_optional_input_may_be_left_out(backend):
    model = parsed("""g (optional(float[3]) x) => (bool has, optional(float[3]) same) {
        has = OptionalHasElement(x)
        same = Identity(x)
    }""")
    executor = flatgraph.Executor(flatgraph.load(model), 1, backend)
    result = executor.run({"x": [1, 2, 3]})
    assert (result["has"], result["same"].dtype) == (True, np.float32)
    assert not executor.run({}, ["has"])["has"]
    with pytest.raises(InvalidArgumentError, match=r'"same".*empty optional'):
        executor.run({})
