"""An inference server for flatgraph's graphs, and its client."""

from flatserve.client import Client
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
    "Client",
    "GraphInfo",
    "NotFoundError",
    "PermissionDeniedError",
    "ServerError",
    "StoreError",
    "UnauthenticatedError",
    "UnavailableError",
    "VariableInfo",
]
