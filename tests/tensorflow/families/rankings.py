"""Rankings, sets, segments and counts."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops


def cases(rng):
    yield from rankings(rng)
    yield from sets(rng)
    yield from segments(rng)
    yield from counts(rng)


def rankings(rng):
    ties = rng.integers(-4, 5, (2, 2, 40))
    for dtype in ("f4", "f2", "i8", "u1"):
        for k in (0, 1, 3, 40):
            yield f"top_{k}_{dtype}", lambda x, k=k: tf.math.top_k(x, k), ties.astype(dtype)
    yield "top_int64", lambda x, k: tf.math.top_k(x, k, index_type=tf.int64), ties, np.int32(2)
    yield "top_of_no_rows", lambda x: tf.math.top_k(x, 2), np.zeros((0, 30), "f4")
    scores = np.float32([[1, 2, 2, 0], [3, 2, 2, 0], [1, np.nan, 0, 0], [9, 1, 0, -np.inf]] * 2)
    for k in (0, 1, 2, 9):
        targets = np.int32([2, 2, 0, 0, 4, -1, 1, 1])
        yield f"in_top_{k}", lambda x, t, k=k: tf.math.in_top_k(t, x, k), scores, targets
    for flag in (False, True):
        yield f"nth_{flag}", lambda x, r=flag: ops.NthElement(input=x, n=7, reverse=r), ties
    rows, sought = np.float32([[0, 1, 1, 5], [2, 2, 3, 4]]), np.float32([[1, 9, np.nan], [0, 2, 4]])
    for side in ("left", "right"):
        yield f"search_{side}", lambda a, b, s=side: tf.searchsorted(a, b, s), rows, sought


def sets(rng):
    vectors = {
        "floats": np.float32([2, np.nan, 0, 2, -0.0, np.nan, 1]),
        "strings": np.array([b"b", b"", b"\xff", b"b", b"a"], object),
        "none": np.int32([]),
    }
    for name, x in vectors.items():
        yield f"unique_{name}", tf.unique, x
        yield f"counted_{name}", lambda x: tf.unique_with_counts(x, tf.int64), x
        yield f"difference_{name}", lambda x, y: ops.ListDiff(x=x, y=y), x, x[:2]
    bits = rng.integers(0, 2, (6, 2, 5)) * np.arange(2)[:, None]
    for axis in (0, 1, -1):
        yield f"slices_{axis}", lambda x, a=axis: ops.UniqueWithCountsV2(x=x, axis=[a]), bits
    yield "unique_v2", lambda x: ops.UniqueV2(x=x, axis=np.int32([])), bits[:, 1, 0]


def segments(rng):
    ids, scattered = np.int32([1, 1, 1, 3, 4, 4]), np.int64([[4, -1, 0], [0, 2, 4]])
    for dtype in ("f4", "i4"):
        x = rng.uniform(-9, 9, (6, 2)).astype(dtype)
        for kind in ("Sum", "Prod", "Max", "Min", "Mean"):

            def every_version(x, ids, scattered, kind=kind):
                yield getattr(ops, f"Segment{kind}")(data=x, segment_ids=ids)
                if kind != "Mean":
                    yield getattr(ops, f"UnsortedSegment{kind}")(
                        data=tf.reshape(x, (2, 3, 2)), segment_ids=scattered, num_segments=6
                    )

            yield f"{kind}_{dtype}", lambda *a, f=every_version: list(f(*a)), x, ids, scattered
    x, picked = rng.standard_normal((4, 3)), np.int32([3, 0, 0, 2, 1, 3])
    for kind in ("sum", "mean", "sqrt_n"):
        reduce = getattr(tf.sparse, f"segment_{kind}")
        yield f"sparse_{kind}", lambda *a, f=reduce: [f(*a), f(*a, num_segments=7)], x, picked, ids
    yield "no_segments", tf.math.segment_sum, x[:0], ids[:0]
    yield "one_id", lambda x, i: tf.math.unsorted_segment_sum(x, i, 2), x, np.int32(1)
    for kind in ("max", "min"):
        reduce = getattr(tf.math, f"unsorted_segment_{kind}")
        endless = np.float32([-np.inf, np.inf, 1])
        yield f"endless_{kind}", lambda x, f=reduce: f(x, [0, 1, 3], 4), endless


def counts(rng):
    x, weights = rng.integers(0, 7, (3, 4), "i4"), rng.standard_normal((3, 4)).astype("f4")
    for name, w, binary in (
        ("weighted", weights, False),
        ("plain", np.int64([]), False),
        ("binary", np.float32([]), True),
    ):

        def every_layout(x, w, binary=binary):
            flat = {"values": tf.reshape(x, [-1]), "weights": tf.reshape(w, [-1])}
            rest = {"size": 5, "binary_output": binary}
            places = np.argwhere(np.ones((3, 4)))
            return [
                ops.Bincount(arr=x, size=5, weights=w),
                ops.DenseBincount(input=x, weights=w, **rest),
                ops.DenseBincount(input=flat["values"], weights=flat["weights"], **rest),
                ops.RaggedBincount(splits=[0, 5, 5, 12], **flat, **rest),
                ops.SparseBincount(indices=places, dense_shape=[4, 4], **flat, **rest),
            ]

        yield f"bincount_{name}", every_layout, x, w
    edges = np.append(np.arange(-2, 13) / 10, [np.inf, -np.inf])
    for dtype in ("f4", "f8"):
        yield (
            f"histogram_{dtype}",
            lambda x: tf.histogram_fixed_width(x, tf.cast([0, 1], x.dtype), 10),
            edges.astype(dtype),
        )
    yield "histogram_i4", lambda x: tf.histogram_fixed_width(x, [1, 6], 3), x
    for name, values in (("floats", np.append(edges, np.nan)), ("integers", x)):
        yield f"buckets_{name}", lambda x: ops.Bucketize(input=x, boundaries=[0, 0.1, 3]), values
