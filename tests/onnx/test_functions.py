"""A model's own functions, and ops that run by their ONNX definition."""

import numpy as np
import pytest

import flatgraph
from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.formats.onnx.definitions import defined_ops
from flatgraph.formats.onnx.rules import RULES
from tests.support.onnx_models import check_model
from tests.support.onnx_texts import CUBE, FUNCTIONS, X, function, parsed

CALL = "g (float[4, 3] x) => (float[4, 3] y) { y = local.F0(x) }"


def names(result):
    return {timing.name for timing in result.timings}


def test_inner_nodes_are_timed_under_their_callers():
    result = check_model(FUNCTIONS, {"x": X})
    assert names(result) >= {"first/leak/relu", "first/twice", "second/relu"}


def test_overloads_and_opsets_are_each_function_s_own():
    model = parsed(
        """g (float[2, 4, 3] x) => (float[2, 4, 3] old, float[2, 4, 3] new) {
            old = local.F:old(x)
            new = local.F:new(x)
        }"""
        + function("F (a) => (b)", "b = Softmax <axis = 1> (a)", 11, "old")
        + function("F (a) => (b)", "b = Softmax <axis = 1> (a)", 13, "new")
    )
    result = flatgraph.Executor(flatgraph.load(model), 1).run({"x": CUBE})
    powers = np.exp(CUBE)
    np.testing.assert_allclose(result["old"], powers / powers.sum((1, 2), keepdims=True), 1e-5)
    np.testing.assert_allclose(result["new"], powers / powers.sum(1, keepdims=True), 1e-5)


def test_inputs_outputs_and_attributes_may_be_left_out():
    nodes = """c = Clip(a, low, high)\n b = LeakyRelu <alpha: float = @slope> (c)\n d = Neg(a)"""
    model = parsed(
        'g (float[4, 3] x) => (float[4, 3] y) <float top = {0.5}> { y = local.F(x, "", top) }'
        + function("F <slope> (a, low, high) => (b, d)", nodes)
    )
    result = flatgraph.Executor(flatgraph.load(model), 1).run({"x": X})
    np.testing.assert_allclose(result["y"], np.where(X < 0, X / 100, X.clip(max=0.5)), 1e-6)


def chain(length, nodes):
    calls = (function(f"F{i} (a) => (b)", nodes.format(f"local.F{i + 1}")) for i in range(length))
    return parsed(CALL + "".join(calls) + function(f"F{length} (a) => (b)", "b = Neg(a)"))


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (chain(2, "b = local.F0(a)"), InvalidArgumentError, '"local.F0" calls itself'),
        (chain(30, "c = {0}(a)\n b = {0}(c)"), LimitExceededError, "node limit"),
        (chain(2000, "b = {0}(a)"), LimitExceededError, "nesting limit"),
        (chain(1, "b = {0}(a, a)"), InvalidArgumentError, "has 1 inputs, not 2"),
        (chain(1, "b = Neg(x)"), InvalidArgumentError, 'reads "x"'),
        (chain(1, "c = Neg(a)"), InvalidArgumentError, 'nothing gives its output "b"'),
    ],
    ids=range(6),
)
def test_a_bad_function_is_refused_at_load(model, error, message):
    with pytest.raises(error, match=message):
        flatgraph.load(model)


def test_an_attribute_that_a_function_does_not_declare_is_reported():
    missing = flatgraph.load(chain(1, "b = {0} <gain = 2> (a)")).missing_ops
    assert missing == ("local.F1 with attribute gain",)


@pytest.fixture
def without_rules(monkeypatch):
    def remove(*ops):
        for op in ops:
            monkeypatch.delitem(RULES.rules, op, raising=False)

    return remove


def one_node(node):
    return parsed(f"g (float[4, 3] x, float[?] w) => (float[4, 3] y) {{ [mine] y = {node} }}")


@pytest.mark.parametrize(
    "node", ["Selu(x)", "Selu <gamma = 2.0> (x)", "LayerNormalization <epsilon = 0.1> (x, w)"]
)
def test_a_defined_op_is_one_node(node, without_rules):
    without_rules("Selu", "LayerNormalization")
    assert {"Selu", "LayerNormalization"} <= set(defined_ops())
    assert names(check_model(one_node(node), {"x": X, "w": X[0]})) == {"mine"}


@pytest.mark.parametrize("backend", ["jit", "reference"])
def test_a_fault_in_a_definition_is_the_node_s(backend, without_rules):
    without_rules("LayerNormalization")
    graph = flatgraph.load(one_node("LayerNormalization(x, w)"))
    with pytest.raises(InvalidArgumentError, match=r'^node "mine" \(LayerNormalization\): shapes'):
        flatgraph.Executor(graph, 1, backend).run({"x": X, "w": X[0, :2]})


def test_what_a_defined_op_lacks_is_known_at_load(without_rules):
    without_rules("Elu", "Exp")
    assert flatgraph.load(one_node("Elu(x)")).missing_ops == ("Elu, whose definition needs Exp",)
    model = one_node("Elu <beta = 1.0> (x)")
    assert flatgraph.load(model).missing_ops == ("Elu with attribute beta",)
    with pytest.raises(InvalidArgumentError, match='"alpha" has the wrong type'):
        flatgraph.load(one_node('Elu <alpha = "a"> (x)'))
