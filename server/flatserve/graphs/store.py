"""Uploaded graphs on disk. Each change is one rename of a folder that is already synced.

    store.json                            {"format": 1}
    graphs/<key>.<serial>/graph           the bytes that were uploaded
    graphs/<key>.<serial>/manifest.json
    scratch/<random>/                     entries on their way in or out
    scratch/commit.lock                   held for a change, if several processes make them

The key is a hash of the graph's name, so no name is ever a path. The highest serial counts.
"""

import errno
import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import filelock

from flatgraph import Error, InvalidArgumentError, LimitExceededError, UnsupportedError
from flatgraph.wire import quoted
from flatserve.errors import StoreError
from flatserve.graphs.terms import Terms

FORMAT = 1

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
    terms: Terms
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


class Staged(NamedTuple):
    folder: Path
    size: int
    sha256: str


class Store:
    """One server at a time may have it open. That server makes one `commit` or `remove` at once.

    Its workers use it without opening it, and take turns through `locked`.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._graphs, self._scratch = root, root / "graphs", root / "scratch"
        self._lock = filelock.FileLock(root / "lock", blocking=False, thread_local=False)
        self._turn = filelock.FileLock(self._scratch / "commit.lock")

    def __enter__(self) -> Self:
        with _translating(f"open the store {quoted(str(self._root))}"):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except filelock.Timeout:
                raise StoreError(
                    f"the store {quoted(str(self._root))} is in use by another server"
                ) from None
            try:
                self._open()
            except BaseException:
                self._lock.release()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def entries(self) -> list[Entry | Unreadable]:
        newest = {key: folder for key, _, folder in self._folders()}
        return [_read_entry(folder) for folder in newest.values()]

    def stamps(self) -> set[Stamp]:
        """Of the entries that count. It is much quicker than reading them."""
        newest = {key: folder for key, _, folder in self._folders()}
        return {Stamp(folder, _written(folder)) for folder in newest.values()}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other process is halfway through a change meanwhile. A thread may nest it."""
        with _translating("lock the store"):
            self._turn.acquire(poll_interval=0.002)
        try:
            yield
        finally:
            self._turn.release()

    def sweep(self, pid: int) -> None:
        """Removes what a process that has died was writing."""
        with suppress(OSError):
            for leftover in self._scratch.glob(f"{pid:08x}{'[0-9a-f]' * 24}"):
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

    def commit(self, staged: Staged, terms: Terms, version: str) -> None:
        manifest = {
            "format": FORMAT,
            "name": terms.name,
            "id": terms.id,
            "outputs": terms.outputs,
            "sealed": terms.sealed,
            "version": version,
            "size": staged.size,
            "sha256": staged.sha256,
        }
        key = _key(terms.name)
        with _translating("store the graph"):
            older = [(serial, folder) for k, serial, folder in self._folders() if k == key]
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

    def has_graph(self, name: str) -> bool:
        return any(key == _key(name) for key, _, _ in self._folders())

    def has_folder(self, name: str) -> bool:
        return any(folder.name == name for _, _, folder in self._folders())

    def _open(self) -> None:
        marker = self._root / "store.json"
        if marker.exists():
            _read_versioned(marker, f"the store's file {quoted(str(marker))}")
        for folder in (self._graphs, self._scratch):
            folder.mkdir(mode=0o700, exist_ok=True)
        for leftover in self._scratch.iterdir():
            if _SCRATCH.fullmatch(leftover.name):
                shutil.rmtree(leftover, ignore_errors=True)
        if not marker.exists():
            with self.staging(json.dumps({"format": FORMAT}).encode()) as staged:
                (staged.folder / "graph").replace(marker)
            _sync(self._root)
            with suppress(PermissionError):
                _sync(self._root.resolve().parent)

    def _folders(self) -> list[tuple[str, int, Path]]:
        with _translating("list the store"):
            matches = [(_ENTRY.fullmatch(path.name), path) for path in self._graphs.iterdir()]
        return sorted((match[1], int(match[2]), path) for match, path in matches if match)

    def _new_scratch(self) -> Path:
        return self._scratch / f"{os.getpid():08x}{secrets.token_hex(12)}"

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
    return hashlib.sha256(name.encode()).hexdigest()[:32]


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
        terms = Terms(fields["name"], fields["id"], tuple(fields["outputs"]), fields["sealed"])
        if not folder.name.startswith(_key(terms.name)):
            raise InvalidArgumentError(f"{what} is damaged: its name is not that of its folder")
    except Error as error:
        return Unreadable(folder.name, str(error))
    return Entry(folder, terms, fields["version"], fields["size"], fields["sha256"])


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
