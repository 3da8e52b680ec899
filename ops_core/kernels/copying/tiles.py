"""The three ways to copy one tile of two axes: by rows, by transposing and by a pattern."""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.lanes.basic import as_int64, max_across, where
from ops_core.kernels.lanes.expr import Expr, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    Vector,
    address,
    call_native,
    device,
    get,
    lane,
    load,
    load_rows,
    permute,
    put,
    splat,
    store,
    store_rows,
    stream,
)
from ops_core.kernels.target import LANES

# Shorter runs have too many partial cache lines to gain from streaming.
_STREAMED_RUN = 32 * LANES
_ALIGNED_RUN = 12 * LANES
_WORTH_A_CALL = 1024
MOST_WINDOWS = 4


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
def copy_run(source: Array, origin: int, target: Array, at: int, length: int) -> None:
    if length < LANES:
        store(target, at, load(source, origin, length), length)
        return
    last = length - LANES
    for column in range(0, last, LANES):
        store(target, at + column, load(source, origin + column))
    store(target, at + last, load(source, origin + last))


@lanewise
def _reversed(vector: Expr) -> Expr:
    return shuffle(vector, vector, range(LANES - 1, -1, -1))


@device
def _read(source: Array, origin: int, step: int, column: int) -> Vector:
    if step == 1:
        vector = load(source, origin + column)
    elif step == 0:
        vector = splat(get(source, origin))
    else:
        vector = _reversed(load(source, origin - column - (LANES - 1)))
    return vector


@device
def _by_library(source: Array, origin: int, step: int, target: Array, at: int, length: int) -> None:
    """A copy or, but for its last 3 bytes, a fill. Our narrow vectors fill only part of a line."""
    nbytes = length * target.itemsize
    if step:
        call_native("memcpy", address(target, at), address(source, origin), nbytes)
    else:
        word = as_int64(get(source, origin)) * (0x1010101 if target.itemsize == 1 else 0x10001)
        call_native("wmemset", address(target, at), word, nbytes // 4)


@device
def _by_runs(
    source: Array, target: Array, plane: Plane, tile: Tile, step: int, streams: int
) -> None:
    origin, at, width, height = tile
    last = width - LANES
    for _ in range(height):
        first = 0
        if width >= _ALIGNED_RUN:
            first = -(address(target, at) // target.itemsize) & (LANES - 1)
            if first:
                store(target, at, _read(source, origin, step, 0), first)
        if target.itemsize < 4 and step >= 0 and width * target.itemsize >= _WORTH_A_CALL:
            _by_library(source, origin + first * step, step, target, at + first, width - first)
        elif streams and width >= _STREAMED_RUN:
            for column in range(first, last, LANES):
                stream(target, at + column, _read(source, origin, step, column))
        elif step == 0:
            value = splat(get(source, origin))
            for column in range(first, last, LANES):
                store(target, at + column, value)
        else:
            for column in range(first, last, LANES):
                store(target, at + column, _read(source, origin, step, column))
        store(target, at + last, _read(source, origin, step, last))
        origin, at = origin + plane.source_pitch, at + plane.target_pitch


@device
def by_rows(source: Array, target: Array, plane: Plane, tile: Tile, streams: int) -> None:
    origin, at, width, height = tile
    _, step, target_step, _, source_pitch, target_pitch = plane
    if target_step == 1 and width >= LANES and -1 <= step <= 1:
        # A constant step gives each its own loop.
        if step == 1:
            _by_runs(source, target, plane, tile, 1, streams)
        elif step == 0:
            _by_runs(source, target, plane, tile, 0, streams)
        else:
            _by_runs(source, target, plane, tile, -1, streams)
    elif target_step == 1 and step == 1:
        for row in range(height):
            vector = load(source, origin + row * source_pitch, width)
            store(target, at + row * target_pitch, vector, width)
    elif target_step == 1 and step == 0:
        for row in range(height):
            vector = splat(get(source, origin + row * source_pitch))
            store(target, at + row * target_pitch, vector, width)
    else:
        for _ in range(height):
            for column in range(width):
                put(target, at + column * target_step, get(source, origin + column * step))
            origin, at = origin + source_pitch, at + target_pitch


@lanewise
def transposed(rows: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Of `LANES` vectors. Interleaving the two halves, log2(LANES) times over, transposes."""
    half = LANES // 2
    low = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    high = [lane + half for lane in low]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = tuple(shuffle(a, b, lanes) for a, b in pairs for lanes in (low, high))
    return rows


@device
def by_transposing(source: Array, target: Array, plane: Plane, tile: Tile) -> None:
    """The source is dense down the columns. A last, partial square overlaps the one before."""
    step, pitch = plane.source_step, plane.target_pitch
    width, height = min(plane.width, LANES), min(plane.height, LANES)
    for top in range(0, tile.height, LANES):
        row = min(top, tile.height - height)
        for left in range(0, tile.width, LANES):
            column = min(left, tile.width - width)
            origin, at = tile.origin + row + column * step, tile.at + row * pitch + column
            if width + height == 2 * LANES:
                store_rows(target, at, pitch, transposed(load_rows(source, origin, step)))
            else:
                square = transposed(load_rows(source, origin, step, width, height))
                store_rows(target, at, pitch, square, height, width)


@device
def by_pattern(
    source: Array, target: Array, plane: Plane, tile: Tile, windows: Array, lanes: Array
) -> None:
    """Each vector of the target is picked from a few windows on the source.

    `windows` holds their offsets, one row a vector, and `lanes` what each lane takes from each:
    `LANES` for nothing. The pattern repeats after `period` steps.
    """
    depth = windows.shape[1]
    if depth == 1:
        _by_windows(source, target, plane, tile, windows, lanes, 1)
    elif depth == 2:
        _by_windows(source, target, plane, tile, windows, lanes, 2)
    elif depth == 3:
        _by_windows(source, target, plane, tile, windows, lanes, 3)
    else:
        _by_windows(source, target, plane, tile, windows, lanes, MOST_WINDOWS)


@device
def _by_windows(
    source: Array, target: Array, plane: Plane, tile: Tile, windows: Array, lanes: Array, depth: int
) -> None:
    """`depth` is a constant, so a vector's windows stay in registers across the tile."""
    period = len(windows) * LANES // plane.target_step
    last = tile.width - period
    for vector in range(len(windows)):
        first = _window(windows, lanes, vector * depth)
        second = _window(windows, lanes, vector * depth + min(1, depth - 1))
        third = _window(windows, lanes, vector * depth + min(2, depth - 1))
        fourth = _window(windows, lanes, vector * depth + depth - 1)
        reach = lane(max_across(first[1]), 0) + 1 if depth == 1 else LANES
        for row in range(tile.height):
            row_origin = tile.origin + row * plane.source_pitch
            at = tile.at + row * plane.target_pitch + vector * LANES
            left = 0
            while left < tile.width:
                column = min(left, last)
                origin = row_origin + column * plane.source_step
                picked = permute(load(source, origin + first[0], reach), first[1])
                if depth > 1:
                    picked = _joined(picked, source, origin, second)
                if depth > 2:
                    picked = _joined(picked, source, origin, third)
                if depth > 3:
                    picked = _joined(picked, source, origin, fourth)
                store(target, at + column * plane.target_step, picked)
                left += period


@device
def _window(windows: Array, lanes: Array, place: int) -> tuple[int, Vector]:
    return get(windows, place), load(lanes, place * LANES)


@device
def _joined(picked: Vector, source: Array, origin: int, window: tuple[int, Vector]) -> Vector:
    offset, wanted = window
    return where(wanted < LANES, permute(load(source, origin + offset), wanted), picked)
