"""A matrix product whose batches, rows and depth each run over any number of strided axes.

That makes it a convolution with no columns written out: rows are pixels and the depth is a window.
"""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.products.narrow_tiles import WEAVE, woven_product
from ops_core.kernels.products.tiles import (
    Finish,
    Operands,
    bias_at,
    clamped,
    prefetch_result,
    store_finished,
    tile_product,
)
from ops_core.kernels.simd import device, get, load, prefetch, put, splat, stack, store
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import advance, seek

MOST_ROWS = 256  # in a block, once it is rounded up to whole tiles
MOST_DEPTH = 512  # in a chunk
_FETCHED_DEPTH, _ROWS_AHEAD = 4 * LANES, 8


class Blocking(NamedTuple):
    """An item is a block of rows and a panel of columns, for one batch and part of the depth."""

    rows: int
    depth: int
    columns: int
    block: int
    chunk: int
    part: int  # of the depth; each has a result of its own, `part_step` after the last one
    part_step: int
    panel_step: int  # in b
    packed: bool  # whether b's last panel is filled with zeros
    staged: bool  # whether each thread packs the chunks of b for itself
    ahead: int  # from a chunk of b to the one that is read next
    bias_by_row: bool
    whole: int  # of a woven depth, and
    overlap: int  # as `woven_product` has them


