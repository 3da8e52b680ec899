"""How the slices of a tensor are cut into tiles. Nothing here depends on the thread count.

In rows, the last axis belongs to the slices and vectors run along a slice. In columns, each lane
has a slice of its own; where the last axes are too short for that, a slice is folded over several
columns.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ops_core.dtypes import Array, Shape
from ops_core.kernels.extents import even_share, rounded_up
from ops_core.kernels.slices.loop import Tiling
from ops_core.kernels.slices.passes import MOST_ROWS
from ops_core.kernels.slices.program import Program
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import coalesced, walk_of

# In elements.
_ROW_TILE = 4096  # stays in the first cache
_LARGE_TILE, _LARGEST_TILE = 2**18, 2**20  # stay in the second cache, and in the last
_SMALL_TILE = 16 * 1024
_WIDEST_TILE = 2048
_NARROWEST_TILE = 256  # narrower strips defeat the prefetcher
_NARROWEST_STRIP = 512
_IN_THE_LAST_CACHE = range(2**20, 2**22)
_FOLDED_WIDTH = 256
# Runs that one part adds up in turn, which bounds the drift of its totals.
_LONGEST_PART = 2048
_ENOUGH_ITEMS = 4
_FEW_PARTS, _FEW_ROWS = 32, 8


class Layout(NamedTuple):
    in_rows: bool
    steps: tuple[int, ...]  # each array's stride from lane to lane
    tiling: Tiling
    tiles: int
    slices_walk: Array
    places_walk: Array
    kept_size: int  # elements of each kept value in a tile


def layout_of(
    program: Program, shape: Shape, axes: Sequence[int], strides: Sequence[Shape]
) -> Layout:
    """The first of `strides` is that of a dense array, and no extent is 0."""
    marks = tuple(strides[0][axis] * (axis in axes) for axis in range(len(shape)))
    merged = coalesced(shape, [*strides, marks])
    single = [[1] + [0] * len(strides)]
    reduced = [axis[:-1] for axis in merged if axis[-1]] or single
    kept = [axis[:-1] for axis in merged if not axis[-1]] or single
    in_rows, steps = bool(merged[-1][-1]), tuple(merged[-1][1:-1])
    extent = kept[-1][0]
    copies = slice_step = copy_step = last_copies = 1
    inner, outer = (reduced[-1], kept[-1]) if in_rows else (kept[-1], reduced[-1])
    can_fold = outer[1:] == [step * inner[0] for step in steps]
    if can_fold and in_rows and _is_short_row(inner[0], _count(reduced[:-1])):
        in_rows, reduced = False, reduced[:-1]
        copies = slice_step = last_copies = inner[0]
    elif can_fold and not in_rows and (fold := _fold(extent, outer[0])) > 1:
        copies, copy_step, last_copies = fold, extent, (outer[0] - 1) % fold + 1
        reduced = [*reduced[:-1], [-(-outer[0] // fold), *(step * fold for step in outer[1:])]]

    length, stacks = _count(reduced), _count(kept[:-1])
    if in_rows:
        width, parts = _row_tiles(length, reduced[-1][0], extent, stacks)
    else:
        columns, parts = _column_tiles(length, extent * copies, stacks)
        width = extent if copy_step > 1 or extent == 1 else min(extent, max(1, columns // copies))
    run = reduced[-1][0]
    jump = reduced[-2][1] if len(reduced) > 1 and run * width * copies <= _SMALL_TILE else 0
    if jump and parts > 1:
        parts = max(-(-length // (_LONGEST_PART * (run if in_rows else 1))), min(parts, _FEW_PARTS))
    part_length = rounded_up(-(-length // parts), run if jump else LANES if in_rows else 1)
    parts, across = -(-length // part_length), -(-extent // width)
    pitch = rounded_up(width * copies, LANES)
    fields = len(program.first_guesses) + len(program.settle.results)
    board_size = pitch * (fields + parts * len(program.add.results))
    kept_size = width * (length // run) * rounded_up(run, LANES) if in_rows else length * pitch
    if not in_rows and length <= _FEW_ROWS and across > 1:
        jump = _NARROWEST_TILE  # there are no rows below to ask for
    folding = (copies, slice_step, copy_step, last_copies)
    return Layout(
        in_rows,
        steps,
        Tiling(width, across, length, part_length, parts, *folding, pitch, board_size, jump),
        across * stacks,
        walk_of(kept, [0] * len(strides)),
        walk_of(reduced, [0] * len(strides)),
        kept_size if parts == 1 else 2 * LANES,
    )


def fills_lanes(shape: Shape, axes: Sequence[int]) -> bool:
    """Whether the last axes, alone or folded with those before them, fill a third of a vector."""
    marked = [(extent, axis in axes) for axis, extent in enumerate(shape) if extent > 1]
    runs = itertools.groupby(marked, key=lambda pair: pair[1])
    *earlier, (last, in_rows) = [(math.prod(n for n, _ in run), mark) for mark, run in runs]
    before = earlier[-1][0] if earlier else 1
    can_fold_rows = _is_short_row(last, math.prod(extent for extent, mark in earlier if mark))
    copies = (before if can_fold_rows else 1) if in_rows else _fold(last, before)
    return last * copies > LANES // 3


def _fold(columns: int, rows: int) -> int:
    """Rows to lay side by side. Merging the copies is slow, so they stay few beside the rows."""
    if columns >= 4 * LANES:
        return 1
    fold = min(_FOLDED_WIDTH // columns, rows // 32)
    if fold >= LANES:
        return fold // LANES * LANES
    return max(1, fold, min(LANES // columns, rows // 8))


def _is_short_row(length: int, rows: int) -> bool:
    """Whether a slice's rows are so short and many that it had better lie in columns."""
    return length < 4 * LANES and rows * 2 > length + 16


