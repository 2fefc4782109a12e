"""N-grams, Unicode, and the cleaning and splitting that many strings get at once."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops

WORDS = np.array([b"a", b"\xc3", b"\xa9b", b"", "é".encode(), b"f"], object)
VALID = np.array([s.encode() for s in ("", "a\té€\U0001f600", "\ufffd\uffff", "x")], object)
BROKEN = np.array(
    [b"a\xc3", b"\xe2\x82z\xff\x01", b"\xed\xa0\x80\xf0\x9f\x98", b"\xc0\xaf"], object
)
PROSE = np.array([b"Hi, <br />You!!  12\tx]-", b"", b"  ", b"a^b\\c\n"], object)
SPACED = np.array([s.encode() for s in ("É,\u00a0b\x1cc  d!", "\u3000", "ΟΣ", "Σa")], object)


def cases(rng):
    yield "ngrams", ngrams, WORDS, np.int64([0, 1, 1, 5, 6])
    yield "no_ngrams", ngrams, WORDS[:0], np.int32([0, 0, 0])
    long = [
        b" ".join(rng.choice([*WORDS, b"x\x1cy\t", b"fifteen_letters"], n)) for n in (0, 1, 600)
    ]
    yield "many_words", many_words, np.array(long, object)
    yield "decode", decode, np.append(VALID, BROKEN)
    yield "characters", characters, VALID
    points = np.int32([97, -1, 0xD800, 0x1F600, 0x110000, 0xFFFE, 0xFDD0, 0, 0x10FFFF, 233])
    yield "encode", encode, points
    yield "raw", raw, np.array([rng.bytes(4), b"\0\0\x80?"], object)
    for name, texts in (
        ("ascii", PROSE),
        ("spaces", SPACED),
        ("nul", np.array([b"A\0, \xff"], object)),
    ):
        yield f"clean_{name}", clean, texts


def ngrams(words, splits):
    settings = (
        (" ", [1, 2], 0, False),
        ("", [3, 2], -1, False),
        ("|", [5], 1, True),
        ("é", [2, 4], 2, False),
        (" ", [3], 0, True),
    )
    return [
        ops.StringNGrams(
            data=words,
            data_splits=splits,
            separator=separator,
            ngram_widths=widths,
            left_pad="<",
            right_pad=">",
            pad_width=pad,
            preserve_short_sequences=keeps,
        )
        for separator, widths, pad, keeps in settings
    ]


def many_words(x):
    """Enough that they are kept as spans of one text."""
    words = tf.strings.split(x)
    runs = tf.strings.ngrams(words, [1, 3], "é")
    ids = tf.strings.to_hash_bucket_fast(runs, 9)
    same = [
        ops.Equal(x=words.values, y=word) for word in ("a", "fifteen_letters", "fifteen_letter!")
    ]
    return [same, runs.values[::50], tf.math.bincount(ids, minlength=9, maxlength=9, axis=-1)]


def decode(x):
    controls = {"replace_control_characters": True, "replacement_char": 63}
    return [
        ops.UnicodeDecodeWithOffsets(input=x, input_encoding="UTF-8"),
        ops.UnicodeDecodeWithOffsets(input=x, input_encoding="utf8", errors="ignore", **controls),
        ops.UnicodeDecode(input=x, input_encoding="UTF-8", errors="ignore", Tsplits=tf.int32),
        ops.UnicodeDecodeWithOffsets(input=x, input_encoding="US-ASCII", **controls),
        ops.UnicodeTranscode(input=x, input_encoding="ISO-8859-1", output_encoding="UTF-8"),
        ops.UnicodeTranscode(input=x, input_encoding="UTF-8", output_encoding="UTF-16-BE"),
    ]


def characters(x):
    split = tf.strings.unicode_split(x, "UTF-8")
    wide = [tf.strings.unicode_transcode(x, "UTF-8", name) for name in ("UTF-16-BE", "UTF-32-BE")]
    return [
        split.to_tensor("?"),
        ops.UnicodeDecodeWithOffsets(input=wide[0], input_encoding="UTF-16-BE", errors="strict"),
        ops.UnicodeDecodeWithOffsets(input=wide[1], input_encoding="UTF-32-BE"),
    ]


def encode(points):
    return [
        ops.UnicodeEncode(input_values=points, input_splits=[0, 4, 4, 10], **settings)
        for settings in (
            {"output_encoding": "UTF-8"},
            {"output_encoding": "UTF-16-BE", "errors": "ignore"},
            {"output_encoding": "UTF-32-BE", "replacement_char": 63},
        )
    ]


def raw(x):
    return [
        tf.io.decode_raw(x, tf.uint8),
        tf.io.decode_raw(x, tf.float32),
        tf.io.decode_raw(x, tf.int16, little_endian=False),
        tf.io.decode_raw(x, tf.uint16, fixed_length=6),
        tf.io.decode_raw(x, tf.uint8, fixed_length=3),
    ]


def clean(x):
    rewrites = {r"[!,\-\]\\^]": "", "<br />": " ", r"\s+": "_", "[^a-z ]": "", r"[[:digit:]É]": "#"}
    return [
        *(tf.strings.regex_replace(x, *pair) for pair in rewrites.items()),
        tf.strings.lower(x, "utf-8" if x.shape[0] > 1 else ""),
        ops.StringSplitV2(input=x, sep=""),
        ops.StringSplitV2(input=x, sep="É"),
    ]
