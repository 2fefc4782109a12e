"""Pictures for the models of `tests/models/export_detection.py`, and how their answers compare."""

import numpy as np

MOST_DETECTIONS = 300  # of ssdlite, whose list is always full
TIE = 1e-5


def picture(rng, height, width):
    """Patches of colour under noise, as [3, height, width]."""
    rows, columns = (np.arange(size) * 8 // size for size in (height, width))
    patches = rng.random((3, 8, 8), "f4")[:, rows[:, None], columns]
    return np.ascontiguousarray(0.8 * patches + 0.2 * rng.random((3, height, width), "f4"))


def in_order_of(found, expected):
    """Our detections, each in the place of the nearest of theirs with its label.

    Those with nearly equal scores may come in either order. So where a list is cut off, the last
    place may go to either of two that tie, and only its score can be compared.
    """
    assert found["labels"].shape == expected["labels"].shape
    distances = np.abs(expected["boxes"][:, None] - found["boxes"]).max(2, initial=0)
    distances += np.abs(expected["scores"][:, None] - found["scores"])
    distances[expected["labels"][:, None] != found["labels"]] = np.inf
    order = distances.argmin(1) if distances.size else []
    ordered = {name: found[name][order] for name in expected}
    if len(order) == MOST_DETECTIONS and abs(found["scores"][-1] - expected["scores"][-1]) < TIE:
        for name, x in ordered.items():
            x[-1] = (found if name == "scores" else expected)[name][-1]
    return ordered
