"""Keys of the plan cache. Apart from it, so that they can be imported without numba."""

from typing import Any


class SpareKey(tuple[Any, ...]):
    """Equal to the plain key, but marks a plan that no request needs: that of a batch.

    Such plans are counted apart from the others, and are the first to go when memory is short.
    """

    __slots__ = ()
