"""Copying a tile whose short inner axes repeat, by permuting lanes."""

from typing import Any

import numpy as np

from ops_core.dtypes import INT64, Array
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

_MOST_WINDOWS = 4
# A table starts with these. Each stroke then has its place in the target and its windows' offsets.
PERIOD, STROKES, DEPTH, REACH, FIRST_LANE, HEADER = range(6)


def windows_of(sources: Array, targets: Array, vectors: int) -> tuple[Array, Array, Array]:
    """For each vector of the target: windows on the source, their lanes, and how many it needs.

    Windows stay within the span of the sources. If that is under a vector, one window covers it.
    """
    offsets, is_due = np.zeros((vectors, LANES), INT64), np.zeros((vectors, LANES), bool)
    offsets.flat[targets], is_due.flat[targets] = sources, True
    last_window, counts = max(sources.max() - LANES + 1, sources.min()), np.zeros(vectors, INT64)
    room = (vectors, LANES + _MOST_WINDOWS)
    windows, lanes = np.full(room, last_window), np.full((*room, LANES), LANES)
    while is_due.any():
        place, counts = counts.max(), counts + is_due.any(1)
        window = offsets.min(1, where=is_due, initial=last_window, keepdims=True)
        is_taken = is_due & (offsets < window + LANES)
        windows[:, place], lanes[:, place] = (
            window[:, 0],
            np.where(is_taken, offsets - window, LANES),
        )
        is_due &= ~is_taken
    return windows, lanes, counts


def strokes_of(sources: Array, targets: Array, period: int) -> tuple[Array, Array]:
    """The table and the lanes of `by_pattern`, for the offsets of one period's elements.

    The kernel reads no further than the span of the sources.
    """
    vectors, vector_of = np.unique(targets // LANES, return_inverse=True)
    windows, lanes, counts = windows_of(sources, vector_of * LANES + targets % LANES, len(vectors))
    depth = min(range(1, _MOST_WINDOWS + 1), key=lambda d: (-(-counts // d)).sum() * (1 + d))
    vector, layer = np.nonzero(np.arange(0, LANES, depth) < counts[:, None])
    chosen = vector[:, None], layer[:, None] * depth + np.arange(depth)
    header = [period, len(vector), depth, min(LANES, np.ptp(sources) + 1), 0]
    return np.append(header, np.c_[vectors[vector] * LANES, windows[chosen]]), lanes[chosen].ravel()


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
    task, depth = (source, target, plane, tile, table, lanes), get(table, DEPTH)
    for stroke in range(get(table, STROKES)):
        if is_large:
            _fetch_ahead(task, HEADER + stroke * (1 + depth))
        if depth == 1:
            _paint(task, stroke, 1)
        elif depth == 2:
            _paint(task, stroke, 2)
        elif depth == 3:
            _paint(task, stroke, 3)
        else:
            _paint(task, stroke, _MOST_WINDOWS)


@device
def _fetch_ahead(task: Any, entry: int) -> None:
    """What a stroke will touch in the next tile."""
    source, target, plane, tile, table, _ = task
    source_ahead, target_ahead = next_tile(plane, tile)
    for line in range(tile.height):
        origin = tile.origin + source_ahead + line * plane.source_pitch + get(table, entry + 1)
        at = tile.at + target_ahead + line * plane.target_pitch + get(table, entry)
        for column in range(0, tile.width, get(table, PERIOD)):
            prefetch(source, origin + column * plane.source_step)
            prefetch(target, at + column * plane.target_step)


@device
def _paint(task: Any, stroke: int, depth: int) -> None:
    """`depth` is a constant, so a stroke's windows stay in registers across the tile."""
    table, lanes = task[4], task[5]
    entry, row = HEADER + stroke * (1 + depth), get(table, FIRST_LANE) + stroke * depth * LANES
    windows = (
        _window(table, entry, lanes, row, 0),
        _window(table, entry, lanes, row, min(1, depth - 1)),
        _window(table, entry, lanes, row, min(2, depth - 1)),
        _window(table, entry, lanes, row, depth - 1),
    )
    written = (windows[0][1] & windows[1][1] & windows[2][1] & windows[3][1]) < LANES
    # A constant gives each its own loop, and a mask slows a store.
    if mask_bits(~written):
        _paint_lines(task, get(table, entry), windows, depth, written)
    else:
        _paint_lines(task, get(table, entry), windows, depth, LANES)


@device
def _paint_lines(task: Any, offset: int, windows: Any, depth: int, written: Any) -> None:
    """A line's last period overlaps the one before."""
    source, target, plane, tile, table, _ = task
    period, reach = get(table, PERIOD), get(table, REACH)
    source_stride, target_stride = period * plane.source_step, period * plane.target_step
    source_last = (tile.width - period) * plane.source_step
    target_last = (tile.width - period) * plane.target_step
    first, start = tile.origin, tile.at + offset
    for _line in range(tile.height):
        origin, at, last = first, start, start + target_last
        while at < last:
            store(target, at, _picked(source, origin, windows, depth, reach), written)
            origin, at = origin + source_stride, at + target_stride
        store(target, last, _picked(source, first + source_last, windows, depth, reach), written)
        first, start = first + plane.source_pitch, start + plane.target_pitch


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
