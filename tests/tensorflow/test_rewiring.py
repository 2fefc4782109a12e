"""Recorded graphs, with their structure changed at random."""

import random

import pytest

import flatgraph
from flatgraph.formats.tensorflow import tensorflow_pb2 as pb
from tests.support.tensorflow_recordings import recordings

OPS = """Switch Merge Enter Exit NextIteration LoopCond _SwitchN If While Case PartitionedCall
    IdentityN Identity NoOp Const Placeholder PlaceholderWithDefault HashTableV2 LookupTableImportV2
    TensorListStack TensorArrayV3 Assert VarHandleOp _Arg""".split()
STRUCTURED = [r for r in recordings() if r.name.startswith(("control/", "lists/"))]


def rewired(data, rng):
    graph = pb.Graph.FromString(data)
    scopes = [graph.node, *(f.node_def for f in graph.library.function if f.node_def)]
    for _ in range(rng.randint(1, 2)):
        nodes = rng.choice(scopes)
        node, other = rng.choice(nodes), rng.choice(nodes)
        match rng.randrange(6):
            case 0:
                node.op = rng.choice([*OPS, ""])
            case 1:
                node.input.append(rng.choice([f"^{other.name}", *other.input]))
            case 2:
                del node.input[-1:]
            case 3 if node.attr:
                del node.attr[rng.choice(sorted(node.attr))]
            case _ if node.input and other.input:
                node.input[rng.randrange(len(node.input))] = rng.choice(other.input)
    return graph.SerializeToString()


@pytest.mark.parametrize("seed", range(3))
def test_any_wiring_gives_a_result_or_a_typed_error(seed):
    rng, outcomes = random.Random(seed), set()
    for recording in STRUCTURED:
        try:
            graph = flatgraph.load(rewired(recording.graph, rng))
            executor = flatgraph.Executor(graph, backend="reference")
            outcomes.add(type(executor.run(recording.inputs, timeout=0.2)))
        except flatgraph.Error as error:
            outcomes.add(type(error))
    assert {flatgraph.Result, flatgraph.InvalidArgumentError} <= outcomes