def _row_tiles(length: int, run: int, extent: int, stacks: int) -> tuple[int, int]:
    """The slices in a tile, and the parts that it is cut into."""
    # Slices of several runs stay whole in narrow strips, unless a second reading costs little.
    is_read_twice = length * extent * stacks in _IN_THE_LAST_CACHE
    strip = _ROW_TILE // run if is_read_twice else -(-_NARROWEST_STRIP // run)
    width = min(MOST_ROWS, extent, max(1, _ROW_TILE // length, strip))
    width -= width % LANES if LANES < width < extent else 0
    size, tiles = width * length, stacks * -(-extent // width)
    if length // run <= _LONGEST_PART and _stays_whole(size, tiles):
        return width, 1
    return width, -(-size // _SMALL_TILE)


def _column_tiles(length: int, columns: int, stacks: int) -> tuple[int, int]:
    """The columns in a tile, and the parts that it is cut into."""
    if length <= _LONGEST_PART:
        width = _even_width(columns, min(_WIDEST_TILE, max(_NARROWEST_TILE, _ROW_TILE // length)))
        size, tiles = width * length, stacks * -(-columns // width)
        if _stays_whole(size, tiles):
            return width, 1
    width = _even_width(columns, _WIDEST_TILE)
    # A part's totals are merged by one thread, so they must be small beside the part.
    rows = min(_LONGEST_PART, max(64, _SMALL_TILE // width, length // 64))
    return width, -(-length // rows)


def _stays_whole(size: int, tiles: int) -> bool:
    """The larger tiles are, the more of them it takes to keep the threads even."""
    are_enough = tiles >= _ENOUGH_ITEMS * -(-size // _LARGE_TILE)
    return size <= _SMALL_TILE or (size <= _LARGEST_TILE and are_enough)


def _even_width(columns: int, most: int) -> int:
    return min(columns, rounded_up(even_share(columns, most), LANES))


def _count(axes: list[list[int]]) -> int:
    return math.prod(axis[0] for axis in axes)
