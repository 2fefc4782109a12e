"""The protocol's HTTP paths. A request passes the same door as a gRPC call, to the same threads."""

import asyncio
import binascii
import math
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import unquote

from flatgraph import Error, InvalidArgumentError
from flatgraph.errors import quoted
from flatserve.errors import (
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
    http_status_of,
    status_of,
)
from flatserve.limits import Limits
from flatserve.observability.metrics.series import Metrics
from flatserve.protocols import web
from flatserve.protocols.open_inference import json_bodies
from flatserve.protocols.open_inference.http_exchange import Exchange
from flatserve.protocols.open_inference.json_arrays import Document
from flatserve.protocols.open_inference.json_bodies import JSON_SIZE_HEADER, member, parameters_of
from flatserve.protocols.open_inference.messages import Parameters
from flatserve.protocols.open_inference.service import OpenInference
from flatserve.protocols.open_inference.uploads import FILE_PREFIX
from flatserve.protocols.web import Reply, error_reply, json_reply
from flatserve.serving.access import Access, Right
from flatserve.serving.admission import Door
from flatserve.serving.memory import MemoryGuard
from flatserve.serving.request import Call
from flatserve.serving.threads import Lane, arrival_time

# Paths are matched before they are unescaped, so that any name can be written without doubt.
_MODEL = r"/v2/models/(?P<name>.+?)(?:/versions/(?P<version>[^/]+))?"
_STORED = r"/v2/repository/models/(?P<name>.+)"
_LACKING = re.compile(
    r"/v2/((system|cuda)sharedmemory/.*|logging|(models/.+/)?trace/setting|models/.+/stats)"
)


class _Model(NamedTuple):
    name: str
    version: str


class _Route(NamedTuple):
    verb: str
    path: re.Pattern[str]
    method: str  # gRPC's, for the metrics
    right: Right
    lane: Lane
    handle: Callable[[_Model, Exchange, Call], Reply]


