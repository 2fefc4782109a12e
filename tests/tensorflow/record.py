"""Records TensorFlow's answers. It needs TensorFlow, which the tests do not:

    python -m tests.tensorflow.record [FAMILY ...]

A family is a module in families/ with a generator `cases(rng)` of (name, function, *arrays). The
function gets a placeholder for each array, and returns a tensor or several. Whatever else it gives
to an op becomes a constant. A name may end in `~1e-3`, for a tolerance other than the usual.
"""

import importlib
import pkgutil
import sys
import zlib

import numpy as np
import tensorflow as tf

from tests.support.tensorflow_recordings import FIXTURES, Recording, write


def record(name, function, *arrays):
    with tf.Graph().as_default() as graph:
        inputs = {f"in{index}": np.asarray(x) for index, x in enumerate(arrays)}
        inputs = {n: x.astype(object) if x.dtype.kind in "SU" else x for n, x in inputs.items()}
        slots = [tf.compat.v1.placeholder(x.dtype, x.shape, n) for n, x in inputs.items()]
        results = tf.nest.flatten(function(*slots))
        outputs = [tf.identity(x, f"out{index}") for index, x in enumerate(results)]
        with tf.compat.v1.Session() as session:
            answers = session.run(outputs, dict(zip(slots, inputs.values(), strict=True)))
    expected = {
        output.op.name: np.array(x, object) if isinstance(x, bytes) else np.asarray(x)
        for output, x in zip(outputs, answers, strict=True)
    }
    return Recording(
        name, graph.as_graph_def().SerializeToString(deterministic=True), inputs, expected
    )


def main(families):
    known = [module.name for module in pkgutil.iter_modules([FIXTURES.with_name("families")])]
    for family in families or known:
        module = importlib.import_module(f"tests.tensorflow.families.{family}")
        rng = np.random.default_rng(zlib.crc32(family.encode()))
        write(family, [record(*case) for case in module.cases(rng)])


if __name__ == "__main__":
    main(sys.argv[1:])
