"""From one request that a graph accepts, makes others of many sizes. Some must be refused."""

import copy
import dataclasses
import math

import numpy as np

# Around the widths of vectors, tiles and blocks.
EDGES = 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 63, 64, 65, 129
_MOST_ELEMENTS = 20_000
_MOST_GROUPS = 3


def opened(graph):
    """A copy whose inputs declare no shapes."""
    graph = copy.copy(graph)
    graph.variables = {
        name: dataclasses.replace(v, shape=None) if v.kind == "input" else v
        for name, v in graph.variables.items()
    }
    return graph


def variations(inputs, rng):
    """The request itself comes first, so that the others meet a plan."""
    yield inputs
    axes = [(n, a) for n, x in inputs.items() if not _is_setting(x) for a in range(x.ndim)]
    by_size = {}
    for name, axis in axes:
        by_size.setdefault(inputs[name].shape[axis], []).append((name, axis))
    # Axes of equal size are often tied to each other, and so are the first ones.
    groups = [*by_size.values(), [(name, axis) for name, axis in axes if axis == 0]]
    groups = list(dict.fromkeys(tuple(group) for group in groups if group))
    changes = []
    for group in _some(groups, _MOST_GROUPS, rng):
        sizes = rng.choice(EDGES[:8]), rng.choice(EDGES), rng.integers(2)
        changes += [dict.fromkeys(group, int(size)) for size in sizes]
    changes += [{axis: int(rng.choice(EDGES[:8]))} for axis in _some(axes, 2, rng)]
    if axes:
        changes.append({(n, a): 2 * inputs[n].shape[a] for n, a in axes})
    for sizes in changes:
        shapes = {
            name: tuple(sizes.get((name, axis), size) for axis, size in enumerate(x.shape))
            for name, x in inputs.items()
        }
        if all(math.prod(shape) <= _MOST_ELEMENTS for shape in shapes.values()):
            yield {name: _resized(x, shapes[name], rng) for name, x in inputs.items()}

    # A plan may have read these as sizes.
    settings = [name for name, x in inputs.items() if _is_setting(x) and x.size]
    for name in _some(settings, 3, rng):
        for change in (1, -1, int(rng.integers(-9, 10))):
            changed, at = inputs[name].copy(), rng.integers(inputs[name].size)
            changed.reshape(-1)[at : at + 1] += change  # an array wraps round without a warning
            yield {**inputs, name: changed}
        if inputs[name].ndim:
            longer = (len(inputs[name]) + 1, *inputs[name].shape[1:])
            yield {**inputs, name: _resized(inputs[name], longer, rng)}


def _is_setting(x):
    """Such as a shape, some axes or a count."""
    return x.dtype in (np.int32, np.int64) and x.ndim <= 1 and x.size <= 8


def _some(items, most, rng):
    return [items[index] for index in rng.permutation(len(items))[:most]]


def _resized(x, shape, rng):
    """From its own elements, which the op is known to accept."""
    if shape == x.shape:
        return x
    if not x.size:
        return np.full(shape, "" if x.dtype == object else 1, x.dtype)
    if x.dtype.kind not in "iu":
        return x.reshape(-1)[rng.integers(x.size, size=shape)]
    for axis, size in enumerate(shape):  # these may be indices, in order or in tuples
        if size != x.shape[axis]:
            x = x.take(np.sort(rng.integers(x.shape[axis], size=size)), axis)
    return x
