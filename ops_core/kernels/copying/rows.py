"""Copying a tile row by row."""

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import Plane, Tile, next_tile
from ops_core.kernels.lanes.basic import as_int32, as_int64
from ops_core.kernels.lanes.expr import Expr, lane_numbers, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    Vector,
    address,
    call_native,
    device,
    get,
    get_fields,
    load,
    prefetch,
    put,
    splat,
    store,
    stream,
)
from ops_core.kernels.target import LANES

# Shorter runs have too many partial cache lines to gain from streaming.
_STREAMED_RUN = 512
_ALIGNED_RUN = 12 * LANES
_WORTH_A_CALL = 1024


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
    source: Array, target: Array, plane: Plane, tile: Tile, step: int, is_large: int
) -> None:
    origin, at, width, height = tile
    last = width - LANES
    if width < _ALIGNED_RUN and not is_large:
        for _ in range(height):
            _copy_vectors(source, origin, step, target, at, 0, last)
            origin, at = origin + plane.source_pitch, at + plane.target_pitch
        return
    source_ahead, target_ahead = next_tile(plane, tile)
    for _ in range(height):
        first = 0
        if width >= _ALIGNED_RUN:
            first = -(address(target, at) // target.itemsize) & (LANES - 1)
            if first:
                store(target, at, _read(source, origin, step, 0), first)
        if target.itemsize < 4 and step >= 0 and width * target.itemsize >= _WORTH_A_CALL:
            _by_library(source, origin + first * step, step, target, at + first, width - first)
            first = last
        elif is_large and width >= _STREAMED_RUN:
            for column in range(first, last, LANES):
                stream(target, at + column, _read(source, origin, step, column))
            first = last
        elif is_large:
            for column in range(0, width + LANES - 1, LANES):
                prefetch(source, origin + column * step + source_ahead)
                prefetch(target, at + column + target_ahead)
        _copy_vectors(source, origin, step, target, at, first, last)
        origin, at = origin + plane.source_pitch, at + plane.target_pitch


@device
def _copy_vectors(
    source: Array, origin: int, step: int, target: Array, at: int, column: int, last: int
) -> None:
    """From `column` on. The last one overlaps the one before."""
    final = _read(source, origin, step, last)
    while column < last:
        store(target, at + column, _read(source, origin, step, column) if step else final)
        column += LANES
    store(target, at + last, final)


@device
def _by_few_vectors(source: Array, target: Array, plane: Plane, tile: Tile, count: int) -> None:
    """Of a constant count, since a loop over so few costs more than they do."""
    origin, at, width, height = tile
    for _ in range(height):
        for vector in range(count):
            column = vector * LANES if vector < count - 1 else width - LANES
            store(target, at + column, load(source, origin + column))
        origin, at = origin + plane.source_pitch, at + plane.target_pitch


@lanewise
def _from_lane(first: Expr) -> Expr:
    return lane_numbers() >= first


@device
def _stream_joined(source: Array, target: Array, plane: Plane, tile: Tile) -> None:
    """Rows that are one run in the target go past the caches, two in a vector where they meet."""
    origin, at, width, height = tile
    pitch, end, (ahead, _) = plane.source_pitch, at + width * height, next_tile(plane, tile)
    prefetch(target, end + width * height)  # the streams would wait for the next tile's last line
    column = -(address(target, at) // target.itemsize) & (LANES - 1)
    store(target, at, load(source, origin, column), column)
    at += column
    while at + LANES <= end:
        left = width - column
        prefetch(source, origin + column + ahead)
        if left >= LANES:
            stream(target, at, load(source, origin + column))
        else:
            later: Vector = _from_lane(splat(as_int32(left)))
            following = load(source, origin + pitch - left, later)
            stream(target, at, load(source, origin + column, left) | following)
            origin, column = origin + pitch, -left
        at, column = at + LANES, column + LANES
    store(target, at, load(source, origin + column, end - at), end - at)


@device
def _by_elements(source: Array, target: Array, plane: Plane, tile: Tile, width: int) -> None:
    origin, at = tile.origin, tile.at
    for _ in range(tile.height):
        for column in range(width):
            value = get(source, origin + column * plane.source_step)
            put(target, at + column * plane.target_step, value)
        origin, at = origin + plane.source_pitch, at + plane.target_pitch


@device
def _by_triples(source: Array, target: Array, pitch: int, tile: Tile) -> None:
    """LLVM moves four elements at once, and the next row of the target overwrites the fourth."""
    origin, at, _, height = tile
    for _row in range(height - 1):
        values = get_fields(source, origin, 1, 4)
        for column in range(4):
            put(target, at + column, values[column])
        origin, at = origin + pitch, at + 3
    store(target, at, load(source, origin, 3), 3)


@device
def by_rows(source: Array, target: Array, plane: Plane, tile: Tile, is_large: int) -> None:
    origin, at, width, height = tile
    _, step, target_step, _, source_pitch, target_pitch = plane
    if target_step == 1 and width >= LANES and -1 <= step <= 1:
        # A constant step gives each its own loop.
        if step == 1 and is_large and target_pitch == width < _STREAMED_RUN <= width * height:
            _stream_joined(source, target, plane, tile)
        elif step == 1 and LANES < width <= 2 * LANES and not is_large:
            _by_few_vectors(source, target, plane, tile, 2)
        elif step == 1 and LANES < width <= 3 * LANES and not is_large:
            _by_few_vectors(source, target, plane, tile, 3)
        elif step == 1:
            _by_runs(source, target, plane, tile, 1, is_large)
        elif step == 0:
            _by_runs(source, target, plane, tile, 0, is_large)
        else:
            _by_runs(source, target, plane, tile, -1, is_large)
    elif width == 2:
        _by_elements(source, target, plane, tile, 2)
    elif step == target_step == 1 and 3 == width == target_pitch <= source_pitch:
        _by_triples(source, target, source_pitch, tile)
    elif width == 3:
        _by_elements(source, target, plane, tile, 3)
    elif target_step == 1 and step == 1:
        for row in range(height):
            vector = load(source, origin + row * source_pitch, width)
            store(target, at + row * target_pitch, vector, width)
    elif target_step == 1 and step == 0:
        for row in range(height):
            vector = splat(get(source, origin + row * source_pitch))
            store(target, at + row * target_pitch, vector, width)
    else:
        _by_elements(source, target, plane, tile, width)
