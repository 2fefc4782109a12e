"""Uploaded graphs on disk. Each change is one rename of a folder that is already synced.

    store.json                            {"format": 1}
    graphs/<key>.<serial>/graph           the bytes that were uploaded
    graphs/<key>.<serial>/manifest.json
    lock                                  held for a change
    scratch/<server><pid><random>/        entries on their way in or out
    running/                              what the servers that have it open know: see `LiveServers`

The key is a hash of the graph's name, so no name is ever a path. The highest serial counts.
"""

import errno
import hashlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import filelock

from flatgraph import Error, InvalidArgumentError, LimitExceededError, UnsupportedError
from flatgraph.errors import CancelledError, quoted
from flatserve.errors import StoreError, UnavailableError
from flatserve.graphs.live_servers import LiveServers
from flatserve.graphs.model_config import ModelConfig
from flatserve.graphs.options import ServingOptions

FORMAT = 1

# Longer than NFS takes to free the lock of a machine that has died.
_LOCK_SECONDS = 120
# After a wait in vain, or each change in the line behind that one would wait as long again.
_SECONDS_ONCE_STUCK = 1
_SECONDS_BETWEEN_CHECKS = 0.05
_ENTRY = re.compile(r"([0-9a-f]{32})\.([0-9]{1,18})")
_SCRATCH = re.compile(r"[0-9a-f]{32}")
_FIELDS: dict[str, tuple[type, ...]] = {
    "name": (str,),
    "id": (int, type(None)),
    "outputs": (list,),
    "sealed": (bool,),
    "version": (str,),
    "size": (int,),
    "sha256": (str,),
}


class Entry(NamedTuple):
    folder: Path
    options: ServingOptions
    version: str
    size: int
    sha256: str

    def read(self) -> bytes:
        with _translating("read a stored graph"):
            data = (self.folder / "graph").read_bytes()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise InvalidArgumentError(
                f"the stored file graphs/{self.folder.name}/graph is damaged: its checksum is wrong"
            )
        return data


class Unreadable(NamedTuple):
    """An entry without a good manifest. It is known by its folder's name."""

    name: str
    message: str


class Stamp(NamedTuple):
    """Tells one entry from the next. A serial alone would not: it starts again after a forget."""

    folder: Path
    written: int

    def entry(self) -> Entry | Unreadable:
        return _read_entry(self.folder)

    def is_there(self) -> bool:
        return self.folder.is_dir() and _written(self.folder) == self.written


class Clash(NamedTuple):
    """What a stored graph lost at the start, to a PATH or to another stored graph."""

    is_hidden: bool = False
    has_lost_id: bool = False


class Staged(NamedTuple):
    folder: Path
    size: int
    sha256: str


