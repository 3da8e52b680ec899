"""Copying a tile by transposing squares of `LANES` vectors."""

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import Plane, Tile, next_tile
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.lanes.shuffles import transposed
from ops_core.kernels.simd import (
    device,
    load_rows,
    load_scattered,
    prefetch,
    store_rows,
    store_scattered,
)
from ops_core.kernels.target import HAS_AVX512, LANES

# It takes half the shuffles.
_upper_half = lanewise(lambda rows: transposed(rows)[: LANES // 2])


@device
def by_transposing(
    source: Array, target: Array, plane: Plane, tile: Tile, offsets: Array, is_large: int
) -> None:
    """The plane's columns are dense in the source, and its rows in the target.

    A step along either axis spans a block of short axes. `offsets` holds where each column of a
    tile starts in the source, and from its middle on, where each row starts in the target. A last,
    partial square overlaps the one before.
    """
    across, down, middle = plane.target_step, plane.source_pitch, len(offsets) // 2
    step, pitch = plane.source_step, plane.target_pitch
    width, height = min(plane.width * across, LANES), min(plane.height * down, LANES)
    left = -(-width // across) - tile.width if tile.width * across < width else 0
    up = -(-height // down) - tile.height if tile.height * down < height else 0
    origin = tile.origin - left * step - up * down
    at = tile.at - left * across - up * pitch
    columns, rows = (tile.width + left) * across, (tile.height + up) * down
    is_whole = width + height == 2 * LANES
    source_ahead, target_ahead = next_tile(plane, tile)
    for top in range(0, rows, LANES):
        row = min(top, rows - height)
        for first in range(0, columns, LANES):
            column = min(first, columns - width)
            if 2 * height <= LANES:
                half = _upper_half(load_scattered(source, origin, offsets[column:], height))
                store_rows(target, at + column, pitch, half, height, width)
                continue
            if is_whole and across == 1:
                square = load_rows(source, origin + row + column * step, step)
            else:
                square = load_scattered(source, origin + row, offsets[column:], height)
            for k in range(LANES if is_large and not HAS_AVX512 else 0):
                prefetch(source, origin + source_ahead + row + offsets[column + k])
                prefetch(target, at + target_ahead + column + offsets[middle + row + k])
            square = transposed(square)
            if down > 1:
                store_scattered(target, at + column, offsets[middle + row :], square, width)
            elif is_whole:
                store_rows(target, at + column + row * pitch, pitch, square)
            else:
                store_rows(target, at + column + row * pitch, pitch, square, height, width)
