"""Tells the models in a folder from the files that lie beside them."""

from collections.abc import Iterable
from pathlib import Path

from flatgraph.formats.samediff.shards import SHARD_NAME

_COMPANIONS = frozenset(
    {".txt", ".log", ".md", ".json", ".csv", ".yaml", ".yml", ".sha256", ".md5"}
)


def is_companion(path: Path) -> bool:
    return path.suffix.lower() in _COMPANIONS or path.name == "config.pbtxt"


def model_files(paths: Iterable[Path]) -> list[Path]:
    """One path to `load` for each model. The shards of one count once."""
    models: dict[str, Path] = {}
    for path in paths:
        if path.is_file() and not is_companion(path):
            shard = SHARD_NAME.fullmatch(path.name)
            models.setdefault(f"{shard['base']}/" if shard else path.name, path)
    return list(models.values())
