from dataclasses import replace

import pytest

from flatserve import GraphInfo, VariableInfo
from flatserve.management_messages import from_message, to_message

VARIABLES = (
    VariableInfo("scalar", "int32", ()),
    VariableInfo("unknown", None, None),
    VariableInfo("label", "float32", (-1, 2), optional=True),
)
INFO = GraphInfo("g", None, "1", VARIABLES, VARIABLES[:1], {"add": 2}, ("odd",), 8, "file", True)


@pytest.mark.parametrize("id", [None, 0, -5])
def test_a_description_arrives_as_it_was_sent(id):
    info = replace(INFO, id=id)
    assert from_message(GraphInfo, to_message(info)) == info


def test_text_that_is_not_utf8_is_escaped():
    message = to_message(replace(INFO, error="a\udcff", ops={"b\udcff": 1}))
    assert (message.error, dict(message.ops)) == ("a\\udcff", {"b\\udcff": 1})