@device
def _list_places(
    walk: Array, first: int, count: int, base: int, places: Array, other_places: Array
) -> None:
    counters, origins = stack(MAX_RANK, walk), stack(2, walk)
    length, step, other_step = walk[0, 0], walk[0, 1], walk[0, 2]
    column, done = first % length, 0
    seek(walk, first // length, counters, origins)
    while done < count:
        run = min(length - column, count - done)
        place, other_place = base + origins[0] + column * step, origins[1] + column * other_step
        for k in range(run):
            put(places, done + k, place + k * step)
            put(other_places, done + k, other_place + k * other_step)
        column, done = 0, done + run
        advance(walk, counters, origins)


@device
def _stage(
    b: Array, base: int, places: Array, depth: int, width: int, stage: Array, pitch: int
) -> None:
    for k in range(depth):
        at, later = base + get(places, k), base + get(places, min(k + _ROWS_AHEAD, depth - 1))
        for lane in range(0, pitch, LANES):
            prefetch(b, later + lane)
            store(stage, k * pitch + lane, load(b, at + lane, width - lane))


@kernel_family
def contraction(tile_rows: int, vectors: int, is_woven: bool) -> Callable[..., None]:
    """The walks step through (a, b, out, bias) for batches, (a, out) for rows, (a, b) for depth."""
    multiply, weave = tile_product(tile_rows, vectors), woven_product(tile_rows, vectors)
    pitch = vectors * LANES  # of the tile, and of a panel of b
    panel_width, tile_size = pitch // WEAVE if is_woven else pitch, tile_rows * pitch

    def body(
        start: int,
        stop: int,
        blocking: Blocking,
        batch_walk: Array,
        row_walk: Array,
        depth_walk: Array,
        stage: Array,
        a: Array,
        b: Array,
        out: Array,
        finish: Finish,
    ) -> None:
        tile = stack(tile_size, out)
        counters, bases = stack(MAX_RANK, row_walk), stack(4, row_walk)
        a_rows, out_rows = stack(MOST_ROWS, row_walk), stack(MOST_ROWS, row_walk)
        a_depths, b_depths = stack(MOST_DEPTH, row_walk), stack(MOST_DEPTH, row_walk)
        panels = -(-blocking.columns // panel_width)
        blocks = -(-blocking.rows // blocking.block)
        parts = -(-blocking.depth // blocking.part)
        by_row = blocking.bias_by_row and finish.bias.size > 0
        is_simple = not finish.residual.size
        listed_depth, held = -1, (-1, -1, -1)
        staged = blocking.staged and not is_woven
        stage_depths = stack(MOST_DEPTH, row_walk)
        for k in range(blocking.chunk if staged else 0):
            put(stage_depths, k, k * pitch)
        source, depths = (stage, stage_depths) if staged else (b, b_depths)
        for item in range(start, stop):
            rest, panel = divmod(item, panels)
            rest, block = divmod(rest, blocks)
            batch, part = divmod(rest, parts)
            seek(batch_walk, batch, counters, bases)
            first_row, column = block * blocking.block, panel * panel_width
            rows = min(blocking.block, blocking.rows - first_row)
            width = min(panel_width, blocking.columns - column)
            if item == start or panel == 0:
                _list_places(row_walk, first_row, rows, bases[0], a_rows, out_rows)
                for spare in range(rows, rows + tile_rows - 1):
                    put(a_rows, spare, get(a_rows, 0))
            read_width = -(-width // LANES) * LANES if blocking.packed or staged else width
            pace = 0 if staged else min(LANES, -(-pitch * tile_rows // rows))
            b_base = bases[1] + panel * blocking.panel_step
            out_base = bases[2] + part * blocking.part_step + column
            first_depth = part * blocking.part
            end_depth = min(first_depth + blocking.part, blocking.depth)
            for done in range(first_depth, end_depth, blocking.chunk):
                depth = min(blocking.chunk, end_depth - done)
                if done != listed_depth:
                    listed_depth = done
                    _list_places(depth_walk, done, depth, 0, a_depths, b_depths)
                if staged and held != (b_base, done, width):
                    held = b_base, done, width
                    _stage(b, b_base, b_depths, depth, width, stage, pitch)
                # Between them, the tiles fetch the next chunk of a packed b, as slowly as they can.
                origin = 0 if staged else b_base
                next_chunk = origin + get(depths, 0) + blocking.ahead
                for top in range(0, rows, tile_rows):
                    ahead = next_chunk + top // tile_rows * depth * pace
                    is_last = top + tile_rows >= rows
                    following = 0 if is_last else top + tile_rows
                    for row in range(following, min(following + tile_rows, rows)):
                        at = out_base + get(out_rows, row) + (panel_width if is_last else 0)
                        for lane in range(0, panel_width, LANES):
                            prefetch_result(out, at + lane, finish)
                        if panel == 0:
                            for k in range(0, _FETCHED_DEPTH, LANES):
                                prefetch(a, get(a_rows, row) + get(a_depths, 0) + k)
                    operands = Operands(a, a_rows, top, a_depths, source, origin, depths, depth)
                    if is_woven:
                        weave(tile, operands, blocking.whole - done, blocking.overlap)
                    else:
                        multiply(tile, 0, operands, read_width, ahead, pace)
                    live = min(tile_rows, rows - top)
                    # Whole tiles that need only a bias and the clamp unroll.
                    is_plain = live == tile_rows and is_simple and depth == end_depth - first_depth
                    for lane in range(0, width, LANES):
                        count, base = width - lane, out_base + lane
                        bias = bias_at(finish, bases[3] + column + lane, 0 if by_row else count)
                        for row in range(tile_rows if is_plain else 0):
                            if by_row:
                                bias = splat(get(finish.bias, bases[3] + first_row + top + row))
                            sums = load(tile, row * pitch + lane) + bias
                            store(
                                out,
                                base + get(out_rows, top + row),
                                clamped(sums, finish.low, finish.high),
                                count,
                            )
                        for row in range(0 if is_plain else live):
                            at = base + get(out_rows, top + row)
                            sums = load(tile, row * pitch + lane)
                            if by_row:
                                bias = splat(get(finish.bias, bases[3] + first_row + top + row))
                            if done > first_depth:
                                sums += load(out, at, count)
                            if done + depth < end_depth:
                                store(out, at, sums, count)
                            else:
                                store_finished(out, at, sums + bias, count, finish)

    return body
