"""Files of models that we do not load, and how to export each. Only their marks are looked at."""

import re
from collections.abc import Collection

from flatgraph.errors import UnsupportedError

_FROM_SCIKIT_LEARN = (
    "`pip install skl2onnx`, then "
    '`onnx.save(skl2onnx.to_onnx(model, X[:1].astype("float32")), "model.onnx")`'
)
_FROM_XGBOOST = '`model.save_model("model.json")`'
_FROM_LIGHTGBM = '`booster.save_model("model.txt")`'
_FROM_CATBOOST = '`model.save_model("model.onnx", format="onnx")`'
_FROM_PYTORCH = '`torch.onnx.export(model.eval(), (example,), "model.onnx")`'
_FROM_KERAS = '`keras.saving.load_model(FILE).export("saved_model")`'
_FROM_HUB = (
    '`pip install "optimum-onnx[onnxruntime]"`, then `optimum-cli export onnx --model {} onnx`'
)
_NEVER = "which is never loaded, since that would run its code"
_PYTORCH = f"a PyTorch file, {_NEVER}. Load the model in PyTorch, and export it: {_FROM_PYTORCH}"
_PICKLE = f"a pickle or a joblib file, {_NEVER}. If you trust it, load it in Python and export it"
_BY_LIBRARY = {
    "scikit-learn": (b"sklearn", _FROM_SCIKIT_LEARN),
    "XGBoost": (b"xgboost", _FROM_XGBOOST),
    "LightGBM": (b"lightgbm", f"{_FROM_LIGHTGBM}, where an estimator's booster is its `booster_`"),
    "CatBoost": (b"catboost", _FROM_CATBOOST),
    "PyTorch": (b"torch", _FROM_PYTORCH),
}
_ANY_PICKLE = "; ".join(f"from {name}, {how}" for name, (_, how) in _BY_LIBRARY.items())

_PICKLED = re.compile(
    rb"\x80[\x02-\x05][\x95\x8ac(}\])]|[}\]]q\0[X(c]|\(?(?:[dl]p0\n|c[\w.]+\n\w+\n)"
)
# joblib offers all but the last. A FlatBuffer's third and fourth bytes are 0.
_COMPRESSED = {
    "zlib": rb"\x78[\x01\x5e\x9c\xda](?!\0\0)|ZF0x",
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\0",
    "LZMA": rb"\x5d\0\0",
    "LZ4": rb"\x04\x22\x4d\x18",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
}
_JSON = rb"(?:\xef\xbb\xbf)?\s*"
_MARKS = {
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46|PK\x03\x04.{26}[^/\0]*/data\.pklFB": _PYTORCH,
    rb"\x89HDF\r\n\x1a\n": (
        f"an HDF5 file, as Keras writes (.h5). Export a SavedModel: {_FROM_KERAS}. "
        "If it has only weights, build the model and call `load_weights` first"
    ),
    rb".{4}TFL3": (
        "a TensorFlow Lite model (.tflite). Serve the SavedModel that it was made from, or convert "
        "it: `pip install tf2onnx`, then "
        "`python -m tf2onnx.convert --tflite FILE --output model.onnx`"
    ),
    rb".{4}ORTM": "in ONNX Runtime's own format (.ort). Serve the .onnx file that it was made from",
    rb'.{4}\0{4}\{\s*"': (
        "a safetensors file, which has weights and no graph. Export the model from its folder: "
        f"{_FROM_HUB.format('FOLDER')}"
    ),
    rb"GGUF": (
        "a GGUF file, which has weights and no graph. Export the model that it was made from: "
        f"{_FROM_HUB.format('NAME')}"
    ),
    rb"CBM1": (
        "a CatBoost model (.cbm). Export it: "
        f"`model = catboost.CatBoost().load_model(FILE)`, then {_FROM_CATBOOST}"
    ),
    _JSON + rb'\{\s*"(?:ctr_data|features_info|oblivious_trees)"\s*:': (
        "a CatBoost model in JSON. Export it: "
        f'`model = catboost.CatBoost().load_model(FILE, "json")`, then {_FROM_CATBOOST}'
    ),
    rb"binf|.{136,240}(?:\x06\0{7}gbtree|\x04\0{7}dart|\x08\0{7}gblinear)": (
        "in XGBoost's old binary format. Save it again with XGBoost 1.6 to 3.0: "
        '`xgboost.Booster(model_file=FILE).save_model("model.json")`'
    ),
    _JSON + rb'(?:\[\s*\{\s*"nodeid"|booster\[0\]:|\{\s*"learner"\s*:\s*\{\s*"generic_param)': (
        f"XGBoost's dump or configuration, not its model. Save that: {_FROM_XGBOOST}"
    ),
    _JSON + rb'\{\s*"name"\s*:\s*"tree"\s*,\s*"version"': (
        f"LightGBM's dump of a model. Save the model itself: {_FROM_LIGHTGBM}"
    ),
}


def foreign_format(head: bytes) -> str | None:
    """What a file with these first bytes is, and what to do about it."""
    for mark, answer in _MARKS.items():
        if re.match(mark, head, re.DOTALL):
            return answer
    if _PICKLED.match(head):
        named = sorted((head.find(word), how) for word, how in _BY_LIBRARY.values() if word in head)
        return f"{_PICKLE}: {named[0][1] if named else _ANY_PICKLE}"
    for method, mark in _COMPRESSED.items():
        if re.match(mark, head):
            return f"compressed with {method}. Unpack it, unless it is {_PICKLE}: {_ANY_PICKLE}"
    return None


def refuse_foreign_file(head: bytes) -> None:
    if answer := foreign_format(head):
        raise UnsupportedError(f"this is {answer}")


def refuse_foreign_zip(names: Collection[str]) -> None:
    if "config.json" in names and any(name.startswith("model.weights.") for name in names):
        raise UnsupportedError(
            f"this is a Keras model (.keras). Export a SavedModel: {_FROM_KERAS}"
        )
    if any(name.partition("/")[2] in ("data.pkl", "archive_format") for name in names):
        raise UnsupportedError(f"this is {_PYTORCH}")
    if "schema.json" in names:
        raise UnsupportedError(
            f"this is a skops file. Load it in Python and export it: {_FROM_SCIKIT_LEARN}"
        )
