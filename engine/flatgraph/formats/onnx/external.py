"""Tensors whose data is in files beside the model."""

import os
import stat
from pathlib import Path

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.files import open_binary
from flatgraph.formats.protobuf import read_array
from flatgraph.ir.types import Array
from flatgraph.ops.primitive import require


class DataFolder:
    def __init__(self, folder: Path, model_file: str | None) -> None:
        real = Path(os.path.realpath(folder))
        # KServe links to another container's files by /proc/PID/root, which realpath takes for "/".
        self._has_real_path = real.exists() and real.samefile(folder)
        self._folder = real if self._has_real_path else folder
        # In the Hugging Face cache the model and its data are both links into one flat folder.
        home = Path(os.path.realpath(model_file)).parent if model_file else None
        self._blobs = home if home is not None and home.name == "blobs" else None

    def read(self, location: str, offset: str, length: str, size: int) -> Array:
        """The first three are as the model states them."""
        try:
            start, stated = int(offset or 0), int(length or size)
            require(stated == size, f"its data has {stated} bytes, not {size}")
            path = self._path(location)
            status = path.stat()
            require(stat.S_ISREG(status.st_mode), f"{quoted(location)} is not a file")
            require(
                0 <= start <= status.st_size - size,
                f"{quoted(location)} has {status.st_size} bytes, and so not {size} from {start} on",
            )
            with open_binary(path) as file:
                file.seek(start)
                return read_array(file, size)
        except (OSError, ValueError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its place is not valid"
            raise InvalidArgumentError(f"cannot read {quoted(location)}: {cause}") from None

    def _path(self, location: str) -> Path:
        """Links are followed first, so that none leads out."""
        if not Path(location).is_absolute() and ".." not in Path(location).parts:
            if not self._has_real_path:
                return self._without_links(location)
            path = Path(os.path.realpath(self._folder / location))
            if path.is_relative_to(self._folder) or path.parent == self._blobs:
                return path
        raise InvalidArgumentError(
            f"its data file {quoted(location)} is outside the model's folder"
        )

    def _without_links(self, location: str) -> Path:
        """For a folder in which we cannot tell where a link leads."""
        path = self._folder
        for part in Path(location).parts:
            path /= part
            require(not path.is_symlink(), f"{quoted(location)} is a link in another container")
        return path
