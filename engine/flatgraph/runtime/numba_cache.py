"""Compiles functions with numba, and keeps the results in the code cache.

numba runs whatever its files hold, so one damaged block would crash every start. Its files for a
function are therefore kept as one entry of the code cache, which has a checksum, and numba sees
only a private copy of an entry that passed.
"""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from flatgraph.runtime.cache import CodeCache, code_cache

_dispatchers: list[Any] = []  # an entry point does not keep its code alive


def compiled(function: Callable[..., int], arity: int, nogil: bool = True) -> Any:
    """numba's CompileResult, for `arity` arguments of int64."""
    cache, signature = code_cache(), (numba.int64,) * arity
    dispatcher = _dispatcher(function, nogil)
    if cache.is_writable:
        try:
            _compile_through(cache, dispatcher, signature)
        except OSError as error:
            cache.give_up_writing(error)
    if signature not in dispatcher.overloads:
        dispatcher = _dispatcher(function, nogil)
        dispatcher.compile(signature)
    _dispatchers.append(dispatcher)
    return dispatcher.overloads[signature]


def _dispatcher(function: Callable[..., int], nogil: bool) -> Any:
    return numba.njit(nogil=nogil, error_model="numpy")(function)


def _compile_through(cache: CodeCache, dispatcher: Any, signature: tuple[Any, ...]) -> None:
    code = dispatcher.py_func.__code__
    key = f"numba {code.co_filename} {code.co_name}"  # numba's files are for one source path
    with cache.scratch_folder() as folder:
        if entry := cache.read(key):
            with zipfile.ZipFile(io.BytesIO(entry)) as archive:
                archive.extractall(folder)
        # The folder is read once, here, so the application's own setting can be put back.
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            cache.write(key, _zipped(Path(folder)))


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()
