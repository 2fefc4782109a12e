"""Changes to graphs that are kept in a store, which other workers and servers may share.

The store's folder is the truth. A process commits under the store's lock, and only when it is
level with the folder, so it judges names, ids, versions and room as a lone server would.
"""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import flatgraph
from flatgraph.errors import CancelledError, quoted
from flatgraph.trace.deadline import Cancellation
from flatserve.errors import PermissionDeniedError, UnavailableError, cause_of
from flatserve.graphs.loading import Loader
from flatserve.graphs.manager import Commit, Manager
from flatserve.graphs.options import ServingOptions
from flatserve.graphs.registry import Failure, Registry
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Clash, Entry, Staged, Stamp, Store, Unreadable
from flatserve.limits import Limits
from flatserve.observability import logs
from flatserve.serving.memory import return_freed_memory

_TRIES_WITHOUT_THE_LOCK = 3
_RETRY_SECONDS = 30
# Requests that wait for a graph hold threads, which the other graphs need.
_MOST_WAITING = 64


class Peers:
    """The other workers of this server. A server of one process has none."""

    def confirm(self) -> None:
        """Returns when each that takes calls has caught up with the store."""

    def note_forgotten(self, name: str) -> None:
        """Its series go from the metrics that they share."""

    def reread(self, name: str) -> str:
        """Each reads the graph's folder in its repository now. It says why any failed."""
        return ""


