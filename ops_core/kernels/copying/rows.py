"""Copying a tile row by row."""

from ops_core.dtypes import Array
from ops_core.kernels.simd import device, load, store
from ops_core.kernels.target import LANES


@device
def copy_run(source: Array, origin: int, target: Array, at: int, length: int) -> None:
    if length < LANES:
        store(target, at, load(source, origin, length), length)
        return
    last = length - LANES
    for column in range(0, last, LANES):
        store(target, at + column, load(source, origin + column))
    store(target, at + last, load(source, origin + last))
