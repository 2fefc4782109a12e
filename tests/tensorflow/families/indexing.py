"""Gathering, scattering, and sparse and ragged arrays. A case has several results."""

import numpy as np
import tensorflow as tf

from tests.tensorflow.families.shapes import WORDS, counting

raw = tf.raw_ops
CELLS = np.array([[0, 1], [0, 3], [2, 0], [2, 3]])
SHAPE = np.array([4, 4])


def gathers(x, i):
    return [
        raw.Gather(params=x, indices=i),
        tf.gather(x, i, axis=-1),
        tf.gather(x, 2, axis=1),
        tf.gather(x, i[:0]),
        *(
            raw.GatherV2(params=x, indices=i, axis=axis, batch_dims=batch)
            for axis, batch in ((1, 1), (2, 1), (2, -1))
        ),
        raw.GatherV2(params=x[:, :2], indices=i, axis=2, batch_dims=2),
        tf.gather_nd(x, i),
        tf.gather_nd(x, i[..., None]),
        tf.gather_nd(x, i[0]),
        tf.gather_nd(x, i[:, :0]),
    ]


def searches(x, words, i):
    return [
        tf.where(x),
        tf.where(x > 9),
        tf.gather(words, i, axis=1),
        tf.math.invert_permutation(i),
        tf.unravel_index(i + 3, [2, 3]),
        tf.unravel_index(i[0], [2, 2]),
        tf.dynamic_partition(tf.transpose(x), i // 2, 3),
    ]


def stitches(x, i):
    return [
        tf.dynamic_stitch([[2, 0], 1, 0], [x, x[0], -x[1]]),
        raw.ParallelDynamicStitch(indices=[i, 1], data=[x, -x[0]]),
    ]


def scatters(x, i, updates):
    names = "Update", "Add", "Sub", "Max", "Min"
    return [
        *(
            getattr(raw, f"TensorScatter{name}")(tensor=x, indices=i, updates=updates)
            for name in names
        ),
        raw.ScatterNdNonAliasingAdd(input=x, indices=i, updates=updates),
        tf.scatter_nd(i, updates, x.shape),
    ]


def inplace(x, i, rows):
    return [
        raw.InplaceUpdate(x=x + 1, i=i, v=rows),
        raw.InplaceAdd(x=x * 2, i=i, v=rows),
        raw.InplaceSub(x=x * 3, i=i, v=rows),
    ]


def slice_updates(x, i):
    update = raw.TensorStridedSliceUpdate
    return [
        update(input=x, begin=[0, 3], end=[2, 0], strides=[1, -2], value=-x[:2, :2]),
        update(input=x, begin=[i], end=[i + 1], strides=[1], value=-x[0], shrink_axis_mask=1),
        update(
            input=x,
            begin=[0, 1],
            end=[0, 0],
            strides=[1, 1],
            value=-x[:, 1:],
            ellipsis_mask=1,
            end_mask=2,
        ),
    ]


def densified(cells, values, dense):
    a = {"a_indices": cells, "a_values": values, "a_shape": SHAPE}
    sp = {"sp_indices": cells, "sp_values": values, "sp_shape": SHAPE}
    whole = {"input_indices": cells, "input_values": values, "input_shape": SHAPE}
    to_dense = raw.SparseToDense
    return [
        to_dense(sparse_indices=cells, output_shape=SHAPE, sparse_values=values, default_value=7.0),
        to_dense(sparse_indices=[1, 3], output_shape=[5], sparse_values="a", default_value=""),
        raw.SparseTensorDenseAdd(**a, b=dense),
        raw.SparseTensorDenseMatMul(**a, b=dense[:, :2]),
        raw.SparseTensorDenseMatMul(**a, b=dense[:2], adjoint_a=True, adjoint_b=True),
        raw.SparseDenseCwiseAdd(**sp, dense=dense),
        raw.SparseDenseCwiseMul(**sp, dense=dense[0]),
        raw.SparseDenseCwiseDiv(**sp, dense=dense[:, :1]),
        raw.SparseSoftmax(**sp),
        raw.SparseReduceSum(**whole, reduction_axes=[0]),
        raw.SparseReduceSum(**whole, reduction_axes=[0, 1]),
        raw.SparseReduceMax(**whole, reduction_axes=-1, keep_dims=True),
    ]


def sparse(cells, values):
    x, backward = tf.SparseTensor(cells, values, SHAPE), tf.SparseTensor(cells[::-1], values, SHAPE)
    other = tf.SparseTensor([[0, 1], [1, 1], [2, 3]], [1.1, 0.1, 5.0], SHAPE)
    results = [
        tf.sparse.reshape(x, [2, -1, 2]),
        tf.sparse.reorder(backward),
        tf.sparse.concat(1, [x, other]),
        tf.sparse.slice(x, [1, 0], [9, 3]),
        tf.sparse.add(x, other, 0.5),
    ]
    filled = raw.SparseFillEmptyRows(
        indices=cells[::-1], values=values, dense_shape=SHAPE, default_value=9.0
    )
    return [[r.indices, r.values, r.dense_shape] for r in results], list(filled)


def ragged(values, splits):
    rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    nested = tf.RaggedTensor.from_row_splits(rows, np.array([0, 2, 2, 3]), validate=False)
    ids = np.array([0, 0, 2, 2, 2])
    by_id = tf.RaggedTensor.from_value_rowids(values, ids, np.int64(4), validate=False)
    return [
        rows.to_tensor(),
        rows.to_tensor([7.0, 8.0], shape=[4, 2, 2]),
        nested.to_tensor(-1.0),
        by_id.to_tensor(),
        tf.nest.flatten(tf.gather(rows, [2, 1, 0, 2]), expand_composites=True),
        list(
            raw.RaggedTensorToSparse(
                rt_nested_splits=nested.nested_row_splits, rt_dense_values=values
            )
        ),
        list(
            raw.RaggedRange(starts=splits, limits=np.int64(4), deltas=np.int64(2), Tsplits=tf.int32)
        ),
        list(raw.RaggedRange(starts=values[0], limits=[-1.0, 3.1], deltas=[-0.7, 0.5])),
        list(
            raw.RaggedFillEmptyRows(
                value_rowids=ids, values=values[:, 0], nrows=4, default_value=-1.0
            )
        ),
    ]


def cases(rng):
    x, values = counting(3, 4), np.array([-1, -2, 3, 0.25], "f4")
    yield "Gather GatherNd", gathers, counting(2, 3, 2), np.array([[1, 0], [1, 1]])
    some = np.array([[0, np.nan, 2], [-1, 0, 0]], "f4")
    yield "Where UnravelIndex DynamicPartition", searches, some, WORDS, np.array([2, 0, 1], "i4")
    yield "DynamicStitch", stitches, counting(2, 3), np.array([2, 0], "i4")
    places = {"cells": CELLS, "a row twice": [[2], [0], [2]], "one row": [[1]]}
    for name, i in places.items():
        updates = 12 * rng.random((len(i), *x.shape[len(i[0]) :]), "f4")
        yield f"TensorScatter of fed {name}", scatters, x, np.array(i), updates
        yield f"TensorScatter of {name}", lambda x, u, i=i: scatters(x, i, u), x, updates
    yield (
        "ScatterNd of booleans",
        lambda u: tf.scatter_nd([[1], [1], [2]], u, [4]),
        [True, False, False],
    )
    yield "Inplace", inplace, x, np.array([-1, 3], "i4"), -x[:2]
    yield "TensorStridedSliceUpdate", slice_updates, x, np.int32(-2)
    yield "Sparse to dense", densified, CELLS, values, counting(4, 4)
    yield "Sparse to sparse", sparse, CELLS, values
    yield "Ragged", ragged, counting(5, 2), np.array([0, 3, 3, 5])
