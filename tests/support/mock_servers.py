"""Servers that fail on cue."""

import socket
import socketserver
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np

import flatgraph
from flatgraph.flat_requests import run_request
from flatgraph.formats.samediff.messages import read_request, write_result
from flatserve.endpoints import STATUS_KEY


def _doubler():
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32")
    graph = flatgraph.load(builder.to_bytes([builder.op("add", x, x, name="y")]))
    return graph, flatgraph.Executor(graph, backend="reference")


class MockServer(grpc.GenericRpcHandler):
    """It answers y = 2x, or an empty message. Each request first takes a step of `script`.

    A step is None, bytes to reply with, a function of the context, or a status: its code, its
    message and, to send it as flatserve would, `REFUSED` or `FAILED`.
    """

    def __init__(self, *script, host="127.0.0.1", port=0, credentials=None):
        self.script, self.seen, self.headers = list(script), [], []
        self._graph, self._executor = _doubler()
        self._pool = ThreadPoolExecutor(8)
        self._server = grpc.server(self._pool, [self], options=[("grpc.so_reuseport", 0)])
        if credentials:
            self.port = self._server.add_secure_port(f"{host}:{port}", credentials)
        else:
            self.port = self._server.add_insecure_port(f"{host}:{port}")
        self.address = f"{host}:{self.port}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self._pool.shutdown()

    def stop(self):
        self._server.stop(None).wait()

    def service(self, details):
        self.headers.append(dict(details.invocation_metadata))

        def replies(messages, context):
            for message in [b"".join(messages)] if "Upload" in details.method else messages:
                request = read_request(message) if "Inference" in details.method[-16:] else None
                self.seen.append(np.ravel(request.variables[0][1])[0] if request else message)
                step = self.script.pop(0) if self.script else None
                if isinstance(step, tuple):
                    context.set_trailing_metadata([(STATUS_KEY, mark) for mark in step[2:]])
                    context.abort(*step[:2])
                if callable(step):
                    step(context)
                    return
                yield step or (self._doubled(request) if request else b"")

        return grpc.stream_stream_rpc_method_handler(replies)

    def _doubled(self, request):
        return write_result(self._graph, 0, "1", run_request(self._executor, request), True)


@contextmanager
def dead_address():
    """Nothing listens there, and nothing else can take it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


class _Lookup(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        hosts = list(self.server.hosts) if question[-4:-2] == b"\0\1" else []  # only A records
        header = query[:2] + struct.pack(">5H", 0x8180, 1, len(hosts), 0, 0)
        records = (struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(h) for h in hosts)
        connection.sendto(header + question + b"".join(records), self.client_address)


@contextmanager
def name_server(hosts):
    """Gives every name the addresses that the list `hosts` holds at the time. Yields its own."""
    with socketserver.UDPServer(("127.0.0.1", 0), _Lookup) as server:
        server.hosts = hosts
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
