"""Requests hold only tensors, so a map for DictVectorizer is sent as a JSON object in a string."""

import onnx

from flatgraph.formats.onnx.opsets import op_name


def declare_maps_as_text(graph: onnx.GraphProto) -> None:
    """Changes the inputs that only DictVectorizers read, and tells those the type of the values."""
    maps = {x.name: x.type for x in graph.input if x.type.HasField("map_type")}
    if not maps:
        return
    readers, unusable = [], {x.name for x in graph.output}
    for node in graph.node:
        if op_name(node.domain, node.op_type) == "ai.onnx.ml.DictVectorizer" and node.input:
            readers.append(node)
        else:
            unusable.update(node.input)
    readers = [node for node in readers if node.input[0] in maps and node.input[0] not in unusable]
    for node in readers:
        code = maps[node.input[0]].map_type.value_type.tensor_type.elem_type
        node.attribute.append(onnx.helper.make_attribute("value_type", code))
    for node in readers:
        maps[node.input[0]].CopyFrom(
            onnx.helper.make_tensor_type_proto(onnx.TensorProto.STRING, [None])
        )
