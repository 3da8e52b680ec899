"""Which way one strided copy is quickest, and in tiles of what shape."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array
from ops_core.kernels.copying.loop import Method
from ops_core.kernels.copying.patterns import DEPTH, STROKES, strokes_of
from ops_core.kernels.target import HAS_AVX512, LANES, PERMUTES

TILE = 4096
# Smaller copies go by rows, which spares them the planning and the other kernels.
WORTH_CHOOSING = 2048
_UNROLLED, SHORT_AXIS, _SMALL_PLANE = 3, 8, 512
_LONGEST_PATTERN, _MANY_PERIODS = 64 * LANES, 24
_LONG_RUN = 4 * LANES
_THIN = 0.75  # of the elements that it spans
_SMALLEST_STRIP, _FEWEST_STRIPS, _FEWEST_ROWS = 128, 64, 48
_TILE_COST, _STROKE_COST, _LINE_COST, _TRIPLE_COST = 50, 15, 5, 1.5  # cycles
_MASKED_STORE_COST = 0 if HAS_AVX512 else 8
_NO_TABLE = np.empty(0, INT64)


class Axis(NamedTuple):
    extent: int
    source: int
    target: int


class Choice(NamedTuple):
    cost: float  # in processor cycles an element
    method: Method
    across: Axis
    down: Axis
    rest: list[Axis]
    tile: tuple[int, int]
    table: Array = _NO_TABLE
    lanes: Array = _NO_TABLE


_UNIT = Axis(1, 0, 0)


def choose(axes: list[Axis], itemsize: int, favourite: Method | None) -> Choice:
    """The axes ascend in the target, innermost first."""
    choices = [_by_rows(axes, itemsize)]
    if math.prod(axis.extent for axis in axes) >= WORTH_CHOOSING and not _is_vector_run(axes[0]):
        choices += filter(None, [_by_transposing(axes, itemsize), _by_pattern(axes, itemsize)])
    return min(choices, key=lambda each: (each.method != favourite, each.cost))


def span_of(axes: list[Axis], side: str = "target") -> int:
    return sum((axis.extent - 1) * abs(getattr(axis, side)) for axis in axes) + 1


def _is_vector_run(axis: Axis) -> bool:
    return axis.target == 1 and abs(axis.source) <= 1 and axis.extent >= LANES


def _second_axis(across: Axis, others: list[Axis]) -> tuple[Axis, list[Axis]]:
    """The densest in the source, if it is denser than `across`; else the next in the target.

    Axes so short that a tile would be mostly overhead are passed over for a long one after them.
    """
    denser = [axis for axis in others if 0 < abs(axis.source) < abs(across.source)]
    down = min(denser, key=lambda axis: abs(axis.source), default=others[0] if others else _UNIT)
    if down.extent < SHORT_AXIS and across.extent * down.extent < _SMALL_PLANE:
        down = next((axis for axis in others if axis.extent >= SHORT_AXIS), down)
    return down, [axis for axis in others if axis is not down]


def _tile(across: Axis, down: Axis, size: int, multiple: int = 1) -> tuple[int, int]:
    is_crossed = 0 < abs(down.source) < abs(across.source) or 0 < down.target < across.target
    width = min(across.extent, size // min(down.extent, 64) if is_crossed else size)
    width = -(-max(width, 1) // multiple) * multiple
    return width, max(1, min(down.extent, round(size / width)))


def _by_rows(axes: list[Axis], itemsize: int) -> Choice:
    across, *others = axes
    is_unrolled = across.extent <= _UNROLLED
    is_run = _is_vector_run(across) or (across.target == 1 and across.source in (0, 1))
    if not (is_run or is_unrolled) and across.extent < SHORT_AXIS:
        across = max(axes, key=lambda axis: min(axis.extent, 32))
        others = [axis for axis in axes if axis is not across]
    down, rest = _second_axis(across, others)
    size = TILE * 8 // itemsize if _is_vector_run(across) else TILE
    width, height = _tile(across, down, size)
    count = math.prod(axis.extent for axis in axes)
    # A thin strip keeps pace with the copies beside it, while their cache lines are at hand.
    if count < _THIN * span_of(axes):
        fewest = min(_SMALLEST_STRIP, count // _FEWEST_STRIPS)
        width = min(width, max(TILE // across.target, -(-fewest // down.extent), 1))
        height = min(height, max(TILE // max(down.target, 1), fewest // width, 1))
    for pitch in (down.source, down.target):
        if width < _THIN * pitch <= _SMALL_PLANE:
            height = min(height, max(TILE // pitch, _FEWEST_ROWS))
    cost = 1 if is_unrolled else 2 / width if is_run else 1.5 + 4 / width
    if across == (3, 1, 1) and 3 == down.target <= down.source:
        cost = _TRIPLE_COST / 3
    return Choice(cost + 10 / (width * height), "rows", across, down, rest, (width, height))


def offsets_of(steps: Iterable[tuple[int, int]]) -> Array:
    """Of every element of a block whose extents and strides are given, innermost first."""
    offsets = np.zeros(1, np.int64)
    for extent, stride in steps:
        offsets = (np.arange(extent)[:, None] * stride + offsets).ravel()
    return offsets


def _dense_run(axes: list[Axis], side: str) -> list[Axis]:
    """The axes, innermost first, that make a dense run of a few vectors on that side."""
    run: list[Axis] = []
    while (length := math.prod(axis.extent for axis in run)) < _LONG_RUN:
        following = [axis for axis in axes if getattr(axis, side) == length]
        if not following:
            break
        run.append(following[0])
    return run


def _by_transposing(axes: list[Axis], itemsize: int) -> Choice | None:
    """An axis that would lengthen both the rows and the columns goes where it saves more."""
    longest_row, options = _dense_run(axes, "target"), []
    for count in range(1, len(longest_row) + 1):
        row = longest_row[:count]
        column = _dense_run([axis for axis in axes if axis not in row], "source")
        if column and math.prod(axis.extent for axis in column) < LANES:
            del column[1:]
        if column and row[0].source:
            options.append(_in_squares(row, column, [a for a in axes if a not in row + column]))
    return min(options, key=lambda each: each.cost, default=None)


def _in_squares(row: list[Axis], column: list[Axis], rest: list[Axis]) -> Choice:
    across, down = row[-1], column[-1]
    lengths = across.extent * across.target, down.extent * down.source
    width = _steps_for(TILE // min(lengths[1], 64), across.extent, across.target)
    height = _steps_for(TILE // (width * across.target), down.extent, down.source)
    starts = (
        offsets_of([*((axis.extent, axis.source) for axis in row[:-1]), (width, across.source)]),
        offsets_of([*((axis.extent, axis.target) for axis in column[:-1]), (height, down.target)]),
    )
    length = max(LANES, *map(len, starts))
    table = np.concatenate([np.pad(each, (0, length - len(each)), "edge") for each in starts])
    squares = math.prod(-(-len(each) // LANES) for each in starts)
    shuffles = 2 * LANES if 2 * lengths[1] <= LANES else 4 * LANES
    cost = (shuffles * squares + _TILE_COST) / math.prod(map(len, starts))
    return Choice(cost, "transposing", across, down, rest, (width, height), table)


def _steps_for(length: int, extent: int, block: int) -> int:
    """About `length` elements of an axis whose steps are blocks: whole vectors, if that is near."""
    steps, period = -(-max(length, LANES) // block), LANES // math.gcd(block, LANES)
    steps = -(-steps // period) * period if period <= 2 * steps else steps
    return extent if 2 * extent <= 3 * steps else steps


def _by_pattern(axes: list[Axis], itemsize: int) -> Choice | None:
    """The short inner axes repeat along one of the longer ones."""
    options = []
    for place, across in enumerate(axes if itemsize in PERMUTES else ()):
        period = LANES // math.gcd(across.target, LANES)
        has_gaps = across.target > math.prod(axis.extent for axis in axes[:place])
        if period * across.target > _LONGEST_PATTERN or (has_gaps and across.target > 2 * LANES):
            break
        is_scattered = place == 0 and abs(across.source) >= LANES  # a window for every lane
        if across.extent >= max(period, SHORT_AXIS) and not is_scattered:
            options.append(_in_strokes(axes, place, period))
    return min(options, key=lambda each: each.cost, default=None)


def _in_strokes(axes: list[Axis], place: int, period: int) -> Choice:
    across = axes[place]
    block = [*axes[:place], across._replace(extent=period)]
    sources = offsets_of((axis.extent, axis.source) for axis in block)
    table, lanes = strokes_of(sources, offsets_of((a.extent, a.target) for a in block), period)
    down, rest = _second_axis(across, axes[place + 1 :])
    steps = min(max(TILE // across.target, _MANY_PERIODS * period), 2 * TILE // across.target)
    width, height = _tile(across, down, steps, period)
    repeats = -(-across.extent // period) * period / across.extent
    overheads = (_LINE_COST + _STROKE_COST / height) * period / min(width, across.extent)
    is_masked = across.target > len(sources) // period
    stroke = 0.5 + 1.5 * table[DEPTH] + _MASKED_STORE_COST * is_masked
    cost = table[STROKES] * (stroke * repeats + overheads) / len(sources)
    return Choice(cost, "pattern", across, down, rest, (width, height), table, lanes)
