"""Choosing how one strided copy is done, and cutting it into tiles."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array, Shape
from ops_core.kernels.copying.loop import Method
from ops_core.kernels.copying.patterns import DEPTH, STROKES, strokes_of
from ops_core.kernels.copying.tiles import Plane
from ops_core.kernels.target import LANES, PERMUTES
from ops_core.kernels.walk import coalesced

TILE = 4096
# Smaller copies go by rows, which spares them the planning and the other kernels.
_WORTH_CHOOSING = 2048
_LINE_BYTES = 64
_UNROLLED, _SHORT_AXIS, _SMALL_PLANE = 3, 8, 512
_LONGEST_PATTERN, _LONG_RUN = 64 * LANES, 4 * LANES
_SMALLEST_STRIP, _FEWEST_STRIPS = 128, 64
_THIN = 0.75  # of the elements that it spans
_MANY_PERIODS = 24
_TILE_COST, _STROKE_COST, _LINE_COST = 50, 15, 5  # cycles
_NO_TABLE = np.empty(0, INT64)


class Move(NamedTuple):
    """One copy. Strides and offsets count elements."""

    source: int  # its place among the arrays
    target: int
    shape: Shape
    source_strides: Shape
    source_offset: int
    target_strides: Shape
    target_offset: int


class Axis(NamedTuple):
    extent: int
    source: int
    target: int


class Job(NamedTuple):
    method: Method
    fields: tuple[int, ...]  # as `copy_loop` reads them
    walk: list[list[int]]  # the axes, innermost first
    offsets: tuple[int, int]
    size: int
    span: int  # of the target
    parts: int  # that it is best cut into
    table: Array
    lanes: Array
    itemsize: int
    cost: float  # in processor cycles


class _Choice(NamedTuple):
    cost: float  # in processor cycles an element
    method: Method
    across: Axis
    down: Axis
    rest: list[Axis]
    tile: tuple[int, int]
    table: Array = _NO_TABLE
    lanes: Array = _NO_TABLE


_UNIT = Axis(1, 0, 0)


def job_of(move: Move, itemsize: int, favourite: Method | None = None) -> Job:
    """By the `favourite` method if that can do it, and else by the cheapest."""
    axes, offsets = _in_target_order(move)
    jobs = [_job_of(move, axes, offsets, itemsize, favourite)]
    if jobs[0].size < _WORTH_CHOOSING:
        return jobs[0]
    if itemsize == 8:  # no instruction permutes these, but one does their halves
        halves = _job_of(move, _in_halves(axes), (2 * offsets[0], 2 * offsets[1]), 4, favourite)
        jobs += [halves._replace(cost=halves.cost / 2)] * (halves.method == "pattern")
    # A short run that never comes apart can be transposed as one wider element.
    (run, *steps), *others = axes
    places = [*offsets, *(step for axis in others for step in axis[1:])]
    if others and steps == [1, 1] and run * itemsize in (2, 4, 8) and math.gcd(run, *places) == run:
        joined = [Axis(extent, source // run, target // run) for extent, source, target in others]
        origins = offsets[0] // run, offsets[1] // run
        words = _job_of(move, joined, origins, run * itemsize, favourite)
        jobs += [words] * (words.method == "transposing")
    return min(jobs, key=lambda job: (job.method != favourite, job.cost))


def _in_halves(axes: list[Axis]) -> list[Axis]:
    first, *others = (Axis(extent, 2 * source, 2 * target) for extent, source, target in axes)
    is_dense = first.source == first.target == 2
    return [Axis(2 * first.extent, 1, 1), *others] if is_dense else [Axis(2, 1, 1), first, *others]


def _job_of(
    move: Move, axes: list[Axis], offsets: tuple[int, int], itemsize: int, favourite: Method | None
) -> Job:
    size = math.prod(axis.extent for axis in axes)
    choice = _by_rows(axes, itemsize)
    if size >= _WORTH_CHOOSING and not _is_vector_run(axes[0]):
        others = [_by_transposing(axes, itemsize), _by_pattern(axes, itemsize)]
        choices = [choice, *filter(None, others)]
        choice = min(choices, key=lambda each: (each.method != favourite, each.cost))
    across, down, (width, height) = choice.across, choice.down, choice.tile
    walk = [[*_in_tiles(across, width), width, 0], [*_in_tiles(down, height), 0, height]]
    walk += [[*axis, 0, 0] for axis in choice.rest]
    # An axis that shares the tile's cache lines comes round before they are gone.
    near = [row for row in walk[2:] if 0 < abs(row[1]) * itemsize <= 2 * _LINE_BYTES]
    near += [
        row for row in walk[2:] if row not in near and row[0] < _SHORT_AXIS and row[2] < down.target
    ]
    walk = near + [row for row in walk if row not in near and row[0] > 1]
    fields = (*Plane(*across, *down), width, height, move.source, move.target)
    return Job(
        choice.method,
        fields,
        walk,
        offsets,
        size,
        _span(axes),
        max(_span(axes), min(_span(axes, "source"), 4 * size)) // TILE + 1,
        choice.table,
        choice.lanes,
        itemsize,
        choice.cost * size,
    )


def _in_target_order(move: Move) -> tuple[list[Axis], tuple[int, int]]:
    """The fewest axes, innermost first and all ascending in the target, and the two offsets."""
    origin, at = move.source_offset, move.target_offset
    axes = []
    for extent, source, target in zip(
        move.shape, move.source_strides, move.target_strides, strict=True
    ):
        sign = -1 if target < 0 else 1
        if sign < 0:
            origin, at = origin + (extent - 1) * source, at + (extent - 1) * target
        axes.append((sign * target, sign * source, extent))
    targets, sources, shape = zip(*sorted(axes or [(1, 1, 1)], reverse=True), strict=True)
    return [Axis(*axis) for axis in reversed(coalesced(shape, [sources, targets]))], (origin, at)


def _span(axes: list[Axis], side: str = "target") -> int:
    return sum((axis.extent - 1) * abs(getattr(axis, side)) for axis in axes) + 1


def _in_tiles(axis: Axis, length: int) -> Axis:
    return Axis(-(-axis.extent // length), axis.source * length, axis.target * length)


def _is_vector_run(axis: Axis) -> bool:
    return axis.target == 1 and abs(axis.source) <= 1 and axis.extent >= LANES


def _second_axis(across: Axis, others: list[Axis]) -> tuple[Axis, list[Axis]]:
    """The densest in the source, if it is denser than `across`; else the next in the target.

    Axes so short that a tile would be mostly overhead are passed over for a long one after them.
    """
    denser = [axis for axis in others if 0 < abs(axis.source) < abs(across.source)]
    down = min(denser, key=lambda axis: abs(axis.source), default=others[0] if others else _UNIT)
    if down.extent < _SHORT_AXIS and across.extent * down.extent < _SMALL_PLANE:
        down = next((axis for axis in others if axis.extent >= _SHORT_AXIS), down)
    return down, [axis for axis in others if axis is not down]


def _tile(across: Axis, down: Axis, size: int, multiple: int = 1) -> tuple[int, int]:
    is_crossed = 0 < abs(down.source) < abs(across.source) or 0 < down.target < across.target
    width = min(across.extent, size // min(down.extent, 64) if is_crossed else size)
    width = -(-max(width, 1) // multiple) * multiple
    return width, max(1, min(down.extent, round(size / width)))


def _by_rows(axes: list[Axis], itemsize: int) -> _Choice:
    across, *others = axes
    is_unrolled = across.extent <= _UNROLLED
    is_run = _is_vector_run(across) or (across.target == 1 and across.source in (0, 1))
    if not (is_run or is_unrolled) and across.extent < _SHORT_AXIS:
        across = max(axes, key=lambda axis: min(axis.extent, 32))
        others = [axis for axis in axes if axis is not across]
    down, rest = _second_axis(across, others)
    size = TILE * 8 // itemsize if _is_vector_run(across) else TILE
    # A thin strip keeps pace with the copies beside it, while their cache lines are at hand.
    width, height = _tile(across, down, size)
    count = math.prod(axis.extent for axis in axes)
    if count < _THIN * _span(axes):
        fewest = min(_SMALLEST_STRIP, count // _FEWEST_STRIPS)
        width = min(width, max(TILE // across.target, -(-fewest // down.extent), 1))
        height = min(height, max(TILE // max(down.target, 1), fewest // width, 1))
    if width < _THIN * down.source <= _SMALL_PLANE:
        height = min(height, TILE // down.source)
    cost = 1 if is_unrolled else 2 / width if is_run else 1.5 + 4 / width
    return _Choice(cost + 10 / (width * height), "rows", across, down, rest, (width, height))


def _offsets(steps: Iterable[tuple[int, int]]) -> Array:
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


def _by_transposing(axes: list[Axis], itemsize: int) -> _Choice | None:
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


def _in_squares(row: list[Axis], column: list[Axis], rest: list[Axis]) -> _Choice:
    across, down = row[-1], column[-1]
    lengths = across.extent * across.target, down.extent * down.source
    width = _steps_for(TILE // min(lengths[1], 64), across.extent, across.target)
    height = _steps_for(TILE // (width * across.target), down.extent, down.source)
    starts = (
        _offsets([*((axis.extent, axis.source) for axis in row[:-1]), (width, across.source)]),
        _offsets([*((axis.extent, axis.target) for axis in column[:-1]), (height, down.target)]),
    )
    length = max(LANES, *map(len, starts))
    table = np.concatenate([np.pad(each, (0, length - len(each)), "edge") for each in starts])
    squares = math.prod(-(-len(each) // LANES) for each in starts)
    shuffles = 2 * LANES if 2 * lengths[1] <= LANES else 4 * LANES
    cost = (shuffles * squares + _TILE_COST) / math.prod(map(len, starts))
    return _Choice(cost, "transposing", across, down, rest, (width, height), table)


def _steps_for(length: int, extent: int, block: int) -> int:
    """About `length` elements of an axis whose steps are blocks: whole vectors, if that is near."""
    steps, period = -(-max(length, LANES) // block), LANES // math.gcd(block, LANES)
    steps = -(-steps // period) * period if period <= 2 * steps else steps
    return extent if 2 * extent <= 3 * steps else steps


def _by_pattern(axes: list[Axis], itemsize: int) -> _Choice | None:
    """The short inner axes repeat along one of the longer ones."""
    options = []
    for place, across in enumerate(axes if itemsize in PERMUTES else ()):
        period = LANES // math.gcd(across.target, LANES)
        has_gaps = across.target > math.prod(axis.extent for axis in axes[:place])
        if period * across.target > _LONGEST_PATTERN or (has_gaps and across.target > 2 * LANES):
            break
        if across.extent >= max(period, _SHORT_AXIS):
            options.append(_in_strokes(axes, place, period))
    return min(options, key=lambda each: each.cost, default=None)


def _in_strokes(axes: list[Axis], place: int, period: int) -> _Choice:
    across = axes[place]
    block = [*axes[:place], across._replace(extent=period)]
    sources = _offsets((axis.extent, axis.source) for axis in block)
    table, lanes = strokes_of(sources, _offsets((a.extent, a.target) for a in block), period)
    down, rest = _second_axis(across, axes[place + 1 :])
    steps = min(max(TILE // across.target, _MANY_PERIODS * period), 2 * TILE // across.target)
    width, height = _tile(across, down, steps, period)
    repeats = -(-across.extent // period) * period / across.extent
    overheads = (_LINE_COST + _STROKE_COST / height) * period / min(width, across.extent)
    cost = table[STROKES] * ((0.5 + 1.5 * table[DEPTH]) * repeats + overheads) / len(sources)
    return _Choice(cost, "pattern", across, down, rest, (width, height), table, lanes)
