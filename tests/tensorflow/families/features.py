"""tf.Example, and what feature columns make of it."""

import numpy as np
import tensorflow as tf
from tensorflow.python.feature_column import feature_column_v2 as columns

ops, io = tf.raw_ops, tf.io


def example(**lists):
    message = tf.train.Example()
    for key, values in lists.items():
        feature = message.features.feature[key]
        if values is not None:
            kind = {"age": "int64", "ids": "int64", "tags": "bytes", "city": "bytes"}.get(
                key, "float"
            )
            listed = getattr(feature, f"{kind}_list")
            listed.SetInParent()
            listed.value.extend(values)
    return message.SerializeToString(deterministic=True)


ROWS = np.array(
    [
        example(age=[-3], box=[1, 2, 3, 4], tags=[b"a", b"\xff\0"], ids=[7, 2**62], city=[b"Oslo"]),
        example(age=[40], box=None, tags=[], path=[1.5, 2, 3, 4], other=[1]),
        # Two that are joined are one, and of two features with one key the later counts.
        example(age=[1], ids=[5], path=[9, 8]) + example(age=[2], tags=["é".encode()] * 3),
    ],
    object,
)
FEATURES = {
    "age": io.FixedLenFeature([], tf.int64),
    "box": io.FixedLenFeature([2, 2], tf.float32, [[5, 6], [7, 8]]),
    "city": io.FixedLenFeature([1], tf.string, ["none"]),
    "path": io.FixedLenSequenceFeature([2], tf.float32, True, -1.0),
    "tags": io.VarLenFeature(tf.string),
    "ids": io.VarLenFeature(tf.int64),
    "absent": io.VarLenFeature(tf.float32),
}
RAGGED = {
    "tags": io.RaggedFeature(tf.string),
    "path": io.RaggedFeature(tf.float32, row_splits_dtype=tf.int64),
}
OLD = {
    "sparse_keys": ["tags", "ids"],
    "sparse_types": [tf.string, tf.int64],
    "dense_keys": ["age", "path"],
    "dense_shapes": [[1], [None, 1]],
}


def flat(value):
    return tf.nest.flatten(value, expand_composites=True)


def cases(rng):
    for name, rows in ("rows", ROWS), ("no_rows", ROWS[:0]):
        yield (
            name,
            lambda x: flat([io.parse_example(x, FEATURES), io.parse_example(x, RAGGED)]),
            rows,
        )
    one = ROWS[2:].reshape(())
    yield "one", lambda x: flat([io.parse_single_example(x, f) for f in (FEATURES, RAGGED)]), one
    yield "old", old_parsers, ROWS, one
    # Inside a function, a result is named by its list and its place in that.
    in_function = tf.function(lambda x: flat(io.parse_example(x, FEATURES)))
    yield "in_function", in_function, ROWS
    yield "columns", feature_columns, ROWS
    words = np.array([[b"a", b"\xc3"], [b"", b"long enough for two blocks"], [b"a", b"b"]], object)
    yield "crosses", crosses, ROWS, words, np.int64([[1], [-2], [2**40]])
    yield "counts", counts, ROWS, np.int64([[3, 0, 3], [1, 9, 2]])
    yield "sequences", sequences, SEQUENCES
    yield "one_sequence", one_sequence, SEQUENCES[:1].reshape(())
    texts = np.array([rng.bytes(size) for size in (0, 1, 7, 7, 8, 15, 16, 300)], object)
    yield "hashes", hashes, texts.reshape(2, 4)


def old_parsers(rows, one):
    defaults = [tf.constant([], tf.int64), tf.constant(0.5)]
    return flat(
        [
            ops.ParseExample(serialized=rows, names=[], dense_defaults=defaults, **OLD),
            ops.ParseSingleExample(serialized=one, num_sparse=2, dense_defaults=defaults, **OLD),
        ]
    )


