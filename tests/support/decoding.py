"""Greedy decoding with a cache that is passed in and out, as Optimum's exports expect."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np


class Model(NamedTuple):
    """One file on one engine."""

    run: Callable  # takes and gives a mapping of names to arrays
    shapes: Mapping  # of its inputs

    @classmethod
    def of_executor(cls, executor):
        graph = executor.graph
        return cls(executor.run, {name: graph.variable(name).shape for name in graph.inputs})

    @classmethod
    def of_session(cls, session):
        """Of ONNX Runtime."""
        names = [output.name for output in session.get_outputs()]
        shapes = {x.name: x.shape for x in session.get_inputs()}
        return cls(lambda inputs: dict(zip(names, session.run(None, inputs), strict=True)), shapes)

    def __call__(self, **offered):
        return self.run({name: offered[name] for name in self.shapes})


def greedy(decoder, prompts, count, with_past=None, **encoded):
    """Yields `count` times the next token of each prompt, and the outputs that it came from.

    `with_past` takes over after the first step, in an export of two files. `encoded` has the inputs
    that come from an encoder.
    """
    ids = np.array(prompts, np.int64)
    batch, seen = len(ids), 0
    cache = {
        name: np.zeros((batch, shape[1], 0, shape[3]), np.float32)
        for name, shape in decoder.shapes.items()
        if name.startswith("past_key_values.")
    }
    for step in range(count):
        length = seen + ids.shape[1]
        outputs = (with_past if step and with_past else decoder)(
            input_ids=ids,
            attention_mask=np.ones((batch, length), np.int64),
            position_ids=np.arange(seen, length, dtype=np.int64)[None].repeat(batch, 0),
            use_cache_branch=np.array([step > 0]),
            **cache,
            **encoded,
        )
        # Only the first step gives the keys and values of the encoder's states.
        cache |= {
            name.replace("present", "past_key_values"): x
            for name, x in outputs.items()
            if name.startswith("present.") and not (step and ".encoder." in name)
        }
        ids, seen = outputs["logits"][:, -1:].argmax(-1), length
        yield ids[:, 0].tolist(), outputs
