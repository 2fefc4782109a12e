"""From a file's bytes to a graph, with the library's name on what is wrong."""

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.boosting import documents, lightgbm, xgboost
from flatgraph.formats.recognition import TreeFormat
from flatgraph.graph import Graph


def load_trees(data: bytes, format: TreeFormat) -> Graph:
    try:
        with np.errstate(all="ignore"):
            if format == "lightgbm":
                return lightgbm.import_model(data)
            read = documents.read_json if format == "xgboost_json" else documents.read_ubjson
            return xgboost.import_model(read(data))
    except InvalidArgumentError as error:
        library = "LightGBM" if format == "lightgbm" else "XGBoost"
        raise InvalidArgumentError(f"not a valid {library} model: {error}") from None
