import itertools
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

ops = tf.raw_ops
ODD = np.array([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 7, -30, np.inf, -np.inf, np.nan], "f4")
WHOLE = np.array([1, -1, 2, -3, 7, -8, 100], "i4")


def each(names, **attributes):
    """One graph with all of these ops, which get the arrays in the order of their inputs."""

    def apply(name, arrays):
        inputs = [operand.name for operand in op_def_registry.get(name).input_arg]
        inputs = ["condition", "x", "y"] if name == "Select" else inputs
        return getattr(ops, name)(**dict(zip(inputs, arrays, strict=False)), **attributes)

    return lambda *arrays: [apply(name, arrays) for name in names.split()]


def cases(rng):
    for part in (unary, binary, choices, casts, special, quantisation, stateless):
        yield from part(rng)


def unary(rng):
    yield "Rounding", each("Abs Neg Ceil Floor Rint Round Sign Square IsNan IsInf IsFinite"), ODD
    yield "Roots and logarithms", each("Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p"), ODD
    yield "Angles", each("Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"), ODD
    activations = each("Relu Relu6 Elu Selu Softplus Softsign Sigmoid Erf Erfc LeakyRelu")
    for dtype in ("f2", "f4", "f8"):
        yield (
            f"Activations {dtype}~{2e-3 if dtype == 'f2' else 1e-6}",
            activations,
            ODD[:11].astype(dtype),
        )
    yield "LeakyRelu steep", each("LeakyRelu", alpha=3.0), ODD
    yield "Unary integers", each("Abs Neg Sign Square Round Invert PopulationCount Relu6"), WHOLE


def binary(rng):
    plain = "Add AddV2 Sub Mul Div Maximum Minimum SquaredDifference FloorDiv FloorMod Mod "
    plain += "TruncateMod TruncateDiv Less LessEqual Greater GreaterEqual Equal NotEqual"
    few = ODD[[0, 2, 5, 8, 9]]
    yield "Binary floats", each(plain + " RealDiv Atan2 Pow"), few[:, None], few[1:]
    yield "Binary integers", each(plain), WHOLE[:, None], WHOLE[1:5]
    yield "Zeros win", each("DivNoNan MulNoNan Xdivy Xlogy Xlog1py"), ODD[[0, 2, 11], None], few
    yield "Pow constants", lambda x: [x**p for p in (1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 1.7)], ODD
    # TensorFlow's optimiser makes these square roots, which changes them at -0 and minus infinity.
    yield "Pow roots", lambda x: [x**0.5, x**-0.5], ODD[2:12]
    yield "Pow integers", each("Pow"), WHOLE[:, None], np.arange(4, dtype="i4")
    bits = each("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift")
    for dtype in ("i1", "u2", "i8"):
        counts = np.array([0, 3, -1, 70]).astype(dtype)
        yield f"Bits {dtype}", bits, WHOLE[:4, None].astype(dtype), counts
    flags = np.array([False, True])
    yield "Logic", lambda x, y: [x & y, x | y, ~x], flags[:, None], flags
    yield "Strings", each("Add Equal NotEqual"), [[b"a"], [b"\xff"]], [b"a", b""]
    yield "Halves of a character", lambda x, y: ops.Equal(x=x + y, y="é"), [b"\xc3"], [b"\xa9"]
    unlike = each("Equal NotEqual", incompatible_shape_error=False)
    yield "Equal of unlike shapes", unlike, WHOLE, WHOLE[:2]
    yield "ApproximateEqual", each("ApproximateEqual", tolerance=0.6), ODD, ODD[::-1] * 0 + 1
    x = rng.random((2, 3, 2), "f4")
    yield "AddN", lambda x, y: ops.AddN(inputs=[x, y, x]), x, x * 3
    yield "BiasAdd", each("BiasAdd BiasAddV1"), x, x[0, 0]
    yield "BiasAdd NCHW", each("BiasAdd", data_format="NCHW"), x, x[0, :, 0]


def choices(rng):
    x, flags = rng.random((2, 2), "f4"), np.array([True, False])
    for name, condition in (("scalar", True), ("vector", flags), ("whole", x > 0.5)):
        yield f"Select {name}", each("Select SelectV2"), condition, x, -x
    yield "ClipByValue", each("ClipByValue"), ODD[:-1], np.float32(-1), np.float32(2)
    yield "ClipByValue crossed", each("ClipByValue"), WHOLE, WHOLE[::-1], WHOLE * 0
    yield "CheckNumerics", each("CheckNumerics CheckNumericsV2", message="m"), x
    yield "Bucketize", each("Bucketize", boundaries=[-1, 0.5, 0.5, 7]), ODD
    yield "Bucketize integers", each("Bucketize", boundaries=[-1, 1.5, 7]), WHOLE


