"""Changes to graphs that several processes serve from one store.

The store's folder is the truth. A process commits under the store's lock, and only when it is
level with the folder, so it judges names, ids, versions and room as a lone server would.
"""

import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Protocol

from flatgraph import wire
from flatserve.errors import cause_of
from flatserve.graphs.loading import Loader
from flatserve.graphs.manager import Manager
from flatserve.graphs.registry import Failure, Registry
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Entry, Stamp, Store, Unreadable
from flatserve.limits import Limits
from flatserve.memory import return_freed_memory

_TRIES_WITHOUT_THE_LOCK = 3
_RETRY_SECONDS = 30


class Peers(Protocol):
    def confirm(self) -> None:
        """Returns when every other process that takes calls has caught up with the store."""

    def note_forgotten(self, name: str) -> None:
        """The store cannot say that a PATH's graph is forgotten, which lasts until a restart."""

    def forgotten_files(self) -> Collection[str]: ...


class Verdict(NamedTuple):
    """What the server's start made of a stored graph. A process that joins later abides by it."""

    is_hidden: bool = False
    has_lost_id: bool = False
    failure: str = ""


class SharedManager(Manager):
    def __init__(
        self,
        registry: Registry,
        store: Store,
        limits: Limits,
        loader: Loader,
        sources: Sources,
        peers: Peers,
        verdicts: Mapping[Stamp, Verdict],
    ) -> None:
        super().__init__(registry, store, limits, loader, sources.seal_all)
        self._shared, self._files, self._peers = store, sources.files, peers
        self.verdicts = dict(verdicts)
        # Taken before the store's lock, which is taken before the registry's.
        self._following = threading.RLock()
        self._seen: dict[Stamp, str] = {}  # the entries that the registry reflects, with names
        self._retry_at: dict[Stamp, float] = {}

    def restore(self, cancellation: wire.Cancellation) -> None:
        """For the server's start, when nobody may make a change yet."""
        super().restore(cancellation)
        with self._following, self._shared.locked():
            for stamp in self._shared.stamps():
                entry = stamp.entry()
                self._seen[stamp] = _name_of(entry)
                if isinstance(entry, Entry):
                    self.verdicts[stamp] = self._verdict_on(entry)

    def catch_up(self, cancellation: wire.Cancellation | None = None) -> None:
        """Afterwards, nothing that was replaced or forgotten before the call is served."""
        with self._following:
            while not self._follow_store(cancellation or wire.Cancellation()):
                pass

    def come_close(self, cancellation: wire.Cancellation) -> None:
        """For a process that no change waits for yet, and that so might never catch up."""
        with self._following:
            self._follow_store(cancellation)

    def retry_failures(self) -> None:
        """What another process could load, this one may have failed on by bad luck."""
        with self._following:
            for stamp, due in list(self._retry_at.items()):
                if due <= time.monotonic():
                    del self._retry_at[stamp]
                    if stamp in self._seen:
                        self._adopt(stamp, stamp.entry(), wire.Cancellation())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with self._following, self._level_and_locked(), self.registry.changing:
                yield
                self._seen = {
                    stamp: self._seen.get(stamp) or _name_of(stamp.entry())
                    for stamp in self._shared.stamps()
                }
        finally:
            # A refusal too may tell of another's change: ForgetGraph takes NOT_FOUND for done.
            self._peers.confirm()

    def _remove(self, name: str) -> None:
        self._peers.note_forgotten(name)
        super()._remove(name)

    @contextmanager
    def _level_and_locked(self) -> Iterator[None]:
        for _ in range(_TRIES_WITHOUT_THE_LOCK):
            self.catch_up()
            with self._shared.locked():
                if self._shared.stamps() == self._seen.keys():
                    self._drop_forgotten_files()
                    yield
                    return
        with self._shared.locked():  # or busier processes could keep it out for ever
            self.catch_up()
            yield

    def _follow_store(self, cancellation: wire.Cancellation) -> bool:
        """False if an entry was superseded before it could be read."""
        with self._shared.locked():
            stamps = self._shared.stamps()
            new = {stamp: stamp.entry() for stamp in sorted(stamps - self._seen.keys())}
            self._drop_forgotten_files()
        replaced = set(map(_name_of, new.values()))
        gone = {stamp: name for stamp, name in self._seen.items() if stamp not in stamps}
        for stamp, name in gone.items():
            if name not in replaced:
                with self.registry.changing:
                    if self.registry.origin_of(name) == "upload":
                        self.registry.remove(name)
                del self._seen[stamp]
        is_level = True
        for stamp, entry in new.items():
            if self._adopt(stamp, entry, cancellation):
                name = _name_of(entry)
                for old in [old for old in gone if gone[old] == name]:
                    del self._seen[old]
                self._seen[stamp] = name
            else:
                is_level = False
        if new or gone:
            return_freed_memory()
        return is_level

    def _adopt(
        self, stamp: Stamp, entry: Entry | Unreadable, cancellation: wire.Cancellation
    ) -> bool:
        if isinstance(entry, Unreadable):
            self._report(entry.name, Failure("upload", "", entry.message))
            return True
        verdict = self.verdicts.get(stamp, Verdict())
        if verdict.is_hidden:
            return True
        terms = replace(
            entry.terms,
            id=None if verdict.has_lost_id else entry.terms.id,
            sealed=entry.terms.sealed or self._seal_all,
        )
        if not (cause := verdict.failure):
            try:
                # Whoever committed it found that it fits, and no process may now disagree.
                with self._loader.room_for(entry.size, is_granted=True):
                    loaded = self._loader.read(entry.read(), entry.size, is_granted=True)
                    self._loader.warm(loaded, terms, cancellation)
                    with self.registry.changing:
                        self.registry.put(loaded, terms, entry.version, "upload")
                return True
            except wire.CancelledError:
                raise
            except Exception as error:
                with self._shared.locked():
                    if stamp not in self._shared.stamps():
                        return False
                cause = cause_of(error)
                self._retry_at[stamp] = time.monotonic() + _RETRY_SECONDS
        with self.registry.changing:
            self._report(terms.name, Failure("upload", entry.version, cause, terms))
            self.registry.stop_serving(terms.name)
        return True

    def _drop_forgotten_files(self) -> None:
        for name in self._peers.forgotten_files() if self._files else ():
            with self.registry.changing:
                if self.registry.origin_of(name) == "file":
                    self.registry.remove(name)

    def _verdict_on(self, entry: Entry) -> Verdict:
        name = entry.terms.name
        terms, failure = self.registry.terms_of(name), self.registry.failures.get(name)
        if terms is None or self.registry.origin_of(name) != "upload":
            return Verdict(is_hidden=True)
        return Verdict(False, terms.id != entry.terms.id, failure.message if failure else "")


def _name_of(entry: Entry | Unreadable) -> str:
    return entry.name if isinstance(entry, Unreadable) else entry.terms.name
