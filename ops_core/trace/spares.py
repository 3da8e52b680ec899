"""The last result of middling size, for reuse as soon as nothing views it.

A lease from the memory pool takes over a microsecond, a tenth of an elementwise op on 1 MB.
"""

import sys
from collections import deque

from ops_core.dtypes import Array, DType, Shape
from ops_core.kernels import memory

LARGEST_BYTES = 4 * 1024 * 1024
_UNVIEWED = 2  # the local name, and the argument of `getrefcount`

_spares: deque[Array] = deque(maxlen=1)


def empty(shape: Shape, dtype: DType) -> Array:
    """As `memory.empty`. Every view of the result holds a reference to its spare."""
    try:
        spare = _spares.pop()  # out of the queue, no other thread can choose it
    except IndexError:
        spare = memory.empty(shape, dtype)
    if sys.getrefcount(spare) > _UNVIEWED or spare.shape != shape or spare.dtype != dtype:
        spare = memory.empty(shape, dtype)
    result = spare.view()
    _spares.append(spare)
    return result