class Verdict(NamedTuple):
    """What the server's start made of a stored graph. A worker that joins later abides by it."""

    clash: Clash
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
        super().__init__(registry, limits, loader, sources.seal_all)
        self._store, self._peers = store, peers
        # Workers without --store share a temporary one, which promises nothing about a restart.
        self._fixed_files = frozenset(sources.files if sources.store else ())
        self._changeable_files = sources.files.keys() - self._fixed_files
        self.verdicts = dict(verdicts)
        # Taken before the store's lock, which is taken before the registry's.
        self._following = threading.RLock()
        self._seen: dict[Stamp, str] = {}  # the entries that the registry reflects, with names
        self._retry_at: dict[Stamp, float] = {}
        self._waiting = threading.Semaphore(_MOST_WAITING)
        self._complaint = ""

    def restore_recent(self, cancellation: Cancellation) -> None:
        """What was stored through a server that is still running beats a repository here too."""
        with self._store.locked(), self.registry.changing:
            self.registry.set_unloaded(self._store.unloaded())
        with self._following:
            for stamp, entry in self._entries(filter(self._store.is_recent, self._store.stamps())):
                if self._adopt(stamp, entry, cancellation):
                    self._seen[stamp] = _name_of(entry)

    def wants_file(self, name: str) -> bool:
        return self.registry.origin_of(name) is None and not self._is_forgotten_file(name)

    def restore(self, cancellation: Cancellation) -> None:
        """An entry that fails is reported, and stays on disk."""
        old = [stamp for stamp in self._store.stamps() if not self._store.is_recent(stamp)]
        with self._following:
            for stamp, entry in self._entries(old):
                self._seen[stamp] = _name_of(entry)
                if isinstance(entry, Unreadable):
                    self._report(entry.name, Failure("upload", "", entry.message))
                else:
                    self.verdicts[stamp] = self._restore(stamp, entry, cancellation)
            self._store.settle_clashes({self._seen[s]: v.clash for s, v in self.verdicts.items()})
        self.come_close(cancellation)

    def poll(self, cancellation: Cancellation) -> None:
        """While the store cannot be read, the graphs stay as they are."""
        try:
            self.catch_up(cancellation)
            self.retry_failures()
            self._complaint = ""
        except CancelledError:
            raise
        except flatgraph.Error as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                logs.warning("cannot follow the store", error=self._complaint)

    def catch_up(self, cancellation: Cancellation | None = None) -> None:
        """Afterwards, nothing that was replaced or forgotten before the call is served."""
        with self._following:
            while not self._follow_store(cancellation or Cancellation()):
                pass

    def come_close(self, cancellation: Cancellation) -> None:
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
                        self._retry(stamp)

    def _retry(self, stamp: Stamp) -> None:
        entry, known_as = stamp.entry(), self._seen[stamp]
        if isinstance(entry, Unreadable):  # or superseded, which the next poll will see
            self._retry_later(stamp)
        elif self._adopt(stamp, entry, Cancellation()) and known_as != entry.options.name:
            self._seen[stamp] = entry.options.name
            with self.registry.changing:
                self.registry.remove(known_as)

    def _retry_later(self, stamp: Stamp) -> None:
        self._retry_at[stamp] = time.monotonic() + _RETRY_SECONDS

    def _entries(self, stamps: Iterable[Stamp]) -> Iterator[tuple[Stamp, Entry | Unreadable]]:
        """Of those that are still there when their turn comes."""
        for stamp in sorted(stamps):
            with self._store.locked():
                entry = stamp.entry() if stamp.is_there() else None
            if entry is not None:
                yield stamp, entry

    def _stamps(self) -> set[Stamp]:
        """An entry whose time cannot be read just now is taken to be the one that was there."""
        known = {stamp.folder: stamp for stamp in self._seen}
        return {s if s.written else known.get(s.folder, s) for s in self._store.stamps()}

    def _clash_of(self, options: ServingOptions) -> Clash:
        """As the running servers found it, though a repository or an id has changed since."""
        name, settled = options.name, self._store.settled_clash(options.name)
        if settled is not None and not settled.is_hidden:
            with self.registry.changing:
                if self.registry.origin_of(name) == "repository":
                    self.registry.remove(name)
        settled = settled or Clash()
        if settled.is_hidden or self.registry.get(name):
            return Clash(is_hidden=True)
        is_taken = options.id is not None and self.registry.options_of(options.id) is not None
        return Clash(has_lost_id=settled.has_lost_id or is_taken)

    def _restore(self, stamp: Stamp, entry: Entry, cancellation: Cancellation) -> Verdict:
        clash = (
            Clash() if entry.options.name in self._fixed_files else self._clash_of(entry.options)
        )
        options = self._options_of(entry, clash)
        if self._is_hidden(options.name, clash):
            self.registry.hide(options, entry.version)
            return Verdict(clash)
        if clash.has_lost_id:
            logs.warning("a stored graph's id is taken", graph=options.name, id=entry.options.id)
        try:
            with self.loading(entry, entry.size, options, cancellation) as loaded:
                self.publish(loaded, options, entry.version, "upload")
            return Verdict(clash)
        except CancelledError:
            raise
        except Exception as error:
            cause = cause_of(error)
            if stamp.is_there():
                self._report(options.name, Failure("upload", entry.version, cause, options))
            return Verdict(clash, cause)

    def _is_hidden(self, name: str, clash: Clash) -> bool:
        """A file hides a graph only in its own server, so a rollout can add or drop that PATH."""
        return clash.is_hidden or name in self._fixed_files

    def _check_may_change(self, name: str) -> None:
        super()._check_may_change(name)
        if name in self._fixed_files:
            raise PermissionDeniedError(
                f"graph {quoted(name)} comes from a PATH, so a restart would undo this change: "
                "change its file or its options and restart the server, or start the server "
                "without that PATH and register the graph"
            )

    def _options_of(self, entry: Entry, clash: Clash) -> ServingOptions:
        id = None if clash.has_lost_id else entry.options.id
        return replace(entry.options, id=id, sealed=entry.options.sealed or self._seal_all)

    def _refresh(self) -> None:
        self.catch_up()

    def _wait_for(self, key: str | int) -> None:
        if self.registry.is_starting or not self._is_on_its_way(key):
            return
        if not self._waiting.acquire(blocking=False):
            raise UnavailableError("it is loading that graph from the store")
        try:
            self.catch_up()
        finally:
            self._waiting.release()

    def _is_on_its_way(self, key: str | int) -> bool:
        """It takes no lock, so a request for a graph that nobody has is refused at once."""
        seen = self._seen.copy()
        try:
            stamps = self._store.stamps(key if isinstance(key, str) else None)
        except flatgraph.Error:
            return False
        entries = (stamp.entry() for stamp in stamps - seen.keys())
        # One that cannot be read may have been replaced a moment ago.
        return any(
            isinstance(e, Unreadable) or key in (e.options.name, e.options.id) for e in entries
        )

    @contextmanager
    def _staging(self, data: bytes) -> Iterator[Commit]:
        with self._store.staging(data) as staged:
            yield partial(self._commit, staged)

    def _commit(self, staged: Staged, options: ServingOptions, version: str) -> None:
        self._store.commit(staged, options, version)
        # An unreadable entry is not known by its graph's name, but an upload may replace it.
        for name, failure in list(self.registry.failures.items()):
            is_unreadable = failure.origin == "upload" and not failure.version
            if is_unreadable and not self._store.has_folder(name):
                self.registry.remove(name)

    def _stores(self, name: str) -> bool:
        return bool(self._store.stamps(name))

    def _report(self, name: str, failure: Failure) -> None:
        self.registry.report(name, failure)
        self.registry.series(name).record_failed_load()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        was_level = False
        try:
            with self._following, self._level_and_locked(), self.registry.changing:
                was_level = True
                yield
                self._seen = {
                    stamp: self._seen.get(stamp) or _name_of(stamp.entry())
                    for stamp in self._stamps()
                }
        finally:
            # A refusal too may tell of another's change: ForgetGraph takes NOT_FOUND for done.
            # But a worker that cannot confirm is killed, so none is asked if the store is away.
            if was_level:
                self._peers.confirm()

    def _remove(self, name: str) -> None:
        if name in self._changeable_files:
            self._store.note_forgotten_file(name)
        self._store.remove(name)
        self.registry.hidden.pop(name, None)
        self._peers.note_forgotten(name)
        super()._remove(name)

    def _mark(self, name: str, is_unloaded: bool) -> None:
        self._store.note_unloaded(name, is_unloaded)
        super()._mark(name, is_unloaded)

    @contextmanager
    def _level_and_locked(self) -> Iterator[None]:
        for _ in range(_TRIES_WITHOUT_THE_LOCK):
            self.catch_up()
            with self._store.locked():
                if self._stamps() == self._seen.keys():
                    self._drop_forgotten_files()
                    yield
                    return
        with self._store.locked():  # or busier processes could keep it out for ever
            self.catch_up()
            yield

    def _follow_store(self, cancellation: Cancellation) -> bool:
        """False if an entry was superseded before it could be read."""
        with self._store.locked():
            stamps = self._stamps()
            new = {stamp: stamp.entry() for stamp in sorted(stamps - self._seen.keys())}
            self._drop_forgotten_files()
            unloaded = self._store.unloaded()
        with self.registry.changing:  # one that a replacement brings back must wait for that
            self.registry.set_unloaded(self.registry.unloaded | unloaded)
        replaced = set(map(_name_of, new.values()))
        gone = {stamp: name for stamp, name in self._seen.items() if stamp not in stamps}
        for stamp, name in gone.items():
            if name not in replaced:
                with self.registry.changing:
                    self.registry.hidden.pop(name, None)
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
        if is_level:
            with self.registry.changing:
                self.registry.set_unloaded(unloaded)
        if new or gone:
            return_freed_memory()
        return is_level

    def _adopt(self, stamp: Stamp, entry: Entry | Unreadable, cancellation: Cancellation) -> bool:
        if isinstance(entry, Unreadable):
            self._report(entry.name, Failure("upload", "", entry.message))
            self._retry_later(stamp)
            return True
        clash, cause = self.verdicts.get(stamp, Verdict(Clash()))
        options = self._options_of(entry, clash)
        if self._is_hidden(options.name, clash):
            self.registry.hide(options, entry.version)
            return True
        if not cause:
            try:
                # Whoever committed it found that it fits, and no process may now disagree.
                with self._loader.room_for(entry.size, is_granted=True):
                    loaded = self._loader.read(entry.read(), entry.size, options, is_granted=True)
                    self._loader.warm(loaded, options, cancellation)
                    with self.registry.changing:
                        self.registry.put(loaded, options, entry.version, "upload")
                return True
            except CancelledError:
                raise
            except Exception as error:
                with self._store.locked():
                    if not stamp.is_there():
                        return False
                cause = cause_of(error)
                self._retry_later(stamp)
        with self.registry.changing:
            self._report(options.name, Failure("upload", entry.version, cause, options))
            self.registry.stop_serving(options.name)
        return True

    def _drop_forgotten_files(self) -> None:
        for name in self._changeable_files:
            with self.registry.changing:
                if self.registry.origin_of(name) == "file" and self._is_forgotten_file(name):
                    self.registry.remove(name)

    def _is_forgotten_file(self, name: str) -> bool:
        return name in self._changeable_files and self._store.is_forgotten_file(name)


def _name_of(entry: Entry | Unreadable) -> str:
    return entry.name if isinstance(entry, Unreadable) else entry.options.name
