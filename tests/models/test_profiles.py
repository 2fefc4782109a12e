"""The work that a profile counts in real models. `make test-models` runs this."""

import json
import math
import os

import numpy as np
import pytest

import flatgraph
from tests.support.real_models import exported, minilm, tokens

pytestmark = pytest.mark.skipif("EXPORTED_MODELS" not in os.environ, reason="see make test-models")


def profiled(path, inputs):
    return flatgraph.Executor(flatgraph.load(path)).profile(inputs, runs=1, warm_ups=0).nodes


def test_resnet_50_has_the_multiply_adds_that_torchvision_gives():
    nodes = profiled(exported("resnet50"), {"pixel_values": np.zeros((1, 3, 224, 224), "f4")})
    flops = 0
    for node in (node for node in nodes if node.op in ("Conv", "Gemm")):
        cells = math.prod(json.loads(node.output_types[0].removeprefix("float32")))
        fused = sum(other.fused_into == node.id for other in nodes)
        flops += node.flops - cells * (1 + fused)  # less its bias, and any Add and Relu
    assert round(flops / 2e9, 3) == 4.089


def test_minilm_is_nearly_all_products(rng):
    length, width = 128, 384
    products = 6 * 2 * length * (12 * width * width + 2 * length * width)
    flops = sum(node.flops for node in profiled(minilm(), tokens(rng, 1, length)))
    assert products < flops < 1.01 * products
