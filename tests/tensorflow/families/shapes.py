"""Shapes, creation, slicing, joining and rearranging. A case has several results."""

from functools import partial

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
WORDS = np.array([["a", "", "cc"], ["d", "e", "f"]])
EMPTY = np.zeros((2, 0, 3), "f4")


def counting(*shape, dtype="f4"):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def measures(x, empty):
    return [
        raw.Shape(input=x),
        raw.Shape(input=empty, out_type=tf.int64),
        raw.ShapeN(input=[x, empty]),
        raw.Size(input=x),
        raw.Size(input=empty, out_type=tf.int64),
        raw.Rank(input=x),
        raw.BroadcastArgs(s0=[2, 1, 0], s1=[3, 1]),
    ]


def reshapes(x, empty):
    return [
        tf.reshape(x, [-1, 2]),
        tf.reshape(empty, [0, -1]),
        tf.squeeze(x),
        tf.squeeze(x, [-3]),
        tf.expand_dims(x, -1),
        tf.transpose(x, [2, 0, 3, 1]),
        raw.ConjugateTranspose(x=x, perm=[3, 2, 1, 0]),
        tf.broadcast_to(x, [2, 2, 3, 1]),
        tf.ensure_shape(x, [2, None, 3, 1]),
        tf.tile(x, [1, 2, 2, 1]),
        tf.tile(x, [0, 1, 1, 2]),
    ]


def creations(value, words):
    return [
        raw.Fill(dims=[2, 3], value=value),
        raw.Fill(dims=np.array([0, 3]), value=value),
        raw.Fill(dims=[2], value="a"),
        raw.ZerosLike(x=value),
        raw.ZerosLike(x=words),
        raw.OnesLike(x=value),
        raw.OnesLike(x=[False, True]),
        raw.Empty(shape=[2, 1], dtype=tf.int32, init=True),
        *(raw.LinSpace(start=value, stop=-1.0, num=count) for count in (1, 2, 7)),
        tf.range(value, 9.0, 0.7),
        tf.range(0.0, 0.3, 0.1),
        tf.range(1.0, 1.6, 0.2),
        tf.range(10, 1, -4),
        tf.range(3, 3),
        tf.range(np.int64(2**60), np.int64(2**60 + 3)),
    ]


def one_hots(indices):
    return [
        tf.one_hot(indices, 3),
        tf.one_hot(indices, 3, 5, -1, axis=0),
        tf.one_hot(indices, 2, "y", "n", axis=1),
        tf.one_hot(indices, 0),
    ]


def subscripts(x):
    return [
        x[1],
        x[-1, ::-1],
        x[..., 1:3],
        x[None, :, None, -2],
        x[:, 5:],
        x[::-1, ..., None, 3:0:-2],
        x[-9:9, -9::-1],
        x[1, 2, 3],
        tf.slice(x, [1, 0, 1], [1, -1, 2]),
        tf.slice(x, [2, 0, 0], [0, 1, 1]),
    ]


def moving_subscripts(x, i):
    return [
        x[i],
        x[:, -i],
        x[..., i, None],
        x[i:],
        tf.slice(x, [0, i, i], [2, 1, 3]),
        tf.slice(x, [0, i, 0], [1, -1, 1]),
    ]


def joins(x, y):
    return [
        tf.concat([x, y, x[:, :0]], -1),
        raw.Concat(concat_dim=0, values=[x, y]),
        tf.stack([x, y], -1),
        tf.stack([x]),
        tf.unstack(x, axis=-1),
        tf.split(x, 2),
        tf.split(x, [1, -1, 0], 1),
    ]


def pads(x):
    widths = [[1, 0], [2, 2]]
    return [
        tf.pad(x, widths),
        tf.pad(x, widths, constant_values=x[0, 0]),
        tf.pad(x, widths, "REFLECT"),
        tf.pad(x, [[2, 1], [0, 3]], "SYMMETRIC"),
        tf.pad(x[:1], [[1, 1], [0, 0]], "SYMMETRIC"),
    ]


