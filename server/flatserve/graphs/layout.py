"""Finds the graphs and versions in a model repository: `<name>/<version>/<file>`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from flatgraph import InvalidArgumentError
from flatgraph.wire import model_files, quoted_list

_VERSION = re.compile(r"[0-9]{1,18}")
_DEEPEST = 4
# What editors, downloads and file managers leave beside a model.
_LITTER = re.compile(
    r"\..*|.*(~|\.(tmp|temp|part|partial|crdownload))|thumbs\.db|desktop\.ini|__MACOSX", re.I
)


class Version(NamedTuple):
    """Two that are equal had the same files, as far as their sizes and times tell."""

    number: int
    folder: Path
    files: tuple[tuple[str, int, int, int], ...]

    @property
    def size(self) -> int:
        return sum(size for _, size, _, _ in self.files)

    def model(self) -> Path:
        paths = [path for path in sorted(self.folder.iterdir()) if not _is_litter(path)]
        found = model_files(paths)
        if len(found) > 1:
            found = [path for path in found if path.stem.lower() == "model"] or found
        if len(found) != 1:
            names = quoted_list(path.name for path in found)
            raise InvalidArgumentError(
                f"it is not clear which of {names} is the model: call that one `model`"
                if found
                else "its folder holds no model"
            )
        return found[0]


def graph_folders(root: Path) -> dict[str, Path]:
    """A folder that holds one graph's versions, as TensorFlow Serving takes, is named as it is."""
    folders = [path for path in sorted(root.iterdir()) if path.is_dir() and not _is_litter(path)]
    is_one_graph = any(_VERSION.fullmatch(path.name) for path in folders) and not any(
        _has_versions(path) for path in folders
    )
    return {root.resolve().name: root} if is_one_graph else {path.name: path for path in folders}


def versions(folder: Path) -> list[Version]:
    """The newest first."""
    numbered = (p for p in folder.iterdir() if _VERSION.fullmatch(p.name) and p.is_dir())
    return sorted(map(version_in, numbered), reverse=True)


def version_in(folder: Path) -> Version:
    return Version(int(folder.name), folder, tuple(sorted(_files(folder, _DEEPEST))))


def _has_versions(folder: Path) -> bool:
    try:
        return any(_VERSION.fullmatch(path.name) and path.is_dir() for path in folder.iterdir())
    except OSError:
        return False


def _files(folder: Path, depth: int) -> Iterator[tuple[str, int, int, int]]:
    try:
        entries = [entry for entry in os.scandir(folder) if not _LITTER.fullmatch(entry.name)]
    except OSError:  # loading it will say why
        return
    for entry in entries:
        try:
            if entry.is_file():
                # The change time moves with permissions too, and `cp -p` cannot set it back.
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            elif depth and entry.is_dir():
                yield from _files(Path(entry.path), depth - 1)
        except OSError:
            continue


def _is_litter(path: Path) -> bool:
    return _LITTER.fullmatch(path.name) is not None or path.name == "lost+found"
