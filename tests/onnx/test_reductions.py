"""Reductions and running totals against ONNX Runtime, in old opsets and on integers."""

import numpy as np
import pytest

from tests.support.onnx_models import check_op

X = np.random.default_rng(0).uniform(0.5, 4, (2, 3, 4)).astype("f4")
KINDS = ["Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


@pytest.mark.parametrize("kind", KINDS)
def test_axes_as_an_attribute(kind):
    check_op(f"Reduce{kind}", [X], opset=11, axes=[0, -1], keepdims=0)
    check_op(f"Reduce{kind}", [X], opset=7)


@pytest.mark.parametrize("kind", KINDS[:8])
def test_integers(kind):
    check_op(f"Reduce{kind}", [(X * 5 - 12).astype("i4")], [[1]])


def test_log_sum_exp_neither_overflows_nor_loses_infinity():
    x = np.array([[1000, 1001], [-np.inf, -np.inf], [-np.inf, 2]], "f4")
    check_op("ReduceLogSumExp", [x], [[1]])


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_last_of_equal_extremes(op):
    check_op(op, [X.round()], axis=-2, select_last_index=1, keepdims=0)


def test_positions_from_a_mask():
    check_op("CumSum", [(X > 2).astype("i8")], [1], exclusive=1, reverse=1)
