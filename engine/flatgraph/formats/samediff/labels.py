"""Finds a trained graph's labels: the inputs that only its loss needs."""

import json
from collections.abc import Mapping

from flatgraph.formats.samediff.records import GraphRecord
from flatgraph.formats.samediff.rules import find_rule
from flatgraph.trace.flow import Flow
from flatgraph.trace.operations import LoadedNode, Symbol

_LONGEST_CONFIGURATION = 2**22  # real ones have a few thousand characters


def find_labels(
    graph: GraphRecord,
    imported: Mapping[int, LoadedNode],
    flow: Flow,
    inputs: Mapping[str, Symbol],
) -> list[str]:
    """Those of the training configuration, else the inputs behind a loss's labels alone."""
    configured = [name for name in _configured_labels(graph) if name in inputs]
    if configured:
        return configured
    labels, predictions = [], []
    for record in graph.nodes:
        rule, operands = find_rule(record), imported[record.id].inputs
        if rule and rule.label_operand is not None:
            labels.append(operands[rule.label_operand])
            predictions.append(operands[1 if rule.label_operand == 0 else 0])

    only_labels = flow.behind(labels) - flow.behind(predictions)
    return [name for name, symbol in inputs.items() if symbol in only_labels]


def _configured_labels(graph: GraphRecord) -> list[str]:
    if len(graph.training_config) > _LONGEST_CONFIGURATION:
        return []  # parsing cannot be stopped
    try:
        labels = json.loads(graph.training_config)["dataSetLabelMapping"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []  # inference must not depend on the training configuration being readable
    names = labels if isinstance(labels, list) else []
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))
