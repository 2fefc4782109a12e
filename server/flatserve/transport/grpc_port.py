"""The gRPC port's settings."""

import grpc

from flatserve.limits import MIB, Limits
from flatserve.process import most_open_files
from flatserve.transport.grpc_server import GrpcServer
from flatserve.transport.listening import address_of, cannot_listen, listener

_OPTIONS = (
    # A peer that vanishes would otherwise keep its streams for two hours.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    # By default gRPC hangs up on a client that pings more often than every five minutes.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    # Connections that do nothing give way in the end. A client connects again when it needs to.
    ("grpc.server_handshake_timeout_ms", 20_000),
    ("grpc.max_connection_idle_ms", 900_000),
    # nginx closes a kept connection on the pings by which gRPC sizes its window, so that is fixed.
    ("grpc.http2.bdp_probe", 0),
)


def bound_server(
    host: str,
    port: int,
    credentials: grpc.ServerCredentials | None,
    limits: Limits,
    shares_port: bool,
) -> tuple[GrpcServer, int]:
    """A server that is not yet started, and its port."""
    if not shares_port:
        # grpcio hides the cause, and succeeds if it can bind any one of a name's addresses.
        listener(host, port).close()
    options = (
        ("grpc.so_reuseport", int(shares_port)),
        ("grpc.max_receive_message_length", limits.max_message),
        # Each call may send this much unasked. 8 MiB keeps up over a round trip of 50 ms.
        ("grpc.http2.lookahead_bytes", min(8 * MIB, max(limits.max_memory // 1024, 2**16))),
        # The rest are for the HTTP port, the store and the models.
        ("grpc.max_allowed_incoming_connections", most_open_files() // 2),
    )
    server = GrpcServer((*_OPTIONS, *options))
    if bound := server.bind(address_of(host, port), credentials):
        return server, bound
    raise cannot_listen(host, port, "gRPC could not bind it")
