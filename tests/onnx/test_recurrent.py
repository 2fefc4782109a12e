import numpy as np
import pytest
from onnx import helper

import flatgraph
from tests.support.onnx_models import check_op, model_of

STEPS, BATCH, FEATURES, UNITS = 4, 3, 2, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def operands(op, ways, lengths=None):
    rng, width = np.random.default_rng(0), GATES[op] * UNITS
    state = (ways, BATCH, UNITS)
    shapes = [(STEPS, BATCH, FEATURES), (ways, width, FEATURES), (ways, width, UNITS)]
    shapes += [(ways, 2 * width), state, *([state, (ways, 3 * UNITS)] if op == "LSTM" else [])]
    arrays = [rng.uniform(-1, 1, shape).astype("f4") for shape in shapes]
    arrays.insert(4, None if lengths is None else np.array(lengths, "i4"))
    return arrays


def check(op, arrays, fed, **attributes):
    outputs = 3 if op == "LSTM" else 2
    check_op(op, arrays[:fed], arrays[fed:], outputs, atol=1e-5, hidden_size=UNITS, **attributes)


def run(op, arrays, **attributes):
    names = ["" if x is None else f"in{index}" for index, x in enumerate(arrays)]
    inputs = {name: x for name, x in zip(names, arrays, strict=True) if name}
    node = helper.make_node(op, names, ["y", "h"], **attributes)
    graph = flatgraph.load(model_of([node], inputs, ["y", "h"]))
    return flatgraph.Executor(graph, 2).run(inputs)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("lengths", "fed"), [([4, 4, 4], 1), ([2, 4, 1], 1), ([3, 0, 4], 5)])
def test_directions_and_lengths(op, direction, lengths, fed):
    ways = 2 if direction == "bidirectional" else 1
    check(op, operands(op, ways, lengths), fed, direction=direction)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"clip": 0.4}),
        ("RNN", {"activations": ["Relu", "Softsign"]}),
        ("GRU", {"clip": 0.4}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        (
            "GRU",
            {
                "activations": ["HardSigmoid", "Elu", "Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.3, 0.7, 1.2],
                "activation_beta": [0.4, 0.6],
            },
        ),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "Affine", "Sigmoid", "Softplus", "Tanh"],
                "activation_alpha": [0.1, 0.5],
                "activation_beta": [0.2],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    check(op, operands(op, 2), 1, direction="bidirectional", **attributes)


def test_the_batch_may_come_first():
    """ONNX Runtime does not run this layout."""
    arrays = operands("LSTM", 2, [2, 4, 1])
    usual = run("LSTM", arrays, direction="bidirectional")
    swapped = [x.swapaxes(0, 1) if index in (0, 5, 6) else x for index, x in enumerate(arrays)]
    result = run("LSTM", swapped, direction="bidirectional", layout=1)
    np.testing.assert_allclose(result["y"], usual["y"].transpose(2, 0, 1, 3), atol=1e-6)
    np.testing.assert_allclose(result["h"], usual["h"].swapaxes(0, 1), atol=1e-6)


@pytest.mark.parametrize("length", [-1, STEPS + 1])
def test_an_impossible_length_is_refused(length):
    with pytest.raises(flatgraph.InvalidArgumentError, match="outside"):
        run("GRU", operands("GRU", 1, [1, length, 1]))


def test_an_unknown_activation_is_named():
    with pytest.raises(flatgraph.UnsupportedError, match="Swish"):
        run("RNN", operands("RNN", 1), activations=["Swish"])
