"""How an ONNX or TensorFlow op is written down, and bound to a node.

A rule's signature is its specification. Positional parameters are the inputs, with a default of
None for those that may be left out. Keyword-only ones are the attributes, in snake case:

    @op("Gemm")
    def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, trans_a: bool = False) -> Tensor

A node with any other attribute, or with a value outside a `Literal`, is an op that we lack.
A keyword called `output_count` gets the number of results that the node has.
"""

import inspect
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from flatgraph.compose.lookup import counting_tables
from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.ir.types import STRING, DType
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_TENSOR, spend_on_operands
from flatgraph.trace.operations import Composite, Missing, Operation, ResultShape
from flatgraph.trace.tensor import Tensor

Lowering: TypeAlias = Callable[..., Any]
L = TypeVar("L", bound=Lowering)


class TypeCode(int):
    """An attribute that is an element type, by the format's own number."""


@dataclass(frozen=True)
class Rule:
    name: str
    lower: Lowering
    # ONNX: the first opset that it is for. It holds until that of the op's next rule.
    since: int = 1
    # False if it looks at its data with `value()`, and so runs in NumPy.
    compiled: bool = True
    # For one in NumPy whose result types depend on the values of no inputs but these.
    shape_operands: tuple[int, ...] | None = None
    # One of `trace.result_shapes`, to keep sizes open in a loop. `shape_operands` may then be None.
    result_shape: ResultShape | None = None
    # Attributes that cannot change the result.
    ignores: Collection[str] = ()
    # TensorFlow: the names of its results, or the attribute that says how many there are.
    outputs: tuple[str, ...] | str = ("output",)
    # If set, `lower` takes the attributes alone, once, and returns the function of the inputs.
    prepared: bool = False

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        """By their names in snake case. Each has its annotation resolved."""
        parameters = inspect.signature(self.lower, eval_str=True).parameters.values()
        return {p.name.rstrip("_"): p for p in parameters if p.kind is p.KEYWORD_ONLY}


class Rulebook:
    def __init__(
        self, dtype_of: Callable[[int], DType], is_implied: Callable[[str, object], bool]
    ) -> None:
        """`is_implied` tells the attributes that only repeat what the inputs show."""
        self._dtype_of, self._is_implied = dtype_of, is_implied
        self.rules: dict[str, list[Rule]] = {}
        self.left_out: dict[str, str] = {}

    def op(self, *names: str, **traits: Any) -> Callable[[L], L]:
        """Registers a rule under each name. `traits` are the other fields of a Rule."""

        def register(lower: L) -> L:
            for name in names:
                rule, others = Rule(name, lower, **traits), self.rules.get(name, [])
                assert all(other.since != rule.since for other in others), f"{name} has two rules"
                self.rules[name] = sorted([*others, rule], key=lambda each: -each.since)
            return lower

        return register

    def leave_out(self, reason: str, *names: str) -> None:
        """Records why ops are not supported, for the page that lists them."""
        self.left_out.update(dict.fromkeys(names, reason))

    def find(self, name: str, version: int = 1) -> Rule | None:
        return next((rule for rule in self.rules.get(name, ()) if rule.since <= version), None)

    def bind(
        self, rule: Rule, attributes: Mapping[str, object], present: Sequence[bool], outputs: int
    ) -> Operation:
        """`present` says which of the node's inputs are given. Only those are operands."""
        try:
            keywords = self._keywords(rule, attributes, outputs)
            with counting_tables() as tables:
                function = (
                    rule.lower(**keywords) if rule.prepared else partial(rule.lower, **keywords)
                )
        except UnsupportedError as lack:
            return Missing(f"{rule.name} with {lack}")
        except (ValueError, IndexError, OverflowError) as error:
            raise InvalidArgumentError(str(error)) from error
        while present and not present[-1]:
            present = present[:-1]
        _check_inputs(_arity(function) if rule.prepared else _known_arity(rule.lower), present)
        has_gaps = not all(present)

        def lower(*inputs: Tensor) -> Sequence[Tensor]:
            fn.spend(PER_TENSOR * len(inputs))
            if not rule.compiled:
                spend_on_operands(inputs)
            given = iter(inputs)
            spread = [next(given) if there else None for there in present] if has_gaps else inputs
            result = function(*spread)
            return [result] if isinstance(result, Tensor) else list(result)

        shaping = rule.shape_operands or () if rule.result_shape else rule.shape_operands
        if shaping is not None:
            shaping = tuple(
                sum(present[:i]) for i, there in enumerate(present) if there and i in shaping
            )
        return Composite(
            lower, sum(present), not rule.compiled, shaping, rule.result_shape, sum(tables)
        )

    def _keywords(self, rule: Rule, given: Mapping[str, object], outputs: int) -> dict[str, object]:
        keywords: dict[str, object] = {}
        lacking = []
        for name, value in given.items():
            parameter = rule.attributes.get(snake_case(name))
            if parameter is None or parameter.name == "output_count":
                if name not in rule.ignores and not self._is_implied(name, value):
                    lacking.append(f"attribute {name}")
                continue
            try:
                keywords[parameter.name] = self._converted(value, parameter.annotation)
            except UnsupportedError as lack:
                lacking.append(f"{name} = {lack}")
            except TypeError:
                raise InvalidArgumentError(f"attribute {quoted(name)} has the wrong type") from None
        if lacking:
            raise UnsupportedError(" and ".join(lacking))
        for name, parameter in rule.attributes.items():
            if name == "output_count":
                keywords[name] = outputs
            elif parameter.name not in keywords and parameter.default is parameter.empty:
                raise InvalidArgumentError(f"attribute {quoted(name)} is missing")
        return keywords

    def _converted(self, value: object, kind: Any) -> object:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if isinstance(value, UnsupportedError):  # the reader could not represent it
            raise UnsupportedError(str(value))
        if origin in (types.UnionType, typing.Union):
            (kind,) = (argument for argument in arguments if argument is not types.NoneType)
            return None if value is None else self._converted(value, kind)
        if origin is Literal:
            if self._converted(value, type(arguments[0])) not in arguments:
                raise UnsupportedError(str(value)[:100])
            return value
        if origin is tuple and isinstance(value, list | tuple):
            return tuple(self._converted(item, arguments[0]) for item in value)
        if origin is np.ndarray and isinstance(value, np.ndarray):
            return value
        if origin is np.ndarray and isinstance(value, list):
            return np.array(value, STRING if value and isinstance(value[0], str) else None)
        if origin is np.dtype and isinstance(value, int):
            return self._dtype_of(value)
        if kind is str and isinstance(value, str):
            return value
        if kind in (int, bool, float) and isinstance(value, int | float if kind is float else int):
            return kind(value)
        raise TypeError


def snake_case(name: str) -> str:
    return name if name.islower() else re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _arity(function: Lowering) -> tuple[tuple[bool, ...], bool]:
    """Whether each named input is needed, and whether more may follow."""
    parameters = inspect.signature(function).parameters.values()
    needed = tuple(p.default is p.empty for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
    return needed, any(p.kind is p.VAR_POSITIONAL for p in parameters)


_known_arity = cache(_arity)


def _check_inputs(arity: tuple[tuple[bool, ...], bool], present: Sequence[bool]) -> None:
    needed, is_open = arity
    require(
        is_open or len(present) <= len(needed),
        f"it takes at most {len(needed)} inputs, not {len(present)}",
    )
    for index in range(max(len(needed), len(present))):
        is_needed = index >= len(needed) or needed[index]
        require(not is_needed or any(present[index : index + 1]), f"its input {index} is missing")
