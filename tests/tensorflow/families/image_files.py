"""Noise, since any other rounding or smoothing shows in it. Every pixel must be the same."""

import io
import struct

import numpy as np
import tensorflow as tf
from PIL import Image, PngImagePlugin

ops = tf.raw_ops


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def on_each(function, files):
    return lambda x: [function(x[i]) for i in range(len(files))], np.array(files, object)


def cases(rng):
    def noise(mode, width=7, height=5):
        return Image.frombytes(mode, (width, height), rng.bytes(4 * width * height))

    colour = [
        saved(noise("RGB", 19, 17), "JPEG"),
        saved(noise("RGB", 10, 6), "JPEG", progressive=True),
        saved(noise("RGB", 9), "JPEG", subsampling="4:2:2"),
        saved(noise("RGB", 4), "JPEG"),  # too narrow to be smoothed
    ]
    plain = [saved(noise("RGB"), "JPEG", subsampling="4:4:4"), saved(noise("L"), "JPEG")]
    plain.append(saved(noise("RGB"), "JPEG", keep_rgb=True))
    yield "jpeg", *on_each(jpeg, colour + plain)
    yield "jpeg_options", *on_each(jpeg_options, colour[1:2])
    yield "cmyk", *on_each(tf.io.decode_jpeg, [saved(noise("CMYK"), "JPEG")])

    palette = noise("P", 4, 3)
    palette.putpalette(rng.bytes(768))
    grey, rgb = noise("L", 4, 3), noise("RGB", 4, 3)
    pngs = [saved(noise(mode, 4, 3), "PNG") for mode in ("1", "L", "LA", "RGB", "RGBA", "I;16")]
    pngs += saved(palette, "PNG"), saved(palette, "PNG", transparency=rng.bytes(256))
    pngs += (saved(x, "PNG", transparency=x.getpixel((1, 1))) for x in (grey, rgb))
    for chunk in (b"gAMA", struct.pack(">I", 50000)), (b"sRGB", b"\0"):
        (chunks := PngImagePlugin.PngInfo()).add(*chunk)
        pngs.append(saved(rgb, "PNG", pnginfo=chunks))
    yield "png", *on_each(lambda x: [tf.io.decode_png(x, n) for n in (0, 1, 3, 4)], pngs)
    yield "any", *on_each(any_format, [plain[0], pngs[4], pngs[5]])


def jpeg(x):
    return [tf.io.decode_jpeg(x, channels) for channels in (0, 1, 3)]


def jpeg_options(x):
    return [
        tf.io.decode_jpeg(x, dct_method="INTEGER_ACCURATE"),
        tf.io.decode_jpeg(x, fancy_upscaling=False),
        tf.io.decode_and_crop_jpeg(x, [1, 2, 4, 8]),
        tf.io.extract_jpeg_shape(x),
    ]


def any_format(x):
    wide = [tf.io.decode_image(x, dtype=dtype) for dtype in (tf.uint16, tf.float32)]
    return [*wide, tf.io.decode_jpeg(x, 3), tf.io.decode_gif(x)]
