"""Large arrays on reused blocks: a fresh page costs more than most ops spend on it."""

import contextlib
import math
import mmap
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from ops_core.dtypes import Array, DType, Shape

Allocator = Callable[[Shape, DType], Array]

POOLED_BYTES = 64 * 1024
# Idle blocks beyond these bytes are kept only for so long.
_LASTING_BYTES, _GRACE_SECONDS = 1024 * 1024 * 1024, 5.0
# What idle blocks may add to the most memory that was ever in use at once.
_SLACK_BYTES = 64 * 1024 * 1024
# Set where kernels are only noted and so write nothing: later steps must not read stale memory.
gives_zeros = False
# While a tape is recorded: the arrays that were asked for, which it must find room for.
temporaries: ContextVar[list[Array] | None] = ContextVar("temporaries", default=None)


class _Lease(weakref.ref[Array]):
    __slots__ = ("block",)
    __hash__ = object.__hash__
    block: mmap.mmap


class _Blocks:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.leases: set[_Lease] = set()
        # A lease can end in any thread at any time, even under the lock, so it only queues here.
        self.ended: deque[_Lease] = deque()
        self.idle: list[mmap.mmap] = []
        self.idle_bytes = self.used_bytes = self.peak_bytes = 0
        self._sweeper: threading.Thread | None = None
        self._unused_bytes = 0  # the least that has lain idle since the sweeper's last round

    def lease(self, size: int, shape: Shape, dtype: DType) -> Array:
        with self.lock:
            self.collect()
            block = self._take(size)
            array: Array = np.ndarray(shape, dtype, block)
            lease = _Lease(array, self.ended.append)
            lease.block = block
            self.leases.add(lease)
            self.used_bytes += size
            self._unused_bytes = min(self._unused_bytes, self.idle_bytes)
            if self._holds_much() and not (self._sweeper and self._sweeper.is_alive()):
                self._sweeper = threading.Thread(target=self._sweep, name="ndops-trim", daemon=True)
                self._sweeper.start()
        return array

    def collect(self) -> None:
        while self.ended:
            lease = self.ended.popleft()
            self.leases.remove(lease)
            self.idle.append(lease.block)
            self.idle_bytes += len(lease.block)
            self.used_bytes -= len(lease.block)

    def keep_at_most(self, idle_bytes: int) -> None:
        while self.idle_bytes > idle_bytes:
            self.idle_bytes -= len(self.idle.pop(0))

    def _holds_much(self) -> bool:
        return self.used_bytes + self.idle_bytes > _LASTING_BYTES

    def _sweep(self) -> None:
        """Each round lets go of the excess that no call has needed since the round before."""
        while True:
            with self.lock:
                self.collect()
                self.keep_at_most(max(_LASTING_BYTES, self.idle_bytes - self._unused_bytes))
                self._unused_bytes = self.idle_bytes
                if not self._holds_much():
                    self._sweeper = None
                    return
            time.sleep(_GRACE_SECONDS)

    def _take(self, size: int) -> mmap.mmap:
        # The newest first: it is the likeliest to be in the cache.
        for place in range(len(self.idle) - 1, -1, -1):
            if len(self.idle[place]) == size:
                self.idle_bytes -= size
                return self.idle.pop(place)
        needed = self.used_bytes + size
        self.peak_bytes = max(self.peak_bytes, needed)
        self.keep_at_most(self.peak_bytes - needed + _SLACK_BYTES)
        return _map(size)


def _map(size: int) -> mmap.mmap:
    try:
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise MemoryError(f"The system refused {size} bytes.") from error
    with contextlib.suppress(AttributeError, OSError):  # only some systems have huge pages
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


_blocks = _Blocks()
os.register_at_fork(
    before=_blocks.lock.acquire,
    after_in_parent=_blocks.lock.release,
    after_in_child=_blocks.lock.release,
)


def empty(shape: Shape, dtype: DType) -> Array:
    """As `np.empty`. From `POOLED_BYTES` up, the array starts on a page."""
    if (noted := temporaries.get()) is not None:
        noted.append(np.empty(shape, dtype))
        return noted[-1]
    if gives_zeros:
        return np.zeros(shape, dtype)
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < POOLED_BYTES:
        return np.empty(shape, dtype)
    # Eight sizes to a doubling, so that near sizes share blocks.
    step = 1 << (nbytes.bit_length() - 4)
    return _blocks.lease(-(-nbytes // step) * step, shape, dtype)


def allocator(nbytes: int) -> Allocator:
    """What `empty` comes to for that size, outside any recording."""
    return np.empty if nbytes < POOLED_BYTES else empty


def trim() -> None:
    """Give every idle block back to the system."""
    with _blocks.lock:
        _blocks.collect()
        _blocks.keep_at_most(0)
        _blocks.peak_bytes = _blocks.used_bytes
