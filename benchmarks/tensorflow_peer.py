"""The TensorFlow side of tensorflow_text.py. It runs in an environment of its own.

Its arguments are a folder and a number of threads. It answers each line of its input with one:

    save MODEL    makes the model from corpus.json, and saves it in the folder under that name
    load MODEL    takes the rows in rows.json, and writes the model's answer to answer.npy
    time SECONDS  calls that model for so long, and gives the nanoseconds of each call
"""

import json
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from benchmarks.measuring import time_calls

MODELS = {
    "tf_idf": {"max_tokens": 2000, "output_mode": "tf_idf"},
    "bigrams": {"max_tokens": 5000, "output_mode": "multi_hot", "ngrams": 2},
}


def save(folder: Path, name: str) -> None:
    keras.utils.set_random_seed(0)
    vectorizer = keras.layers.TextVectorization(**MODELS[name])
    vectorizer.adapt(json.loads((folder / "corpus.json").read_text()))
    text = keras.Input((1,), dtype="string", name="text")
    model = keras.Model(text, keras.layers.Dense(1)(vectorizer(text)))
    with redirect_stdout(sys.stderr):
        model.export(str(folder / name), verbose=False)


def call(model, rows: np.ndarray) -> np.ndarray:
    """From NumPy to NumPy, as our own call is."""
    return model.signatures["serving_default"](text=tf.constant(rows))["output_0"].numpy()


def main(folder: Path, threads: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    print(f"tensorflow {tf.__version__}, keras {keras.__version__}", flush=True)
    run = None
    for command, argument in map(str.split, sys.stdin):
        times = []
        if command == "save":
            save(folder, argument)
        elif command == "load":
            rows = [[text.encode()] for text in json.loads((folder / "rows.json").read_text())]
            run = partial(call, tf.saved_model.load(folder / argument), np.array(rows, object))
            np.save(folder / "answer.npy", run())
        else:
            times = time_calls(run, float(argument))
        print(*(round(seconds * 1e9) for seconds in times), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
