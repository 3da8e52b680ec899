"""What the ways of copying share with each other, and with other kernels."""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.simd import device, load, store
from ops_core.kernels.target import LANES


class Plane(NamedTuple):
    """The two axes that a copy is cut into tiles along. Steps and pitches count elements."""

    width: int
    source_step: int
    target_step: int
    height: int
    source_pitch: int
    target_pitch: int


class Tile(NamedTuple):
    origin: int  # in the source
    at: int  # in the target
    width: int
    height: int


@device
def next_tile(plane: Plane, tile: Tile) -> tuple[int, int]:
    """How far it is likely to be, in the source and in the target."""
    if tile.width < plane.width or plane.height == 1:
        return tile.width * plane.source_step, tile.width * plane.target_step
    return tile.height * plane.source_pitch, tile.height * plane.target_pitch


@device
def copy_run(source: Array, origin: int, target: Array, at: int, length: int) -> None:
    if length < LANES:
        store(target, at, load(source, origin, length), length)
        return
    last = length - LANES
    for column in range(0, last, LANES):
        store(target, at + column, load(source, origin + column))
    store(target, at + last, load(source, origin + last))
