"""FarmHash's Fingerprint64, which never changes, and with which TensorFlow puts strings in buckets.

Its Python bindings need a compiler on most platforms. All arithmetic is modulo 2**64. Sums and
products may carry higher bits, which are dropped wherever a shift would bring them down.
"""

from collections.abc import Sequence
from struct import Struct
from typing import TypeAlias

from flatgraph.ops import interruptible

_State: TypeAlias = tuple[int, int, int, int, int, int, int]

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
_TWO_WORDS, _FOUR_WORDS, _BLOCK = Struct("<2Q"), Struct("<4Q"), Struct("<8Q")


def fingerprint64(data: bytes) -> int:
    size = len(data)
    factor = _K2 + 2 * size
    if size == 0:
        return _K2
    if size < 4:
        low, high = data[0] + (data[size // 2] << 8), size + (data[-1] << 2)
        return _fold(low * _K2 ^ high * _K0) * _K2 & _MASK
    if size < 8:
        first, last = int.from_bytes(data[:4], "little"), int.from_bytes(data[-4:], "little")
        return _mix(size + (first << 3), last, factor)
    if size <= 16:
        first, last = _TWO_WORDS.unpack(data[:8] + data[-8:])
        first += _K2
        return _mix(
            _rotate(last, 37) * factor + first, (_rotate(first, 25) + last) * factor, factor
        )
    if size <= 64:
        return _of_one_block(data, factor)
    return _of_many_blocks(data)


def _of_one_block(data: bytes, factor: int) -> int:
    """From 17 to 64 bytes: the 16 at each end, and above 32 the next 16 from each end too."""
    is_short = len(data) <= 32
    a, b, d, c = _FOUR_WORDS.unpack(data[:16] + data[-16:])
    a, c = a * (_K1 if is_short else _K2), c * factor
    spread = _rotate(a + b, 43) + _rotate(c, 30) + d * _K2
    ends = _mix(spread, a + _rotate(b + _K2, 18) + c, factor)
    if is_short:
        return ends
    e, f, g, h = _FOUR_WORDS.unpack(data[16:32] + data[-32:-16])
    e, g, h = e * factor, (g + spread) * factor, (h + ends) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _of_many_blocks(data: bytes) -> int:
    """The last block is the last 64 bytes, so it may overlap the one before."""
    y = _SEED * _K1 + 113
    x, z = _SEED * _K2 + int.from_bytes(data[:8], "little"), _fold(y * _K2 + 113) * _K2
    state: _State = x, y, z, 0, 0, 0, 0
    for start in range(0, len(data) - 64, 64):
        interruptible.spend()
        state = _absorb(state, _BLOCK.unpack_from(data, start), _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    factor = _K1 + 2 * (z & 0xFF)
    w0 += (len(data) - 1) % 64
    v0 += w0
    state = x, y, z, v0, v1, w0 + v0, w1
    x, y, z, v0, v1, w0, w1 = _absorb(state, _BLOCK.unpack(data[-64:]), factor, 9)
    return _mix(_mix(v0, w0, factor) + _fold(y) * _K0 + z, _mix(v1, w1, factor) + x, factor)


def _absorb(state: _State, words: Sequence[int], factor: int, weight: int) -> _State:
    x, y, z, v0, v1, w0, w1 = state
    x = _rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight
    y = _rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _rotate(z + w0, 33) * factor
    v0, v1 = _stir(words[:4], v1 * factor, x + w0)
    w0, w1 = _stir(words[4:], z + w1, y + words[2])
    return z, y, x, v0, v1, w0, w1


def _stir(words: Sequence[int], a: int, b: int) -> tuple[int, int]:
    first = a + words[0]
    three = first + words[1] + words[2]
    second = first + _rotate(b + first + words[3], 21) + _rotate(three, 44)
    return (three + words[3]) & _MASK, second & _MASK


def _mix(u: int, v: int, factor: int) -> int:
    return _fold((_fold((u ^ v) * factor) ^ v) * factor) * factor & _MASK


def _fold(word: int) -> int:
    word &= _MASK
    return word ^ word >> 47


def _rotate(word: int, bits: int) -> int:
    word &= _MASK
    return word >> bits | word << 64 - bits
