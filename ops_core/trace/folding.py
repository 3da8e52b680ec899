"""Computing once, while planning, what depends on no input."""

import weakref
import zlib
from collections.abc import Sequence

import numpy as np

from ops_core.dtypes import Array, bits_of
from ops_core.trace.nodes import Buffer, needed_nodes
from ops_core.trace.recording import Trace
from ops_core.trace.tensor import Tensor

_WORTH_SHARING_BYTES = 16 * 1024
_shared: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def fold_constants(trace: Trace, outputs: Sequence[Tensor | None], most_bytes: int) -> None:
    """What would not fit in `most_bytes` is left to be computed in each run."""
    buffers = [output.view.buffer for output in outputs if output is not None]
    chosen: dict[Buffer, None] = {}
    for node in needed_nodes(buffers, trace.checks):
        for buffer, *_ in node.operands if node.sources else ():
            is_foldable = not buffer.sources and buffer.value is None and buffer not in chosen
            if is_foldable and buffer.spec.nbytes <= most_bytes:
                chosen[buffer] = None
                most_bytes -= buffer.spec.nbytes
    if chosen:
        trace.compute(list(chosen))
    for buffer in chosen:
        assert buffer.value is not None
        buffer.value = _interned(buffer.value)


def _interned(value: Array) -> Array:
    """Plans for different input shapes derive the same packed weights, and keep one copy."""
    if value.nbytes < _WORTH_SHARING_BYTES:
        return value
    bits = value.reshape(-1).view(bits_of(value.dtype))
    key = (value.dtype, value.shape, zlib.crc32(bits[:: bits.size // 509].tobytes()))
    earlier = _shared.setdefault(key, value)
    return earlier if np.array_equal(earlier.reshape(-1).view(bits.dtype), bits) else value
