"""Saves a graph with GraphBuilder, for client.Checks to run on SameDiff."""

import sys

import numpy as np

import flatgraph

random = np.random.default_rng(0)
builder = flatgraph.GraphBuilder(id=40)
x = builder.placeholder("x", "float32", (-1, 4))
w = builder.variable("w", random.standard_normal((4, 3), np.float32))
b = builder.variable("b", random.standard_normal(3, np.float32))
scores = builder.op("softmax", builder.op("relu", x @ w + b))
builder.op("reduce_mean", scores, dimensions=[0])
builder.op("relu", x, targs=[0.25])
for transform in "relu6 cube square rint tanh sigmoid softplus softsign selu hardtanh".split():
    builder.op(transform, x)
for reduction in ("sum", "max", "min", "prod", "mean", "norm1", "norm2", "sqnorm"):
    builder.op(f"reduce_{reduction}", x)
    builder.op(f"reduce_{reduction}", x, iargs=[-1], bargs=[True])
builder.save(sys.argv[1])
