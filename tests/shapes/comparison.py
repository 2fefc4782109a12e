"""Sends many requests to one executor, and compares each answer with those of other plans."""

from collections import Counter
from typing import NamedTuple

import numpy as np

import flatgraph
from flatgraph.ir.types import KINDS
from flatgraph.runtime.planning import StageMaker
from tests.shapes.guard_pages import LARGEST_TENSOR, run_with_guarded_tensors
from tests.support.tracing import assert_close, run_guarded

_TIMEOUT, _SEED = 100, 7


class Refusal(NamedTuple):
    kind: type
    message: str
    redacted: str


class PlainMaker(StageMaker):
    """Its plans have no symbolic size."""

    def make(self, request, deadline):
        return self._make(request, deadline, is_exact=True)


class WatchedMaker(StageMaker):
    def make(self, request, deadline):
        bound = super().make(request, deadline)
        self.made.append(bound[0])
        return bound

    def note_fallback(self, error):
        self.errors.append(error)


class Comparison:
    """An answer from a bound plan must be that of each of these:

    - a new executor, which plans for that very request, bit for bit;
    - a plan with no symbolic size, bit for bit unless `is_plain_alike` says otherwise;
    - a bound plan whose tensors each have a guard page, bit for bit;
    - the reference back end, to tolerance.

    A refusal must be that of the first two, word for word.
    """

    def __init__(self, graph, outputs=None, threads=1, **limits):
        self.graph, self.outputs, self.threads = graph, outputs, threads
        self.limits = {"memory_limit": 2**27, **limits}
        self.executor = self._executor(WatchedMaker)
        self.maker = self.executor._compiled.maker
        self.maker.made, self.maker.errors = [], []
        # In requests that were answered: the ops that pinned, and why open sizes failed.
        self.pinning, self.fallbacks = set(), []
        self._guarded = flatgraph.Executor(graph, threads, memory_limit=2**40)
        self._seen = set()
        self.counts = Counter()  # of the new shapes that were "bound", "planned" and "refused"

    def check(self, inputs, is_plain_alike=True, tolerance_scale=1):
        """Gives the answer, or the `Refusal`."""
        shapes = tuple(x.shape for x in inputs.values())
        try:
            answer = self._check(inputs, is_plain_alike, tolerance_scale)
        except Exception as error:
            described = {n: x.tolist() if x.size <= 8 else x.shape for n, x in inputs.items()}
            error.add_note(f"with the shapes {shapes}: {described}")
            raise
        if isinstance(answer, Refusal):
            self.counts["refused"] += 1
        elif shapes not in self._seen:
            self.counts["planned" if answer.planning_seconds else "bound"] += 1
        self._seen.add(shapes)
        return answer

    def _check(self, inputs, is_plain_alike, tolerance_scale):
        self.maker.made.clear()
        self.maker.errors.clear()
        answer = self.answer(self.executor, inputs)
        is_bound = not self.maker.errors and all(stage.depth for stage in self.maker.made)
        if is_bound:
            assert_same(answer, self.new_answer(inputs), "a new executor's")
        plain = self.plain_answer(inputs)
        if is_plain_alike or Refusal in (type(answer), type(plain)):
            assert_same(answer, plain, "a plain plan's")
        else:
            assert_near(answer, plain, tolerance_scale)
        if isinstance(answer, Refusal):
            return answer
        if all(x.size for x in inputs.values()):  # or NumPy may fold what kernels cannot take
            self.pinning |= {p.node.op for stage in self.maker.made for p in stage.pins if p.node}
        self.fallbacks += self.maker.errors
        if answer.footprint <= LARGEST_TENSOR:
            guarded = self.answer(self._guarded, inputs, run_with_guarded_tensors)
            assert_same(answer, guarded, "that with guarded tensors")
        expected = self.answer(flatgraph.Executor(self.graph, backend="reference"), inputs)
        if isinstance(expected, Refusal):  # a plan does not even check for an empty result
            assert not any(x.size for x in answer.values()), expected
        else:
            assert_near(answer, expected, tolerance_scale)
        return answer

    def new_answer(self, inputs):
        return self.answer(self._executor(), inputs)

    def plain_answer(self, inputs):
        return self.answer(self._executor(PlainMaker), inputs)

    def answer(self, executor, inputs, run=run_guarded):
        try:
            return run(executor, inputs, self.outputs, _TIMEOUT, _SEED)
        except flatgraph.DeadlineExceededError:
            raise
        except flatgraph.Error as error:
            return Refusal(type(error), str(error), error.redacted)

    def _executor(self, maker=StageMaker):
        executor = flatgraph.Executor(self.graph, self.threads, **self.limits)
        executor._compiled.maker.__class__ = maker
        return executor


def assert_same(answer, other, whose):
    if isinstance(answer, Refusal) or isinstance(other, Refusal):
        assert answer == other, f"{_brief(answer)}, but {whose} is {_brief(other)}"
        return
    assert list(answer) == list(other), f"the outputs are not {whose}"
    for name, x in answer.items():
        y = other[name]
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"the type of {name} is not {whose}"
        is_same = x.tolist() == y.tolist() if x.dtype == object else x.tobytes() == y.tobytes()
        assert is_same, f"{name} is not {whose}: {_differences(x, y)}"


def assert_near(answer, other, scale):
    """Errors are measured against the largest element, since terms may cancel."""
    assert list(answer) == list(other)
    for name, expected in other.items():
        largest = 1.0
        if KINDS[expected.dtype] == "float":
            magnitudes = np.abs(expected.astype(np.float64))
            largest = magnitudes.max(initial=1, where=np.isfinite(magnitudes))
        assert_close(answer[name], expected, scale * largest)


def _brief(answer):
    return repr(answer.message) if isinstance(answer, Refusal) else "an answer"


def _differences(x, y):
    differs = x != y
    return f"{differs.sum()} of {x.size} differ, {x[differs][:4]} against {y[differs][:4]}"
