"""Keeps each graph of the model repositories on its newest version that works and is allowed."""

import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import flatgraph
from flatgraph.errors import CancelledError
from flatgraph.formats.folders import model_size
from flatgraph.trace.deadline import Cancellation
from flatserve.errors import cause_of
from flatserve.graphs import layout
from flatserve.graphs.config_files import ConfigFiles
from flatserve.graphs.layout import NamedFolder, Version
from flatserve.graphs.loading import LoadedGraph
from flatserve.graphs.manager import Manager
from flatserve.graphs.options import ServingOptions
from flatserve.graphs.registry import Failure
from flatserve.graphs.sources import Sources
from flatserve.observability import logs
from flatserve.serving.memory import return_freed_memory

# A version whose files change is tried again at once. These are for one whose files do not.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 300


class _Setback(NamedTuple):
    message: str
    delay: float
    retry_at: float


@dataclass
class _Watched:
    config_files: ConfigFiles
    live: Version | None = None
    seen: list[Version] = field(default_factory=list)
    setbacks: dict[Version, _Setback] = field(default_factory=dict)


class Repositories:
    def __init__(
        self,
        sources: Sources,
        manager: Manager,
        cancellation: Cancellation,
    ) -> None:
        self._sources = sources
        self.layouts: Sequence[layout.Repository] = [
            layout.Repository(root) for root in sources.repositories
        ]
        named = (root for root in sources.repositories if isinstance(root, NamedFolder))
        self._flat = {root.path for root in named if root.is_flat}
        self._manager, self._registry = manager, manager.registry
        self._cancellation = cancellation
        self._watched: dict[str, _Watched] = {}
        self._listings: dict[Path, dict[str, Path]] = {}
        self._complaints: set[tuple[str, Path]] = set()
        self._reading = threading.Lock()

    def poll(self) -> None:
        """Except at start, files must be the same at two polls before they are loaded."""
        with self._reading:
            for name, folder in self._list_folders().items():
                self._follow(name, folder, self._registry.is_starting)

    def reread(self, name: str) -> str:
        """Takes a graph's files as they are now. It says why their newest version is not served."""
        if self._is_taken(name):
            return ""
        with self._reading:
            folder = self._list_folders().get(name)
            if folder is None:
                return ""
            if name in self._watched:
                self._watched[name].setbacks.clear()
            self._follow(name, folder, at_once=True)
            failure, served = self._registry.failures.get(name), self._registry.get(name)
        if failure is None:
            return ""
        version = f"version {failure.version} cannot be loaded: " if failure.version else ""
        fallback = f" (version {served.version} is being served)" if served else ""
        return f"{version}{failure.message}{fallback}"

    def _list_folders(self) -> dict[str, Path]:
        """Graphs whose folders have gone are dropped."""
        complaints: set[tuple[str, Path]] = set()
        folders: dict[str, Path] = {}
        for repository in self.layouts:
            root = repository.root
            try:
                self._listings[root] = repository.graph_folders()
            except OSError:  # a mount may come back, so its graphs stay
                complaints.add(("cannot read a repository", root))
            for name, folder in self._listings.get(root, {}).items():
                if not name.isprintable():
                    complaints.add(("a folder's name is not printable", folder))
                elif name in folders or self._is_taken(name):
                    complaints.add(("another graph has a folder's name", folder))
                else:
                    folders[name] = folder
        for event, path in sorted(complaints - self._complaints):
            logs.warning(event, path=path)
        self._complaints = complaints
        for name in self._watched.keys() - folders.keys():
            self._drop(name)
        return folders

    def _is_taken(self, name: str) -> bool:
        return name in self._sources.files or self._registry.origin_of(name) == "upload"

    def _drop(self, name: str) -> None:
        del self._watched[name]
        with self._registry.changing:
            if self._registry.origin_of(name) == "repository":
                self._registry.remove(name)
            elif name in self._registry.failures:
                self._clear_failure(name)
        return_freed_memory()

    def _shelve(self, name: str) -> None:
        was_live = name in self._watched and self._watched[name].live is not None
        self._watched[name] = _Watched(ConfigFiles(name))
        with self._registry.changing:
            if self._registry.origin_of(name) in (None, "repository"):
                self._registry.shelve(name)
        if was_live:
            return_freed_memory()

    def _follow(self, name: str, folder: Path, at_once: bool) -> None:
        if name in self._registry.unloaded:
            self._shelve(name)
            return
        watched = self._watched.setdefault(name, _Watched(ConfigFiles(name)))
        if self._registry.get(name) is None:  # an upload may have come and gone since the last poll
            watched.live = None
        try:
            folders = [(1, folder)] if folder in self._flat else layout.version_folders(folder)
            if not folders and watched.live:
                self._drop(name)
                return
            found = layout.versions(folders, watched.config_files.read(folder))
        except OSError as error:
            self._refuse(name, f"cannot read its folder: {error.strerror}")
            return
        except flatgraph.Error as error:
            self._refuse(name, str(error))
            return
        settled = found if at_once else watched.seen
        watched.seen = found
        watched.setbacks = {v: setback for v, setback in watched.setbacks.items() if v in found}
        for index, version in enumerate(found):
            if version == watched.live:
                break
            if version in settled and self._try(name, watched, version, found[index + 1 :]):
                break
            if watched.live and version.number == watched.live.number:
                break  # its files were spoilt in place, which is no reason to go back
        self._show_failure(name, watched, found)

    def _refuse(self, name: str, message: str) -> None:
        """For a fault of the whole folder, and of no one version. What is live stays so."""
        failure = Failure("repository", "", message)
        if self._registry.failures.get(name) != failure:
            self._registry.report(name, failure)
            self._registry.series(name).record_failed_load()

    def _loading(
        self, version: Version, options: ServingOptions
    ) -> AbstractContextManager[LoadedGraph]:
        model = version.model()
        return self._manager.loading(model, model_size(model), options, self._cancellation)

    def _try(self, name: str, watched: _Watched, version: Version, older: list[Version]) -> bool:
        setback = watched.setbacks.get(version)
        if setback and time.monotonic() < setback.retry_at:
            return False
        try:
            options = replace(self._sources.options_of(name), config=version.config)
            with self._loading(version, options) as loaded:
                if version.has_changed():
                    raise flatgraph.InvalidArgumentError("its files changed while they were read")
                if loaded.warmth.has_failed and older and not watched.live:
                    self._compare(loaded, older, options)
                self._manager.publish(loaded, options, str(version.number), "repository")
        except CancelledError:
            raise
        except Exception as error:
            delay = min(2 * setback.delay, _LAST_RETRY_SECONDS) if setback else _FIRST_RETRY_SECONDS
            message = cause_of(error)
            watched.setbacks[version] = _Setback(message, delay, time.monotonic() + delay)
            self._show_failure(name, watched, watched.seen)
            self._registry.series(name).record_failed_load()
            return False
        finally:
            return_freed_memory()
        watched.live = version
        watched.setbacks.pop(version, None)
        return True

    def _compare(self, loaded: LoadedGraph, older: list[Version], options: ServingOptions) -> None:
        """So that a restart does not bring in a version that a running server turned down."""
        for version in older:
            try:
                with self._loading(version, options) as old:
                    pass
            except CancelledError:
                raise
            except (flatgraph.Error, OSError):
                continue
            if old.warmth.is_warm:
                loaded.check_follows(old)
                return

    def _show_failure(self, name: str, watched: _Watched, found: list[Version]) -> None:
        live = watched.live
        is_there = live is not None and any(v.number == live.number for v in found)
        wanted = [v for v in found if not (live and is_there) or v.number >= live.number]
        failed = next((version for version in wanted if version in watched.setbacks), None)
        if failed:
            message = watched.setbacks[failed].message
            self._registry.report(name, Failure("repository", str(failed.number), message))
        elif not found:
            message = "its folder has no version: put the model in a folder named 1"
            self._registry.report(name, Failure("repository", "", message))
        elif live:
            self._clear_failure(name)

    def _clear_failure(self, name: str) -> None:
        with self._registry.changing:
            failure = self._registry.failures.get(name)
            if failure and failure.origin == "repository":
                del self._registry.failures[name]
