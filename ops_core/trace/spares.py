"""The last results of middling size, for reuse as soon as nothing views them.

A lease from the memory pool takes over a microsecond, a tenth of an elementwise op on 1 MB.
"""

import sys
from collections import deque

from ops_core.dtypes import Array, DType, Shape, Spec
from ops_core.kernels import memory

_LARGEST_BYTES = 4 * 1024 * 1024
_UNVIEWED = 2  # the local name, and the argument of `getrefcount`


class _Spare:
    def __init__(self) -> None:
        self._held: deque[Array] = deque(maxlen=1)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """As `memory.empty`. Every view of the result holds a reference to its spare."""
        try:
            spare = self._held.pop()  # out of the queue, no other thread can choose it
        except IndexError:
            spare = memory.empty(shape, dtype)
        if sys.getrefcount(spare) > _UNVIEWED or spare.shape != shape or spare.dtype != dtype:
            spare = memory.empty(shape, dtype)
        result = spare.view()
        self._held.append(spare)
        return result


_spares = [_Spare() for _ in range(4)]


def allocator(spec: Spec, place: int) -> memory.Allocator:
    """For the result at that place among those of a call."""
    is_middling = memory.POOLED_BYTES <= spec.nbytes <= _LARGEST_BYTES
    has_spare = is_middling and place < len(_spares)
    return _spares[place].empty if has_spare else memory.allocator(spec.nbytes)
