"""An inference server for flatgraph's graphs, and its client."""

from flatserve.client import Client
from flatserve.descriptions import GraphInfo, VariableInfo
from flatserve.errors import AlreadyExistsError, NotFoundError, ServerError, UnavailableError

__all__ = [
    "AlreadyExistsError",
    "Client",
    "GraphInfo",
    "NotFoundError",
    "ServerError",
    "UnavailableError",
    "VariableInfo",
]
