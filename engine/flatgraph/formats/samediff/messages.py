"""The gRPC service's messages, to and from bytes.

Building tables with the stock runtime costs about 10 µs each. So a message's tables are built once
as a template, and each message is that template with its numbers patched and its arrays appended.
"""

import struct
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from flatgraph.errors import Error, InvalidArgumentError, LimitExceededError, quoted
from flatgraph.formats.flatbuffer import ANY_LENGTH, BYTE, INT, LONG, Buffer, Quota, Table
from flatgraph.formats.outlines import Outlines
from flatgraph.formats.samediff import flatgraph_generated as generated
from flatgraph.formats.samediff.arrays import (
    CODES,
    Placement,
    array_bytes,
    placement_of,
    read_array,
)
from flatgraph.formats.samediff.generations import refuse_old_variables
from flatgraph.formats.samediff.reader import read_output_mode, read_pair
from flatgraph.formats.samediff.records import Pair
from flatgraph.formats.samediff.schema import (
    ARRAY,
    CONFIGURATION,
    DROP_REQUEST,
    PAIR,
    PROFILING_MODES,
    REQUEST,
    RESULT,
    TIMING,
    VARIABLE,
    member,
)
from flatgraph.formats.samediff.writer import array_header, serialize
from flatgraph.graph import Graph, OutputMode
from flatgraph.ir.block import Source
from flatgraph.ir.types import STRING, Array, DType, Shape, TensorType
from flatgraph.result import Result, TimedNodes
from flatgraph.trace.interpreter import Panic

_Signature: TypeAlias = tuple[tuple[str, Pair, DType, Shape], ...]

_LARGEST_MESSAGE = 2**31 - 1  # FlatBuffers' offsets, and gRPC's lengths, are 32 bits
_DATA_ALIGNMENT = 16
# A request is read before its deadline is looked at, so these keep that within about a second.
_REQUEST_QUOTA = 2**15, 2**20, 2**22
_MOST_TEMPLATES, _MOST_TEMPLATE_BYTES = 256, 2**25
_MOST_OUTLINES, _LONGEST_OUTLINE = 512, 4096
_PANICS: dict[str, Panic] = {"NAN_PANIC": "nan", "INF_PANIC": "inf", "ANY_PANIC": "any"}
_OFFSET = struct.Struct("<I")

OK_RESPONSE = serialize(generated.FlatResponseT())


@dataclass(slots=True)
class Request:
    """A FlatInferenceRequest. Its arrays may be read-only views of the message."""

    id: int
    name: str
    version: str
    variables: list[tuple[str | Pair, Array]]
    # None if the field is absent, as it is from every stock client.
    outputs: tuple[str, ...] | None
    output_mode: OutputMode | None
    panic: Panic | None
    omit_timings: bool


class Reply(NamedTuple):
    """A FlatResult."""

    result: Result
    code: int
    message: str


class _Form(NamedTuple):
    """A request without its variables, and where they lie."""

    request: Request
    variables: list[tuple[str | Pair, Placement]]


_forms: Outlines[_Form] = Outlines(_MOST_OUTLINES)


def read_request(data: bytes) -> Request:
    """A client's requests differ mostly in their arrays' cells, so the rest is parsed once."""
    if form := _forms.find(data):
        known = form.request
        return Request(
            known.id,
            known.name,
            known.version,
            [(key, place.read(data)) for key, place in form.variables],
            known.outputs,
            known.output_mode,
            known.panic,
            known.omit_timings,
        )
    buffer = _request_buffer(data)
    buffer.trace = []
    request = _parse_request(buffer)
    if buffer.trace and len(data) - sum(x.nbytes for _, x in request.variables) <= _LONGEST_OUTLINE:
        _remember_form(data, request, buffer.trace)
    return request


def _remember_form(data: bytes, request: Request, read: list[tuple[int, int]]) -> None:
    variables = []
    tables = _request_buffer(data).root().tables(REQUEST.variables)
    for (key, array), variable in zip(request.variables, tables, strict=True):
        table = variable.table(VARIABLE.ndarray)
        if table is None or (place := placement_of(table, array)) is None:
            return
        variables.append((key, place))
    form = _Form(replace(request, variables=[]), variables)
    _forms.add(data, [(place.start, place.end) for _, place in variables], read, form)


