"""Cutting images into tiles that fit the cache, fill the lanes and keep every thread busy.

Each result is summed in the same order whatever the tiles, so the choice is only about speed.
"""

import itertools
from typing import NamedTuple

from ops_core.families.windows import Axis
from ops_core.kernels.pool import thread_count
from ops_core.kernels.target import LANES

_WIDEST_ROW = 8192 // LANES  # vectors
_MOST_ROWS = 4096
_LEAST_CHANNEL_BLOCK = 64
_PIECES = (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 48, 64, 128, 256)
# In the time spent on one vector.
_ROW_COST, _ITEM_COST, _WORTH_PLANNING = 6, 60, 1024


class Images(NamedTuple):
    """A batch in NHWC order; NCHW is a larger batch with one channel."""

    batch: int
    rows: Axis
    columns: Axis
    channels: int

    @property
    def transposed(self) -> bool:
        """Whether the lanes are tiles, because channels would leave half of them idle."""
        return 2 * self.channels <= LANES

    def vectors(self, channels: int) -> int:
        """Those that the channels of one pixel take."""
        return channels if self.transposed else -(-channels // LANES)


class Segment(NamedTuple):
    """A stretch of one axis, which is repeated `repeats` times, `advance` windows apart."""

    windows: range
    cells: range  # those that the windows read, and the owned ones
    owned: range  # the cells whose gradient it writes
    repeats: int
    advance: int


class Tiles(NamedTuple):
    rows: Segment
    columns: Segment
    channels: Segment

    @property
    def in_an_image(self) -> int:
        return self.rows.repeats * self.columns.repeats * self.channels.repeats

    def items(self, images: Images) -> int:
        return -(-images.batch * self.in_an_image // (LANES if images.transposed else 1))

    def item_cost(self, images: Images) -> int:
        height = max(len(self.rows.cells), len(self.rows.windows))
        width = max(len(self.columns.cells), len(self.columns.windows))
        return height * (width * images.vectors(len(self.channels.cells)) + _ROW_COST) + _ITEM_COST

    @property
    def reads_only_its_own(self) -> bool:
        return all(segment.cells == segment.owned for segment in self)


def _segment(axis: Axis, first: int, end: int, repeats: int, backward: bool) -> Segment:
    def start_of(window: int) -> int:
        return max(0, window * axis.stride - axis.before)

    owned = range(start_of(first), start_of(end) if end < axis.output else axis.size)
    windows = range(max(0, first - _overlap(axis)) if backward else first, end)
    reach = min(axis.size, (end - 1) * axis.stride - axis.before + axis.span)
    cells = range(start_of(windows.start), max(reach, owned.stop) if backward else reach)
    return Segment(windows, cells, owned, repeats, end - first)


def _overlap(axis: Axis) -> int:
    """The earlier windows that reach into a window."""
    return (axis.span - 1) // axis.stride


def cut(axis: Axis, pieces: int, thin_head: bool, backward: bool) -> list[Segment]:
    """A head and a tail that take all that touches the padding, and like segments between."""
    first = -(-axis.before // axis.stride) + (_overlap(axis) if backward else 0)
    end = min(axis.output, (axis.size + axis.before - axis.span) // axis.stride + 1)
    if backward and axis.output * axis.stride - axis.before != axis.size:
        end = min(end, axis.output - 1)
    length = max(1, (end - first) // pieces if thin_head else -(-axis.output // pieces))
    head = first if thin_head or not first else max(first, length)
    if pieces == 1 or head >= axis.output:
        return [_segment(axis, 0, axis.output, 1, backward)]
    repeats = max(0, (end - head) // length)
    tail = head + repeats * length
    parts = ((0, head, 1), (head, head + length, repeats), (tail, axis.output, 1))
    return [_segment(axis, *part, backward) for part in parts if part[0] < part[1] and part[2]]


def _extent(axis: Axis) -> int:
    return max(axis.size, axis.output)


def _channel_blocks(images: Images) -> list[Segment]:
    channels = images.channels
    block = max(_LEAST_CHANNEL_BLOCK, _WIDEST_ROW // _extent(images.columns) * LANES)
    if channels < 2 * block:
        block = channels
    whole, rest = range(block), range(channels - channels % block, channels)
    parts = ((whole, channels // block), (rest, 1))
    return [Segment(part, part, part, repeats, block) for part, repeats in parts if part]


def _time(images: Images, tiling: list[Tiles], backward: bool) -> float:
    costs = [(tiles.items(images), tiles.item_cost(images)) for tiles in tiling]
    threads, longest = thread_count(), max(cost for _, cost in costs)
    shared = max(longest, sum(items * cost for items, cost in costs) / threads)
    time = shared + 0.3 * longest * (threads > 1)
    needs_own_output = backward and not all(tiles.reads_only_its_own for tiles in tiling)
    return time * 1.15 if needs_own_output else time


def choose_tiles(images: Images, backward: bool) -> list[Tiles]:
    """The longest items come first, so that threads end together."""
    blocks = _channel_blocks(images)
    width = _extent(images.columns) * images.vectors(len(blocks[0].cells))
    least_columns, least_rows = -(-width // _WIDEST_ROW), -(-_extent(images.rows) // _MOST_ROWS)

    def tiling(row_pieces: int, thin_rows: bool, thin_columns: bool) -> list[Tiles]:
        rows = cut(images.rows, row_pieces * least_rows, thin_rows, backward)
        columns = cut(images.columns, least_columns, thin_columns, backward)
        return [Tiles(*parts) for parts in itertools.product(rows, columns, blocks)]

    best = tiling(1, False, False)
    is_plenty = all(tiles.items(images) >= 8 * thread_count() for tiles in best)
    if not is_plenty and _time(images, best, backward) > _WORTH_PLANNING:
        options = itertools.product(_PIECES, (False, True), {False, least_columns > 1})
        best = min(itertools.starmap(tiling, options), key=lambda t: _time(images, t, backward))
    return sorted(best, key=lambda tiles: -tiles.item_cost(images))