def feature_columns(rows):
    tags = columns.categorical_column_with_hash_bucket("tags", 5)
    ids = columns.categorical_column_with_hash_bucket("ids", 7, tf.int64)
    age = columns.bucketized_column(columns.numeric_column("age", dtype=tf.int64), [0, 18])
    cross = columns.crossed_column([age, "tags"], 11)
    spec = columns.make_parse_example_spec_v2([tags, ids, age])
    cache = columns.FeatureTransformationCache(io.parse_example(rows, spec))
    table = tf.reshape(tf.range(22.0), [11, 2])
    found = [each.get_sparse_tensors(cache, None).id_tensor for each in (tags, ids, cross)]
    return [
        columns.indicator_column(tags).get_dense_tensor(cache, None),
        age.get_dense_tensor(cache, None),
        *(tf.nn.safe_embedding_lookup_sparse(table, each) for each in found),
    ]


def crosses(rows, words, numbers):
    parsed = io.parse_example(rows, FEATURES)
    tags, ids = parsed["tags"], parsed["ids"]
    ragged = io.parse_example(rows, RAGGED)["tags"]
    sparse = {
        "indices": [tags.indices, ids.indices],
        "values": [tags.values, ids.values],
        "shapes": [tags.dense_shape, ids.dense_shape],
    }
    salted = {**sparse, "salt": [-5, 2**40], "num_buckets": 1000}
    return flat(
        [
            tf.sparse.cross([words, tags, numbers], separator="+"),
            tf.sparse.cross_hashed([tags, words, ids, numbers]),
            tf.sparse.cross_hashed([words, numbers], 97, hash_key=-3),
            ops.SparseCross(
                **sparse,
                dense_inputs=[words],
                hashed_output=False,
                num_buckets=0,
                hash_key=0,
                out_type=tf.string,
                internal_type=tf.int64,
            ),
            ops.SparseCrossHashed(**salted, dense_inputs=[words], strong_hash=True),
            ops.SparseCrossHashed(**salted, dense_inputs=[words, numbers], strong_hash=False),
            tf.ragged.cross([numbers, ragged, ids, words]),
            tf.ragged.cross_hashed([words, ragged, numbers], 1009),
        ]
    )


def counts(rows, dense):
    ids = io.parse_example(rows, FEATURES)["ids"]
    ids = ids.with_values(ids.values % 5)
    ragged, weights = tf.RaggedTensor.from_sparse(ids), tf.cast(dense, tf.float32) + 0.5
    return flat(
        [
            tf.sparse.bincount(dense, axis=-1, maxlength=5),
            tf.sparse.bincount(dense, weights, axis=-1, minlength=12),
            tf.sparse.bincount(dense[0], binary_output=True),
            tf.sparse.bincount(ids, axis=-1, minlength=3, maxlength=3),
            tf.sparse.bincount(ragged, axis=-1),
            tf.sparse.split(ids, 2, 0),
        ]
    )


def sequence(context, **lists):
    message = tf.train.SequenceExample(context=tf.train.Example.FromString(context).features)
    for key, steps in lists.items():
        listed = message.feature_lists.feature_list[key].feature
        for step in steps:
            listed.append(tf.train.Example.FromString(example(**{key: step})).features.feature[key])
    return message.SerializeToString(deterministic=True)


SEQUENCES = np.array(
    [
        sequence(ROWS[0], path=[[1, 2], [3, 4]], tags=[[b"a"], [], [b"b", b"c"]], ids=[[4]]),
        sequence(example(age=[40]), path=[[5, 6]]),
    ],
    object,
)
CONTEXT = {key: FEATURES[key] for key in ("age", "box", "ids")} | {"tags": RAGGED["tags"]}
LISTS = {
    "path": io.FixedLenSequenceFeature([2], tf.float32),
    "city": io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
    "tags": io.VarLenFeature(tf.string),
    "ids": io.RaggedFeature(tf.int64),
}


def sequences(x):
    return flat(io.parse_sequence_example(x, CONTEXT, LISTS))


def one_sequence(x):
    return flat(io.parse_single_sequence_example(x, CONTEXT, LISTS))


def hashes(x):
    return [
        tf.strings.to_hash_bucket_strong(x, 2**62 + 1, [133, -137]),
        tf.strings.to_hash_bucket(x, 2**62 + 1),
    ]
