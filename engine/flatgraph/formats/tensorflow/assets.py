"""The files in a SavedModel's assets/. Nothing outside the model is ever read."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.files import ModelFolder, open_binary
from flatgraph.formats.tensorflow import tensorflow_pb2 as pb
from flatgraph.formats.tensorflow.records import Record
from flatgraph.limits import load_limits
from flatgraph.ops.primitive import require

_COLLECTION = "saved_model_assets"


def asset_names(meta: pb.MetaGraph, records: Mapping[str, Record]) -> dict[Record, str]:
    """The file that each of these nodes stands for, whatever path it holds."""
    assets = list(meta.asset_file_def)
    if not assets and _COLLECTION in meta.collection_def:
        packed = meta.collection_def[_COLLECTION].any_list.value
        try:
            assets = [pb.Asset.FromString(each.value) for each in packed]
        except DecodeError:
            raise InvalidArgumentError("the SavedModel's list of assets is not valid") from None
    nodes = {asset.tensor_info.name.partition(":")[0]: asset.filename for asset in assets}
    return {records[node]: name for node, name in nodes.items() if node in records}


def asset_reader(main: BinaryIO, open_file: Callable[[str], BinaryIO]) -> Callable[[str], bytes]:
    """From an asset's name to its content. `main` is the model's own file, on disk or in a zip."""
    path = getattr(main, "name", None)
    if isinstance(path, str):
        return partial(_from_folder, ModelFolder(Path(path).parent, path))
    return partial(_from_zip, open_file)


def _location(name: str) -> str:
    is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
    require(is_inside, f"the asset {quoted(name)} is outside the model's folder")
    return f"assets/{name}"


def _from_zip(open_file: Callable[[str], BinaryIO], name: str) -> bytes:
    entry = open_file(_location(name))
    require(isinstance(entry, io.BytesIO), "assets are read only from a model's folder or its zip")
    return entry.read()


def _from_folder(folder: ModelFolder, name: str) -> bytes:
    location = _location(name)
    try:
        path = folder.path(location)
        require(path.is_file(), f"the SavedModel's folder has no file {quoted(location)}")
        load_limits().check_memory(size := path.stat().st_size, f"the asset {quoted(name)}")
        with open_binary(path) as file:
            return file.read(size)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "its name is not valid"
        raise InvalidArgumentError(f"cannot read {quoted(location)}: {cause}") from None