class Store:
    """Any number of servers may have it open. They `commit` and `remove` inside `locked`.

    A server's workers use it without opening it, under that server's `member`.
    """

    def __init__(
        self, root: Path, member: str = "", gives_up: Callable[[], bool] = lambda: False
    ) -> None:
        """`gives_up` ends a wait for the lock with CancelledError."""
        self._root, self._graphs, self._scratch = root, root / "graphs", root / "scratch"
        self.member = member or secrets.token_hex(8)
        self._servers = LiveServers(root / "running", self.member)
        self._turn = filelock.FileLock(root / "lock")
        self._gives_up, self._is_stuck = gives_up, False
        self.has_joined_others = False

    def __enter__(self) -> Self:
        with _translating(f"open the store {quoted(str(self._root))}"):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.locked():
                self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self._servers.leave()

    def stamps(self, name: str | None = None) -> set[Stamp]:
        """Of the entries that count: all, or the one of that graph."""
        newest = {key: folder for key, _, folder in self._folders(name)}
        return {Stamp(folder, _written(folder)) for folder in newest.values()}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other process is halfway through a change meanwhile. A thread may nest it."""
        with _translating("lock the store"):
            self._wait_for_turn()
        try:
            yield
        finally:
            self._turn.release()

    def is_recent(self, stamp: Stamp) -> bool:
        """Whether it was committed since the last time that no server had the store open."""
        with _translating("read the store"):
            return stamp.written > self._servers.since()

    def note_forgotten_file(self, name: str) -> None:
        """A PATH's graph stays forgotten until no server has the store open."""
        with _translating("write to the store"):
            self._servers.mark(_key(name), "forgotten")

    def is_forgotten_file(self, name: str) -> bool:
        with _translating("read the store"):
            return self._servers.is_marked(_key(name), "forgotten")

    def settle_clashes(self, clashes: Mapping[str, Clash]) -> None:
        """By name. The first server to say so binds the others, until none has the store open."""
        with self.locked(), suppress(OSError):  # a server must start on a full disk
            if self._servers.is_settled():
                return
            for name, clash in clashes.items():
                if clash.is_hidden:
                    self._servers.mark(_key(name), "hidden")
                if clash.has_lost_id:
                    self._servers.mark(_key(name), "idless")
            self._servers.settle()

    def settled_clash(self, name: str) -> Clash | None:
        """For an entry that is not recent. None until a server has settled them."""
        with _translating("read the store"):
            if not self._servers.is_settled():
                return None
            is_marked = partial(self._servers.is_marked, _key(name))
            return Clash(is_marked("hidden"), is_marked("idless"))

    def note_unloaded(self, name: str, is_unloaded: bool) -> None:
        """That too lasts until no server has the store open."""
        with _translating("write to the store"):
            self._servers.set_unloaded(_key(name), name if is_unloaded else None)

    def unloaded(self) -> set[str]:
        with _translating("read the store"):
            return self._servers.unloaded()

    def sweep(self, pid: int) -> None:
        """Removes what a worker that has died was writing."""
        with suppress(OSError):
            for leftover in self._scratch.glob(f"{self.member}{pid:08x}*"):
                shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def staging(self, data: bytes) -> Iterator[Staged]:
        """The slow part of a write. Unless it is committed, it leaves nothing behind."""
        folder = self._new_scratch()
        try:
            with _translating("store the graph"):
                folder.mkdir()
                _write(folder / "graph", data)
            yield Staged(folder, len(data), hashlib.sha256(data).hexdigest())
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, staged: Staged, options: ServingOptions, version: str) -> None:
        manifest = {
            "format": FORMAT,
            "name": options.name,
            "id": options.id,
            "outputs": options.outputs,
            "sealed": options.sealed,
            "version": version,
            "size": staged.size,
            "sha256": staged.sha256,
            **options.config.to_manifest(),
        }
        key = _key(options.name)
        with _translating("store the graph"):
            older = [(serial, folder) for _, serial, folder in self._folders(options.name)]
            _write(staged.folder / "manifest.json", json.dumps(manifest, indent=1).encode())
            _sync(staged.folder)
            self._move(staged.folder, self._graphs / f"{key}.{older[-1][0] + 1 if older else 1}")
        with suppress(OSError):  # if they stay, their serials are lower
            for _, folder in older:
                self._discard(folder)

    def remove(self, name: str) -> None:
        """By a graph's name, or by the name that an unreadable entry is known by."""
        with _translating("remove the graph from the store"):
            folders = self._folders()
            keys = {_key(name)}
            for key, _, folder in folders:
                if folder.name == name and isinstance(_read_entry(folder), Unreadable):
                    keys.add(key)
            for key, _, folder in folders:  # oldest first, so that a crash brings none back
                if key in keys:
                    self._discard(folder)

    def has_folder(self, name: str) -> bool:
        return any(folder.name == name for _, _, folder in self._folders())

    def _wait_for_turn(self) -> None:
        end = time.monotonic() + (_SECONDS_ONCE_STUCK if self._is_stuck else _LOCK_SECONDS)
        while time.monotonic() < end:
            with suppress(filelock.Timeout):
                self._turn.acquire(_SECONDS_BETWEEN_CHECKS, poll_interval=0.002)
                self._is_stuck = False
                return
            if self._gives_up():
                raise CancelledError("it is stopping")
        self._is_stuck = True
        raise UnavailableError(f"another server has held the store's lock for {_LOCK_SECONDS} s")

    def _open(self) -> None:
        marker = self._root / "store.json"
        if marker.exists():
            _read_versioned(marker, f"the store's file {quoted(str(marker))}")
        for folder in (self._graphs, self._scratch):
            folder.mkdir(mode=0o700, exist_ok=True)
        others = self._servers.members()
        for leftover in self._scratch.iterdir():
            if _SCRATCH.fullmatch(leftover.name) and not leftover.name.startswith(others):
                shutil.rmtree(leftover, ignore_errors=True)
        if not marker.exists():
            with self.staging(json.dumps({"format": FORMAT}).encode()) as staged:
                (staged.folder / "graph").replace(marker)
            _sync(self._root)
            with suppress(PermissionError):
                _sync(self._root.resolve().parent)
        if not others:
            self._servers.begin(max((stamp.written for stamp in self.stamps()), default=0))
        self._servers.join()
        self.has_joined_others = bool(others)

    def _folders(self, name: str | None = None) -> list[tuple[str, int, Path]]:
        key = "" if name is None else _key(name)
        with _translating("list the store"):
            names = os.listdir(self._graphs)  # noqa: PTH208 (a Path for each would be slow)
        matches = (_ENTRY.fullmatch(found) for found in names if found.startswith(key))
        return sorted((m[1], int(m[2]), self._graphs / m[0]) for m in matches if m)

    def _new_scratch(self) -> Path:
        return self._scratch / f"{self.member}{os.getpid():08x}{secrets.token_hex(4)}"

    def _discard(self, folder: Path) -> None:
        trash = self._new_scratch()
        self._move(folder, trash)
        shutil.rmtree(trash, ignore_errors=True)

    def _move(self, source: Path, target: Path) -> None:
        source.rename(target)
        try:
            _sync(self._graphs)
        except OSError:  # the caller will hear that nothing changed
            target.rename(source)
            raise


