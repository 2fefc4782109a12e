"""Saves the models in saved_models/, each with TensorFlow's answer. It needs TensorFlow:

python -m tests.tensorflow.save_models [NAME ...]
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
FOLDER = Path(__file__).with_name("saved_models")
RNG = np.random.default_rng(0)
X = RNG.random((2, 3), "f4")


def weights(*shape):
    return RNG.standard_normal(shape, "f4")


class Recurrent(tf.Module):
    """Variables that a loop reads, and four signatures, of which two write."""

    def __init__(self):
        self.embedding = tf.Variable(weights(5, 3), name="embedding")
        self.kernel = tf.Variable(weights(3, 3), name="kernel")
        self.calls = tf.Variable(0, name="calls")

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, "tokens")])
    def encode(self, tokens):
        def step(state, column):
            mixed = tf.matmul(state, self.kernel, name="mix")
            return tf.tanh(mixed + tf.gather(self.embedding, column))

        states = tf.scan(step, tf.transpose(tokens), tf.zeros([tf.shape(tokens)[0], 3]))
        return {"states": states, "last": tf.identity(states[-1], "final")}

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32, "x")])
    def project(self, x):
        return {"y": x @ self.kernel}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32, "by")])
    def count(self, by):
        self.calls.assign_add(by)
        return {"by_twice": by * 2}

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32, "rate")])
    def decay(self, rate):
        self.kernel.assign(self.kernel * rate)
        return {"rate_twice": rate * 2}


def recurrent(folder):
    model, tokens = Recurrent(), np.int32([[0, 4, 2, 2], [1, 3, 0, 4]])
    signatures = {"serving_default": model.encode, "project": model.project, "count": model.count}
    tf.saved_model.save(model, folder, signatures | {"decay": model.decay})
    return {"tokens": tokens, "project/x": X}, {
        **model.encode(tokens),
        "project/y": model.project(X)["y"],
    }


def vocabulary(folder):
    """A table, and variables of several types."""
    model, words = tf.Module(), np.array([["b", "?"], ["é", "a"]], object)
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "b", "é"], np.int64([1, 2, 3]))
    model.table = tf.lookup.StaticHashTable(pairs, 0)
    model.labels = tf.Variable(["none", "", "x" * 200, "ü"], name="labels")
    model.known = tf.Variable([False, True, True, True], name="known")
    model.scores = tf.Variable(np.float16([0, 0.5, 1.5, -2]), name="scores")

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.string, "words")])
    def look_up(words):
        ids = model.table.lookup(words)
        found = {
            name: tf.gather(getattr(model, name), ids) for name in ("labels", "known", "scores")
        }
        return {**found, "size": model.table.size()}

    tf.saved_model.save(model, folder, {"look_up": look_up})
    return {"words": words}, look_up(words)


def version_1(folder, as_text=False):
    """Reference variables in two shards, beside a partitioned one and a training op."""
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as s:
        x = v1.placeholder(tf.float32, [None, 3], "input")
        with tf.device("/cpu:0"):
            w = v1.get_variable("dense/w", initializer=weights(3, 2), use_resource=False)
        with tf.device("/cpu:1"):
            b = v1.get_variable("dense/w_bias", initializer=weights(2), use_resource=True)
        noise, halves = tf.random_normal_initializer(seed=1), v1.fixed_size_partitioner(2)
        parts = v1.get_variable("parts", [130, 1], initializer=noise, partitioner=halves)
        ends = tf.convert_to_tensor(parts)[::64]
        y = tf.add(tf.matmul(x, w, name="product"), b, "sum")
        v1.assign_add(w, w, name="train")
        s.run(v1.global_variables_initializer())
        builder, describe = v1.saved_model.Builder(folder), v1.saved_model.predict_signature_def
        signatures = {
            "serving_default": describe({"x": x}, {"y": y}),
            "parts": describe({"x": x}, {"ends": ends}),
        }
        builder.add_meta_graph_and_variables(s, ["serve"], signatures, clear_devices=True)
        builder.save(as_text)
        return {"x": X}, s.run({"y": y, "parts/ends": ends}, {x: X})


def assets(folder):
    """Tables from two files of one name, read by whole lines and by columns."""
    model, words = tf.Module(), np.array(["b", "?", "é x", "a"], object)
    lines = text_file("words.txt", "a\r\né x\nb\nunread")
    rows = text_file("words.txt", "7,a,0.5\n-2,b,1e3,more\n")
    line, number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
    from_file, table = tf.lookup.TextFileInitializer, tf.lookup.StaticHashTable
    ids = from_file(lines, tf.string, line, tf.int64, number, vocab_size=3, value_index_offset=1)
    model.ids = tf.lookup.StaticVocabularyTable(ids, 5)
    model.words = table(from_file(lines, tf.int64, number, tf.string, line), "none")
    model.scores = table(from_file(rows, tf.string, 1, tf.float32, 2, delimiter=","), -1)
    model.codes = table(from_file(rows, tf.string, 1, tf.int32, 0, None, ",", None, 10), 0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
    def look_up(words):
        found = {name: getattr(model, name).lookup(words) for name in ("ids", "scores", "codes")}
        return {**found, "back": model.words.lookup(found["ids"] - 1)}

    tf.saved_model.save(model, folder, look_up)
    return {"words": words}, look_up(words)


def assets_1(folder):
    """As an Estimator exports: the asset is in a collection, and the graph has its old path."""
    words = np.array(["b", "?"], object)
    with tf.Graph().as_default(), v1.Session() as s:
        line, number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
        file = text_file("words.txt", "a\nb\n")
        lines = tf.lookup.TextFileInitializer(file, tf.string, line, tf.int64, number)
        x = v1.placeholder(tf.string, [None])
        y = v1.lookup.StaticHashTable(lines, -1).lookup(x)
        s.run(start := v1.tables_initializer())
        signatures = {"predict": v1.saved_model.predict_signature_def({"words": x}, {"ids": y})}
        builder, listed = v1.saved_model.Builder(folder), v1.get_collection("asset_filepaths")
        builder.add_meta_graph_and_variables(s, ["serve"], signatures, listed, main_op=start)
        builder.save()
        return {"words": words}, {"ids": s.run(y, {x: words})}


def text_file(name, content):
    path = Path(tempfile.mkdtemp(), name)
    path.write_bytes(content.encode())
    return str(path)


def as_json(values):
    arrays = {name: np.asarray(value) for name, value in values.items()}
    return {name: [x.dtype.str, x.tolist()] for name, x in arrays.items()}


def main(names):
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    models = {"recurrent": recurrent, "vocabulary": vocabulary, "version_1": version_1}
    models["in_text"] = lambda folder: version_1(folder, as_text=True)
    models |= {"assets": assets, "assets_1": assets_1}
    for name in names or models:
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        inputs, outputs = map(as_json, models[name](str(FOLDER / name)))
        answer = json.dumps({"inputs": inputs, "outputs": outputs}, default=bytes.decode)
        (FOLDER / name / "answer.json").write_text(answer + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
