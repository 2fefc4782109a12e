"""One cell that is not finite spoils the outputs that depend on it, and no others."""

import numpy as np
import pytest
from onnx import helper

import flatgraph
from flatgraph.compose import resampling, resizing
from tests.support.onnx_models import model_of
from tests.support.tracing import assert_close, graph_of, sample


def runner(graph, backend, name="x"):
    executor = flatgraph.Executor(graph, 2, backend)
    return lambda x: next(iter(executor.run({name: x}).values()))


def onnx_op(op, x, stored, backend, **attributes):
    weights = {f"w{i}": np.asarray(w) for i, w in enumerate(stored) if w is not None}
    names = ["" if w is None else f"w{i}" for i, w in enumerate(stored)]
    node = helper.make_node(op, ["x", *names], ["y"], **attributes)
    return runner(flatgraph.load(model_of([node], {"x": x}, ["y"], weights)), backend)


def check_reach(rng, run, x):
    """For a linear op. The outputs that depend on a cell are those that a lone 1 there moves."""
    usual, places = run(x), rng.integers(x.size, size=6)
    for place, marker in zip(places, [np.nan, np.inf, 9.97e36] * 2, strict=True):
        impulse, marked = np.zeros_like(x), x.copy()
        impulse.flat[place], marked.flat[place] = 1, marker
        result, reached = run(marked), abs(run(impulse)) > 1e-10
        assert_close(result[~reached], usual[~reached])
        if not np.isfinite(marker):
            assert not np.isfinite(result[reached]).any()


