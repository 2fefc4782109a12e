import numpy as np
import tensorflow as tf

ops = tf.raw_ops

VALID = np.array(
    [s.encode() for s in (" Straße  É\t", "", "a,b;,c,", "ΟΔΟΣ x", "one", " ")], object
)
RAW = np.append(VALID, np.array([b"\xc3", b"\xa9\xff\x00z"], object))


def cases(rng):
    grid = RAW.reshape(2, 2, 2)
    yield "join", lambda a, b: ops.StringJoin(inputs=[a, "é", b], separator="-"), RAW, RAW[::-1]
    yield "join_halves", lambda a, b: ops.StringJoin(inputs=[a, b]), RAW[6:7], RAW[7:]
    for axes in ([0], [-1], [0, 2], [2, 0, 1], []):
        rest = {"reduction_indices": np.int32(axes), "keep_dims": len(axes) == 2, "separator": "|"}
        yield f"reduce_{axes}", lambda x, rest=rest: ops.ReduceJoin(inputs=x, **rest), grid
    yield "reduce_nothing", lambda x: ops.ReduceJoin(inputs=x, reduction_indices=1), grid[:, :0]
    yield "segments", lambda x: tf.strings.unsorted_segment_join(x, [[2, 0], [2, 2]], 4, "+"), grid
    for unit in ("BYTE", "UTF8_CHAR"):
        yield f"length_{unit}", lambda x, u=unit: ops.StringLength(input=x, unit=u), RAW
        for name, start, length in (("one", 1, 6), ("each", [-3, 2, 0], [2, -1, 0]), ("end", 7, 1)):
            rest = {"pos": start, "len": length, "unit": unit}
            texts = VALID[[0, 2]] if name == "end" else VALID[[0, 2, 3]]
            yield f"substr_{name}_{unit}", lambda x, r=rest: ops.Substr(input=x, **r), texts
    yield "ascii", lambda x: [tf.strings.lower(x), tf.strings.upper(x), tf.strings.strip(x)], RAW
    yield "unicode", lambda x: [tf.strings.lower(x, "utf-8"), tf.strings.upper(x, "utf-8")], VALID
    for mark in ("", ",", ";,"):
        for skip in (False, True):
            rest = {"delimiter": mark, "skip_empty": skip}
            yield f"split_{mark}_{skip}", lambda x, r=rest: ops.StringSplit(input=x, **r), RAW
        for most in (-1, 0, 1):
            rest = {"sep": mark, "maxsplit": most}
            yield f"split2_{mark}_{most}", lambda x, r=rest: ops.StringSplitV2(input=x, **r), RAW
    for index, (pattern, rewrite) in enumerate(
        [(r"(\pL)(e)?", r"\2\\\1"), ("b*", "-"), ("^.", "")]
    ):

        def searches(x, given, pattern=pattern, rewrite=rewrite):
            return [
                ops.StaticRegexFullMatch(input=x, pattern=f"({pattern})+"),
                ops.RegexFullMatch(input=x, pattern=given),
                ops.StaticRegexReplace(input=x, pattern=pattern, rewrite=rewrite),
                ops.RegexReplace(input=x, pattern=given, rewrite=rewrite, replace_global=False),
            ]

        yield f"regex_{index}", searches, RAW, np.array(pattern.encode(), object)
    long = np.array([rng.bytes(size) for size in (5, 17, 40, 70, 300)], object)
    yield "hash", lambda x: tf.strings.to_hash_bucket_fast(x, 2**40 + 1), np.append(RAW, long)
    for pad in (False, True):
        yield (
            f"base64_{pad}",
            lambda x, p=pad: [y := tf.io.encode_base64(x, p), tf.io.decode_base64(y)],
            RAW,
        )
    yield from numbers()


def numbers():
    floats = np.float32([0, -1.5, 1e-7, 123456.789, 1e20, np.inf, np.nan])
    for name, x, rest in (
        ("float", floats, {}),
        ("double", floats.astype("f8") / 3, {}),
        ("half", floats[:3].astype("f2"), {}),
        ("precise", floats, {"precision": 2, "width": 9, "fill": "0"}),
        ("scientific", floats, {"scientific": True, "precision": 1}),
        ("shortest", floats, {"shortest": True}),
        ("integer", np.int64([0, -7, 2**62]), {}),
        ("wide", np.int8([0, -7]), {"width": 4, "fill": "-"}),
        ("unsigned", np.uint8([0, 200]), {"width": 4, "fill": "+"}),
        ("bool", np.array([True, False]), {"width": 7}),
        ("string", VALID, {"width": 5}),
    ):
        yield f"as_string_{name}", lambda x, rest=rest: ops.AsString(input=x, **rest), x
    reals = np.array([b" 1.5 ", b"-2e3", b"inf", b"NaN", b".5", b"1e60", b"0x10"], object)
    whole = np.array([b" 12", b"-7 ", b"007", b"2147483647"], object)
    for dtype, x in (("float32", reals), ("float64", reals), ("int32", whole), ("int64", whole)):
        yield f"parse_{dtype}", lambda x, d=dtype: tf.strings.to_number(x, d), x
