"""Ops that put strings in buckets."""

import struct
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from flatgraph.compose import strings
from flatgraph.formats.tensorflow.farmhash import fingerprint64
from flatgraph.formats.tensorflow.rules.strings import cellwise_op
from flatgraph.formats.tensorflow.siphash import siphashes
from flatgraph.ir.types import INT64, Array
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant

_WORD = 2**64 - 1
_MURMUR_SEED, MURMUR_FACTOR = 0xDECAFCAFFE, 0xC6A4A7935BD1E995

Hash = Callable[[Sequence[bytes]], Array]  # to uint64


def fingerprints(texts: Sequence[bytes]) -> Array:
    return np.fromiter(map(fingerprint64, texts), np.uint64, len(texts))


def hashes_of(hash: Hash, x: Tensor) -> Array:
    """A vector. Categories repeat, so each of a lot's strings is hashed once."""
    fn.reserve(x.shape, INT64)
    lots = [np.empty(0, np.uint64)]
    for texts in strings.chunks(x):
        distinct = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        lots.append(hash([*map(strings.encoded, distinct)])[[distinct[text] for text in texts]])
    return np.concatenate(lots)


def _bucketer(hash: Hash, count: int) -> fn.Unary:
    require(count > 0, f"there cannot be {count} buckets")
    return lambda x: constant((hashes_of(hash, x) % count).astype(INT64).reshape(x.shape))


@cellwise_op("StringToHashBucketFast", prepared=True)
def fast_bucket(*, num_buckets: int) -> fn.Unary:
    return _bucketer(fingerprints, num_buckets)


@cellwise_op("StringToHashBucketStrong", prepared=True)
def strong_bucket(*, num_buckets: int, key: tuple[int, ...]) -> fn.Unary:
    require(len(key) == 2, f"the key must be two numbers, not {len(key)}")
    return _bucketer(partial(siphashes, key), num_buckets)


@cellwise_op("StringToHashBucket", prepared=True)
def old_bucket(*, num_buckets: int) -> fn.Unary:
    return _bucketer(lambda texts: np.fromiter(map(_murmur, texts), np.uint64), num_buckets)


def _murmur(data: bytes) -> int:
    """MurmurHash64A."""
    whole = len(data) // 8 * 8
    state = (_MURMUR_SEED ^ len(data) * MURMUR_FACTOR) & _WORD
    for (word,) in struct.iter_unpack("<Q", data[:whole]):
        interruptible.spend()
        word = word * MURMUR_FACTOR & _WORD
        state = (state ^ (word ^ word >> 47) * MURMUR_FACTOR) * MURMUR_FACTOR & _WORD
    if rest := data[whole:]:
        state = (state ^ int.from_bytes(rest, "little")) * MURMUR_FACTOR & _WORD
    state = (state ^ state >> 47) * MURMUR_FACTOR & _WORD
    return state ^ state >> 47
