"""A profile as the management service sends it. Its messages have the dataclasses' fields."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from flatgraph.profiling.profile import NodeProfile, PinnedAxis, Profile, ValueProfile
from flatserve.protos import management_pb2 as pb

T = TypeVar("T", NodeProfile, PinnedAxis, Profile, ValueProfile)

_KINDS: dict[type[Message], type[Any]] = {
    pb.NodeProfile: NodeProfile,
    pb.PinnedAxis: PinnedAxis,
    pb.ValueProfile: ValueProfile,
}


def write_profile(profile: Profile) -> bytes:
    return pb.GraphProfile(**_sendable(profile)).SerializeToString()


def read_profile(data: bytes) -> Profile:
    return _from_message(Profile, pb.GraphProfile.FromString(data))


def _sendable(value: Any) -> Any:
    if isinstance(value, str):  # a file's names need not be UTF-8, and a message's must
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, tuple):
        return [_sendable(item) for item in value]
    if is_dataclass(value):
        return {name: _sendable(item) for name, item in vars(value).items()}
    return value


def _from_message(kind: type[T], message: Message) -> T:
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        value = getattr(message, name)
        if isinstance(value, Sequence) and not isinstance(value, str):
            value = tuple(
                _from_message(_KINDS[type(item)], item) if isinstance(item, Message) else item
                for item in value
            )
        elif message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name):
            value = None
        values[name] = value
    return kind(**values)
