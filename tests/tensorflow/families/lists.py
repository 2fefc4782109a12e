"""TensorArrays, which version 2 makes of TensorLists, and the list ops themselves."""

import numpy as np
import tensorflow as tf

from tests.tensorflow.families.control import in_both_versions

raw = tf.raw_ops
FLOATS = {"element_dtype": tf.float32}


def recurrent(x):
    weights = tf.constant([[0.5, -0.25], [0.125, 0.75]])
    return tf.scan(lambda state, row: tf.tanh(state @ weights + row), x[:, None], tf.zeros([1, 2]))


def growing(x, n):
    def step(i, array):
        return i + 1, array.write(i, x[0] * tf.cast(i, tf.float32))

    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2])
    array = tf.while_loop(lambda i, _: i < n, step, (0, array))[1]
    return array.stack(), array.size()


def scattered(x):
    array = tf.TensorArray(tf.float32, 5, clear_after_read=False, element_shape=[2])
    array = array.scatter([4, 0, 2, 1], x)
    return array.gather([2, 4]), array.read(3), array.stack(), array.concat()


def ragged(x):
    array = tf.TensorArray(tf.float32, 3, clear_after_read=False, infer_shape=False)
    array = array.split(x, [1, 0, 3])
    return array.read(2), array.concat()


def pushing(x):
    items = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, **FLOATS)
    for row in x[0], x[1], x[3]:
        items = raw.TensorListPushBack(input_handle=items, tensor=row)
    rest, last = raw.TensorListPopBack(input_handle=items, element_shape=-1, **FLOATS)
    longer = raw.TensorListResize(input_handle=rest, size=4)
    return (
        last,
        raw.TensorListLength(input_handle=items),
        raw.TensorListElementShape(input_handle=items, shape_type=tf.int32),
        raw.TensorListStack(input_handle=longer, element_shape=-1, **FLOATS),
    )


def scattering(x):
    plain = raw.TensorListScatter(tensor=x, indices=[5, 0, 2, 1], element_shape=[2])
    whole = raw.TensorListFromTensor(tensor=x, element_shape=[2])
    sized = raw.TensorListScatterV2(tensor=x[:1], indices=[1], element_shape=[2], num_elements=3)
    return (
        raw.TensorListStack(input_handle=plain, element_shape=[2], num_elements=6, **FLOATS),
        *raw.TensorListConcat(input_handle=whole, element_shape=[2], **FLOATS),
        *raw.TensorListConcatV2(
            input_handle=sized, element_shape=[2], leading_dims=np.int64([]), **FLOATS
        ),
    )


def cases(rng):
    x = rng.random((4, 2), "f4")
    yield from in_both_versions("scan", recurrent, x)
    for n in (0, 3):
        yield from in_both_versions(f"growing array {n}", growing, x, np.int32(n))
    yield from in_both_versions("scattered", scattered, x)
    yield from in_both_versions("ragged", ragged, x)
    yield "pushing", pushing, x
    yield "scattering", scattering, x
