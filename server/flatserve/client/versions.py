"""Adds a version to a request, since `wire.write_request` takes none."""

from flatbuffers import Builder
from flatbuffers.table import Table

# FlatInferenceRequest's fields, in the order of schema/flatgraph.fbs.
_ID, _VARIABLES, _CONFIGURATION, _OUTPUTS, _NAME, _VERSION, _OMIT_TIMINGS = range(7)
_ALIGNMENT = 64


def with_version(request: bytes, graph_id: int, omit_timings: bool, version: str) -> bytes:
    """Offsets are relative, so a new root table may point into the old message."""
    old = Table(request, int.from_bytes(request[:4], "little"))
    builder = Builder(len(request) + 4 * (len(version) + _ALIGNMENT))
    builder.Prep(_ALIGNMENT, len(request))
    start = builder.CreateByteVector(request) - 4
    text = builder.CreateString(version)
    builder.StartObject(_OMIT_TIMINGS + 1)
    builder.PrependInt64Slot(_ID, graph_id, 0)
    for slot in (_VARIABLES, _CONFIGURATION, _OUTPUTS, _NAME):
        if field := old.Offset(4 + 2 * slot):
            builder.PrependUOffsetTRelativeSlot(slot, start - old.Indirect(old.Pos + field), 0)
    builder.PrependUOffsetTRelativeSlot(_VERSION, text, 0)
    builder.PrependBoolSlot(_OMIT_TIMINGS, omit_timings, False)
    builder.Finish(builder.EndObject())
    return bytes(memoryview(builder.Bytes)[builder.Head() :])
