"""The Python clients. What a call is lives in `calls`, and the two clients only carry it out."""

from flatserve.client.asynchronous import AsyncClient
from flatserve.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
