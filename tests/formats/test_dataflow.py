"""Switch, Merge and frames, wired by hand."""

import random

import numpy as np
import pytest

import flatgraph
from flatgraph.flat_requests import run_request
from flatgraph.formats.samediff.messages import read_request
from tests.formats.test_damage import edits, outcomes
from tests.support import stock
from tests.support.recordings import recordings

LOGIC = {"switch": 30, "merge": 60, "next_iteration": 80, "exit": 90, "enter": 100}
X = stock.variable(1, "x", kind=stock.PLACEHOLDER)
P, Q = (stock.variable(i, n, kind=stock.PLACEHOLDER, code=1) for i, n in ((2, "p"), (3, "q")))


def node(id, name, op, *inputs):
    if op in LOGIC:
        return stock.node(id, name, op, inputs, 119, LOGIC[op], iargs=[1])
    return stock.node(id, name, op, inputs)


def load(*nodes, variables=(X, P, Q)):
    return flatgraph.load(stock.encode(stock.graph(list(variables), list(nodes))))


BRANCHES = (
    node(4, "switch", "switch", 1, 2),
    node(5, "double", "add", (4, 1), (4, 1)),
    node(6, "triple", "add", 5, (4, 1)),
    node(7, "square", "multiply", (4, 0), (4, 0)),
    node(8, "merged", "merge", 7, 6),
)


def test_dead_values_are_left_out(backend):
    graph = load(*BRANCHES)
    assert graph.outputs == ("merged",)
    executor = flatgraph.Executor(graph, backend=backend)
    for p, expected in (
        (True, {"switch:1": 5, "double": 10, "triple": 15, "merged": 15}),
        (False, {"switch": 5, "square": 25, "merged": 25}),
    ):
        request = read_request(stock.request(0, {"x": np.float32(5), "p": np.bool_(p)}))
        assert dict(run_request(executor, request)) == expected


def test_a_value_inside_a_branch_can_be_replaced(backend):
    result = flatgraph.Executor(load(*BRANCHES), backend=backend).run(
        {"x": 5, "p": True, "double": 100}
    )
    assert result["merged"] == 105
    assert "double" not in {timing.name for timing in result.timings}


def test_a_merge_falls_back_on_its_later_input_when_the_earlier_is_dead(backend):
    later = [node(5, "twice", "add", 1, 1), node(6, "thrice", "add", 5, 1)]
    graph = load(node(4, "switch", "switch", 1, 2), *later, node(7, "m", "merge", (4, 1), 6))
    executor = flatgraph.Executor(graph, backend=backend)
    assert [executor.run({"x": 3, "p": p})["m"] for p in (True, False)] == [3, 9]


def test_a_node_that_needs_two_branches_is_live_only_in_both(backend):
    graph = load(
        node(4, "on p", "switch", 1, 2),
        node(5, "on q", "switch", 1, 3),
        node(6, "both", "add", (4, 1), (5, 0)),
        node(7, "never", "add", (4, 0), (4, 1)),
    )
    executor = flatgraph.Executor(graph, backend=backend)
    for p, q in np.ndindex(2, 2):
        assert dict(executor.run({"x": 3, "p": p, "q": q})) == ({"both": 6} if p and not q else {})


def test_a_merge_of_unrelated_branches_is_refused():
    graph = load(
        node(4, "a", "switch", 1, 2), node(5, "b", "switch", 1, 3), node(6, "m", "merge", 4, 5)
    )
    with pytest.raises(flatgraph.UnsupportedError, match=r'Merge.*"m"'):
        flatgraph.Executor(graph).run({"x": 1, "p": True, "q": True})


def test_a_value_cannot_leave_a_loop_except_by_an_exit():
    loop = [
        node(4, "enter", "enter", 1),
        node(5, "merge", "merge", 4, 8),
        node(6, "switch", "switch", 5, 2),
        node(7, "inside", "add", (6, 1), (6, 1)),
        node(8, "next", "next_iteration", 7),
        node(9, "exit", "exit", 6),
    ]
    executor = flatgraph.Executor(load(*loop))
    assert executor.run({"x": 2, "p": False})["exit"] == 2
    with pytest.raises(flatgraph.InvalidArgumentError, match='no variable "inside"'):
        executor.run({"x": 2, "p": False}, "inside")


def test_nesting_has_a_limit():
    predicates = [stock.variable(100 + n, f"p{n}", kind=stock.PLACEHOLDER) for n in range(40)]
    switches = [node(2 + n, f"s{n}", "switch", 1 + n, 100 + n) for n in range(40)]
    with pytest.raises(flatgraph.LimitExceededError, match="nested"):
        load(*switches, variables=[X, *predicates])


def run_briefly(inputs):
    def attempt(data):
        graph = flatgraph.load(data)
        fed = {name: x for name, x in inputs.items() if name in graph.variables}
        outputs = graph.choose_outputs(fed, graph.output_mode)
        flatgraph.Executor(graph, memory_limit=2**22).run(fed, outputs, timeout=0.05)

    return attempt


def test_any_wiring_gives_a_result_or_a_typed_error():
    choose = random.Random(0)

    def wiring():
        count = choose.randint(2, 9)
        nodes = []
        for id in range(4, 4 + count):
            op = choose.choice([*LOGIC, "switch", "merge", "add", "less"])
            last = 3 + count if op == "merge" else id - 1
            inputs = [(n := choose.randint(1, last), choose.randint(0, n > 3)) for _ in range(2)]
            nodes.append(node(id, f"n{id}", op, *inputs[: 1 if LOGIC.get(op, 0) > 70 else 2]))
        return stock.encode(stock.graph([X, P, Q], nodes))

    counts = outcomes(run_briefly({"x": 1, "p": True, "q": False}), (wiring() for _ in range(1500)))
    assert counts["result"] > 20


@pytest.mark.parametrize("name", ["if in a loop 5", "loop in an if 5", "list gather"])
def test_damaged_control_flow(name):
    (recording,) = (r for r in recordings() if r.name == f"ControlFlow/{name}")
    assert outcomes(run_briefly(recording.inputs), edits(recording.graph, 500))["result"] > 50


def test_a_copy_of_a_predicate_is_not_replaced_in_silence():
    graph = load(node(9, "copy", "identity", 2), node(4, "switch", "switch", 1, 9), *BRANCHES[1:])
    with pytest.raises(flatgraph.InvalidArgumentError, match=r'"copy" is a copy.*replace "p"'):
        flatgraph.Executor(graph).run({"x": 1, "p": True, "copy": False})


def test_a_label_in_a_branch_does_not_hide_the_prediction_beside_it():
    label, one = (
        stock.variable(3, "label", kind=stock.PLACEHOLDER),
        stock.variable(20, "one", np.float32(1)),
    )
    smoothing = [
        node(9, "s", "switch", 3, 2),
        node(10, "n", "add", 9, 9),
        node(11, "m", "merge", 10, (9, 1)),
    ]
    loss = stock.node(12, "loss", "mean_sqerr_loss", [8, 20, 11], iargs=[1])
    graph = load(*BRANCHES, *smoothing, loss, variables=(X, P, label, one))
    assert graph.labels == ("label",)
    assert dict(flatgraph.Executor(graph).run({"x": 5, "p": True})) == {"merged": 15}
