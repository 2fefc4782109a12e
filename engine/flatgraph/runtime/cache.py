"""Compiled code on disk.

The folder's name is a hash of the engine's source, the compilers and the CPU. numba's own check
looks at one file only, and would serve stale code after a change to another.
"""

import hashlib
import logging
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import platformdirs

from flatgraph.kernels.target import host_target

_SOURCE_PACKAGES = ("ir", "ops", "kernels", "runtime")
_CHECKSUM_BYTES = 32

_log = logging.getLogger("flatgraph")


class CodeCache:
    def __init__(self, root: Path) -> None:
        self.folder = root / _fingerprint()
        self.is_writable = True
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            self.give_up_writing(error)

    def give_up_writing(self, error: OSError) -> None:
        if self.is_writable:
            self.is_writable = False
            _log.warning(
                "cannot write compiled code to %s (%s), so every start compiles it again; "
                "set FLATGRAPH_CACHE_DIR to a writable folder",
                self.folder.parent,
                error.strerror,
            )

    def read(self, key: str) -> bytes | None:
        """None if absent or damaged: LLVM aborts the process on a bad object file."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return code if hashlib.sha256(code).digest() == checksum else None

    def write(self, key: str, code: bytes) -> None:
        if not self.is_writable:
            return
        partial = self._path(key).with_suffix(f".{os.urandom(8).hex()}")
        try:
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(self._path(key))
        except OSError as error:
            self.give_up_writing(error)
            with suppress(OSError):
                partial.unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.o"


@cache
def code_cache() -> CodeCache:
    root = os.environ.get("FLATGRAPH_CACHE_DIR") or platformdirs.user_cache_dir("flatgraph", False)
    return CodeCache(Path(root))


def _fingerprint() -> str:
    versions = sys.version, numba.__version__, llvmlite.__version__
    digest = hashlib.sha256(repr((versions, host_target())).encode())
    for package in _SOURCE_PACKAGES:
        for source in sorted((Path(__file__).parents[1] / package).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:24]
