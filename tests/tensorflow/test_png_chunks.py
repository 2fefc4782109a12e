"""Only the chunks that libpng heeds may change a PNG's pixels."""

import numpy as np
import pytest

from flatgraph import InvalidArgumentError
from tests.tensorflow.test_encoded_inputs import chunk, run, saved, scalar

PLAIN = saved("PNG")
PIXELS, END = 33, -12  # where those chunks start


def decoded(extra, place, channels):
    return run("DecodePng", scalar(PLAIN[:place] + extra + PLAIN[place:]), channels=channels)


@pytest.mark.parametrize(
    ("extra", "place"),
    [
        (chunk(b"tEXt", b"gamma\0high"), PIXELS),
        (chunk(b"tEXt", b"transparency\0none"), PIXELS),
        (chunk(b"tEXt", b"interlace\0no"), PIXELS),
        (chunk(b"iCCP", b""), END),
        (chunk(b"tRNS", bytes(6)), END),
    ],
    ids=["gamma", "transparency", "interlace", "profile", "late"],
)
def test_other_chunks_are_ignored(extra, place):
    for channels in (1, 4):
        np.testing.assert_array_equal(decoded(extra, place, channels), decoded(b"", 0, channels))


def test_a_second_header_is_refused():
    with pytest.raises(InvalidArgumentError, match="one header"):
        decoded(PLAIN[8:PIXELS], PIXELS, 3)
