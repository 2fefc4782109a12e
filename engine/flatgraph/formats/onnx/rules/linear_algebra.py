"""Determinants."""

from flatgraph.compose.linear_algebra import determinant
from flatgraph.formats.onnx.rules.registry import op

op("Det", since=11, compiled=False, shape_operands=())(determinant)
