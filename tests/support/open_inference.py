"""Calls by the Open Inference Protocol: through tritonclient as it is, and by hand."""

import http.client
import json
import queue
import ssl
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import onnx
import tritonclient.grpc
import tritonclient.http
import trustme
from onnx import helper
from tritonclient.utils import np_to_triton_dtype

from flatserve.transport.tls import ServerTls
from tests.support import onnx_models

TRANSPORTS = ("grpc", "stream", "binary", "json")
SERVICE = "inference.GRPCInferenceService"


def http_address(server):
    return urlsplit(server.metrics_url).netloc


class Triton:
    """tritonclient, with one way to infer over each transport."""

    def __init__(self, client, module, transport):
        self.client, self.module, self.transport = client, module, transport
        self._replies = queue.Queue()
        if transport == "stream":
            client.start_stream(lambda result, error: self._replies.put(error or result))

    def infer(self, name, arrays, outputs=(), classes=0, **options):
        form = {"binary_data": False} if self.transport == "json" else {}
        inputs = [
            self.module.InferInput(
                key, list(x.shape), np_to_triton_dtype(x.dtype)
            ).set_data_from_numpy(x, **form)
            for key, x in arrays.items()
        ]
        wanted = [
            self.module.InferRequestedOutput(key, class_count=classes, **form) for key in outputs
        ]
        if self.transport != "stream":
            return self.client.infer(name, inputs, outputs=wanted, **options)
        self.client.async_stream_infer(name, inputs, outputs=wanted, **options)
        reply = self._replies.get(timeout=60)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def plain(self, method, *arguments):
        """A description as JSON, in which gRPC's has 64-bit integers as text."""
        if self.module is tritonclient.http:
            return getattr(self.client, method)(*arguments)
        return getattr(self.client, method)(*arguments, as_json=True)

    def index(self):
        found = self.plain("get_model_repository_index")
        models = found if isinstance(found, list) else found.get("models", [])
        return {m["name"]: (m["state"], m.get("version", ""), m.get("reason", "")) for m in models}


@contextmanager
def triton(server, transport):
    if transport in ("grpc", "stream"):
        module, address = tritonclient.grpc, server.address
    else:
        module, address = tritonclient.http, http_address(server)
    with module.InferenceServerClient(address) as client:
        yield Triton(client, module, transport)


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, self.json["error"]


def mutual_tls(folder):
    """A server's files, and a maker of contexts for a "client", a "stranger" or nobody."""
    authority, clients = trustme.CA(), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own")
    clients.cert_pem.write_to_path(folder / "clients")

    def context(who=None):
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(made)
        if who:
            (clients if who == "client" else authority).issue_cert(who).configure_cert(made)
        return made

    return ServerTls(folder / "own", folder / "own", folder / "clients"), context


def connect(server, tls=None):
    if tls:
        return closing(http.client.HTTPSConnection(http_address(server), timeout=60, context=tls))
    return closing(http.client.HTTPConnection(http_address(server), timeout=60))


def answer_on(connection):
    with connection.getresponse() as response:
        return Answer(response.status, response.read(), response.headers)


def send(connection, path, body=None, headers=None):
    """A GET if there is no body."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, data, headers or {})


def ask(server, path, body=None, headers=None, tls=None):
    with connect(server, tls) as connection:
        send(connection, path, body, headers)
        return answer_on(connection)


def body_of(arrays, **members):
    inputs = [
        {
            "name": name,
            "datatype": np_to_triton_dtype(x.dtype),
            "shape": x.shape,
            "data": x.tolist(),
        }
        for name, x in arrays.items()
    ]
    return {"inputs": inputs, **members}


def arrays_in(reply):
    return {o["name"]: np.reshape(o["data"], o["shape"]) for o in reply["outputs"]}


def echo_graph(dtypes):
    """Input `x<i>`, of the i-th dtype and any shape, comes back as `y<i>`."""
    inputs = {f"x{index}": np.zeros(1, dtype) for index, dtype in enumerate(dtypes)}
    nodes = [helper.make_node("Identity", [name], [f"y{name[1:]}"]) for name in inputs]
    data = onnx_models.model_of(nodes, inputs, [node.output[0] for node in nodes])
    model = onnx.load_from_string(data)
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    return model.SerializeToString()
