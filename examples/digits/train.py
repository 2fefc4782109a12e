"""Trains the example graph, a reader of 8x8 handwritten digits, and saves it as digits.fb.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0). Pixels run from 0 (paper) to 16 (ink).
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import flatgraph

FULL_INK = 16


def as_graph(model: MLPClassifier) -> bytes:
    builder = flatgraph.GraphBuilder()
    image = builder.placeholder("image", "float32", (-1, 8, 8))
    w0, w1 = (builder.variable(f"w{i}", w, "float32") for i, w in enumerate(model.coefs_))
    b0, b1 = (builder.variable(f"b{i}", b, "float32") for i, b in enumerate(model.intercepts_))
    pixels = builder.op("reshape", image, iargs=(-1, 64), name="pixels")
    scaled = builder.op(
        "divide", pixels, builder.constant("ink", FULL_INK, "float32"), name="scale"
    )
    hidden = builder.op("add", builder.op("matmul", scaled, w0, name="dense0"), b0, name="bias0")
    hidden = builder.op("relu", hidden, name="hidden")
    logits = builder.op("add", builder.op("matmul", hidden, w1, name="dense1"), b1, name="logits")
    probabilities = builder.op("softmax", logits, name="probabilities")
    digit = builder.op("argmax", probabilities, iargs=[1], name="digit")
    return builder.to_bytes([digit, probabilities])


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images, digits, random_state=0)
    model = MLPClassifier((64,), alpha=0.01, max_iter=1000, random_state=0)
    graph = as_graph(model.fit(train_x / FULL_INK, train_y))

    result = flatgraph.Executor(flatgraph.load(graph)).run({"image": test_x.reshape(-1, 8, 8)})
    expected = model.predict_proba(test_x / FULL_INK)
    np.testing.assert_allclose(result["probabilities"], expected, atol=1e-5)
    print(f"{np.mean(result['digit'] == test_y):.1%} right on {len(test_y)} held-out images")
    Path(__file__).with_name("digits.fb").write_bytes(graph)


if __name__ == "__main__":
    main()
