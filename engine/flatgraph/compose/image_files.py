"""JPEG and PNG files to pixels, through Pillow.

Only these two of its readers are ever called, so a request cannot reach another codec.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flatgraph.errors import InvalidArgumentError, LimitExceededError, UnsupportedError, quoted
from flatgraph.ir.types import BOOL
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_OTHERS = {
    "GIF": (b"GIF8",),
    "BMP": (b"BM",),
    "WebP": (b"RIFF",),
    "TIFF": (b"II*\0", b"MM\0*"),
    "JPEG 2000": (b"\0\0\0\x0cjP", b"\xff\x4f\xff\x51"),
    "JPEG XL": (b"\0\0\0\x0cJXL", b"\xff\x0a"),
    "PNM": tuple(b"P%d" % kind for kind in range(1, 7)),
}
_HEADER, _CHUNK_OVERHEAD = struct.Struct(">I4s"), 12
_LEADING_CHUNKS, _PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"gAMA", b"sRGB"), (b"IDAT", b"IEND")
_START_OF_SCAN = b"\xff\xda"
_BYTES_PER_PIXEL = 24  # the decoder's own, Pillow's, and the arrays that are made of them
_PER_PIXEL, _PER_PIXEL_OF_SCAN = 20, 1  # nanoseconds


class _Stream(io.BytesIO):
    """Pillow reads a piece at a time, so a deadline can stop it here."""

    def read(self, size: int | None = -1, /) -> bytes:
        fn.spend()
        return super().read(size)


@contextmanager
def opened_image(data: bytes) -> Iterator["ImageFile"]:
    """With only its header read. What Pillow raises inside becomes an error of ours."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin  # few graphs need them

    if data.startswith(_JPEG):
        reader: type[ImageFile] = JpegImagePlugin.JpegImageFile
    elif data.startswith(_PNG):
        reader = PngImagePlugin.PngImageFile
        data = _without_extras(data)
    else:
        for name, marks in _OTHERS.items():
            if data.startswith(marks):
                raise UnsupportedError(f"the image is a {name}: only JPEG and PNG are decoded")
        raise InvalidArgumentError("the bytes are not a JPEG or PNG image")
    try:
        with reader(_Stream(data)) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise LimitExceededError(str(error)) from None
    except (OSError, SyntaxError, ValueError, EOFError, struct.error, zlib.error) as error:
        cause = quoted(str(error))
        raise InvalidArgumentError(f"not a valid {reader.format} image: {cause}") from None


def _without_extras(data: bytes) -> bytes:
    """A PNG with only the chunks that decide its pixels.

    Pillow would inflate its texts, take one with the key "gamma" or "transparency" for that chunk,
    and make a canvas for an animation before its size can be checked.
    """
    start, kept, has_pixels = len(_PNG), bytearray(_PNG), False
    while start + _HEADER.size <= len(data):
        fn.spend()
        length, kind = _HEADER.unpack_from(data, start)
        is_in_place = (kind == b"IHDR") == (start == len(_PNG))
        require(is_in_place, "not a valid PNG image: it must have one header, at its start")
        stop = start + length + _CHUNK_OVERHEAD
        has_pixels |= kind == b"IDAT"
        if kind in (_PIXEL_CHUNKS if has_pixels else _LEADING_CHUNKS):
            kept += memoryview(data)[start:stop]
        start = len(data) if kind == b"IEND" else stop
    return bytes(kept)


def reserve_pixels(image: "ImageFile", data: bytes) -> None:
    """Call this before anything that decodes. A few bytes can claim billions of pixels."""
    width, height = image.size
    try:
        fn.reserve((height, width, _BYTES_PER_PIXEL), BOOL)
    except LimitExceededError as error:
        raise LimitExceededError(f"an image of {width} by {height} pixels: {error}") from None
    # Each scan of a progressive JPEG goes over the whole image, however few its bytes.
    scans = data.count(_START_OF_SCAN) if image.info.get("progressive") else 0
    fn.spend(width * height * (_PER_PIXEL + _PER_PIXEL_OF_SCAN * scans))
