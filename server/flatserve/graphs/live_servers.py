"""The servers that have a store open, and what lasts only while any of them does.

    <member>.server     locked by a server for as long as it lives
    since               has the time of the store's last change before the first of them started
    <key>.forgotten     a PATH's graph that workers with a temporary store were told to forget
    <key>.hidden        a graph stored before then, whose name the first gave to a repository
    <key>.idless        one whose id it gave to another graph
    settled             there once those two are complete
    <key>.unloaded      holds the name of a graph that one of them was told to unload

The others are empty, so that a server can start on a full disk. Use it under the store's lock.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import filelock

Mark: TypeAlias = Literal["forgotten", "hidden", "idless"]


class LiveServers:
    def __init__(self, folder: Path, member: str) -> None:
        self._folder, self._since = folder, folder / "since"
        self._own = folder / f"{member}.server"
        self._lock = _lock_of(self._own)

    def members(self) -> tuple[str, ...]:
        """Those that are alive. It removes the files of the rest."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        alive = []
        for path in list(self._folder.glob("*.server")):
            try:
                with _lock_of(path):
                    pass
            except filelock.Timeout:
                alive.append(path.stem)
            else:
                path.unlink(missing_ok=True)
        return tuple(alive)

    def begin(self, last_change: int) -> None:
        (self._folder / "settled").unlink(missing_ok=True)
        for kind in (*get_args(Mark), "unloaded"):
            for path in list(self._folder.glob(f"*.{kind}")):
                path.unlink()
        self._since.unlink(missing_ok=True)  # only its owner may set a file's time
        self._since.touch()
        os.utime(self._since, ns=(last_change, last_change))

    def join(self) -> None:
        self._lock.acquire()

    def leave(self) -> None:
        self._lock.release()
        with suppress(OSError):
            self._own.unlink()

    def since(self) -> int:
        return self._since.stat().st_mtime_ns

    def mark(self, key: str, mark: Mark) -> None:
        (self._folder / f"{key}.{mark}").touch()

    def is_marked(self, key: str, mark: Mark) -> bool:
        return self._has(f"{key}.{mark}")

    def settle(self) -> None:
        (self._folder / "settled").touch()

    def is_settled(self) -> bool:
        return self._has("settled")

    def set_unloaded(self, key: str, name: str | None) -> None:
        path = self._folder / f"{key}.unloaded"
        if name is None:
            path.unlink(missing_ok=True)
        elif name not in self.unloaded():  # a write that fails would empty the file
            path.write_bytes(name.encode())

    def unloaded(self) -> set[str]:
        paths = (path for path in self._folder.iterdir() if path.suffix == ".unloaded")
        return {path.read_bytes().decode(errors="replace") for path in paths} - {""}

    def _has(self, name: str) -> bool:
        # Listed, because NFS remembers for a while that a name was absent.
        return any(path.name == name for path in self._folder.iterdir())


def _lock_of(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, blocking=False, thread_local=False)
