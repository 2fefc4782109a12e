"""The recordings of NumPy ops again, planned as if they were inside a loop."""

import flatgraph
from flatgraph.formats.samediff.rules.fixed_shapes import SHAPE_OPERANDS
from flatgraph.formats.samediff.rules.registry import BY_NUMBER
from flatgraph.runtime import planning
from tests.samediff.test_recordings import rules_of
from tests.samediff.test_recordings import test_recording as check_recording
from tests.support.recordings import recordings
from tests.support.tracing import stages


class InsideALoop(planning.Interpreter):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.depth = 1


def test_the_table_names_only_numpy_ops():
    assert set(SHAPE_OPERANDS) <= {rule.name for rule in BY_NUMBER.values() if not rule.compiled}


def test_the_answers_are_the_same(monkeypatch):
    monkeypatch.setattr(planning, "Interpreter", InsideALoop)
    recorded, in_one_stage = set(), set()
    for recording in recordings():
        if names := {rule.name for rule in rules_of(recording)} & set(SHAPE_OPERANDS):
            check_recording(recording, "jit")
            executor = flatgraph.Executor(flatgraph.load(recording.graph))
            executor.run(recording.inputs, recording.expected)
            recorded |= names
            in_one_stage |= names if len(stages(executor)) == 1 else set()
    assert recorded - in_one_stage == set()
