"""What the clients assume of grpcio's private interfaces, and of a channel's state."""

import asyncio

import grpc
import pytest

from flatserve.client.grpcio_private import blocking_channel_state, write
from flatserve.endpoints import FAILED, STATUS_KEY
from tests.support.mock_servers import dead_address
from tests.support.watching import wait_until

STATE = grpc.ChannelConnectivity
OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
]


def is_in(channel, state):
    return blocking_channel_state(channel) == state.value[0]


def test_asking_for_the_state_connects_and_follows_the_server(mock):
    server = mock()
    with grpc.insecure_channel(server.address, OPTIONS) as channel:
        wait_until(lambda: is_in(channel, STATE.READY))
        server.stop()
        wait_until(lambda: is_in(channel, STATE.TRANSIENT_FAILURE))
        mock(port=server.port)
        wait_until(lambda: is_in(channel, STATE.READY))
    assert is_in(channel, STATE.SHUTDOWN)


def test_a_channel_that_is_down_fails_a_call_and_stays_down():
    with dead_address() as address, grpc.insecure_channel(address, OPTIONS) as channel:
        wait_until(lambda: is_in(channel, STATE.TRANSIENT_FAILURE))
        with pytest.raises(grpc.RpcError) as raised:
            channel.unary_unary("/a/B")(b"", timeout=60)
        assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
        assert is_in(channel, STATE.TRANSIENT_FAILURE)


def test_a_write_to_a_call_that_has_ended_leaves_its_status(mock):
    async def talk():
        async with grpc.aio.insecure_channel(server.address, OPTIONS) as channel:
            call = channel.stream_stream("/a/B")(timeout=60)
            await call.wait_for_connection()
            await write(call, b"first")
            await call.code()
            with pytest.raises(grpc.aio.InternalError):
                await write(call, b"late")
            with pytest.raises(grpc.aio.AioRpcError) as raised:
                await anext(aiter(call))
            return raised.value

    server = mock((grpc.StatusCode.ALREADY_EXISTS, "taken", FAILED))
    error = asyncio.run(talk())
    assert (server.seen, error.code()) == ([b"first"], grpc.StatusCode.ALREADY_EXISTS)
    assert (STATUS_KEY, FAILED) in list(error.trailing_metadata())
