"""Compares a batch with its members run alone."""

from flatgraph.batching.joiner import Joiner


def assert_same_bits(got, expected):
    assert list(got) == list(expected)
    for name, array in expected.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        assert got[name].tobytes() == array.tobytes(), name


def check_batch(executor, requests):
    joiner = Joiner(executor, requests[0], executor.graph.choose_outputs(requests[0]))
    for inputs, result in zip(requests, joiner.run(requests), strict=True):
        assert_same_bits(result, executor.run(inputs))
    return joiner
