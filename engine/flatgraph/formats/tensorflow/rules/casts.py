"""Conversions between element types."""

import math
from typing import Literal

from flatgraph.compose import conversions
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import FLOAT32, DType
from flatgraph.ops.primitive import require
from flatgraph.trace.tensor import Tensor


@op("Cast")
def cast(x: Tensor, *, dst_t: DType, truncate: Literal[False] = False) -> Tensor:
    return x.astype(dst_t)


@op("Bitcast", compiled=False, shape_operands=())
def bitcast(x: Tensor, *, type_: DType) -> Tensor:
    return conversions.reinterpreted(x, type_)


@op("StringToNumber", compiled=False)
def string_to_number(x: Tensor, *, out_type: DType = FLOAT32) -> Tensor:
    return conversions.parsed(x, out_type)


@op("AsString", compiled=False, shape_operands=())
def as_string(
    x: Tensor,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: Literal["", " ", "+", "-", "0", "#"] = "",
) -> Tensor:
    """As C's printf, with `fill` for its flag."""
    require(not (scientific and shortest), "it cannot be both scientific and shortest")
    require(
        x.kind == "float" or not (scientific or shortest or precision >= 0),
        f"only floats have a precision or a notation, not {x.type}",
    )
    if x.kind == "string":
        return conversions.printed(x, lambda text: _padded(text, width), max(width, 0))
    if x.kind == "bool":
        return conversions.printed(x, lambda flag: "true" if flag else "false")
    letter = "d" if x.kind != "float" else "g" if shortest else "e" if scientific else "f"
    size = f"{width if width > 0 else ''}{f'.{precision}' if precision >= 0 else ''}"
    flag = "" if x.kind == "uint" and fill in "+ " else fill
    # C pads neither infinity nor NaN with zeros.
    finite, other = (f"%{each}{size}{letter}" for each in (flag, flag.strip("0")))
    return conversions.printed(
        x,
        lambda number: (finite if math.isfinite(number) else other) % number,
        max(width, 0) + max(precision, 0),
    )


def _padded(text: str, width: int) -> str:
    return " " * (width - len(text.encode("utf-8", "surrogateescape"))) + text