def _request_buffer(data: bytes) -> Buffer:
    return Buffer(data, "FlatInferenceRequest", Quota(*_REQUEST_QUOTA))


def _parse_request(buffer: Buffer) -> Request:
    root = buffer.root()
    configuration = root.table(REQUEST.configuration)
    profiling = configuration.number(CONFIGURATION.profilingMode, BYTE) if configuration else 0
    return Request(
        id=root.number(REQUEST.id, LONG),
        name=root.string(REQUEST.name),
        version=root.string(REQUEST.version),
        variables=[_read_value(variable) for variable in root.tables(REQUEST.variables)],
        outputs=root.strings(REQUEST.outputs, ANY_LENGTH) if root.has(REQUEST.outputs) else None,
        output_mode=read_output_mode(configuration) if configuration else None,
        panic=_PANICS.get(member(PROFILING_MODES, profiling, "ProfilingMode")),
        omit_timings=root.number(REQUEST.omitTimings, BYTE) != 0,
    )


def _read_value(variable: Table) -> tuple[str | Pair, Array]:
    key = variable.string(VARIABLE.name, ANY_LENGTH) or read_pair(variable.table(VARIABLE.id))
    try:
        array = variable.table(VARIABLE.ndarray)
        if array is None:
            raise InvalidArgumentError("it has no array")
        return key, read_array(array)
    except Error as error:
        refuse_old_variables([variable])
        raise type(error)(
            f"variable {quoted(key) if isinstance(key, str) else key}: {error}"
        ) from None


def read_reply(data: bytes) -> Reply:
    root = Buffer(data, "FlatResult").root()
    values = map(_read_value, root.tables(RESULT.variables))
    arrays = {str(key): x if x.flags.writeable else x.copy() for key, x in values}
    timings = root.tables(RESULT.timing)
    nodes = TimedNodes(
        tuple(
            Source(t.number(TIMING.id, INT), t.string(TIMING.name, ANY_LENGTH), "") for t in timings
        ),
        tuple(t.number(TIMING.chargedTo, INT) or None for t in timings),
    )
    pairs = (timing.table(TIMING.timing) for timing in timings)
    nanoseconds = np.array([p.number(PAIR.first, LONG) if p else 0 for p in pairs], np.int64)
    result = Result(arrays, nodes, nanoseconds, 0, root.number(RESULT.footprintForward, LONG))
    return Reply(result, root.number(RESULT.code, INT), root.string(RESULT.message, ANY_LENGTH))


def read_drop_request(data: bytes) -> int:
    return Buffer(data, "FlatDropRequest").root().number(DROP_REQUEST.id, LONG)


def write_drop_request(graph_id: int) -> bytes:
    return serialize(generated.FlatDropRequestT(graph_id))


def write_failure(graph_id: int, code: int, message: str) -> bytes:
    return serialize(generated.FlatResultT(id=graph_id, code=code, message=message))


def write_request(
    graph: str | int,
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
    omit_timings: bool,
    version: str = "",
) -> bytes:
    signature = tuple((name, (0, 0), x.dtype, x.shape) for name, x in inputs.items())
    template = _request_template(graph, version, signature, tuple(outputs), omit_timings)
    return template.filled(list(inputs.values()), None)


def write_result(
    graph: Graph, graph_id: int, version: str, result: Result, omit_timings: bool
) -> bytes:
    arrays, signature = [], []
    for name, x in result.items():
        arrays.append(x)
        signature.append((name, graph.variable(name).id, x.dtype, x.shape))
    timings = None if omit_timings else result.timings
    nodes = None if timings is None else weakref.ref(timings.nodes)  # a plan may be dropped
    template = _result_template(graph_id, version, result.footprint, tuple(signature), nodes)
    return template.filled(arrays, None if timings is None else timings.nanoseconds)