class HttpRoutes:
    """An ASGI application."""

    def __init__(
        self,
        service: OpenInference,
        door: Door,
        access: Access,
        limits: Limits,
        memory: MemoryGuard,
        metrics: Metrics,
        state: Callable[[], str],
        needs_certificate: bool,
    ) -> None:
        self._service, self._door, self._access, self._limits = service, door, access, limits
        self._memory, self._metrics = memory, metrics
        self._state, self._needs_certificate = state, needs_certificate
        query, change = (Right.INFER, door.queries), (Right.ADMIN, door.uploads)
        routes = (
            ("POST", f"{_MODEL}/infer", "ModelInfer", (Right.INFER, door.inference), self._infer),
            ("GET", f"{_MODEL}/ready", "ModelReady", query, self._model_ready),
            ("GET", f"{_MODEL}/config", "ModelConfig", query, self._model_config),
            ("GET", _MODEL, "ModelMetadata", query, self._model_metadata),
            ("GET", "/v2", "ServerMetadata", query, self._server_metadata),
            ("POST", "/v2/repository/index", "RepositoryIndex", query, self._index),
            ("POST", f"{_STORED}/load", "RepositoryModelLoad", change, self._load),
            ("POST", f"{_STORED}/unload", "RepositoryModelUnload", change, self._unload),
        )
        self._routes = [
            _Route(verb, re.compile(path), method, *needs, handle)
            for verb, path, method, needs, handle in routes
        ]

    async def __call__(self, scope: web.Scope, receive: web.Receive, send: web.Send) -> None:
        found = self._route(scope)
        if isinstance(found, Reply):
            return await web.send_reply(found, scope, send)
        route, model = found
        is_query = route.lane is self._door.queries
        headers, max_message = web.headers_of(scope), self._limits.max_message
        exchange = Exchange(headers, route.lane, max_message, is_query, self._memory)
        try:
            self._admit(route, exchange, scope)
        except Error as error:
            code, message = status_of(error)
            self._metrics.unnamed.record_call(route.method, code, 0)
            refusal = error_reply(exchange.status or http_status_of(code), message)
            # A caller that waits for leave to send its body may or may not go on to send it.
            closes = bool(exchange.header("expect")) or self._state() != "ready"
            return await web.send_reply(refusal, scope, send, closes)
        self._door.exchanges.add(exchange)
        listening = asyncio.create_task(exchange.listen(receive))
        try:
            reply = await self._on_a_thread(route, model, exchange)
            closes = exchange.status == 408 or self._state() != "ready"
            await web.send_reply(reply, scope, send, closes, self._limits.max_receive_seconds)
        finally:
            listening.cancel()
            exchange.end()
            self._door.exchanges.discard(exchange)
        return None

    def _route(self, scope: web.Scope) -> tuple[_Route, _Model] | Reply:
        path = scope["raw_path"].decode("latin-1").rstrip("/")
        verb = "GET" if scope["method"] == "HEAD" else scope["method"]
        if _LACKING.fullmatch(path):
            lack = f"flatserve does not have the extension of Triton's at {quoted(path)}"
            return error_reply(501, lack)
        for route in self._routes:
            if found := route.path.fullmatch(path):
                if verb != route.verb:
                    return error_reply(405, f"use {route.verb}", allow=route.verb)
                parts = found.groupdict("")
                return route, _Model(*(unquote(parts.get(key, "")) for key in _Model._fields))
        return error_reply(404, f"there is no {quoted(path)}: try /v2/models/NAME/infer")

    def _admit(self, route: _Route, exchange: Exchange, scope: web.Scope) -> None:
        if self._needs_certificate and not web.has_certificate(scope):
            raise UnauthenticatedError("this server needs a client certificate (--tls-client-ca)")
        self._access.check(route.right, exchange.header("authorization"))
        # A browser marks every POST with it, even one to a name that was rebound to this address.
        if route.verb == "POST" and exchange.header("origin") and route.right in self._access.open:
            raise PermissionDeniedError(
                "a request from a web page is refused where no token is needed, since any site "
                "could have sent it"
            )
        if self._state() == "starting":
            raise UnavailableError("it is starting")
        if self._door.is_draining:
            raise UnavailableError("it is stopping")
        exchange.check_headers()
        self._door.check_room(route.lane)

    def _on_a_thread(self, route: _Route, model: _Model, exchange: Exchange) -> Awaitable[Reply]:
        def answer() -> Reply:
            with Call(self._metrics, route.method, arrival_time(), exchange) as call:
                return exchange.compressed(route.handle(model, exchange, call))
            return error_reply(exchange.status or http_status_of(call.status), call.message)

        def work() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(answer())
                except BaseException as error:
                    outcome.set_exception(error)

        outcome: Future[Reply] = Future()
        route.lane.submit(work)
        return asyncio.wrap_future(outcome)

    def _infer(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        body = exchange.body()
        served = self._service.find(*model, call)
        request = json_bodies.read_request(body, exchange.number(JSON_SIZE_HEADER))
        reply = self._service.infer(served, request, len(body), math.inf, exchange.caller)
        parts, json_size = json_bodies.write_reply(reply)
        if json_size is None:
            return Reply(200, parts, web.JSON)
        headers = {"content-type": "application/octet-stream", JSON_SIZE_HEADER: str(json_size)}
        return Reply(200, parts, headers)

    def _model_ready(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        is_ready = self._service.is_ready(*model, call)
        return json_reply(200 if is_ready else 404, {"name": model.name, "ready": is_ready})

    def _model_config(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        return json_reply(200, self._service.model_config(self._service.find(*model, call)))

    def _model_metadata(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        return json_reply(200, self._service.model_metadata(self._service.find(*model, call)))

    def _server_metadata(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        return json_reply(200, self._service.server_metadata())

    def _index(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        return json_reply(
            200, self._service.index(member(_object_in(exchange), "ready", bool, False))
        )

    def _load(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        parameters = _with_files_decoded(parameters_of(_object_in(exchange)))
        self._service.load(model.name, parameters, exchange.caller, call)
        return json_reply(200, {"name": model.name, "load": True})

    def _unload(self, model: _Model, exchange: Exchange, call: Call) -> Reply:
        _object_in(exchange)
        self._service.unload(model.name)
        return json_reply(200, {"name": model.name, "unload": True})


def _object_in(exchange: Exchange) -> dict[str, Any]:
    body = exchange.body()
    return Document(body, len(body)).root


def _with_files_decoded(parameters: Parameters) -> Parameters:
    decoded = dict(parameters)
    for key, value in parameters.items():
        if key.startswith(FILE_PREFIX) and isinstance(value, str):
            try:
                decoded[key] = binascii.a2b_base64(value.replace("\n", ""), strict_mode=True)
            except ValueError:
                raise InvalidArgumentError(f"the parameter {quoted(key)} is not base64") from None
    return decoded
