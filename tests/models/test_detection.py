"""Detectors and a segmenter: ONNX Runtime's answers, from a few plans and no NumPy."""

import os

import numpy as np
import onnxruntime
import pytest

import flatgraph
from tests.support.decoding import Model
from tests.support.detection import in_order_of, picture
from tests.support.real_models import exported
from tests.support.tracing import runs_no_numpy, stages

pytestmark = pytest.mark.skipif("EXPORTED_MODELS" not in os.environ, reason="see make test-models")


def engines(name):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    peer = Model.of_session(onnxruntime.InferenceSession(exported(name), options))
    return flatgraph.Executor(flatgraph.load(exported(name)), 2), peer


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, 0, 1e-3 * np.abs(expected).max(), strict=True)


def assert_native(executor):
    assert runs_no_numpy(executor)
    assert not any(stage.pins for stage in stages(executor))


@pytest.mark.parametrize(("name", "most_plans"), [("ssdlite", 3), ("fasterrcnn", 8)])
def test_a_detector(rng, name, most_plans):
    executor, peer = engines(name)
    for _ in range(12):
        image = picture(rng, *rng.integers(240, 641, 2))
        expected, found = peer(image=image), executor.run({"image": image})
        assert len(expected["labels"]) > 1
        assert_near(found["scores"], expected["scores"])
        for output, array in in_order_of(found, expected).items():
            assert_near(array, expected[output])
    assert_native(executor)
    assert len(stages(executor)) <= most_plans


def test_a_segmenter(rng):
    """Its widest windows reach past the smaller images, and not past the largest."""
    executor, peer = engines("deeplabv3")
    for sides in ((224, 224), (130, 420), (600, 200), (333, 590)):
        image = picture(rng, *sides)[None]
        assert_near(executor.run({"image": image})["out"], peer(image=image)["out"])
    assert_native(executor)
    assert len(stages(executor)) == 1
