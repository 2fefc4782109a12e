"""A closed-loop load generator that checks every reply: unary gRPC, streams, and JSON over HTTP.

It speaks HTTP/2 and HTTP/1.1 itself, because the usual clients cost more than the servers do, and
h2load neither streams nor looks at replies.
"""

import itertools
import json
import re
import selectors
import socket
import struct
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_INITIAL_WINDOW_SETTING = 4
_FIRST_WINDOW, _OUR_WINDOW, _LARGEST_FRAME = 65535, 2**30, 16384
_HEADER, _NUMBER, _PREFIX = struct.Struct(">IBI"), struct.Struct(">I"), struct.Struct(">BI")
_POST_OVER_HTTP = b"\x83\x86"
_CALLS_PER_CONNECTION = 4
_SILENT_SECONDS = 60
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class WrongReplyError(Exception):
    pass


class Exchange:
    """A request, and the float32 tensor that its reply must end with, as both protocols' do."""

    def __init__(self, request: bytes, expected: np.ndarray) -> None:
        self.message = _PREFIX.pack(0, len(request)) + request
        if len(self.message) > _LARGEST_FRAME:
            raise ValueError("a request must fit in one frame")
        self._expected = expected.ravel()
        self._accepted: set[bytes] = set()

    def check(self, reply: bytes) -> None:
        tensor = reply[-self._expected.nbytes :]
        if tensor in self._accepted:
            return
        _compare(np.frombuffer(tensor, np.float32, len(tensor) // 4), self._expected, reply)
        self._accepted.add(tensor)


class JsonExchange:
    """An Open Inference request with one float32 input, and the first output of its reply."""

    def __init__(self, name: str, x: np.ndarray, expected: np.ndarray) -> None:
        tensor = {"name": name, "shape": x.shape, "datatype": "FP32", "data": x.ravel().tolist()}
        self.message = json.dumps({"inputs": [tensor]}, separators=(",", ":")).encode()
        self._expected = expected.ravel()
        self._accepted: set[bytes] = set()

    def check(self, reply: bytes) -> None:
        if reply not in self._accepted:
            _compare(np.ravel(json.loads(reply)["outputs"][0]["data"]), self._expected, reply)
            self._accepted.add(reply)


def _compare(got: np.ndarray, expected: np.ndarray, reply: bytes) -> None:
    if got.shape != expected.shape or not np.allclose(got, expected, rtol=1e-3, atol=1e-4):
        raise WrongReplyError(f"a wrong reply of {len(reply)} bytes: {reply[:200]!r}")


class Target(NamedTuple):
    address: str
    # A gRPC method, or the path that JSON is posted to.
    method: str
    exchanges: Sequence[Exchange] | Sequence[JsonExchange]
    is_stream: bool = False
    # All the requests in flight share one stream, as those of `Client.stream` do.
    is_pipelined: bool = False


class Load(NamedTuple):
    per_second: float
    latencies: list[float]
    # The share of the time in which the generator was not waiting for the server.
    generator_busy: float


def apply_load(target: Target, concurrency: int, seconds: float) -> Load:
    """Each client has one request in flight: in a new call, or on a stream of its own."""
    latencies: list[float] = []
    exchanges = itertools.cycle(target.exchanges)
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        start, cpu_start = time.perf_counter(), time.thread_time()
        calls, depth = (1, concurrency) if target.is_pipelined else (concurrency, 1)
        is_json = isinstance(target.exchanges[0], JsonExchange)
        calls_per_connection = 1 if is_json else _CALLS_PER_CONNECTION
        for first in range(0, calls, calls_per_connection):
            host, port = target.address.rsplit(":", 1)
            link = stack.enter_context(socket.create_connection((host, int(port))))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if is_json:
                connection = _HttpConnection(link, target, exchanges, latencies, start + seconds)
                connection.request()
            else:
                connection = _GrpcConnection(link, target, exchanges, latencies, start + seconds)
                connection.open(min(calls_per_connection, calls - first), depth)
            selector.register(link, selectors.EVENT_READ, connection)
        while selector.get_map():
            ready = selector.select(_SILENT_SECONDS)
            if not ready:
                raise WrongReplyError("the server has stopped answering")
            for key, _ in ready:
                if not key.data.receive():
                    selector.unregister(key.fileobj)
        elapsed, busy = time.perf_counter() - start, time.thread_time() - cpu_start
    return Load(len(latencies) / elapsed, latencies, busy / elapsed)


class _HttpConnection:
    """Kept alive, with one request in flight."""

    def __init__(
        self,
        link: socket.socket,
        target: Target,
        exchanges: Iterator[JsonExchange],
        latencies: list[float],
        stop: float,
    ) -> None:
        self._link, self._exchanges, self._latencies, self._stop = link, exchanges, latencies, stop
        self._head = (
            f"POST {target.method} HTTP/1.1\r\nhost: {target.address}\r\n"
            "content-type: application/json\r\ncontent-length: "
        ).encode()

    def request(self) -> None:
        self._exchange, self._input, self._sent_at = next(self._exchanges), b"", time.perf_counter()
        body = self._exchange.message
        self._link.sendall(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))

    def receive(self) -> bool:
        """Whether a request is still in flight."""
        if not (arrived := self._link.recv(2**16)):
            raise WrongReplyError("the server closed the connection")
        self._input += arrived
        head, blank_line, body = self._input.partition(b"\r\n\r\n")
        if not blank_line:
            return True
        if not head.startswith(b"HTTP/1.1 200") or not (length := _CONTENT_LENGTH.search(head)):
            raise WrongReplyError(f"a request failed: {self._input[:400]!r}")
        if len(body) < int(length[1]):
            return True
        now = time.perf_counter()
        self._exchange.check(body)
        self._latencies.append(now - self._sent_at)
        if now < self._stop:
            self.request()
        return now < self._stop


class _Call:
    __slots__ = ("awaited", "credit", "id", "received")

    def __init__(self, id: int) -> None:
        self.id, self.credit, self.received = id, 0, b""
        self.awaited: deque[tuple[Exchange, float]] = deque()

    def take_reply(self) -> bytes | None:
        """None until the whole of it has come."""
        data = self.received
        if len(data) < _PREFIX.size:
            return None
        end = _PREFIX.size + _PREFIX.unpack_from(data)[1]
        if len(data) < end:
            return None
        self.received = data[end:]
        return data[_PREFIX.size : end]


class _GrpcConnection:
    def __init__(
        self,
        link: socket.socket,
        target: Target,
        exchanges: Iterator[Exchange],
        latencies: list[float],
        stop: float,
    ) -> None:
        self._link, self._is_stream, self._exchanges = link, target.is_stream, exchanges
        self._latencies, self._stop = latencies, stop
        self._ids = itertools.count(1, 2)
        self._calls: dict[int, _Call] = {}
        self._unsent: deque[tuple[_Call, bytes]] = deque()
        self._window = self._stream_window = _FIRST_WINDOW
        self._input, self._output = b"", [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
        self._frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SETTING, _OUR_WINDOW))
        self._frame(_WINDOW_UPDATE, 0, 0, _NUMBER.pack(_OUR_WINDOW))
        fields = {
            ":path": target.method,
            ":authority": target.address,
            "content-type": "application/grpc",
            "te": "trailers",
        }
        # HPACK: the first call puts the fields in the table, and later ones refer to them.
        spelt = "".join(f"\x40{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in fields.items())
        self._headers = itertools.chain(
            [_POST_OVER_HTTP + spelt.encode()],
            itertools.repeat(_POST_OVER_HTTP + b"\xc1\xc0\xbf\xbe"),
        )

    def open(self, calls: int, depth: int) -> None:
        for _ in range(calls):
            call = self._new_call()
            for _ in range(depth):
                self._request(call, time.perf_counter())
        self._flush()

    def receive(self) -> bool:
        """Whether any call is still in flight."""
        if not (arrived := self._link.recv(2**16)):
            raise WrongReplyError("the server closed the connection")
        data, start = self._input + arrived, 0
        while start + _HEADER.size <= len(data):
            size_and_kind, flags, id = _HEADER.unpack_from(data, start)
            end = start + _HEADER.size + (size_and_kind >> 8)
            if end > len(data):
                break
            self._handle(size_and_kind & 255, flags, id, data[start + _HEADER.size : end])
            start = end
        self._input = data[start:]
        self._flush()
        return bool(self._calls)

    def _handle(self, kind: int, flags: int, id: int, payload: bytes) -> None:
        call = self._calls.get(id)
        if kind == _DATA and call:
            call.received += payload
            while self._is_stream and (reply := call.take_reply()) is not None:
                self._finish(call, reply)
        elif kind == _HEADERS and call and flags & _END_STREAM:
            if (reply := call.take_reply()) is None:
                raise WrongReplyError(f"a call ended without a reply: {payload!r}")
            self._finish(call, reply)
        elif kind == _WINDOW_UPDATE:
            if call:
                call.credit += _NUMBER.unpack(payload)[0]
            elif id == 0:
                self._window += _NUMBER.unpack(payload)[0]
        elif kind == _SETTINGS and not flags & _ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._stream_window = settings.get(_INITIAL_WINDOW_SETTING, self._stream_window)
            self._frame(_SETTINGS, _ACK, 0, b"")
        elif kind == _PING and not flags & _ACK:
            self._frame(_PING, _ACK, 0, payload)
        elif kind == _GO_AWAY or (kind == _RESET and call):
            raise WrongReplyError(f"the server dropped a call: {payload!r}")

    def _finish(self, call: _Call, reply: bytes) -> None:
        now, (exchange, sent_at) = time.perf_counter(), call.awaited.popleft()
        exchange.check(reply)
        self._latencies.append(now - sent_at)
        if now < self._stop:
            self._request(call if self._is_stream else self._new_call(), now)
        if not call.awaited:
            del self._calls[call.id]

    def _new_call(self) -> _Call:
        call = _Call(next(self._ids))
        self._calls[call.id] = call
        self._frame(_HEADERS, _END_HEADERS, call.id, next(self._headers))
        return call

    def _request(self, call: _Call, now: float) -> None:
        exchange = next(self._exchanges)
        call.awaited.append((exchange, now))
        self._unsent.append((call, exchange.message))

    def _flush(self) -> None:
        while self._unsent:
            call, message = self._unsent[0]
            if len(message) > min(self._window, self._stream_window + call.credit):
                break
            self._unsent.popleft()
            self._window -= len(message)
            call.credit -= len(message)
            self._frame(_DATA, 0 if self._is_stream else _END_STREAM, call.id, message)
        if self._output:
            self._link.sendall(b"".join(self._output))
            self._output.clear()

    def _frame(self, kind: int, flags: int, id: int, payload: bytes) -> None:
        self._output += _HEADER.pack(len(payload) << 8 | kind, flags, id), payload
