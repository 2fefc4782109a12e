"""Puts the services on a gRPC port, and the metrics on an HTTP one."""

import os
import socket
from contextlib import ExitStack
from typing import Self

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from flatserve.calls import Workers, on_pool
from flatserve.errors import UnavailableError
from flatserve.flat_service import STREAM_THREADS, FlatService
from flatserve.management import ManagementService
from flatserve.metrics import Metrics
from flatserve.protocol import FLAT_SERVICES, MANAGEMENT_SERVICE
from flatserve.registry import Registry

LARGEST_MESSAGE = 256 * 2**20
_GRACE_SECONDS = 5
_ADMIN_THREADS = 4

_OPTIONS = (
    # By default grpcio shares a port that is in use, and each server gets some of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", LARGEST_MESSAGE),
)


class Server:
    """Add graphs to `registry`, then enter it. Port 0 picks a free one."""

    def __init__(self, host: str, port: int, http_port: int, threads: int | None = None) -> None:
        self.host, self.port, self.http_port = host.strip("[]"), port, http_port
        self.metrics = Metrics()
        self.registry = Registry(self.metrics, threads)
        self._running = ExitStack()

    @property
    def address(self) -> str:
        return self._address(self.port)

    @property
    def metrics_url(self) -> str:
        return f"http://{self._address(self.http_port)}/metrics"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._start_http(stack)
            self._start_grpc(stack)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def _address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def _cannot_listen(self, port: int, cause: str | None) -> UnavailableError:
        return UnavailableError(f"cannot listen on {self._address(port)}: {cause}")

    def _start_http(self, stack: ExitStack) -> None:
        registry = self.metrics.registry
        try:
            http, _ = prometheus_client.start_http_server(self.http_port, self.host, registry)
        except OSError as error:
            raise self._cannot_listen(self.http_port, error.strerror) from None
        stack.callback(http.server_close)
        stack.callback(http.shutdown)
        self.http_port = http.server_port

    def _start_grpc(self, stack: ExitStack) -> None:
        def pool(size: int, name: str) -> Workers:
            workers = Workers(size, f"flatserve-{name}")
            stack.callback(workers.shutdown, wait=False, cancel_futures=True)
            return workers

        # Inference runs on the handler's thread. Threads beyond the cores only add switching.
        server = grpc.server(pool(max(os.cpu_count() or 1, 4), "infer"), options=_OPTIONS)
        admin_pool, stream_pool = pool(_ADMIN_THREADS, "admin"), pool(STREAM_THREADS, "stream")
        flat = FlatService(self.registry, self.metrics).handlers(admin_pool, stream_pool)
        management = ManagementService(self.registry, self.metrics).handler(admin_pool)
        server.add_generic_rpc_handlers([*flat, management])
        health_pool = pool(2, "health")  # so that it answers while every other thread is busy
        checker = health.HealthServicer(experimental_thread_pool=health_pool)
        checker.Check = on_pool(health_pool, checker.Check)
        health_pb2_grpc.add_HealthServicer_to_server(checker, server)
        for service in ("", *FLAT_SERVICES, MANAGEMENT_SERVICE):
            checker.set(service, health_pb2.HealthCheckResponse.SERVING)
        self._check_port_is_free()
        try:
            self.port = server.add_insecure_port(self.address)
        except RuntimeError:
            raise self._cannot_listen(self.port, "gRPC could not bind it") from None
        server.start()
        stack.callback(lambda: server.stop(_GRACE_SECONDS).wait())
        stack.callback(checker.enter_graceful_shutdown)

    def _check_port_is_free(self) -> None:
        """grpcio hides the cause, and succeeds if it can bind any one of a name's addresses."""
        try:
            family, *_, address = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)[
                0
            ]
            socket.create_server(address, family=family).close()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise self._cannot_listen(self.port, cause) from None
