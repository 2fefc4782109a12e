"""The architectures that the onnx package ships without weights, given random ones."""

import os

import pytest

import flatgraph
from tests.support.onnx_models import assert_matches, peer_answers
from tests.support.real_models import LIGHT, with_random_weights
from tests.support.tracing import is_all_native

SMALL = "squeezenet", "shufflenet"


@pytest.mark.parametrize(
    "name", sorted(p.stem.removeprefix("light_") for p in LIGHT.glob("*.onnx"))
)
def test_it_agrees_with_onnx_runtime(rng, name):
    if name not in SMALL and "EXPORTED_MODELS" not in os.environ:
        pytest.skip("see make test-models")
    model = with_random_weights(name, rng)
    graph = flatgraph.load(model)
    executor, (image,) = flatgraph.Executor(graph), graph.inputs
    inputs = {image: rng.standard_normal(graph.variable(image).shape, "f4")}
    result = executor.run(inputs)
    for output, expected in peer_answers(model, inputs).items():
        assert expected.std() > 1e-6 * abs(expected).max(), "the weights hide the input"
        assert_matches(result[output], expected, 0, 1e-4 * abs(expected).max(), output)
    assert is_all_native(executor)
