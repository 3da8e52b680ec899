"""Matrix products of strided views: the choice of tile and blocks, and the packing of panels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ops_core.dtypes import Array, DType, Shape, Spec
from ops_core.families.jobs import Job, finishing_step, memory_of
from ops_core.kernels.extents import even_share, rounded_up
from ops_core.kernels.pool import thread_count
from ops_core.kernels.products.contraction import MOST_DEPTH, Blocking, contraction
from ops_core.kernels.products.narrow_tiles import WEAVE
from ops_core.kernels.products.tiles import Runs
from ops_core.kernels.target import LANES, VECTOR_REGISTERS
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace import Tensor, assemble
from ops_core.trace.shapes import dense_strides
from ops_core.trace.tensor import Key

# Rows and vectors, by how many vectors the registers hold. The first are the quickest when full.
# Each row takes a general register too, and with more of them the loop spills.
_TILES = {
    32: ((6, 4), (7, 3), (8, 2), (8, 1), (4, 4), (1, 8)),
    16: ((6, 2), (4, 3), (8, 1), (1, 6)),
    8: ((6, 1), (1, 4)),
}
_BLOCK_ROWS = 200
_ITEMS_A_THREAD, _GROUPS_A_THREAD = 6, 16
# Columns that a tile's rows of a serve while they are in the first cache.
_GROUP_WIDTH = 64
_SWEPT_WIDTH, _SWEPT_DEPTH = 256, 128
# A long sum with a small result is cut into parts, which also keeps it from drifting.
_PART_DEPTH = 2048
_PARTS_SIZE = 2**18
# Threads that share a packed b pass it between their caches, so each packs a small one itself.
_ROWS_WORTH_STAGING, _MOST_STAGED_BYTES = 48, 2**22
# Weaving copies b and adds up lanes, so it needs many rows and terms, and a clear gain.
_FEWEST_WOVEN_ROWS, _LEAST_WOVEN_DEPTH, _LEAST_WOVEN_GAIN = 256, 32, 1.15
_UNWEAVING_STEPS = 4
PRODUCTS_A_COST = 6


class Tile(NamedTuple):
    rows: int
    vectors: int

    @property
    def width(self) -> int:
        return self.vectors * LANES


def _tiles(dtype: DType) -> list[Tile]:
    return [Tile(*tile) for tile in _TILES[VECTOR_REGISTERS * 4 // dtype.itemsize]]


def _time(tile: Tile, rows: int, columns: int) -> float:
    """Of one term of every sum."""

    def step_time(vectors: int) -> float:
        loads = tile.rows + vectors
        return max(tile.rows * vectors, loads + 4) + loads / 6

    panels, left = divmod(-(-columns // LANES), tile.vectors)
    return -(-rows // tile.rows) * (panels * step_time(tile.vectors) + left * step_time(1))


def best_tile(rows: int, columns: int, dtype: DType) -> Tile:
    return min(_tiles(dtype), key=lambda tile: _time(tile, rows, columns))


def woven_tile(rows: int, depth: int, run: int, columns: int, dtype: DType) -> Tile | None:
    """If weaving pays, where each `run` of the depth lies side by side in a."""
    if run < WEAVE or rows < _FEWEST_WOVEN_ROWS or depth < _LEAST_WOVEN_DEPTH:
        return None

    def time(tile: Tile) -> float:
        sums = _time(tile, rows, rounded_up(WEAVE * columns, tile.width))
        return sums * (-(-run // WEAVE) / run + _UNWEAVING_STEPS / depth)

    tile = min((tile for tile in _tiles(dtype) if tile.rows > WEAVE), key=time)
    plain_time = _time(best_tile(rows, columns, dtype), rows, columns)
    return tile if _LEAST_WOVEN_GAIN * time(tile) < plain_time else None


def _woven(a: Tensor, b: Tensor, batch_rank: int) -> tuple[Tensor, Tensor]:
    """The last axis of the depth, which is dense in a, becomes steps of `WEAVE` terms.

    If it ends in a short step, it also becomes the first axis, so that short steps come last.
    """
    *outer, run, columns = b.shape
    whole, steps = run // WEAVE * WEAVE, -(-run // WEAVE)
    if whole < run:
        pieces: list[tuple[Key, Tensor]] = [
            ((..., slice(whole), slice(None)), b[..., :whole, :]),
            ((..., slice(whole - run, None), slice(None)), b[..., whole:, :]),
        ]
        b = assemble(Spec(b.dtype, (*outer, steps * WEAVE, columns)), pieces, fill=0)
    terms = b.reshape([*outer, steps, WEAVE, columns]).moveaxis(-2, -1)
    place = batch_rank if whole < run else len(outer)
    a, terms = a[..., ::WEAVE].moveaxis(-1, place - len(outer) - 1), terms.moveaxis(-3, place)
    return a, terms.reshape([*terms.shape[:-2], columns * WEAVE])


def even_block(rows: int, tile: Tile, most: int, items_a_block: int) -> int:
    """Rows in each of a few equal blocks, which give every thread several items if they can."""
    wanted = -(-_ITEMS_A_THREAD * thread_count() // items_a_block)
    blocks = max(-(-rows // most), min(wanted, rows // (4 * tile.rows)))
    return rounded_up(-(-rows // blocks), tile.rows)


def packed(b: Tensor, batch_rank: int, width: int) -> Tensor:
    """From [*batch, *depth, columns] to dense [*batch, panels, *depth, width], ending in zeros."""
    *outer, columns = b.shape
    whole, left = divmod(columns, width)
    panels = b[..., : whole * width].reshape([*outer, whole, width]).moveaxis(-2, batch_rank)
    if not left:
        return panels.dense()
    batch = (slice(None),) * batch_rank
    shape = (*outer[:batch_rank], whole + 1, *outer[batch_rank:], width)
    pieces: list[tuple[Key, Tensor]] = [
        ((*batch, slice(whole)), panels),
        ((*batch, whole, ..., slice(left)), b[..., whole * width :]),
    ]
    return assemble(Spec(b.dtype, shape), pieces, fill=0)


def contract(
    a: Tensor,
    b: Tensor,
    batch_rank: int,
    *,
    pack: bool,
    order: Sequence[int] | None = None,
    in_parts: bool = False,
    bias_by_row: bool = False,
) -> Tensor:
    """[*batch, *rows, *depth] times [*batch, *depth, columns], as [*batch, *rows, columns].

    `order` permutes the result's axes before the columns; a bias runs along the last batch axis and
    the columns, if it ends in that one, or with `bias_by_row` along that axis and the rows.
    Without `pack`, b is read where it lies if its columns are side by side. Nothing is empty.
    `in_parts` allows a long sum to be cut up and the parts added.
    """
    batch, depths, columns = b.shape[:batch_rank], b.shape[batch_rank:-1], b.shape[-1]
    row_axes = slice(batch_rank, a.ndim - len(depths))
    rows, terms = math.prod(a.shape[row_axes]), math.prod(depths)
    *spread, (run, run_step) = coalesced(depths, [a.view.strides[row_axes.stop :]])
    woven = woven_tile(rows, terms, run, columns, a.dtype) if run_step == 1 else None
    tile = woven or best_tile(rows, columns, a.dtype)
    if woven:
        depths = (*(extent for extent, _ in spread), run)
        a = a.reshape([*a.shape[: row_axes.stop], *depths])
        (a, b), pack = _woven(a, b.reshape([*batch, *depths, columns]), batch_rank), True
    depths, panels = b.shape[batch_rank:-1], -(-b.shape[-1] // tile.width)
    depth = math.prod(depths)
    is_in_rows = b.view.strides[-1] == 1
    is_crooked = any(step % LANES for step in b.view.strides[batch_rank:-1])
    is_own = is_in_rows and not b.is_constant and b.view.buffer.spec.nbytes <= _MOST_STAGED_BYTES
    staged = (pack or is_crooked) and is_own and rows >= _ROWS_WORTH_STAGING and not woven
    # Read down a panel, so large a b would miss the caches on every row.
    is_swept = is_in_rows and not pack and columns >= _SWEPT_WIDTH
    is_swept &= depth * columns * b.dtype.itemsize > _MOST_STAGED_BYTES
    staged |= is_swept
    pack = (pack or not is_in_rows) and not staged
    if pack:
        b = packed(b, batch_rank, tile.width)
        panel_step = b.view.strides[batch_rank]
    else:
        panel_step = tile.width
    extents = a.shape[: row_axes.stop]
    order = order or range(len(extents))
    shape = (*(extents[axis] for axis in order), columns)
    steps = tuple(dense_strides(shape)[order.index(axis)] for axis in range(len(extents)))
    a_steps, b_steps = a.view.strides, b.view.strides
    bias_length, repeats = (rows, columns) if bias_by_row else (columns, 1)
    bias_steps = (0,) * (batch_rank - 1) + (bias_length,)
    batch_axes = coalesced(batch, [a_steps, b_steps, steps, bias_steps])
    a_depth_steps, b_depth_steps = a_steps[row_axes.stop :], b_steps[-1 - len(depths) : -1]
    read_steps = [tile.width * step for step in dense_strides(depths)] if staged else b_depth_steps
    runs = Runs(*coalesced(depths, [a_depth_steps, tuple(read_steps)])[-1])
    walks = (
        walk_of([*batch_axes, [1] * 5], [a.view.offset, b.view.offset, 0, 0]),
        _walk(a.shape[row_axes], a_steps[row_axes], steps[row_axes]),
        _walk(depths, a_depth_steps, b_depth_steps),
    )
    size = math.prod(shape)
    parts = max(1, min(depth // _PART_DEPTH, _PARTS_SIZE // size)) if in_parts else 1
    part = -(-depth // parts)
    parts = -(-depth // part)
    spare_items = math.prod(batch) * parts * panels * -(-rows // _BLOCK_ROWS)
    spare_items //= _GROUPS_A_THREAD * thread_count()
    group = _SWEPT_WIDTH // tile.width if is_swept else min(_GROUP_WIDTH // tile.width, spare_items)
    group = even_share(panels, max(1, group))
    items_a_block = math.prod(batch) * parts * -(-panels // group)
    block = even_block(rows, tile, _BLOCK_ROWS, items_a_block)
    chunk = even_share(part, _SWEPT_DEPTH if is_swept else MOST_DEPTH)
    if staged:
        ahead = last_ahead = 0
    elif pack or (in_parts and chunk < part):
        ahead = chunk * (tile.width if pack else b_steps[-2])
        last_ahead = ahead + (group - 1) * panel_step * pack
    else:
        ahead = last_ahead = group * panel_step if panels > group else batch_axes[-1][2]
    is_far = b.view.buffer.spec.nbytes > _MOST_STAGED_BYTES and columns >= _SWEPT_WIDTH
    beside = _GROUP_WIDTH * (is_far and not (pack or staged))
    # Not a multiple of a page, which would crowd the panels into a few sets of the cache.
    staged_step = (chunk | 1) * tile.width * staged
    blocking = Blocking(
        *(rows, depth, columns, block, group, chunk, part, size, panel_step, pack, staged_step),
        *(ahead, last_ahead, beside, bias_by_row, terms // run * (run // WEAVE), -run % WEAVE),
    )
    items = items_a_block * -(-rows // block)
    cost = block * group * tile.width * (part // PRODUCTS_A_COST + 2)
    room = [Spec(a.dtype, (group * staged_step,))]
    kernel = contraction(*tile, bool(woven))
    job = Job(kernel, items, cost, size * terms, (blocking, runs, *walks), room, forwards=True)
    spec = Spec(a.dtype, (parts * size,))
    takes_bias = bias_by_row or not batch or order[-1] == batch_rank - 1
    channels = math.prod(batch[-1:]) * bias_length if takes_bias else None
    sums = finishing_step(job, [memory_of(a), memory_of(b)], spec, channels, repeats)
    return sums.reshape(shape) if parts == 1 else sums.reshape((parts, *shape)).sum(0)


def _walk(extents: Shape, steps: Shape, other_steps: Shape) -> Array:
    return walk_of(coalesced(extents, [steps, other_steps]), [0, 0])
