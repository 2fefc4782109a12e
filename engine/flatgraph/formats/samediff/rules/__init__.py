"""SameDiff's ops, one file a family. Importing this package registers them all."""

import importlib
import pkgutil

from flatgraph.formats.samediff.records import NodeRecord
from flatgraph.formats.samediff.rules.registry import BY_NUMBER, CUSTOM_BY_NAME, Rule

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

# With two inputs, a transform's number refers to a pairwise table.
_PAIRWISE = {f"TRANSFORM_{kind}": "PAIRWISE" for kind in ("FLOAT", "SAME", "STRICT", "ANY")}
_PAIRWISE["TRANSFORM_BOOL"] = "PAIRWISE_BOOL"


def find_rule(node: NodeRecord) -> Rule | None:
    family = _PAIRWISE.get(node.op_type, node.op_type) if len(node.inputs) == 2 else node.op_type
    rule = BY_NUMBER.get((family, node.op_num))
    if rule is None and node.op_type in ("CUSTOM", "UDF"):
        return CUSTOM_BY_NAME.get(node.op_name)
    return rule


def rule_named(name: str) -> Rule | None:
    """A custom op if there is one of that name, else a legacy op."""
    return CUSTOM_BY_NAME.get(name) or next((r for r in BY_NUMBER.values() if r.name == name), None)
