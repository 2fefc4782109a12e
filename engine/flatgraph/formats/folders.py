"""Tells the models in a folder from the files that lie beside them."""

import os
from collections.abc import Iterable
from pathlib import Path

from flatgraph.formats.samediff.shards import SHARD_NAME

_COMPANIONS = frozenset(
    {".txt", ".log", ".md", ".json", ".csv", ".yaml", ".yml", ".sha256", ".md5"}
)
SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
_MODEL_SUFFIXES = frozenset({".onnx", ".pb", ".pbtxt", ".graphdef", ".fb", ".sdz", ".sdnb", ".zip"})


def is_companion(path: Path) -> bool:
    return path.suffix.lower() in _COMPANIONS or path.name == "config.pbtxt"


def saved_model_in(folder: Path) -> Path | None:
    """The main file, if this is a SavedModel's folder."""
    paths = (folder / name for name in SAVED_MODEL_NAMES)
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)


def saved_model_files(path: Path) -> list[Path]:
    """What `load` reads of a SavedModel, given its folder or its main file, which comes first."""
    main = path if path.name in SAVED_MODEL_NAMES and path.is_file() else saved_model_in(path)
    if main is None:
        return []
    return [main, *sorted(p for p in main.parent.glob("variables/variables.*") if p.is_file())]


def main_file(path: Path) -> Path:
    """The file that `load` begins with. A path that is no model's folder is given back."""
    if main := saved_model_in(path):
        return main
    if path.name == "model.safetensors":  # weights without a graph
        return next(filter(os.path.isfile, [path.parent / "onnx/model.onnx"]), path)
    # Triton's folder for a model with external data, and then the layout of Hugging Face's hub.
    paths = path / "model.onnx", path / "model.onnx/model.onnx", path / "onnx/model.onnx"
    return next(filter(os.path.isfile, paths), path)


def model_name(path: Path) -> str:
    """A file's stem. A folder has its own name, less the suffix that Triton asks for."""
    if files := saved_model_files(path):
        path = files[0].parent
    elif not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return path.stem
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 (keeps links)
    return name.removesuffix(".savedmodel").removesuffix(".onnx")


def model_size(path: Path) -> int:
    return sum(file.stat().st_size for file in saved_model_files(path) or [main_file(path)])


def model_files(paths: Iterable[Path]) -> list[Path]:
    """One path to `load` for each model among a folder's entries. Its other files do not count."""
    entries = [path for path in paths if not is_companion(path)]
    files = [path for path in entries if path.is_file()]
    if mains := [path for path in files if path.name in SAVED_MODEL_NAMES]:
        return [min(mains)]
    folders = [path for path in entries if saved_model_in(path) or _is_onnx_folder(path)]
    exports = [file for path in entries if path.name == "onnx" for file in path.glob("*.onnx")]
    if exports or any(path.suffix.lower() == ".onnx" for path in files + folders):
        # Its external data may have any name, and so may the weights that it was exported from.
        files = [path for path in files if path.suffix.lower() in _MODEL_SUFFIXES]
    models: dict[str, Path] = {}
    for path in files:
        shard = SHARD_NAME.fullmatch(path.name)
        models.setdefault(f"{shard['base']}/" if shard else path.name, path)
    return [*models.values(), *folders] or sorted(exports)


def _is_onnx_folder(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and main_file(path) != path
