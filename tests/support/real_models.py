"""Models that others made, for `make test-models` and the benchmarks."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support.models import ROOT

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def minilm(variant="model"):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx"))


def piper():
    from huggingface_hub import hf_hub_download

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", voice))


def phonemes(rng, length):
    """For piper, with its two sources of noise turned off, so that engines can be compared."""
    return {
        "input": rng.integers(3, 60, (1, length)),
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro():
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"))


def utterance(rng, length):
    """For Kokoro, with a made-up voice."""
    return {
        "input_ids": np.array([[0, *rng.integers(43, 150, length - 2), 0]]),
        "style": rng.standard_normal((1, 256), np.float32) / 10,
        "speed": np.ones(1, np.float32),
    }


def with_outputs(model, names):
    """The bytes of a model that gives these values too."""
    wider = onnx.ModelProto()
    wider.CopyFrom(model)
    wider.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return wider.SerializeToString()


def with_exact_activations(path):
    """The bytes of a 4-bit model whose products no longer round their inputs to 8 bits."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return model.SerializeToString()


def exported(name):
    """By the scripts in tests/models. Optimum makes folders, with names like "smollm2/model"."""
    return Path(os.environ.get("EXPORTED_MODELS", ROOT / "build" / "models"), f"{name}.onnx")


def tokens(rng, batch, length):
    """Every row but the first is padded."""
    lengths = np.array([length, *rng.integers(1, length + 1, batch - 1)])
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = rng.integers(1000, 30000, (batch, length)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def with_random_weights(name, rng):
    """A light model makes each weight with ConstantOfShape. Its logits become an output too."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, (weight,) = stored[node.input[0]].tolist(), node.output
        if weight in variances or len(shape) == 1:
            values = rng.uniform(0.5, 1, shape) * (
                1 if weight in variances else rng.choice([-1, 1], shape)
            )
        else:
            values = rng.standard_normal(shape, np.float32) * math.sqrt(2 / math.prod(shape[1:]))
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), weight))
        graph.node.remove(node)
    # Or a peer would not take the weights for constants.
    stored = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in stored]:
        graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)  # from which a weight need not be an input
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(helper.make_empty_tensor_value_info(graph.node[-1].input[0]))
    return model.SerializeToString()
