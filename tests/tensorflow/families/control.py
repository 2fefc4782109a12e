"""Branches, loops and calls, in the forms of versions 1 and 2."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import function as old_functions
from tensorflow.python.ops import control_flow_util, gen_control_flow_ops

v1 = tf.compat.v1


@contextmanager
def version(number):
    before = control_flow_util.ENABLE_CONTROL_FLOW_V2
    control_flow_util.ENABLE_CONTROL_FLOW_V2 = number == 2
    try:
        yield
    finally:
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = before


def in_both_versions(name, function, *arrays):
    for number in (1, 2):
        yield f"{name} v{number}", version(number)(function), *arrays


def nested_cond(x, a, b):
    def inner():
        return tf.cond(b, lambda: (x * 2, x + 1), lambda: (x - 3, tf.ones([3])))

    return tf.cond(a, inner, lambda: (x * x, x))


def untaken_assertion(x):
    def checked():
        with tf.control_dependencies([tf.Assert(x[0] > 9, ["too small", x])]):
            return x * 2

    return tf.cond(x[0] > 9, checked, lambda: x + 1)


def nested_loops(x, n):
    weights = tf.constant([[0.5, 0.1, 0], [0, 0.5, 0.1], [0.1, 0, 0.5]])

    def outer(i, y):
        _, z = tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, z @ weights + x), (0, y))
        return i + 1, tf.cond(i > 1, lambda: z * 0.5, lambda: z + 1)

    return tf.while_loop(lambda i, _: i < n, outer, (0, x[None]))


def growing(x):
    shapes = tf.TensorShape([]), tf.TensorShape([None])
    return tf.while_loop(
        lambda i, _: i < 3, lambda i, y: (i + 1, tf.concat([y, y * 2], 0)), (0, x), shapes
    )[1]


def swapping(x, y):
    return tf.while_loop(lambda i, *_: i < 3, lambda i, a, b, c: (i + 1, b, a, c), (0, x, y, x + y))


def case(x, index):
    return tf.switch_case(index, [lambda k=k: x * (k + 1.0) for k in range(5)])


def merge_of_three(x, p, q):
    rest, first = tf.raw_ops.Switch(data=x, pred=p)
    third, second = tf.raw_ops.Switch(data=rest, pred=q)
    return tf.raw_ops.Merge(inputs=[second * 2, first + 1, third - 1])


def switch_n(x, index):
    ways = gen_control_flow_ops._op_def_library._apply_op_helper(
        "_SwitchN", "ways", data=x, output_index=index, num_outs=3
    )[3]
    return tf.raw_ops.Merge(inputs=[way * (k + 2.0) for k, way in enumerate(ways)])


def truth(x, condition):
    yes, no = (tf.function(f).get_concrete_function(x) for f in (lambda y: y + 1, lambda y: y - 1))
    return tf.raw_ops.If(cond=condition, input=[x], Tout=[x.dtype], then_branch=yes, else_branch=no)


def calls(x):
    @tf.function
    def inner(y):
        first, _, last = tf.unstack(y)
        return first * last, y + 1

    @tf.function
    def outer(y):
        a, b = inner(y)
        return a + inner(b)[0]

    return outer(x), inner(x * 2)[1]


def call_by_name(x):
    return old_functions.Defun(tf.float32, func_name="pair")(lambda y: (y * y, y + 2))(x)


def call_in_a_branch(x, p):
    plus_five = tf.function(lambda y: y + 5)
    return tf.cond(p, lambda: plus_five(x), lambda: x)


def copies(x):
    with tf.control_dependencies([tf.Assert(x[0] < 9, [x]), tf.no_op()]):
        y = tf.raw_ops.PreventGradient(input=tf.stop_gradient(x))
    return (
        *tf.identity_n([tf.raw_ops.Snapshot(input=y), tf.raw_ops.DeepCopy(x=x * 2)]),
        tf.raw_ops.Print(input=x, data=[x], first_n=0),
        v1.placeholder_with_default([1.0, 2.0], [None]),
        v1.placeholder_with_default(x + 1, [None]),
    )


def cases(rng):
    x, y = rng.random((2, 3), "f4")
    for a, b in (True, True), (True, False), (False, True):
        yield from in_both_versions(f"cond {a} {b}", nested_cond, x, a, b)
        yield f"Merge of three {a} {b}", merge_of_three, x, not a, b
    yield from in_both_versions("untaken assertion", untaken_assertion, x)
    for iterations in (0, 4):
        yield from in_both_versions(
            f"nested loops {iterations}", nested_loops, x, np.int32(iterations)
        )
    yield from in_both_versions("growing", growing, x)
    yield from in_both_versions("swapping", swapping, x, y)
    for index in (-1, 0, 1, 3, 7):
        yield f"Case {index}", case, x, np.int32(index)
        yield f"_SwitchN {index}", switch_n, x, np.int32(index)
    for condition in np.float32(0), np.int32(2), np.zeros(2, bool), np.zeros(0, "f4"), "", "a":
        yield f"If on {condition!r}", truth, x, condition
    yield "calls", calls, x
    yield "call by name", call_by_name, x
    for p in (False, True):
        yield f"call in a branch {p}", version(1)(call_in_a_branch), x, p
    yield "copies", copies, x
