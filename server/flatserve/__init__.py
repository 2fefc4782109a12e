"""An inference server for flatgraph's graphs, and its client."""

from flatgraph import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedError,
)
from flatgraph.wire import CancelledError
from flatserve.client import AsyncClient, Client
from flatserve.descriptions import GraphInfo, VariableInfo
from flatserve.errors import (
    AlreadyExistsError,
    NotFoundError,
    PermissionDeniedError,
    ServerError,
    StoreError,
    UnauthenticatedError,
    UnavailableError,
)

__all__ = [
    "AlreadyExistsError",
    "AsyncClient",
    "CancelledError",
    "Client",
    "DeadlineExceededError",
    "Error",
    "GraphInfo",
    "InvalidArgumentError",
    "LimitExceededError",
    "NotFoundError",
    "PermissionDeniedError",
    "ServerError",
    "StoreError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnsupportedError",
    "VariableInfo",
]
