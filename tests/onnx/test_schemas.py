"""Each rule against ONNX's own schema, for every version of its op that is supported."""

import onnx
import pytest

from flatgraph.formats.onnx.opsets import OLDEST_OPSET
from flatgraph.formats.onnx.rules import RULES
from flatgraph.formats.rulebook import snake_case
from tests.support.onnx_cases import SCHEMAS


def name_of(schema):
    return f"{schema.domain}.{schema.name}" if schema.domain else schema.name


@pytest.mark.parametrize("name", sorted(RULES.rules))
def test_a_rule_takes_each_attribute_with_its_default(name):
    schemas = [schema for schema in SCHEMAS if name_of(schema) == name]
    assert schemas or name.startswith("com.microsoft.") or name == "SimplifiedLayerNormalization"
    for schema in schemas:
        rule = RULES.find(name, max(schema.since_version, 1 if schema.domain else OLDEST_OPSET))
        assert rule, f"no rule for version {schema.since_version}"
        for attribute in schema.attributes.values():
            if attribute.name not in rule.ignores:
                default = rule.attributes[snake_case(attribute.name)].default
                if attribute.default_value.name:
                    stated = onnx.helper.get_attribute_value(attribute.default_value)
                    assert is_same(default, stated), (schema.since_version, attribute.name)


def is_same(ours, stated):
    if isinstance(stated, list):
        return ours is None or (len(ours) == len(stated) and all(map(is_same, ours, stated)))
    if isinstance(stated, bytes):
        return ours == stated.decode()
    if hasattr(ours, "itemsize"):
        return ours == onnx.helper.tensor_dtype_to_np_dtype(stated)
    return ours == pytest.approx(stated, rel=1e-6)