def casts(rng):
    kinds = (tf.bool, tf.int8, tf.int64, tf.float16, tf.float64)
    yield "Cast floats", lambda x: [tf.cast(x, kind) for kind in kinds], ODD[:11]
    yield "Cast integers", lambda x: [tf.cast(x, kind) for kind in (*kinds, tf.uint8)], WHOLE * 9
    widths = (tf.uint8, tf.float32, tf.int64)
    yield (
        "Bitcast",
        lambda x: [tf.bitcast(x, kind) for kind in widths],
        np.int32([[1 << 30, 7 << 27]]),
    )
    styles = [{}, {"width": 9, "fill": "0"}, {"width": 7, "fill": "-"}, {"fill": "+"}]
    real = [*styles, {"precision": 2}, {"scientific": True}, {"shortest": True}]
    yield "AsString floats", lambda x: [tf.as_string(x, **style) for style in real], ODD[6:]
    yield "AsString integers", lambda x: [tf.as_string(x, **style) for style in styles], WHOLE
    yield "AsString flags", tf.as_string, [True, False]
    yield "AsString strings", partial(tf.as_string, width=3), ["é".encode(), b"four"]
    yield "StringToNumber", tf.strings.to_number, [b" 1.5 ", b"-2e3", b"inf", b"nan", b"+.5"]
    to_long = partial(tf.strings.to_number, out_type=tf.int64)
    yield "StringToNumber int64", to_long, [b"-9007199254740993", b" 12"]


def special(rng):
    x = np.array([-2.5, -1, 0, 0.25, 1, 3.5])
    names = "Lgamma Digamma Erfinv Ndtri Dawsn Expint Spence FresnelSin FresnelCos"
    yield "Special functions", each(names), x
    orders = "I0 I0e I1 I1e J0 J1 K0 K0e K1 K1e Y0 Y1".split()
    yield "Bessel functions", each(" ".join(f"Bessel{order}" for order in orders)), x[3:]
    yield "Incomplete gamma", each("Igamma Igammac NextAfter"), x[1:, None], x[1:]
    yield "Zeta", each("Zeta"), np.array([[0.5], [1], [2], [3.5]]), x[3:]
    yield "Polygamma", each("Polygamma"), np.array([[0], [1], [1.5], [4]]), x[3:]
    yield "Betainc", each("Betainc"), *rng.random((3, 5), "f4")


def quantisation(rng):
    x = (rng.standard_normal((4, 3)) * 2).astype("f4")
    lows, highs = np.float32([-1.1, 0.3, -4]), np.float32([2, 3, -0.5])
    for bits, narrow in ((8, False), (3, True)):
        grid = {"num_bits": bits, "narrow_range": narrow}
        yield f"FakeQuantArgs {bits}", each("FakeQuantWithMinMaxArgs", min=-1, max=2.2, **grid), x
        yield f"FakeQuantVars {bits}", each("FakeQuantWithMinMaxVars", **grid), x, lows[0], highs[0]
        per_channel = each("FakeQuantWithMinMaxVarsPerChannel", **grid)
        yield f"FakeQuantPerChannel {bits}", per_channel, x, lows, highs
    yield "FakeQuantVars unset", each("FakeQuantWithMinMaxVars"), x, *np.float32([0, 0])
    for signed, given, axis in itertools.product((False, True), (False, True), (-1, 1)):
        form = {"signed_input": signed, "range_given": given, "axis": axis}

        def versions(x, low, high, form=form):
            # Each gets its own bounds, because the kernels write to them.
            return [
                each("QuantizeAndDequantizeV2", num_bits=4, **form)(x, low * 2, high * 2),
                each("QuantizeAndDequantizeV3", narrow_range=True, **form)(x, low * 3, high * 3, 5),
                each("QuantizeAndDequantizeV4", round_mode="HALF_UP", **form)(x, low / 2, high / 2),
            ]

        bounds = (lows, abs(highs)) if axis == 1 else (lows[0], highs[0])
        if given and axis == 1:  # which the kernels of V2 and V4 refuse
            function = each("QuantizeAndDequantizeV3", num_bits=5, **form)
        else:
            function = versions
        yield f"QuantizeAndDequantize {signed} {given} {axis}", function, x, *bounds


def stateless(rng):
    for dtype in (tf.float16, tf.float32, tf.float64):

        def draws(seed, dtype=dtype):
            return [
                tf.random.stateless_uniform((3, 3), seed, dtype=dtype),
                tf.random.stateless_normal((7,), seed, dtype=dtype),
                each("StatelessRandomUniform StatelessRandomNormal", dtype=dtype)((5,), seed),
            ]

        yield f"Stateless {dtype.name}", draws, np.int32([-7, 11])
    for dtype in ("i4", "i8"):

        def integers(seed, low, high):
            return [
                tf.random.stateless_uniform((9,), seed, low, high, low.dtype),
                each("StatelessRandomUniformInt")((5,), seed, low, high),
                ops.StatelessRandomGetKeyCounterAlg(seed=seed),
            ]

        yield f"Stateless {dtype}", integers, np.int64([2**40, 3]), *np.array([-5, 1000], dtype)
