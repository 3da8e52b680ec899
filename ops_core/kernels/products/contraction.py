"""A matrix product whose batches, rows and depth each run over any number of strided axes.

That makes it a convolution with no columns written out: rows are pixels and the depth is a window.
"""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.alignment import LINE_ELEMENTS
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.products.narrow_tiles import WEAVE, woven_product
from ops_core.kernels.products.tiles import (
    Finish,
    Operands,
    Runs,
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
_FETCHED_DEPTH, _FETCHED_AHEAD = 128, 384  # elements of a row of a, and of b as it is staged
_STEPS_AHEAD, _MOST_TILES_AHEAD = 256, 4  # along the depth, in which memory answers


class Blocking(NamedTuple):
    """An item is a block of rows and a group of panels, for one batch and part of the depth."""

    rows: int
    depth: int
    columns: int
    block: int
    group: int
    chunk: int
    part: int  # of the depth; each has a result of its own, `part_step` after the last one
    part_step: int
    panel_step: int  # in b
    packed: bool  # whether b's last panel is filled with zeros
    staged_step: int  # between panels, if each thread packs the chunks of b for itself; else 0
    ahead: int  # from a chunk of b to the one that is read next,
    last_ahead: int  # and from the last chunk of a sum
    beside: int  # if the rows of b lie far apart: how far along each one to ask for; else 0
    bias_by_row: bool
    whole: int  # of a woven depth, and
    overlap: int  # as `woven_product` has them


class _Spot(NamedTuple):
    """Where a tile goes."""

    top: int  # in the block
    rows: int
    corner: int
    width: int
    channel: int  # of the bias, which runs along the columns unless it is
    by_row: bool
    is_first: bool  # among the chunks of its sum
    is_last: bool


class _Stage(NamedTuple):
    cells: Array
    pitch: int
    step: int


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
def _stage(b: Array, base: int, places: Array, depth: int, width: int, stage: _Stage) -> None:
    cells, pitch, step = stage
    rows_ahead = _FETCHED_AHEAD // width + 2
    for k in range(depth):
        at, later = base + get(places, k), base + get(places, min(k + rows_ahead, depth - 1))
        column, to = 0, k * pitch
        while column < width:
            for lane in range(0, pitch, LANES):
                prefetch(b, later + column + lane)
                store(cells, to + lane, load(b, at + column + lane, width - column - lane))
            column, to = column + pitch, to + step


@kernel_family
def contraction(tile_rows: int, vectors: int, is_woven: bool) -> Callable[..., None]:
    """The walks step through (a, b, out, bias) for batches, (a, out) for rows, (a, b) for depth."""
    multiply, weave = tile_product(tile_rows, vectors), woven_product(tile_rows, vectors)
    pitch = vectors * LANES  # of the tile, and of a panel of b
    panel_width, tile_size = pitch // WEAVE if is_woven else pitch, tile_rows * pitch

    @device
    def store_tile(tile: Array, out: Array, out_rows: Array, spot: _Spot, finish: Finish) -> None:
        top, live, corner, width, channel, by_row, is_first, is_last = spot
        # Whole tiles that need only a bias and the clamp unroll.
        is_plain = live == tile_rows and is_first and is_last and not finish.residual.size
        for lane in range(0, width, LANES):
            count, base = width - lane, corner + lane
            bias = bias_at(finish, channel + lane, 0 if by_row else count)
            for row in range(tile_rows if is_plain else 0):
                if by_row:
                    bias = splat(get(finish.bias, channel + row))
                sums = clamped(load(tile, row * pitch + lane) + bias, finish.low, finish.high)
                store(out, base + get(out_rows, top + row), sums, count)
            for row in range(0 if is_plain else live):
                at, sums = base + get(out_rows, top + row), load(tile, row * pitch + lane)
                if by_row:
                    bias = splat(get(finish.bias, channel + row))
                if not is_first:
                    sums += load(out, at, count)
                if is_last:
                    store_finished(out, at, sums + bias, count, finish)
                else:
                    store(out, at, sums, count)

    def body(
        start: int,
        stop: int,
        blocking: Blocking,
        runs: Runs,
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
        group_width = blocking.group * panel_width
        staged = blocking.staged_step > 0 and not is_woven
        groups = -(-blocking.columns // group_width)
        blocks = -(-blocking.rows // blocking.block)
        parts = -(-blocking.depth // blocking.part)
        by_row = blocking.bias_by_row and finish.bias.size > 0
        listed_depth, held = -1, (-1, -1, -1)
        stage_depths = stack(MOST_DEPTH, row_walk)
        for k in range(blocking.chunk if staged else 0):
            put(stage_depths, k, k * pitch)
        source, depths = (stage, stage_depths) if staged else (b, b_depths)
        panel_step = blocking.staged_step if staged else blocking.panel_step
        lead = tile_rows * min(1 + _STEPS_AHEAD // blocking.chunk, _MOST_TILES_AHEAD)
        fetched, out_ahead = min(runs.length, _FETCHED_DEPTH), lead * row_walk[0, 2]
        for item in range(start, stop):
            rest, group = divmod(item, groups)
            rest, block = divmod(rest, blocks)
            batch, part = divmod(rest, parts)
            seek(batch_walk, batch, counters, bases)
            first_row, left = block * blocking.block, group * group_width
            rows = min(blocking.block, blocking.rows - first_row)
            span = min(group_width, blocking.columns - left)
            if item == start or group == 0:
                _list_places(row_walk, first_row, rows, bases[0], a_rows, out_rows)
                for spare in range(rows, rows + tile_rows - 1):
                    put(a_rows, spare, get(a_rows, 0))
            pace = 0 if staged else min(LANES, -(-pitch * tile_rows // rows))
            b_base = bases[1] + group * blocking.group * blocking.panel_step
            out_base, first_depth = bases[2] + part * blocking.part_step, part * blocking.part
            end_depth = min(first_depth + blocking.part, blocking.depth)
            for done in range(first_depth, end_depth, blocking.chunk):
                depth = min(blocking.chunk, end_depth - done)
                is_first, is_last = done == first_depth, done + depth == end_depth
                if done != listed_depth:
                    listed_depth = done
                    _list_places(depth_walk, done, depth, 0, a_depths, b_depths)
                first_run = runs.length - (done % runs.length if done else 0)
                if staged and held != (b_base, done, span):
                    held = b_base, done, span
                    _stage(b, b_base, b_depths, depth, span, _Stage(stage, pitch, panel_step))
                # Between them, the tiles fetch the next chunk of a packed b, as slowly as they can.
                ahead = get(depths, 0) + (blocking.last_ahead if is_last else blocking.ahead)
                # Of a window's runs, the rows before have read all but the last.
                a_ahead = get(a_depths, max(depth - runs.length, 0)) + lead * row_walk[0, 1]
                for top in range(0, rows, tile_rows):
                    live = min(tile_rows, rows - top)
                    for row in range(top, top + live if group == 0 else top):
                        for k in range(0, fetched, LINE_ELEMENTS):
                            prefetch(a, get(a_rows, row) + a_ahead + k)
                    origin, column = 0 if staged else b_base, left
                    while column < left + span:
                        for row in range(top, top + live):
                            at = out_base + get(out_rows, row) + column + out_ahead
                            for lane in range(0, panel_width, LANES):
                                prefetch_result(out, at + lane, finish)
                        for k in range(depth if blocking.beside and top == 0 else 0):
                            for lane in range(0, panel_width, LINE_ELEMENTS):
                                prefetch(b, origin + get(depths, k) + blocking.beside + lane)
                        width = min(panel_width, left + span - column)
                        operands = Operands(
                            a, a_rows, top, a_depths, source, origin, depths, depth, runs, first_run
                        )
                        if is_woven:
                            weave(tile, operands, blocking.whole - done, blocking.overlap)
                        else:
                            read = (
                                -(-width // LANES) * LANES if blocking.packed or staged else width
                            )
                            multiply(tile, 0, operands, read, origin + ahead, pace)
                        channel = bases[3] + (first_row + top if by_row else column)
                        corner = out_base + column
                        spot = _Spot(top, live, corner, width, channel, by_row, is_first, is_last)
                        store_tile(tile, out, out_rows, spot, finish)
                        origin, column = origin + panel_step, column + panel_width
                    ahead += depth * pace

    return body