def reversals(x, lengths):
    return [
        tf.reverse(x, [0, -1]),
        raw.Reverse(tensor=x, dims=[False, True, False]),
        tf.roll(x, [1, -6, 2], [1, -1, 1]),
        tf.roll(x, lengths[0], 2),
        tf.reverse_sequence(x, lengths, 2, 1),
        tf.reverse_sequence(x, lengths[1:], 1),
    ]


def blocks(x):
    deep = tf.nn.space_to_depth(x, 2)
    batched = raw.SpaceToBatch(input=x, paddings=[[1, 1], [0, 0]], block_size=2)
    strips = raw.SpaceToBatchND(input=x, block_shape=[3], paddings=[[0, 1]])
    return [
        deep,
        tf.nn.depth_to_space(deep, 2),
        batched,
        strips,
        raw.BatchToSpace(input=batched, crops=[[0, 1], [1, 0]], block_size=2),
        raw.BatchToSpaceND(input=strips, block_shape=[3], crops=[[1, 0]]),
    ]


def layouts(x):
    return [
        raw.DataFormatDimMap(x=x),
        raw.DataFormatDimMap(x=x, src_format="NCDHW", dst_format="DHWNC"),
        raw.DataFormatVecPermute(x=x),
        raw.DataFormatVecPermute(x=x[:2], dst_format="NCWH"),
    ]


def main_diagonals(x):
    return [
        raw.MatrixDiag(diagonal=x[0]),
        raw.MatrixDiagPart(input=x),
        raw.MatrixSetDiag(input=x, diagonal=-x[:, :, 0]),
        raw.Diag(diagonal=x[0, :2, :2]),
        raw.DiagPart(input=x[0, :, :3]),
        tf.linalg.diag(x[0, 0, :0]),
        *(tf.linalg.band_part(x, *counts) for counts in ((0, -1), (-1, 0), (1, 2))),
    ]


def bands(x, version, **align):
    part, make, put = (
        getattr(raw, f"Matrix{name}V{version}") for name in ("DiagPart", "Diag", "SetDiag")
    )
    for k in (1, (-2, 2), (1, 3)):
        packed = part(input=x, k=k, padding_value=-1.0, **align)
        yield packed
        yield put(input=-x, diagonal=packed, k=k, **align)
        yield make(
            diagonal=packed,
            k=k,
            num_rows=-1 if k == 1 else 3,
            num_cols=-1,
            padding_value=9.0,
            **align,
        )


def cases(rng):
    yield "Shape Size Rank", measures, counting(2, 3), EMPTY
    yield "Reshape Squeeze Transpose Tile", reshapes, counting(2, 1, 3, 1), EMPTY
    yield "Fill Range LinSpace", creations, np.float32(2.5), WORDS
    yield "OneHot", one_hots, np.array([[0, 2], [-1, 3]])
    yield "StridedSlice Slice", subscripts, counting(2, 3, 4)
    yield "StridedSlice Slice at a fed place", moving_subscripts, counting(2, 3, 4), np.int32(1)
    yield "Concat Pack Split", joins, counting(2, 3), -counting(2, 3)
    yield "Concat Pack Split of strings", joins, WORDS, WORDS[::-1]
    yield "ParallelConcat", lambda x: tf.parallel_stack([x, -x]), counting(2, 3)
    yield "Pad MirrorPad", pads, counting(2, 3)
    yield "Pad MirrorPad of strings", pads, WORDS
    yield "Reverse Roll", reversals, counting(2, 3, 4), np.array([4, 0, 2])
    yield "SpaceToDepth SpaceToBatch", blocks, counting(1, 2, 4, 2)
    yield "DataFormat", layouts, np.array([0, -1, 2, 1], "i4")
    yield "MatrixDiag MatrixBandPart", main_diagonals, counting(2, 3, 4)
    yield "MatrixDiagV2", lambda x: list(bands(x, 2)), counting(1, 3, 4)
    for align in ("LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"):
        aligned = partial(bands, version=3, align=align)
        yield f"MatrixDiagV3 {align}", lambda x, f=aligned: list(f(x)), counting(1, 3, 4)
