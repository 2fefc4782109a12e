"""Compiles functions with numba, and keeps the results in the code cache.

numba runs whatever its files hold, so one damaged block would crash every start. Its files for a
function are therefore kept as one entry of the code cache, which has a checksum, and numba sees
only a private copy of an entry that passed.
"""

import io
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from flatgraph.native.cache import CodeCache, code_cache

_dispatchers: list[Any] = []  # an entry point does not keep its code alive
_compiling = threading.Lock()  # numba has one setting for its folder


def compiled(function: Callable[..., int], arity: int, nogil: bool = True) -> Any:
    """numba's CompileResult, for `arity` arguments of int64."""
    signature = (numba.int64,) * arity
    return dispatcher_for(function, signature, nogil=nogil).overloads[signature]


def dispatcher_for(
    function: Callable[..., Any], signature: tuple[Any, ...], **options: bool
) -> Any:
    """It refuses arguments of other types."""
    cache, jit = code_cache(), numba.njit(error_model="numpy", **options)
    dispatcher = jit(function)
    with _compiling:
        if cache.is_writable:
            try:
                _compile_through(cache, dispatcher, signature)
            except OSError as error:
                cache.give_up_writing(error)
        if signature not in dispatcher.overloads:
            dispatcher = jit(function)
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    _dispatchers.append(dispatcher)
    return dispatcher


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