class _Template:
    def __init__(
        self, message: Any, signature: _Signature, variables_slot: int, timings_slot: int | None
    ) -> None:
        head = serialize(message)
        root = Buffer(head, "template").root()
        arrays = (variable.table(VARIABLE.ndarray) for variable in root.tables(variables_slot))
        self._buffer_pointers = [array.locate(ARRAY.buffer) for array in arrays if array]
        pairs = (t.table(TIMING.timing) for t in root.tables(timings_slot)) if timings_slot else ()
        words = [(p.locate(PAIR.first) // 8, p.locate(PAIR.second) // 8) for p in pairs if p]
        self._firsts, self._seconds = np.array(words, np.intp).reshape(-1, 2).T.copy()
        self._head: Array = np.frombuffer(head + bytes(-len(head) % 8), np.int64).copy()
        # Only the size of an array of strings depends on its values.
        self._prefixes: list[bytes] | None = None
        if all(dtype != STRING for _, _, dtype, _ in signature):
            sizes = [TensorType(dtype, shape).nbytes for _, _, dtype, shape in signature]
            self._prefixes = self._lay_out(self._head, sizes)

    @property
    def size(self) -> int:
        return self._head.nbytes

    def filled(self, arrays: Sequence[Array], nanoseconds: Array | None) -> bytes:
        head = self._head.copy()
        if nanoseconds is not None:
            head[self._firsts] = head[self._seconds] = nanoseconds
        parts: list[Any] = [head]
        if self._prefixes is None:
            contents = [array_bytes(array) for array in arrays]
            for pair in zip(self._lay_out(head, map(len, contents)), contents, strict=True):
                parts += pair
        else:
            for index, prefix in enumerate(self._prefixes):
                parts += prefix, arrays[index].ravel()
        return b"".join(parts)

    def _lay_out(self, head: Array, sizes: Iterable[int]) -> list[bytes]:
        """Points the head at arrays that will follow it, and returns what goes before each."""
        prefixes, end = [], head.nbytes
        for pointer, size in zip(self._buffer_pointers, sizes, strict=True):
            padding = -(end + 4) % _DATA_ALIGNMENT
            vector = end + padding
            end = vector + 4 + size
            if end > _LARGEST_MESSAGE:
                raise LimitExceededError("the arrays do not fit in one message of 2 GiB")
            _OFFSET.pack_into(head.data, pointer, vector - pointer)
            prefixes.append(bytes(padding) + _OFFSET.pack(size))
        return prefixes


def _remembered(build: Callable[..., _Template]) -> Callable[..., _Template]:
    """A cache that starts again when it may hold too many bytes. Only a miss does any counting."""
    built_bytes = 0

    @lru_cache(_MOST_TEMPLATES)
    def cached(*key: Any) -> _Template:
        nonlocal built_bytes
        template = build(*key)
        built_bytes += template.size
        if built_bytes > _MOST_TEMPLATE_BYTES:
            cached.cache_clear()
            built_bytes = template.size
        return template

    return cached


def _variables(signature: _Signature, var_type: int) -> list[Any]:
    return [
        generated.FlatVariableT(
            id=generated.IntPairT(*pair),
            name=name,
            dtype=CODES[dtype],
            shape=shape,
            ndarray=array_header(TensorType(dtype, shape)),
            device=-1,
            variabletype=var_type,
        )
        for name, pair, dtype, shape in signature
    ]


@_remembered
def _request_template(
    graph: str | int,
    version: str,
    signature: _Signature,
    outputs: tuple[str, ...],
    omit_timings: bool,
) -> _Template:
    message = generated.FlatInferenceRequestT(
        id=0 if isinstance(graph, str) else graph,
        name=graph if isinstance(graph, str) else None,
        variables=_variables(signature, generated.VarType.VARIABLE),
        outputs=outputs,
        version=version or None,
        omitTimings=omit_timings,
    )
    return _Template(message, signature, REQUEST.variables, None)


@_remembered
def _result_template(
    graph_id: int,
    version: str,
    footprint: int,
    signature: _Signature,
    timed: weakref.ref[TimedNodes] | None,
) -> _Template:
    message = generated.FlatResultT(graph_id, _variables(signature, generated.VarType.ARRAY))
    message.version, message.footprintForward = version or None, footprint
    if timed and (nodes := timed()):
        # A field equal to its default takes no room, so the placeholders are not 0.
        message.timing = [
            generated.FlatTimingT(source.id, source.name, generated.LongPairT(1, 1), carrier or 0)
            for source, carrier in zip(nodes.sources, nodes.charged_to, strict=True)
        ]
    return _Template(message, signature, RESULT.variables, RESULT.timing)
