"""The TensorFlow side of tensorflow_text.py. It runs in an environment of its own.

Its arguments are a folder and a number of threads. It answers each line of its input with one:

    save MODEL    makes the model from corpus.json, and saves it in the folder under that name
    load PATH     takes the strings in inputs.pickle, and writes that model's answers to answers.npz
    time SECONDS  calls that model for so long, and gives the nanoseconds of each call
"""

import json
import pickle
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


def save_parser(folder: Path) -> None:
    """It gives every feature that `tensorflow_text.examples` makes."""
    kinds = {"amount": tf.float32, "count": tf.int64, "category": tf.string}
    features = {
        f"{name}{n}": tf.io.FixedLenFeature([], kinds[name]) for name in kinds for n in range(5)
    }
    module, spec = tf.Module(), tf.TensorSpec([None], tf.string, "examples")
    module.parse = tf.function(partial(tf.io.parse_example, features=features), [spec])
    tf.saved_model.save(module, str(folder / "parser"), module.parse)


def save(folder: Path, name: str) -> None:
    keras.utils.set_random_seed(0)
    vectorizer = keras.layers.TextVectorization(**MODELS[name])
    vectorizer.adapt(json.loads((folder / "corpus.json").read_text()))
    text = keras.Input((1,), dtype="string", name="text")
    model = keras.Model(text, keras.layers.Dense(1)(vectorizer(text)))
    with redirect_stdout(sys.stderr):
        model.export(str(folder / name), verbose=False)


def call(model, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From NumPy to NumPy, as our own call is."""
    tensors = {name: tf.constant(x) for name, x in inputs.items()}
    return {name: y.numpy() for name, y in model.signatures["serving_default"](**tensors).items()}


def main(folder: Path, threads: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    print(f"tensorflow {tf.__version__}, keras {keras.__version__}", flush=True)
    run = None
    for command, argument in (line.strip().split(maxsplit=1) for line in sys.stdin):
        times = []
        if (command, argument) == ("save", "parser"):
            save_parser(folder)
        elif command == "save":
            save(folder, argument)
        elif command == "load":
            lists = pickle.loads((folder / "inputs.pickle").read_bytes())
            inputs = {name: np.array(rows, object) for name, rows in lists.items()}
            run = partial(call, tf.saved_model.load(argument), inputs)
            answers = {
                name: y.astype(bytes) if y.dtype == object else y for name, y in run().items()
            }
            np.savez(folder / "answers.npz", **answers)
        else:
            times = time_calls(run, float(argument))
        print(*(round(seconds * 1e9) for seconds in times), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
