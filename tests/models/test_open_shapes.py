"""Real models on shapes that never repeat: ONNX Runtime's answers, from a few plans with no pin."""

import os

import numpy as np
import onnxruntime
import pytest

import flatgraph
from tests.support.decoding import Model, greedy
from tests.support.real_models import exported, minilm, phonemes, piper, tokens
from tests.support.tracing import stages

pytestmark = pytest.mark.skipif("EXPORTED_MODELS" not in os.environ, reason="see make test-models")

# "The capital of France is Paris, and the capital of Italy is", and "Once upon a time".
PROMPTS = {
    "distilgpt2-cached": (
        [464, 3139, 286, 4881, 318, 6342, 11, 290, 262, 3139, 286, 8031, 318],
        [7454, 2402, 257, 640],
    ),
    "smollm2": (
        [504, 3575, 282, 4649, 314, 7042, 28, 284, 260, 3575, 282, 7158, 314],
        [6403, 1980, 253, 655],
    ),
    # "translate English to German: The house is wonderful, and the garden is large.", and
    # "translate English to French: I like tea."
    "t5": (
        [13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 6, 11, 8, 2004, 19, 508, 5, 1],
        [13959, 1566, 12, 2379, 10, 27, 114, 2198, 5, 1],
    ),
}
T5_START = [0]
WHISPER_START = [50258, 50259, 50359, 50363]  # to transcribe English, with no timestamps
STEPS = 20
# A cache of 0 or 1 tokens has a plan of its own, so the third step may be the last to plan.
PLANNING_STEPS = 3


class Pair:
    """One file on both engines."""

    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.executor = flatgraph.Executor(flatgraph.load(path), 1)
        self.ours = Model.of_executor(self.executor)
        self.theirs = Model.of_session(onnxruntime.InferenceSession(path, options))

    def agreed(self, inputs, tolerance=1e-4):
        """Our result and theirs."""
        result, expected = self.ours(**inputs), self.theirs(**inputs)
        for name, array in expected.items():
            assert_near(result[name], array, tolerance)
        return result, expected

    def pins(self):
        return [pin for stage in stages(self.executor) for pin in stage.pins]


def assert_near(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(), strict=True)


def planning_steps(ours, theirs):
    """Which steps made a plan, once each is seen to give the same tokens."""
    planned = []
    for step, ((chosen, result), (wanted, expected)) in enumerate(zip(ours, theirs, strict=True)):
        assert chosen == wanted, f"at step {step}"
        assert_near(result["logits"], expected["logits"])
        planned += [step] if result.planning_seconds else []
    return planned


@pytest.mark.parametrize("name", ["distilgpt2-cached", "smollm2"])
def test_a_decoder_gives_the_same_tokens(name):
    pair, (long, short) = Pair(exported(f"{name}/model")), PROMPTS[name]

    def generate(prompts, steps=STEPS):
        return planning_steps(*(greedy(m, prompts, steps) for m in (pair.ours, pair.theirs)))

    assert generate([long]) == [0, 1]
    assert generate([short]) == []
    assert generate([long * 9], 6) == []
    assert generate([long[:4], short], 6) == [0, 1]
    assert generate([long[:6], long[3:9], long[6:12]], 6) == []
    assert not pair.pins()


def t5_requests(rng):
    for prompt in PROMPTS["t5"]:
        ids = np.array([prompt], np.int64)
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids)}, T5_START


def whisper_requests(rng):
    for start in (WHISPER_START, WHISPER_START[:3]):
        yield {"input_features": rng.standard_normal((1, 80, 3000), np.float32) / 2}, start


@pytest.mark.parametrize("is_merged", [False, True], ids=["two decoders", "merged"])
@pytest.mark.parametrize(("name", "requests"), [("t5", t5_requests), ("whisper", whisper_requests)])
def test_an_encoder_and_decoder_give_the_same_tokens(rng, name, requests, is_merged):
    files = ["decoder_model_merged"] if is_merged else ["decoder_model", "decoder_with_past_model"]
    encoder, *decoders = (Pair(exported(f"{name}/{file}")) for file in ("encoder_model", *files))
    for index, (inputs, start) in enumerate(requests(rng)):
        result, expected = encoder.agreed(inputs)
        assert bool(result.planning_seconds) == (index == 0)
        encoded = {
            "encoder_hidden_states": expected["last_hidden_state"],
            "encoder_attention_mask": inputs.get("attention_mask"),
        }
        planned = planning_steps(
            greedy(decoders[0].ours, [start], STEPS, decoders[-1].ours, **encoded),
            greedy(decoders[0].theirs, [start], STEPS, decoders[-1].theirs, **encoded),
        )
        assert set(planned) <= set(range(0 if index else PLANNING_STEPS))
    assert not [pin for pair in (encoder, *decoders) for pin in pair.pins()]


def sentences(rng):
    return (tokens(rng, 1, length) for length in (20, 3, 200, 7, 16, 17, 64, 129))


def padded_batches(rng):
    return (tokens(rng, *sizes) for sizes in ((4, 20), (2, 2), (16, 33), (3, 3), (7, 64)))


def images(rng):
    for sides in ((224, 200), (128, 128), (400, 131), (129, 257), (161, 160)):
        yield {"pixel_values": rng.standard_normal((1, 3, *sides), np.float32)}


def speech(rng):
    return (phonemes(rng, length) for length in (30, 31, 9, 57, 20, 44))


@pytest.mark.parametrize(
    ("path", "requests"),
    [
        (minilm, sentences),
        (minilm, padded_batches),
        (lambda: exported("resnet18-open"), images),
        (piper, speech),
    ],
    ids=["sentences", "padded batches", "images", "speech"],
)
def test_the_first_plans_serve_other_sizes(rng, path, requests):
    # ONNX Runtime's own speech changes by 4e-4 when its optimisations are turned off.
    pair, tolerance = Pair(path()), 1e-3 if path is piper else 1e-4
    planned = [bool(pair.agreed(x, tolerance)[0].planning_seconds) for x in requests(rng)]
    assert planned == [True] + [False] * (len(planned) - 1)
    assert not pair.pins()
