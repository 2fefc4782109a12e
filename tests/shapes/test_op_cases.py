"""Bound plans against exact ones, over the op cases of all three formats at many sizes.

A sample runs by default. SHAPE_CASES is a regular expression that picks cases by name instead:
"." for all of them, or "tensorflow/.*pool" for a few.
"""

import os
import re
import zlib
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from tests.shapes.comparison import Comparison
from tests.shapes.op_cases import op_cases
from tests.shapes.resizing import variations

CASES = op_cases()
# For each format: the sample has one case in this many, and at most this many rules pin.
SAMPLING = {"onnx": 150, "samediff": 150, "tensorflow": 40}
MOST_PINNING = {"onnx": 60, "samediff": 90, "tensorflow": 60}
MOST_FALLBACKS, LEAST_BOUND = 0.1, 0.6  # shares of the cases
# With plain sizes, a scale folds into stored keys, or a bias into a convolution with no crop after
# it. So that plan rounds otherwise. A bound plan must still give a new executor's very bits.
FUSED_OTHERWISE = re.compile(r"(soft_?cap|qk_matmul.*)/stored|depthwise_conv2d same with gaps")
# Several of its nodes fail on a resized input, and folding decides which is met first.
del CASES["tensorflow/indexing/Ragged"]


class Findings(NamedTuple):
    counts: Counter
    pinning: set
    fallback: str


def seed_of(name):
    return zlib.crc32(name.encode())


def is_chosen(name):
    if pattern := os.environ.get("SHAPE_CASES"):
        return re.search(pattern, name)
    return seed_of(name) % SAMPLING[name.partition("/")[0]] == 0


CHOSEN = list(filter(is_chosen, CASES))


@cache
def compare(name):
    graph, inputs, outputs = CASES[name]()
    comparison = Comparison(graph, outputs, threads=1 + seed_of(name) // 1000 % 2)
    for request in variations(inputs, np.random.default_rng(seed_of(name))):
        comparison.check(request, is_plain_alike=not FUSED_OTHERWISE.search(name))
    return Findings(
        comparison.counts, comparison.pinning, "".join(map(repr, comparison.fallbacks[:1]))
    )


@pytest.mark.parametrize("name", CHOSEN)
def test_case(name):
    assert compare(name).counts["planned"]


@pytest.mark.parametrize("format", sorted({name.partition("/")[0] for name in CHOSEN}))
def test_few_rules_pin(format, record_property):
    found = {name: compare(name) for name in CHOSEN if name.startswith(format)}
    pinning = sorted({op for each in found.values() for op in each.pinning})
    fallbacks = [f"\n  {name}: {each.fallback}" for name, each in found.items() if each.fallback]
    bound = sum(each.counts["bound"] > 0 for each in found.values())
    requests = sum((each.counts for each in found.values()), Counter())
    record_property(
        "summary",
        f"{format}: {bound} of {len(found)} op cases bound a plan to a new shape "
        f"({requests['bound']} requests bound, {requests['refused']} refused). "
        f"Rules that pin: {len(pinning)} ({', '.join(pinning)}). "
        f"Cases that fell back to exact sizes: {len(fallbacks)}{''.join(fallbacks)}",
    )
    assert len(pinning) <= MOST_PINNING[format]
    if len(found) >= 10:  # or a share means little
        assert len(fallbacks) <= MOST_FALLBACKS * len(found)
        assert bound >= LEAST_BOUND * len(found)
