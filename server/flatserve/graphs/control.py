"""Unloading a graph, and loading it again. Nothing is lost: only `forget` removes a graph."""

from flatgraph import InvalidArgumentError
from flatgraph.errors import quoted
from flatserve.graphs.manager import Manager
from flatserve.graphs.registry import ServedGraph
from flatserve.graphs.repository import Repositories
from flatserve.graphs.shared_manager import Peers


class Control:
    def __init__(self, manager: Manager, repositories: Repositories, peers: Peers) -> None:
        self._manager, self._repositories, self._peers = manager, repositories, peers

    def unload(self, name: str) -> None:
        self._manager.unload(name)
        self._reread(name)

    def load(self, name: str) -> ServedGraph:
        self._manager.undo_unload(name)
        if failure := self._reread(name):
            raise InvalidArgumentError(f"graph {quoted(name)}: {failure}")
        return self._manager.find(name)

    def _reread(self, name: str) -> str:
        own, others = self._repositories.reread(name), self._peers.reread(name)
        return own or others
