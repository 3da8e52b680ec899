"""The last results of middling size, for reuse as soon as nothing views them.

A lease from the memory pool takes over a microsecond, a tenth of an elementwise op on 1 MB.
"""

import sys
from collections import deque

from ops_core.dtypes import Array, DType, Shape, Spec
from ops_core.kernels import memory

_LARGEST_BYTES = 4 * 1024 * 1024
# A spare's box, and the argument of `getrefcount`. A local name may not count.
_UNVIEWED = 2


class _Spare:
    def __init__(self) -> None:
        self._held: deque[tuple[Array]] = deque(maxlen=1)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """As `memory.empty`. Every view of the result holds a reference to its spare."""
        try:
            box = self._held.pop()  # out of the queue, no other thread can choose it
        except IndexError:
            box = (memory.empty(shape, dtype),)
        if sys.getrefcount(box[0]) > _UNVIEWED or box[0].shape != shape or box[0].dtype != dtype:
            box = (memory.empty(shape, dtype),)
        result = box[0].view()
        self._held.append(box)
        return result


_spares = [_Spare() for _ in range(4)]


def allocator(spec: Spec, place: int) -> memory.Allocator:
    """For the result at that place among those of a call."""
    is_middling = memory.POOLED_BYTES <= spec.nbytes <= _LARGEST_BYTES
    has_spare = is_middling and place < len(_spares)
    return _spares[place].empty if has_spare else memory.allocator(spec.nbytes)
