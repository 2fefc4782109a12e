"""Constant arrays, and the pool through which plans share what they derive from them."""

import hashlib
import itertools
import weakref
from collections.abc import Callable, Sequence

from flatgraph.ir.types import STRING, Array

# Up to here a constant is named by its content, so equal literals in two plans are one thing.
SMALL_BYTES = 512

_serial_numbers = itertools.count()


class Constant:
    """An array that never changes. Two constants with one `key` have the same content."""

    __slots__ = ("__weakref__", "_key", "array")

    def __init__(self, array: Array, key: bytes | None = None) -> None:
        self.array = array
        self._key = key

    @property
    def key(self) -> bytes:
        if self._key is None:
            array = self.array
            if array.nbytes <= SMALL_BYTES and array.dtype != STRING:
                self._key = _digest(f"{array.dtype.num}{array.shape}", array.tobytes())
            else:
                self._key = _digest("serial", next(_serial_numbers).to_bytes(8))
        return self._key


class ConstantPool:
    """Folded and packed weights, each held once for as long as any plan uses it."""

    def __init__(self) -> None:
        self._derived: weakref.WeakValueDictionary[bytes, Constant] = weakref.WeakValueDictionary()

    def derive(
        self, recipe: str, operands: Sequence[Constant], compute: Callable[[], Array]
    ) -> Constant:
        """The result of `compute`, which must depend on `recipe` and `operands` alone."""
        key = _digest(recipe, b"".join(operand.key for operand in operands))
        constant = self._derived.get(key)
        if constant is None:
            constant = self._derived.setdefault(key, Constant(compute(), key))
        return constant


def _digest(label: str, content: bytes) -> bytes:
    return hashlib.blake2b(label.encode() + b"\0" + content, digest_size=16).digest()
