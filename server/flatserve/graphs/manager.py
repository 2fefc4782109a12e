"""Brings the graphs that are served in line with what their sources claim.

A version is loaded and warm before it takes its predecessor's place. Uploads and repositories are
followed on different threads, so that a slow load from one does not hold up the other.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import flatgraph
from flatgraph.errors import CancelledError, quoted
from flatgraph.formats.files import recording_files
from flatgraph.trace.deadline import Cancellation
from flatserve.errors import AlreadyExistsError, UnavailableError
from flatserve.graphs.claims import Claim, Claims, Model, Origin, Version, Wanted, merge
from flatserve.graphs.loading import LoadedGraph, Loader
from flatserve.graphs.memory_store import MemoryStore
from flatserve.graphs.options import ServingOptions
from flatserve.graphs.peers import Peers
from flatserve.graphs.registry import FailedLoad, Record, Registry, ServedGraph
from flatserve.graphs.repository import Repositories
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Store
from flatserve.limits import Limits
from flatserve.observability import logs
from flatserve.observability.failures import cause_of
from flatserve.observability.metrics.series import Metrics
from flatserve.process import return_freed_memory

# A version whose files change is tried again at once. These are for one whose files do not.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 300
_TRIES_WITHOUT_THE_LOCK = 3
_MOST_WAITING = 64  # requests that wait for a graph to be loaded, each on a thread


class Manager:
    def __init__(
        self,
        sources: Sources,
        repositories: Repositories,
        store: Store | MemoryStore,
        peers: Peers,
        loader: Loader,
        registry: Registry,
        limits: Limits,
        metrics: Metrics,
    ) -> None:
        self.store, self.peers, self.loader, self.registry = store, peers, loader, registry
        self._repositories, self._limits, self._metrics = repositories, limits, metrics
        self.claims = Claims(sources.file_claims(), files_are_fixed=sources.store is not None)
        # The server is not ready until each of these is served, removed or unloaded.
        self.awaited: frozenset[str] = frozenset()
        self.on_awaited_change: Callable[[], None] = lambda: None
        # In the order in which they are taken. The store's own lock comes before the last.
        self._syncing, self._polling, self._lock = (threading.RLock() for _ in range(3))
        self._synced: Mapping[str, Claim] = {}  # the stored graphs, as of the last whole sync
        self._at_start: set[Model] = set()
        self._waiting = threading.Semaphore(_MOST_WAITING)
        self._complaint = ""

    def start(self, cancellation: Cancellation) -> None:
        """A PATH that cannot be loaded is an error. Any other failure is reported."""
        with self._polling, self._syncing:
            self._read_store()
            self._at_start = {v.model for c in self.claims.stored.values() for v in c.versions}
            self._read_repositories(None)
            for origin in ("file", "repository"):
                self._load_all(origin, cancellation)
            if not self.sync_once(cancellation):  # more tries might never end
                self.sync_once(cancellation)

    def open(self, may_await: Collection[str] | None) -> None:
        """From here on, calls may change the graphs. Only some of the start's are awaited."""
        with self._lock:
            self.awaited = frozenset(self.registry.records if may_await is None else may_await)
            self.registry.is_starting = False
            self._offer()

    def find(self, key: str | int, version: str = "") -> ServedGraph:
        """It waits for a graph that another server has just stored."""
        served = self.registry.offered.get(key)
        is_missing = served is None or version not in ("", served.version)
        if is_missing and not self.registry.is_starting and self.store.has_news(key, self._synced):
            if not self._waiting.acquire(blocking=False):
                raise UnavailableError("it is loading that graph from the store")
            try:
                self.sync()
            finally:
                self._waiting.release()
        return self.registry.find(key, version)

    def poll_repositories(
        self, cancellation: Cancellation, at_once: Collection[str] | None = ()
    ) -> None:
        with self._polling:
            self._read_repositories(at_once)
            self._load_all("repository", cancellation)

    def reread(self, name: str, cancellation: Cancellation) -> str:
        """Takes a graph's folder as it is now. It says why its newest version is not served."""
        record = self.registry.records.get(name)
        if record and record.origin in ("file", "upload"):
            return ""
        with self._polling:
            self._read_repositories([name])
            if (record := self.registry.records.get(name)) is None:
                return ""
            record.failed_loads.clear()
            self._load_best(record, "repository", cancellation)
        if (failure := record.failure) is None:
            return ""
        version = f"version {failure.version} cannot be loaded: " if failure.version else ""
        fallback = f" (version {record.served.version} is being served)" if record.served else ""
        return f"{version}{failure.message}{fallback}"

    def poll_store(self, cancellation: Cancellation) -> None:
        """While the store cannot be read, the graphs stay as they are."""
        try:
            self.sync(cancellation)
            self._complaint = ""
        except CancelledError:
            raise
        except flatgraph.Error as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                logs.warning("cannot follow the store", error=self._complaint)

    def sync(self, cancellation: Cancellation | None = None) -> None:
        """Afterwards, nothing that was replaced or forgotten before the call is served."""
        while not self.sync_once(cancellation or Cancellation()):
            pass

    def sync_once(self, cancellation: Cancellation) -> bool:
        """False if an entry was superseded before it could be read."""
        with self._syncing:
            self._read_store()
            if is_whole := self._load_all("upload", cancellation):
                self._synced = self.claims.stored
            return is_whole

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Meanwhile the registry agrees with the store, and nobody else can change either.

        So names, ids, versions and room are judged as a lone server would judge them.
        """
        is_synced = False
        try:
            with self._syncing:
                for tries_left in reversed(range(_TRIES_WITHOUT_THE_LOCK)):
                    self.sync()
                    with self.store.locked():
                        if not tries_left:  # or busier processes could keep it out for ever
                            self.sync()
                        self._read_store()
                        if is_synced := self.claims.stored == self._synced:
                            with self._lock:
                                yield
                            return
        finally:
            # A refusal too may tell of another's change: ForgetGraph takes NOT_FOUND for done.
            # But a worker that cannot confirm is killed, so none is asked if the store is away.
            if is_synced:
                self.peers.confirm()

    def note_change(self) -> None:
        """Inside `changing`, after a write to the store."""
        self._read_store()
        self._synced = self.claims.stored

    def serve_upload(self, name: str, loaded: LoadedGraph) -> ServedGraph:
        """Inside `changing`, after its commit."""
        self.note_change()
        record = self.registry.records[name]
        assert record.wanted.claim is not None
        return self._serve(record, "upload", record.wanted.claim.versions[0], loaded)

    def check_id_is_free(self, options: ServingOptions) -> None:
        record = None if options.id is None else self.registry.record_of(options.id)
        if record and (holder := record.options) and holder.name != options.name:
            raise AlreadyExistsError(f"id {options.id} is in use by graph {quoted(holder.name)}")

    def check_fits(self, loaded: LoadedGraph, options: ServingOptions) -> None:
        self.check_id_is_free(options)
        self.loader.check_room(loaded.memory_bytes)
        if (record := self.registry.records.get(options.name)) and record.served:
            loaded.check_follows(record.served.loaded)
        elif len(self.registry.all()) >= self._limits.max_graphs:
            raise flatgraph.LimitExceededError(
                f"the server already has {self._limits.max_graphs} graphs (--max-graphs)"
            )

    def _read_store(self) -> None:
        with self.store.locked():
            stored, marks = self.store.read()
        with self._lock:
            self._reconcile(replace(self.claims, stored=stored, marks=marks))

    def _read_repositories(self, at_once: Collection[str] | None) -> None:
        taken = {n for n, r in self.registry.records.items() if r.origin in ("file", "upload")}
        found = self._repositories.read(taken, at_once)
        with self._lock:
            self._reconcile(replace(self.claims, repositories=found))

    def _reconcile(self, claims: Claims) -> None:
        """Takes out of service what is no longer wanted. Loading comes afterwards."""
        if claims == self.claims and self.registry.records:
            return
        self.claims, served_before = claims, len(self.registry.all())
        old, records = self.registry.records, {}
        for name, wanted in merge(claims).items():
            record = records[name] = old.get(name) or Record()
            if wanted != record.wanted:
                self._update(name, record, wanted)
        self.registry.records = records
        for name in old.keys() - records.keys():
            self._metrics.drop(name)
            old[name].served = None
            logs.info("forgot a graph", graph=name)
        self._offer()
        if len(self.registry.all()) < served_before:
            return_freed_memory()

    def _update(self, name: str, record: Record, wanted: Wanted) -> None:
        before, record.wanted = record.wanted, wanted
        claim, served = wanted.claim, record.served
        if wanted.is_unloaded and not before.is_unloaded:
            logs.info("unloaded a graph", graph=name)
        if wanted.hidden and not before.hidden:
            logs.warning("a path hides a stored graph", graph=name)
        if claim is None or record.is_evicted:
            record.served, record.failed_loads = None, {}
            self._metrics.drop(name)
            return
        if served and served.model not in (v.model for v in claim.versions):
            was_forgotten = served.origin == "upload" and claim.origin != "upload"
            # An unloaded version must not come back while its replacement loads.
            if was_forgotten or before.is_unloaded or not (claim.versions or claim.keeps_live):
                record.served = None
        numbers = {version.number for version in claim.versions}
        record.failed_loads = {n: s for n, s in record.failed_loads.items() if n in numbers}
        if claim.fault and claim.fault != (before.claim and before.claim.fault):
            self._report(name, "", claim.fault)

    def _offer(self) -> None:
        self.registry.offer()
        records = self.registry.records
        awaited = frozenset(
            name
            for name in self.awaited & records.keys()
            if (r := records[name]).origin == "repository" and not (r.served or r.is_evicted)
        )
        if awaited != self.awaited:
            self.awaited = awaited
            self.on_awaited_change()

    def _load_all(self, origin: Origin, cancellation: Cancellation) -> bool:
        records = self.registry.records.values()
        return all([self._load_best(r, origin, cancellation) for r in records])  # noqa: C419

    def _load_best(self, record: Record, origin: Origin, cancellation: Cancellation) -> bool:
        """The best version that works. False if one changed while it was read.

        The caller holds the lock of one origin, and so must not load another's claim.
        """
        claim, live = record.wanted.claim, record.served
        if claim is None or claim.origin != origin or record.is_evicted:
            return True
        for index, version in enumerate(claim.versions):
            if live and live.model == version.model:
                record.failed_loads.pop(version.number, None)
                break
            failed = record.failed_loads.get(version.number)
            failed = failed if failed and failed.model == version.model else None
            if version.is_settled and (failed is None or failed.retry_at <= time.monotonic()):
                try:
                    self._load(record, claim, index, cancellation)
                    break
                except CancelledError:
                    raise
                except Exception as error:
                    if claim.origin == "file":
                        raise _about(version.model, error) from None
                    if claim.origin == "upload" and self._is_superseded(version):
                        return False
                    self._note_failure(record, version, cause_of(error), failed)
                finally:
                    return_freed_memory()
            if live and (live.origin, live.version) == (claim.origin, version.number):
                break  # its files were spoilt in place, which is no reason to go back
        return True

    def _load(self, record: Record, claim: Claim, index: int, cancellation: Cancellation) -> None:
        version = claim.versions[index]
        # Whoever stored it found that it fits, and no process that was running may disagree.
        is_granted = claim.origin == "upload" and version.model not in self._at_start
        with recording_files() as files, self._loading(version, is_granted, cancellation) as loaded:
            if claim.origin == "file":
                self.peers.check_files(version.options.name, files)
            if claim.origin == "repository" and version.model.has_changed():
                raise flatgraph.InvalidArgumentError("its files changed while they were read")
            if loaded.warm_up.has_failed and record.served is None:
                self._compare(loaded, claim.versions[index + 1 :], cancellation)
            with self._lock:
                is_wanted = self.registry.records.get(version.options.name) is record
                if is_wanted and record.origin == claim.origin and not record.is_evicted:
                    if not is_granted:
                        self.check_fits(loaded, version.options)
                    self._serve(record, claim.origin, version, loaded)

    @contextmanager
    def _loading(
        self, version: Version, is_granted: bool, cancellation: Cancellation
    ) -> Iterator[LoadedGraph]:
        with self.loader.room_for(size := version.model.size(), is_granted):
            loaded = self.loader.read(version.model.read(), size, version.options, is_granted)
            self.loader.warm(loaded, version.options, cancellation)
            yield loaded

    def _compare(
        self, loaded: LoadedGraph, older: Sequence[Version], cancellation: Cancellation
    ) -> None:
        """So that a restart does not bring in a version that a running server turned down."""
        for version in older:
            try:
                with self._loading(version, False, cancellation) as old:
                    pass
            except CancelledError:
                raise
            except (flatgraph.Error, OSError):
                continue
            if old.warm_up.is_warm:
                loaded.check_follows(old)
                return

    def _serve(
        self, record: Record, origin: Origin, version: Version, loaded: LoadedGraph
    ) -> ServedGraph:
        name, number = version.options.name, version.number
        series = self._metrics.graph(name).begin_version(number)
        record.served = served = ServedGraph(version, origin, loaded, series)
        record.failed_loads.pop(number, None)
        self._metrics.record_load(name, loaded.seconds)
        cold = {} if loaded.warm_up.is_warm else {"cold_because": loaded.warm_up.obstacle}
        seconds = round(loaded.seconds, 3)
        logs.info(
            "serving a graph", graph=name, version=number, origin=origin, seconds=seconds, **cold
        )
        self._offer()
        return served

    def _is_superseded(self, version: Version) -> bool:
        with self.store.locked():
            return version.model.has_changed()

    def _note_failure(
        self, record: Record, version: Version, message: str, last: FailedLoad | None
    ) -> None:
        delay = min(2 * last.delay, _LAST_RETRY_SECONDS) if last else _FIRST_RETRY_SECONDS
        with self._lock:
            failed = FailedLoad(version.model, message, delay, time.monotonic() + delay)
            record.failed_loads = {**record.failed_loads, version.number: failed}
            if record.origin == "upload":  # the others no longer serve the old version
                record.served = None
                self._offer()
        is_new = not last or last.message != message
        self._report(version.options.name, version.number, message, is_new)

    def _report(self, name: str, version: str, message: str, is_new: bool = True) -> None:
        self._metrics.graph(name).record_load("failed")
        if is_new:
            logs.warning("cannot load a graph", graph=name, version=version, error=message)


def _about(model: Model, error: Exception) -> Exception:
    return type(error)(f"{model}: {error}") if isinstance(error, flatgraph.Error) else error
