"""SipHash-2-4, which is TensorFlow's keyed hash.

Strings with as many blocks are hashed together. Each has a lane of 128 bits in one of Python's
integers: a word, and room above it for what a sum or a shift carries out.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from flatgraph.ir.types import Array
from flatgraph.ops import interruptible

_State: TypeAlias = tuple[int, int, int, int]

_WORD = 2**64 - 1
_START = 0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573
_LANE_BYTES, _MOST_LANES = 16, 256


def siphashes(key: Sequence[int], texts: Sequence[bytes]) -> Array:
    """As uint64. The key is two words."""
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for place, text in enumerate(texts):
        groups[len(text) // 8].append(place)
    hashes = np.empty(len(texts), np.uint64)
    for group in groups.values():
        for start in range(0, len(group), _MOST_LANES):
            places = group[start : start + _MOST_LANES]
            hashes[places] = _together(key, [texts[place] for place in places])
    return hashes


def _together(key: Sequence[int], texts: Sequence[bytes]) -> Array:
    """The last block ends with the low byte of the length."""
    size = len(texts[0]) // 8 * 8 + 7
    padded = b"".join([b"%b%c" % (text.ljust(size, b"\0"), len(text) & 0xFF) for text in texts])
    lanes = np.zeros((len(texts), 2), "<u8")
    ones = int.from_bytes((1).to_bytes(_LANE_BYTES, "little") * len(texts), "little")
    mask = ones * _WORD
    a, b, c, d = (ones * (start ^ key[i % 2] & _WORD) for i, start in enumerate(_START))
    for block in np.frombuffer(padded, "<u8").reshape(len(texts), -1).T:
        interruptible.spend()
        lanes[:, 0] = block
        words = int.from_bytes(lanes.tobytes(), "little")
        a, b, c, d = _rounds((a, b, c, d ^ words), 2, mask)
        a ^= words
    a, b, c, d = _rounds((a, b, c ^ ones * 0xFF, d), 4, mask)
    return np.frombuffer((a ^ b ^ c ^ d).to_bytes(lanes.nbytes, "little"), "<u8")[::2]


def _rounds(state: _State, count: int, mask: int) -> _State:
    a, b, c, d = state
    for _ in range(count):
        a, c = (a + b) & mask, (c + d) & mask
        b, d = (b << 13 | b >> 51) & mask ^ a, (d << 16 | d >> 48) & mask ^ c
        a, c = (((a << 32 | a >> 32) & mask) + d) & mask, (c + b) & mask
        b, d = (b << 17 | b >> 47) & mask ^ c, (d << 21 | d >> 43) & mask ^ a
        c = (c << 32 | c >> 32) & mask
    return a, b, c, d
