"""The client's side of an upload. A file is read as it is sent, and a SavedModel is zipped."""

import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Self, TypeAlias

from flatgraph import InvalidArgumentError, wire
from flatserve.protos import management_pb2 as pb

GraphSource: TypeAlias = str | os.PathLike[str] | bytes
Progress: TypeAlias = Callable[[int, int], object]

_CHUNK_BYTES = 2**18  # small enough for any sensible --max-message


class Upload:
    def __init__(
        self, source: GraphSource, header: pb.UploadHeader, progress: Progress | None
    ) -> None:
        self._header, self._progress = header, progress
        self._failure: Exception | None = None
        if isinstance(source, bytes | bytearray | memoryview):
            self._file: BinaryIO = io.BytesIO(source)
        else:
            self._file = _opened(Path(source))
            header.name = header.name or wire.model_name(Path(source))
        header.size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        failure = self._failure
        self._file.close()
        if failure is not None:
            raise failure from None

    def messages(self) -> Iterator[bytes]:
        # grpcio runs this on its own thread, and would turn an error into a bare UNKNOWN.
        try:
            yield pb.UploadRequest(header=self._header).SerializeToString()
            sent = 0
            while chunk := self._file.read(_CHUNK_BYTES):
                sent += len(chunk)
                if self._progress:  # before the chunk, so that its failure leaves the upload short
                    self._progress(sent, self._header.size)
                yield pb.UploadRequest(chunk=chunk).SerializeToString()
        except Exception as error:
            self._failure = error


def _opened(path: Path) -> BinaryIO:
    try:
        if files := wire.saved_model_files(path):
            return _zipped(files)
        return path.open("rb") if path.is_file() else io.BytesIO(wire.read_file(path))
    except OSError as error:
        raise InvalidArgumentError(
            f"cannot read {wire.quoted(str(path))}: {error.strerror}"
        ) from None


def _zipped(files: list[Path]) -> BinaryIO:
    """Stored as they are, since weights hardly shrink. The first is at the top of the folder."""
    with ExitStack() as on_failure:
        spool = on_failure.enter_context(tempfile.TemporaryFile())
        with zipfile.ZipFile(spool, "w", strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(files[0].parent))
        on_failure.pop_all()
    return spool
