"""Prints docs/ops.md from the registry: python -m flatgraph.formats.samediff.catalogue"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable

from flatgraph.formats.samediff.rules.logic import INVOKE, Logic
from flatgraph.formats.samediff.rules.registry import BY_NUMBER, LEFT_OUT, Rule
from flatgraph.formats.samediff.schema import OP_TYPES

_INTRODUCTION = """\
# Supported ops

`make docs` writes this page from the registry. [SameDiff](samediff.md) says how they are checked.

*Compiled* ops run inside the tape. Even these take a NumPy step for 16-bit floats, strings, integer
matrix products and powers, or a shape or axes operand that is known only at run time. The others
always run in NumPy, between compiled stretches. A legacy op's number follows its name.
"""


def page() -> str:
    families: defaultdict[str, list[Rule]] = defaultdict(list)
    for rule in BY_NUMBER.values():
        families[rule.op_type].append(rule)
    parts = [_INTRODUCTION]
    for family in ("CUSTOM", *(name for name in OP_TYPES.values() if name != "CUSTOM")):
        if family in families:
            parts.append(f"## {family}\n")
            for heading, compiled in (("Compiled", True), ("NumPy", False)):
                names = [_label(rule) for rule in families[family] if rule.compiled == compiled]
                parts += [_paragraph(f"**{heading}:**", names)] if names else []
    control = [f"`{logic.op_name}` {logic.op_num}" for logic in Logic]
    parts += ["## Control flow\n", _paragraph("**Compiled:**", [*control, f"`{INVOKE}`"])]
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    for name, reason in sorted(LEFT_OUT.items()):
        reasons[reason].append(f"`{name}`")
    rows = (f"| {', '.join(names)} | {reason} |\n" for reason, names in reasons.items())
    return "\n".join([*parts, "## Left out\n", "| Ops | Reason |\n|---|---|\n" + "".join(rows)])


def _label(rule: Rule) -> str:
    return f"`{rule.name}`" if rule.op_type == "CUSTOM" else f"`{rule.name}` {rule.op_num}"


def _paragraph(heading: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"{heading} {', '.join(sorted(names, key=str.lower))}", 100) + "\n"


if __name__ == "__main__":
    print(page(), end="")
