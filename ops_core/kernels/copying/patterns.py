"""Copying a tile whose short inner axes repeat, by permuting lanes."""

from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import Plane, Tile, next_tile
from ops_core.kernels.lanes.basic import where
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    mask_bits,
    permute,
    prefetch,
    store,
)
from ops_core.kernels.target import LANES

MOST_WINDOWS = 4
# A table starts with these. Each stroke then has its place in the target and its windows' offsets.
PERIOD, STROKES, DEPTH, REACH, FIRST_LANE, HEADER = range(6)


@device
def by_pattern(
    source: Array,
    target: Array,
    plane: Plane,
    tile: Tile,
    table: Array,
    lanes: Array,
    is_large: int,
) -> None:
    """A stroke writes lanes of one vector of the target, picked from a few windows on the source.

    `lanes` holds what each lane takes from each window: `LANES` for nothing. The strokes repeat
    after a period of steps across the plane.
    """
    task, depth = (source, target, plane, tile, table, lanes, is_large), get(table, DEPTH)
    if depth == 1:
        _by_windows(task, 1)
    elif depth == 2:
        _by_windows(task, 2)
    elif depth == 3:
        _by_windows(task, 3)
    else:
        _by_windows(task, MOST_WINDOWS)


@device
def _by_windows(task: Any, depth: int) -> None:
    """`depth` is a constant, so a stroke's windows stay in registers across the tile."""
    source, target, plane, tile, table, lanes, is_large = task
    period, reach = get(table, PERIOD), get(table, REACH)
    last = tile.width - period
    source_stride, target_stride = period * plane.source_step, period * plane.target_step
    source_ahead, target_ahead = next_tile(plane, tile)
    for stroke in range(get(table, STROKES)):
        entry, row = HEADER + stroke * (1 + depth), get(table, FIRST_LANE) + stroke * depth * LANES
        windows = (
            _window(table, entry, lanes, row, 0),
            _window(table, entry, lanes, row, min(1, depth - 1)),
            _window(table, entry, lanes, row, min(2, depth - 1)),
            _window(table, entry, lanes, row, depth - 1),
        )
        written = (windows[0][1] & windows[1][1] & windows[2][1] & windows[3][1]) < LANES
        is_whole = mask_bits(~written) == 0
        for line in range(tile.height):
            origin = tile.origin + line * plane.source_pitch
            at = tile.at + line * plane.target_pitch + get(table, entry)
            last_origin, last_at = origin + last * plane.source_step, at + last * plane.target_step
            ahead, place = origin + windows[0][0] + source_ahead, at
            while is_large and place <= last_at:
                prefetch(source, ahead)
                prefetch(target, place + target_ahead)
                ahead, place = ahead + source_stride, place + target_stride
            while is_whole and at < last_at:
                store(target, at, _picked(source, origin, windows, depth, reach))
                origin, at = origin + source_stride, at + target_stride
            while at < last_at:
                store(target, at, _picked(source, origin, windows, depth, reach), written)
                origin, at = origin + source_stride, at + target_stride
            store(target, last_at, _picked(source, last_origin, windows, depth, reach), written)


@device
def _picked(source: Array, origin: int, windows: Any, depth: int, reach: int) -> Vector:
    offset, wanted = windows[0]
    if depth == 1:
        return permute(load(source, origin + offset, reach), wanted)
    picked = _joined(permute(load(source, origin + offset), wanted), source, origin, windows[1])
    if depth > 2:
        picked = _joined(picked, source, origin, windows[2])
    if depth > 3:
        picked = _joined(picked, source, origin, windows[3])
    return picked


@device
def _window(table: Array, entry: int, lanes: Array, row: int, place: int) -> tuple[int, Vector]:
    return get(table, entry + 1 + place), load(lanes, row + place * LANES)


@device
def _joined(picked: Vector, source: Array, origin: int, window: tuple[int, Vector]) -> Vector:
    offset, wanted = window
    return where(wanted < LANES, permute(load(source, origin + offset), wanted), picked)
