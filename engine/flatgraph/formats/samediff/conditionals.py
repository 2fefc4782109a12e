"""Completes the graphs that `SameDiff.ifCond` writes.

It ends in Merge(if true, if false), and puts a Switch on each outer value that a branch reads. So
a branch that reads none, such as a constant, is always live, and ND4J takes it whatever the
predicate is. Here such a branch gets the Switch that it lacks.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from flatgraph.formats.dataflow.markers import MERGE, NEXT_ITERATION, SWITCH
from flatgraph.ir.block import Node
from flatgraph.trace.operations import LoadedNode, Missing, Symbol

# ifCond names its nodes SCOPE/cond/..., SCOPE/trueBody/..., SCOPE/falseBody/... and SCOPE/merge.
_PART = re.compile("/(cond|trueBody|falseBody)(?=/)")
_DEFAULT_SCOPE = re.compile(r"(.*/)?if(_\d+)?")
_UNKNOWN_PREDICATE = Missing("ifCond of two constants, whose predicate SameDiff did not save")


def switch_every_branch(
    nodes: Sequence[LoadedNode], booleans: Collection[Symbol]
) -> list[LoadedNode]:
    if not any(node.op is MERGE for node in nodes):
        return list(nodes)
    conditionals = _Conditionals(nodes, booleans)
    # Inner ones first: an outer one may be found only through their predicates.
    merges = sorted(filter(conditionals.ends_at, nodes), key=lambda merge: -len(_name(merge)))
    changes = {merge: conditionals.completed(merge) for merge in merges}
    return [new for node in nodes for new in changes.get(node, [node])]


def _name(node: LoadedNode) -> str:
    return node.sources[0].name if node.sources else ""


def _scope(merge: LoadedNode) -> str:
    return _name(merge).removesuffix("/merge")


class _Conditionals:
    def __init__(self, nodes: Sequence[LoadedNode], booleans: Collection[Symbol]) -> None:
        self._booleans = booleans
        self._producers = {symbol: node for node in nodes for symbol in node.outputs}
        self._predicates: dict[LoadedNode, Symbol] = {}
        self._conditions: defaultdict[str, list[LoadedNode]] = defaultdict(list)
        self._scopes: set[str] = set()
        for node in nodes:
            for name in (_name(node), *(symbol.name for symbol in node.inputs)):
                self._scopes.update(name[: part.start()] for part in _PART.finditer(name))
            scope, found, _ = _name(node).rpartition("/cond/")
            if found:
                self._conditions[scope].append(node)

    def ends_at(self, node: LoadedNode) -> bool:
        return (
            node.op is MERGE
            and len(node.inputs) == 2
            and _name(node).endswith("/merge")
            and not self._starts_loop(node)
            and (_scope(node) in self._scopes or bool(_DEFAULT_SCOPE.fullmatch(_scope(node))))
        )

    def completed(self, merge: LoadedNode) -> list[LoadedNode]:
        tested = [self._switched_by(result, _scope(merge)) for result in merge.inputs]
        predicate = tested[0] or tested[1] or self._unread_predicate(merge)
        if predicate is None:
            return [replace(merge, op=_UNKNOWN_PREDICATE)]
        self._predicates[merge] = predicate
        switches, results = [], list(merge.inputs)
        for position, outcome in enumerate((True, False)):
            if tested[position] is None:
                result = results[position]
                sides = Symbol(result.name), Symbol(result.name)
                switches.append(Node(SWITCH, (result, predicate), sides, merge.sources))
                results[position] = sides[outcome]
        return [*switches, replace(merge, inputs=tuple(results))]

    def _starts_loop(self, node: LoadedNode | None) -> bool:
        back = self._producers.get(node.inputs[-1]) if node and node.op is MERGE else None
        return back is not None and back.op is NEXT_ITERATION

    def _switched_by(self, result: Symbol, scope: str) -> Symbol | None:
        """The predicate of the nearest Switch behind a result, past those of inner branches."""
        seen: set[LoadedNode] = set()
        stack = [(result, 0)]  # with the number of inner branches that the value lies in
        while stack:
            symbol, depth = stack.pop()
            node = self._producers.get(symbol)
            if node is None or node in seen or not _name(node).startswith(f"{scope}/"):
                continue
            seen.add(node)
            if node.op is SWITCH and not self._starts_loop(self._producers.get(node.inputs[0])):
                if not depth:
                    return node.inputs[1]
                depth -= 1
            elif node.op is MERGE and not self._starts_loop(node):
                stack += [(self._predicates[node], depth)] if node in self._predicates else []
                depth += 1
            stack += [(operand, depth) for operand in node.inputs]
        return None

    def _unread_predicate(self, merge: LoadedNode) -> Symbol | None:
        """With no Switch: the end of the condition's nodes, or else the graph's only boolean."""
        candidates = self._booleans
        if condition := self._conditions.get(_scope(merge)):
            read = {symbol for node in condition for symbol in node.inputs}
            made = (symbol for node in condition for symbol in node.outputs)
            candidates = [s for s in made if s in self._booleans and s not in read]
        return next(iter(candidates)) if len(candidates) == 1 else None