def scattered(x, weights, strides, dilations, groups):
    """A transposed convolution by its definition, in ONNX's layout."""
    (batch, channels, *space), (_, columns, *window) = x.shape, weights.shape
    size = (np.array(space) - 1) * strides + (np.array(window) - 1) * dilations + 1
    result = np.zeros((batch, groups, columns, *size), x.dtype)
    for channel, *tap in np.ndindex(channels, *window):
        axes = zip(np.multiply(tap, dilations), space, strides, strict=True)
        places = [slice(start, start + n * stride, stride) for start, n, stride in axes]
        own = weights[channel, :, *tap].reshape(columns, *[1] * len(space))
        result[:, channel // (channels // groups), :, *places] += x[:, channel, None] * own
    return result.reshape(batch, -1, *size)


@pytest.mark.parametrize("seed", range(40))
def test_a_transposed_convolution_is_its_definition(backend, seed):
    rng = np.random.default_rng(seed)
    rank, groups = int(rng.choice([1, 2, 2, 3])), int(rng.choice([1, 1, 3]))
    window, strides, space = rng.integers(1, 6 if rank < 3 else 4, (3, rank)).tolist()
    dilations = rng.choice([1, 1, 1, 2, 3, 4], rank).tolist()
    channels, columns = groups * rng.choice([1, 2, 33]), rng.choice([1, 5])
    x, weights = sample(rng, (2, channels, *space)), sample(rng, (channels, columns, *window))
    x.flat[rng.integers(x.size)] = rng.choice([np.nan, np.inf])
    run = onnx_op(
        "ConvTranspose", x, [weights], backend, strides=strides, dilations=dilations, group=groups
    )
    assert_close(run(x), scattered(x, weights, strides, dilations, groups), scale=10)


def samediff_deconv(weights):
    builder = flatgraph.GraphBuilder()
    operands = builder.placeholder("x"), builder.constant("w", weights)
    result = builder.op("deconv2d", *operands, iargs=[3, 3, 2, 2, 0, 0, 1, 1, 0, 1])
    return builder.to_bytes([result])


def tensorflow_deconv(weights):
    def stored(name, dtype, field, array):
        shape = " ".join(f"dim {{ size: {size} }}" for size in array.shape)
        tensor = f"dtype: {dtype} tensor_shape {{ {shape} }} {field}: {array.ravel().tolist()}"
        return f"""node {{ name: "{name}" op: "Const"
            attr {{ key: "dtype" value {{ type: {dtype} }} }}
            attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}"""

    return f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
        {stored("sizes", "DT_INT32", "int_val", np.array([1, 11, 11, 2]))}
        {stored("w", "DT_FLOAT", "float_val", weights)}
        node {{ name: "y" op: "Conv2DBackpropInput" input: ["sizes", "w", "x"]
            attr {{ key: "strides" value {{ list {{ i: [1, 2, 2, 1] }} }} }}
            attr {{ key: "padding" value {{ s: "VALID" }} }} }}""".encode()


@pytest.mark.parametrize("model", [samediff_deconv, tensorflow_deconv])
def test_a_strided_transposed_convolution_takes_a_nan_to_nine_pixels(rng, backend, model):
    x, expected = sample(rng, (1, 5, 5, 3)), np.zeros((1, 11, 11, 2), bool)
    x[0, 2, 1, 0], expected[0, 4:7, 2:5] = np.nan, True
    result = runner(flatgraph.load(model(sample(rng, (3, 3, 2, 3)))), backend)(x)
    np.testing.assert_array_equal(np.isnan(result), expected)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("size", "attributes"),
    [
        ((27, 18), {}),
        ((3, 4), {"antialias": 1}),
        ((17, 5), {"coordinate_transformation_mode": "align_corners"}),
        ((18, 20), {"coordinate_transformation_mode": "asymmetric", "exclude_outside": 1}),
    ],
)
def test_onnx_resize(rng, backend, mode, size, attributes):
    x, stored = sample(rng, (1, 2, 9, 12)), [None, None, [1, 2, *size]]
    check_reach(rng, onnx_op("Resize", x, stored, backend, mode=mode, **attributes), x)


@pytest.mark.parametrize("size", [(18, 12), (3, 7)])
@pytest.mark.parametrize(
    "method",
    [
        resizing.bilinear(half_pixel=False),
        resizing.bicubic(half_pixel=False),
        resampling.area,
        lambda axis: resampling.filtered(axis, resampling.lanczos(3), antialias=True),
    ],
    ids=["bilinear", "bicubic", "area", "lanczos"],
)
def test_the_resizes_of_tensorflow_and_samediff(rng, backend, method, size):
    graph = graph_of(lambda x: resizing.resize(x, size, method, x.dtype), 1)
    check_reach(rng, runner(graph, backend, "x0"), sample(rng, (1, 9, 12, 2)))


_IDENTITY_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 5, dtype="f4")] * 2), -1)[None]
_ONES = np.ones((4, 2, 3, 3), "f4")


@pytest.mark.parametrize(
    ("op", "stored", "attributes"),
    [
        ("Conv", [_ONES], {"group": 2, "dilations": (2, 1), "pads": (1, 2, 0, 1)}),
        ("Conv", [_ONES[:, :1]], {"group": 4, "strides": (2, 2), "pads": (1,) * 4}),
        ("DeformConv", [_ONES, np.zeros((1, 18, 3, 3), "f4")], {"group": 2}),
        ("GridSample", [_IDENTITY_GRID], {"align_corners": 1}),
        ("GridSample", [_IDENTITY_GRID], {"align_corners": 1, "mode": "cubic"}),
        ("RoiAlign", [np.array([[0, 0, 4, 8]], "f4"), [0]], {"output_height": 8}),
        ("AveragePool", [], {"kernel_shape": (3, 2), "pads": (1, 0, 1, 1), "count_include_pad": 1}),
        ("CumSum", [2], {"exclusive": 1}),
        ("Trilu", [], {}),
        ("Einsum", [], {"equation": "ncii->nci"}),
    ],
)
def test_other_onnx_ops(rng, backend, op, stored, attributes):
    x = sample(rng, (1, 4, 5, 5))
    check_reach(rng, onnx_op(op, x, stored, backend, **attributes), x)
