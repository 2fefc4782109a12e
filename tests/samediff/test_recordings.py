"""Both back ends against what ND4J 1.0.0-M2.1 itself answered."""

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.samediff.reader import read_graph
from flatgraph.formats.samediff.rules import find_rule
from flatgraph.ir.types import is_half
from tests.support.recordings import recordings
from tests.support.tracing import assert_close, is_all_native, run_guarded


def rules_of(recording):
    return {rule for node in read_graph(recording.graph).nodes if (rule := find_rule(node))}


def should_be_native(recording):
    arrays = (*recording.inputs.values(), *recording.expected.values())
    is_plain = not any(is_half(x.dtype) or x.dtype == object for x in arrays)
    is_exempt = "[numpy]" in recording.name
    return is_plain and not is_exempt and all(rule.compiled for rule in rules_of(recording))


@pytest.mark.parametrize("recording", recordings(), ids=lambda recording: recording.name)
def test_recording(recording, backend):
    executor = flatgraph.Executor(flatgraph.load(recording.graph), backend=backend)
    result = run_guarded(executor, recording.inputs, recording.expected)
    for name, expected in recording.expected.items():
        if recording.is_random:
            assert (result[name].dtype, result[name].shape) == (expected.dtype, expected.shape)
        else:
            assert_close(result[name], np.asarray(expected))
    if backend == "jit" and should_be_native(recording):
        assert is_all_native(executor)
