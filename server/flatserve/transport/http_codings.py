"""HTTP's gzip and deflate."""

import io
import zlib
from collections.abc import Callable

from flatgraph import InvalidArgumentError
from flatserve.transport.http_call import HttpReply

# By content coding, zlib's name for its framing.
CODINGS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_STEP = 2**14  # which inflates to 16 MiB at most
_LEAST_WORTH_COMPRESSING = 1024


def inflated(data: bytes, coding: str, check: Callable[[int], None]) -> bytes:
    """`check` is given the size so far, and may raise."""
    inflater, buffer = zlib.decompressobj(CODINGS[coding]), io.BytesIO()
    try:
        for start in range(0, len(data), _STEP):
            if inflater.eof:
                raise zlib.error
            buffer.write(inflater.decompress(data[start : start + _STEP]))
            check(buffer.tell())
        if inflater.unused_data or not inflater.eof:
            raise zlib.error
    except zlib.error:
        raise InvalidArgumentError(f"the body is not one whole {coding} stream") from None
    return buffer.getvalue()


def compressed(reply: HttpReply, accepted: str) -> HttpReply:
    """Only if the header names just one coding: libraries list several unasked, and it is slow."""
    coding = accepted.strip().lower()
    if coding not in CODINGS or sum(map(len, reply.parts)) < _LEAST_WORTH_COMPRESSING:
        return reply
    deflater = zlib.compressobj(1, wbits=CODINGS[coding])
    parts = [*map(deflater.compress, reply.parts), deflater.flush()]
    return HttpReply(reply.status, parts, {**reply.headers, "content-encoding": coding})
