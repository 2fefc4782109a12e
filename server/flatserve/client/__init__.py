"""The Python clients. `calls` defines their methods, and they differ only in their `driver`."""

from flatserve.client.asynchronous import AsyncClient
from flatserve.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
