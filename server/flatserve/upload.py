"""The client's side of an upload. A file is read as it is sent."""

import io
import os
from collections.abc import Callable, Iterator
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
            header.name = header.name or Path(source).stem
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
        return path.open("rb") if path.is_file() else io.BytesIO(wire.read_file(path))
    except OSError as error:
        raise InvalidArgumentError(
            f"cannot read {wire.quoted(str(path))}: {error.strerror}"
        ) from None
