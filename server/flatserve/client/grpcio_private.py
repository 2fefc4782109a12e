"""Every private interface of grpcio that the clients use, and why no public one will do.

tests/client/test_grpcio_contract.py checks each, and pyproject.toml bounds grpcio's version.
"""

from typing import Any

import grpc


def blocking_channel_state(channel: Any) -> int:
    """What `get_state(try_to_connect=True)` is to an asyncio channel.

    The public `subscribe` takes a thread for each channel, tells of a change only later, and
    raises on that thread when the channel closes.
    """
    try:
        state: int = channel._channel.check_connectivity_state(True)
    except ValueError:  # it is closed
        state = grpc.ChannelConnectivity.SHUTDOWN.value[0]
    return state


async def write(call: Any, message: bytes) -> None:
    """If a call ends during the public `call.write`, grpcio replaces its status by INTERNAL.

    This raises `grpc.aio.InternalError` instead, and leaves the server's status for the reader.
    """
    await call._cython_call.send_serialized_message(message)
