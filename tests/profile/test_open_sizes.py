"""What `inspect` and a profile say of plans whose sizes are open, pinned or exact."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from onnx import helper

import flatgraph
from flatgraph.profiling.profile import PinnedAxis
from flatgraph.runtime import planning
from flatgraph.sizes import Size
from flatserve.cli import main
from tests.support.onnx_models import model_of
from tests.support.onnx_texts import parsed
from tests.support.profiles import ODD_NAMES, before_softmax, oddly_named

SCORES = parsed("""
g (float[N, 3] x) => (float[N, 3] y) { e = Exp(x) s = Softmax(e) y = Neg(s) }""")
GROWING = parsed("""
g (float[1, 3] x, int64 n) => (float[?, 3] y) {
    y = Loop(n, "", x) <body = step (int64 i, bool c, float[?, 3] a) => (bool d, float[?, 3] b) {
        d = Identity(c)
        s = Softmax(a)
        b = Concat <axis = 0> (s, x)
    }>
}""")
X = np.ones((5, 3), np.float32)


def profiled(model, inputs):
    profile = flatgraph.Executor(flatgraph.load(model), 1).profile(inputs, runs=1, warm_ups=0)
    return profile, {node.name: node for node in profile.nodes}


def refuse_open(size):
    if isinstance(size, Size):
        raise TypeError


@pytest.fixture
def run(tmp_path):
    def invoke(command, model, *options):
        (path := tmp_path / "model").write_bytes(model)
        result = CliRunner().invoke(main, [command, str(path), *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return invoke


def test_nothing_is_pinned_and_inspect_compiles_nothing(run, monkeypatch):
    assert profiled(SCORES, {"x": X})[0].pins == ()
    monkeypatch.delattr(planning, "Program")
    assert "No node pins an axis" in run("inspect", SCORES)
    facts = json.loads(run("inspect", SCORES, "--json"))
    assert (facts["pins"], facts["pins_not_checked"]) == ([], None)


@pytest.mark.parametrize(
    ("look", "name", "op", "cause"),
    [
        (int, "s", "Softmax", 'node "s" (Softmax) pins it'),
        (refuse_open, "", "", "no single node is the cause"),
    ],
)
def test_a_pin_is_named_everywhere(run, client, monkeypatch, tmp_path, look, name, op, cause):
    before_softmax(monkeypatch, look)
    profile, nodes = profiled(SCORES, {"x": X})
    pin = PinnedAxis(nodes[name].id if name else None, name, op, "x", 0)
    assert profile.pins == (pin,)
    assert (nodes["s"].flops, nodes["s"].output_types) == (75, ("float32[5, 3]",))
    client.register(SCORES, "m")
    assert client.profile("m", {"x": X}, runs=1).pins == (pin,)
    np.save(tmp_path / "x.npy", X)
    for command, *options in ["inspect"], ["profile", f"x={tmp_path / 'x.npy'}", "--runs", "1"]:
        sentence = f'Each new size of axis 0 of "x" needs a new plan: {cause}.'
        assert sentence in run(command, SCORES, *options)
        assert json.loads(run(command, SCORES, *options, "--json"))["pins"] == [vars(pin)]


def test_a_pin_s_names_stay_text(run, monkeypatch):
    before_softmax(monkeypatch, int)
    (line,) = (x for x in run("inspect", oddly_named()).splitlines() if "pins it" in x)
    assert line.isprintable()
    assert ODD_NAMES[0] in line


def test_inspect_says_what_it_could_not_check(run):
    later = parsed("g (float[N] x) => (int64[1, ?] y) { places = NonZero(x) y = Neg(places) }")
    assert "Not fully checked for nodes that pin an axis: some of its" in run("inspect", later)
    wrong = parsed("g (float[N, 3] x, float[N, 4] z) => (y) { y = Add(x, z) }")
    assert "made-up sizes" in json.loads(run("inspect", wrong, "--json"))["pins_not_checked"]


def test_a_fallback_leaves_nothing_of_the_first_attempt(monkeypatch):
    def facts():
        profile, nodes = profiled(SCORES, {"x": X})
        found = [(n.status, n.flops, n.repeats, n.output_types) for n in nodes.values()]
        return found, profile.stages, profile.order

    def exact_only(plan, *arguments):
        refuse_open(plan.inputs[0].shape[0])
        return program(plan, *arguments)

    expected, program = facts(), planning.Program
    monkeypatch.setattr(planning, "Program", exact_only)
    assert facts() == expected


@pytest.mark.parametrize("is_pinned", [False, True])
def test_each_iteration_of_a_growing_loop_counts_with_its_own_shape(monkeypatch, is_pinned):
    if is_pinned:  # its later iterations then run in NumPy
        before_softmax(monkeypatch, int)
    profile, nodes = profiled(GROWING, {"x": X[:1], "n": np.array(9)})
    softmax = nodes["s"]
    assert (softmax.repeats, softmax.flops) == (9, 5 * 3 * sum(range(1, 10)))
    assert softmax.status == ("numpy" if is_pinned else "compiled")
    assert (softmax.input_types, nodes["b"].output_types) == (
        ("float32[9, 3]",),
        ("float32[10, 3]",),
    )
    assert [pin.name for pin in profile.pins] == ["s"] * is_pinned


@pytest.mark.parametrize("steps", [2, 11])
def test_a_recurrent_op_counts_every_step(steps):
    inputs = {"x": np.ones((steps, 2, 3), np.float32)}
    weights = {"w": np.ones((1, 4, 3), np.float32), "r": np.ones((1, 4, 4), np.float32)}
    weights["b"] = np.ones((1, 8), np.float32)
    node = helper.make_node("RNN", ["x", *weights], ["y"], hidden_size=4)
    (only,) = profiled(model_of([node], inputs, ["y"], weights), inputs)[0].nodes
    assert (only.repeats, only.output_types[0]) == (steps, f"float32[{steps}, 1, 2, 4]")
    assert only.flops == steps * 2 * 4 * (2 * 3 + 2 * 4 + 3)  # two products, two sums and a tanh
