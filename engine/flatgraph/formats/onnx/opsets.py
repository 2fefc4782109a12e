"""Domains, their versions, and the names that ops go by here."""

from collections.abc import Iterable

import onnx

from flatgraph.errors import UnsupportedError
from flatgraph.formats.onnx.tensors import text

OLDEST_OPSET = 7

_NEWEST = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def op_name(domain: str, op_type: str) -> str:
    domain = domain_of(domain)
    return f"{domain}.{text(op_type)}" if domain else text(op_type)


def opsets_of(entries: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(entry.domain): entry.version for entry in entries}
    for domain, newest in _NEWEST.items():
        if opsets.get(domain, 0) > newest:
            raise UnsupportedError(
                f"the model has {domain or 'ONNX'} opset {opsets[domain]}, and the newest that is "
                f"known here is {newest}: export it for an earlier one"
            )
    return opsets


def schema_of(node: onnx.NodeProto, version: int) -> onnx.defs.OpSchema | None:
    name, domain = text(node.op_type), domain_of(node.domain)
    if (name + domain).isascii() and 0 < version < 2**31 and onnx.defs.has(name, version, domain):
        return onnx.defs.get_schema(name, version, domain)
    return None


def is_outdated(node: onnx.NodeProto, version: int) -> bool:
    """Whether an op of an opset older than those we know has another meaning by then."""
    if domain_of(node.domain) or version >= OLDEST_OPSET:
        return False
    schema = schema_of(node, OLDEST_OPSET)
    return schema is None or schema.since_version > version