def _key(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


def _written(folder: Path) -> int:
    try:
        return (folder / "manifest.json").stat().st_mtime_ns
    except OSError:  # reading it will say why
        return 0


def _read_entry(folder: Path) -> Entry | Unreadable:
    what = f"the stored file graphs/{folder.name}/manifest.json"
    try:
        fields = _read_versioned(folder / "manifest.json", what)
        if not (
            all(type(fields.get(name, ...)) in types for name, types in _FIELDS.items())
            and all(isinstance(name, str) for name in fields["outputs"])
            and re.fullmatch(r"[0-9]{1,18}", fields["version"])
            and -(2**63) <= (fields["id"] or 0) < 2**63
        ):
            raise InvalidArgumentError(f"{what} is damaged: a field is missing or wrong")
        outputs, config = tuple(fields["outputs"]), ModelConfig.from_manifest(fields, what)
        options = ServingOptions(fields["name"], fields["id"], outputs, fields["sealed"], config)
        if not folder.name.startswith(_key(options.name)):
            raise InvalidArgumentError(f"{what} is damaged: its name is not that of its folder")
    except Error as error:
        return Unreadable(folder.name, str(error))
    return Entry(folder, options, fields["version"], fields["size"], fields["sha256"])


def _read_versioned(path: Path, what: str) -> dict[str, Any]:
    try:
        with _translating(f"read {what}"):
            fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InvalidArgumentError(f"{what} is damaged: it is not JSON") from None
    if not isinstance(fields, dict) or type(fields.get("format")) is not int:
        raise InvalidArgumentError(f"{what} is damaged: it states no format")
    if fields["format"] != FORMAT:
        raise UnsupportedError(
            f"{what} has format {fields['format']}, and this flatserve reads format {FORMAT}"
        )
    return fields


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _translating(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        kind = LimitExceededError if is_full else StoreError
        raise kind(f"cannot {action}: {error.strerror}") from None
