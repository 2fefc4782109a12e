"""The servers that have a store open, and the marks that last only while any of them does.

    <member>.server     locked by a server for as long as it lives
    <key>.<mark>        a `Mark` on the graph whose name has that key

All are empty, so that a server can start on a full disk. Use it under the store's lock.
"""

import os
from contextlib import suppress
from pathlib import Path

import filelock


class LiveServers:
    def __init__(self, folder: Path, member: str) -> None:
        self._folder = folder
        self._own = folder / f"{member}.server"
        self._lock = _lock_of(self._own)

    def members(self) -> tuple[str, ...]:
        """Those that are alive. It removes the files of the rest, and the marks if none is."""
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
        for name in () if alive else self.marks():
            (self._folder / name).unlink()
        return tuple(alive)

    def join(self) -> None:
        self._lock.acquire()

    def leave(self) -> None:
        self._lock.release()
        with suppress(OSError):
            self._own.unlink()

    def marks(self) -> frozenset[str]:
        # Listed, because NFS remembers for a while that a name was absent.
        names = os.listdir(self._folder)  # noqa: PTH208
        return frozenset(name for name in names if not name.endswith(".server"))

    def set_mark(self, name: str, is_set: bool) -> None:
        if is_set:
            (self._folder / name).touch()
        else:
            (self._folder / name).unlink(missing_ok=True)


def _lock_of(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, blocking=False, thread_local=False)
