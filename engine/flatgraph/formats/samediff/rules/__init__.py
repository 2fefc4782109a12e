"""SameDiff's ops, one file a family. Importing this package registers them all."""

import importlib
import pkgutil

from flatgraph.formats.samediff.records import NodeRecord
from flatgraph.formats.samediff.rules.registry import BY_NUMBER, CUSTOM_BY_NAME, Rule

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_TRANSFORMS = ("TRANSFORM_FLOAT", "TRANSFORM_SAME", "TRANSFORM_STRICT", "TRANSFORM_ANY")


def find_rule(node: NodeRecord) -> Rule | None:
    # With two inputs, a transform's number refers to the pairwise table.
    is_pairwise = node.op_type in _TRANSFORMS and len(node.inputs) == 2
    rule = BY_NUMBER.get(("PAIRWISE" if is_pairwise else node.op_type, node.op_num))
    if rule is None and node.op_type in ("CUSTOM", "UDF"):
        return CUSTOM_BY_NAME.get(node.op_name)
    return rule


def rule_named(name: str) -> Rule | None:
    """A custom op if there is one of that name, else a legacy op."""
    return CUSTOM_BY_NAME.get(name) or next((r for r in BY_NUMBER.values() if r.name == name), None)
