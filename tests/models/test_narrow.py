"""MiniLM's half and 4-bit files, which export_narrow.py makes, against ONNX Runtime."""

import gc
import os

import numpy as np
import pytest

import flatgraph
from tests.support.batches import check_batch
from tests.support.onnx_models import peer_answers
from tests.support.real_models import exported, minilm, tokens
from tests.support.tracing import is_all_native

pytestmark = pytest.mark.skipif("EXPORTED_MODELS" not in os.environ, reason="see make test-models")

BATCHES_AND_LENGTHS = (1, 1), (1, 16), (3, 37), (2, 128)
# Against the largest output. ONNX Runtime rounds to float16 between some nodes, where we do not.
TOLERANCES = {"fp16": 2e-3, "q4": 1e-5, "q4f16": 2e-3, "bnb4": 1e-5, "qdq4": 1e-5}


def check_memory_and_batches(path, graph, executor, rng):
    gc.collect()
    assert is_all_native(executor)
    assert graph.memory_bytes + executor.cached_bytes < 1.3 * path.stat().st_size
    check_batch(executor, [tokens(rng, n, 16) for n in (1, 3)])


@pytest.mark.parametrize("variant", TOLERANCES)
def test_minilm(rng, variant):
    path = exported(f"minilm-{variant}")
    executor = flatgraph.Executor(graph := flatgraph.load(path))
    for inputs in (tokens(rng, *sizes) for sizes in BATCHES_AND_LENGTHS):
        result = executor.run(inputs)
        for name, expected in peer_answers(path, inputs).items():
            bound = TOLERANCES[variant] * np.abs(expected).max()
            np.testing.assert_allclose(result[name], expected, 0, bound, strict=True)
    check_memory_and_batches(path, graph, executor, rng)


def test_minilm_with_rounded_activations(rng):
    """A last bit can move a rounding by a step, so the measure is what quantising itself does."""
    path = exported("minilm-int4")
    executor = flatgraph.Executor(graph := flatgraph.load(path))
    for inputs in (tokens(rng, *sizes) for sizes in BATCHES_AND_LENGTHS):
        (ours,) = executor.run(inputs).values()
        (theirs,), (exact,) = (peer_answers(each, inputs).values() for each in (path, minilm()))
        assert np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(theirs - exact)
    check_memory_and_batches(path, graph, executor, rng)
