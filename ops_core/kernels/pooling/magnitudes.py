"""The range of a tensor's magnitudes, which tells whether their powers stay in range."""

import math

import numpy as np

from ops_core.dtypes import FLOAT64, Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import max_across, where
from ops_core.kernels.simd import lane, load, put, scalar_like, splat
from ops_core.kernels.target import LANES

_BLOCK = 16384


@kernel
def _block_ranges(start: int, stop: int, x: Array, least: Array, greatest: Array) -> None:
    for block in range(start, stop):
        end = min(len(x), (block + 1) * _BLOCK)
        low, high = splat(scalar_like(x, math.inf)), splat(scalar_like(x, 0))
        for at in range(block * _BLOCK, end, LANES):
            size = abs(load(x, at) if at + LANES <= end else load(x, at, end - at))
            nonzero = where(size == 0, math.inf, size)
            low, high = where(nonzero < low, nonzero, low), where(size > high, size, high)
        put(least, block, -lane(max_across(-low), 0))
        put(greatest, block, lane(max_across(high), 0))


def magnitude_range(x: Array) -> tuple[float, float]:
    """The least magnitude other than 0 and the greatest, leaving out NaN."""
    least, greatest = np.zeros((2, -(-x.size // _BLOCK)), FLOAT64)
    _block_ranges(len(least), min(x.size, _BLOCK), x.reshape(-1), least, greatest)
    return float(least.min()), float(greatest.max())
