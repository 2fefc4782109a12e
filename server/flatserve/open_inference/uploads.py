"""The parameters of Triton's load call, made into an upload."""

import io
import json
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from flatgraph import InvalidArgumentError, UnsupportedError
from flatgraph.wire import is_companion, quoted, quoted_list
from flatserve.open_inference.messages import Parameters

FILE_PREFIX = "file:"
_FILE = re.compile(rf"{FILE_PREFIX}([0-9]{{1,18}})/([^\x00]{{1,1024}})")
_LONGEST_CONFIG = 2**20
_LACKING = ("sequence_batching", "ensemble_scheduling", "sequenceBatching", "ensembleScheduling")
_HARMLESS = frozenset({"name", "platform", "backend"})


class Upload(NamedTuple):
    data: bytes
    outputs: tuple[str, ...]


def upload_in(parameters: Parameters) -> Upload | None:
    """None if they hold no file."""
    config = _config(parameters.get("config", ""))
    versions: dict[int, dict[str, bytes]] = {}
    for key, value in parameters.items():
        if key == "config":
            continue
        found = _FILE.fullmatch(key) if key.isprintable() else None
        if not (found and isinstance(value, bytes)):
            raise InvalidArgumentError(
                f'a load takes "config" and the bytes of "file:<version>/<name>", not {quoted(key)}'
            )
        versions.setdefault(int(found[1]), {})[found[2]] = value
    if not versions:
        if settings := sorted(config.keys() - _HARMLESS):
            raise UnsupportedError(f"a load without files cannot set {quoted_list(settings)}")
        return None
    if lacking := [key for key in _LACKING if key in config]:
        raise UnsupportedError(f"flatserve has no {quoted_list(lacking)}")
    return Upload(_one_file(versions[max(versions)]), _output_names(config))


def _config(text: object) -> dict[str, Any]:
    config = None
    if isinstance(text, str) and len(text) <= _LONGEST_CONFIG:
        with suppress(ValueError, RecursionError):
            config = json.loads(text or "{}")
    if not isinstance(config, dict):
        raise InvalidArgumentError('"config" must be a string of up to 1 MiB with a JSON object')
    return config


def _output_names(config: dict[str, Any]) -> tuple[str, ...]:
    outputs = config.get("output", [])
    if not isinstance(outputs, list) or not all(
        isinstance(output, dict) and isinstance(output.get("name"), str) for output in outputs
    ):
        raise InvalidArgumentError('the "output" of "config" must be an array of named objects')
    return tuple(dict.fromkeys(output["name"] for output in outputs))


def _one_file(files: Mapping[str, bytes]) -> bytes:
    """A SavedModel's files, or a model's shards, are loaded from a zip."""
    parts = {name: data for name, data in files.items() if not is_companion(Path(name))} or files
    if len(parts) == 1:
        return next(iter(parts.values()))
    if any(name.lower().endswith(".onnx") for name in parts):
        raise UnsupportedError(
            f"an ONNX model is uploaded as one file, not as {quoted_list(parts)}: serve one with "
            "external data from a repository"
        )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as entries:
        for name, data in parts.items():
            entries.writestr(zipfile.ZipInfo(name), data)
    return archive.getvalue()
