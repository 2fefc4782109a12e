"""Every file that a load reads is opened here, so that a caller can tell which those were."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from flatgraph.errors import InvalidArgumentError, quoted


class FilesRead:
    """A model's own file, and its external data, variables or shards."""

    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, ...]] = {}

    def note(self, path: Path, file: BinaryIO) -> None:
        self._stamps.setdefault(path, _stamp(file))

    def digest(self) -> bytes:
        """Of what was read. It raises if a file has changed since."""
        whole = hashlib.sha256()
        for path, stamp in self._stamps.items():
            try:
                with path.open("rb") as file:
                    whole.update(hashlib.file_digest(file, "sha256").digest())
                    is_same = _stamp(file) == stamp
            except OSError:
                is_same = False
            if not is_same:
                raise InvalidArgumentError(f"{quoted(path.name)} changed while it was read")
        return whole.digest()


_recording: ContextVar[FilesRead | None] = ContextVar("files_read", default=None)


@contextmanager
def recording_files() -> Iterator[FilesRead]:
    token = _recording.set(files := FilesRead())
    try:
        yield files
    finally:
        _recording.reset(token)


def open_binary(path: Path) -> BinaryIO:
    file = path.open("rb")
    if files := _recording.get():
        files.note(path, file)
    return file


def _stamp(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
