"""The walker of protobuf's wire format, against bytes that protobuf itself wrote."""

import io

import onnx
import pytest
from google.protobuf.message import DecodeError

from flatgraph import InvalidArgumentError
from flatgraph.formats import protobuf
from flatgraph.formats.wire_format import fields, header

RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER


def test_fields_of_each_kind_are_found():
    # Its numbers are 2, 3, 4 and 20, and the last takes a tag of two bytes.
    data = onnx.AttributeProto(f=1.5, i=-1, s=b"x" * 300, type=3).SerializeToString()
    data += b"\x09" + bytes(8)  # field 1, as 64 bits
    found = list(fields(data, 0, len(data)))
    assert [(divmod(tag, 8), data[content:end]) for tag, _, content, end in found] == [
        ((2, 5), b"\0\0\xc0\x3f"),
        ((3, 0), b""),
        ((4, 2), b"x" * 300),
        ((20, 0), b""),
        ((1, 1), bytes(8)),
    ]
    assert b"".join(data[start:end] for _, start, _, end in found) == data


@pytest.mark.parametrize("size", [0, 127, 128, 2**14])
def test_a_header_is_the_one_that_protobuf_writes(size):
    written = onnx.AttributeProto(ref_attr_name="x" * size).SerializeToString()
    assert header(21, size) + b"x" * size == written


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x0a", "a number is cut short"),
        (b"\x80", "a number is cut short"),
        (b"\x08" + b"\xff" * 11, "a number is cut short"),
        (b"\x0a\x02x", "a field is cut short"),
        (b"\x0d\0\0\0", "a field is cut short"),
        (b"\x0f\0", "no known kind"),
    ],
)
def test_malformed_fields_are_refused(data, message):
    with pytest.raises(DecodeError, match=message):
        list(fields(data, 0, len(data)))
    with pytest.raises(InvalidArgumentError, match="not a valid tensor"):
        protobuf.parse(io.BytesIO(data), onnx.TensorProto(), {}, "tensor")


def test_a_file_keeps_what_follows_a_group():
    cells, message = bytes(range(256)) * 20, onnx.TensorProto()
    group = b"\xa3\x06\xa4\x06"  # field 100, empty
    data = header(RAW_DATA, len(cells)) + cells + group + b"\x42\x01w"
    blobs = protobuf.parse(io.BytesIO(data), message, {RAW_DATA: None}, "tensor")
    assert (blobs.size, message.name) == (len(cells), "w")
    assert blobs.content(message.raw_data).tobytes() == cells
