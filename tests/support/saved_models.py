"""The models that tests/tensorflow/save_models.py made, with TensorFlow's answers."""

import io
import json
import zipfile

import numpy as np

from tests.support.models import ROOT
from tests.support.onnx_models import assert_matches

MODELS = ROOT / "tests" / "tensorflow" / "saved_models"


def answer(name):
    sides = json.loads((MODELS / name / "answer.json").read_text()).values()
    return [{key: np.array(cells, dtype) for key, (dtype, cells) in x.items()} for x in sides]


def check(name, run):
    inputs, expected = answer(name)
    result = run(inputs, list(expected))
    for key, value in expected.items():
        assert_matches(result[key], value, 1e-5, 1e-6, key)


def files_of(name):
    paths = (path for path in sorted((MODELS / name).rglob("*")) if path.is_file())
    return {str(path.relative_to(MODELS / name)): path.read_bytes() for path in paths}


def zipped(files, folder=""):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(folder + name, content)
    return stream.getvalue()
