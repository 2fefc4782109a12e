"""The uploads of a lone server that has no store. It keeps no bytes, since it loads each once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from flatserve.graphs.claims import Claim, Version
from flatserve.graphs.options import ServingOptions


class _Uploaded:
    def size(self) -> int:
        return 0

    def read(self) -> bytes:
        raise LookupError("an upload's bytes are not kept")

    def has_changed(self) -> bool:
        return False


class MemoryStore:
    def __init__(self) -> None:
        self._claims: dict[str, Claim] = {}
        self._marks: set[str] = set()

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def read(self) -> tuple[dict[str, Claim], frozenset[str]]:
        return self._claims.copy(), frozenset(self._marks)

    def has_news(self, key: str | int, known: object) -> bool:
        return False

    @contextmanager
    def staging(self, data: bytes) -> Iterator[Any]:
        yield None

    def commit(self, staged: object, options: ServingOptions, version: str) -> None:
        self._claims[options.name] = Claim(
            "upload", options, (Version(version, options, _Uploaded()),)
        )

    def remove(self, name: str) -> None:
        self._claims.pop(name, None)

    def set_mark(self, name: str, is_set: bool) -> None:
        self._marks = self._marks | {name} if is_set else self._marks - {name}
