"""Choosing how one strided copy is done, and cutting it into tiles."""

import math
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import Array, Shape
from ops_core.kernels.copying.loop import Method
from ops_core.kernels.copying.tiles import MOST_WINDOWS, Plane
from ops_core.kernels.target import LANES, PERMUTES
from ops_core.kernels.walk import coalesced

TILE = 4096
# Smaller copies go by rows, which spares them the planning and the other kernels.
_WORTH_CHOOSING = 2048
_LINE_BYTES = 64
_SHORT_AXIS, _SMALL_PLANE = 8, 512
_LONGEST_PATTERN = 64 * LANES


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


class Pattern(NamedTuple):
    windows: Array
    lanes: Array


class Job(NamedTuple):
    method: Method
    fields: tuple[int, ...]  # as `copy_loop` reads them
    walk: list[list[int]]  # the axes, innermost first
    offsets: tuple[int, int]
    size: int
    span: int  # of the target
    pattern: Pattern | None
    itemsize: int
    cost: float  # as of its choice


class _Choice(NamedTuple):
    cost: float  # in processor cycles an element
    method: Method
    across: Axis
    down: Axis
    rest: list[Axis]
    tile: tuple[int, int]
    pattern: Pattern | None = None


_UNIT = Axis(1, 0, 0)


def job_of(move: Move, itemsize: int) -> Job:
    """No instruction permutes 8-byte elements, so a pattern moves them as pairs of halves."""
    job = _job_of(move, itemsize)
    if itemsize != 8 or job.size < _WORTH_CHOOSING:
        return job
    halves = move._replace(
        shape=(*move.shape, 2),
        source_strides=(*(2 * step for step in move.source_strides), 1),
        source_offset=2 * move.source_offset,
        target_strides=(*(2 * step for step in move.target_strides), 1),
        target_offset=2 * move.target_offset,
    )
    other = _job_of(halves, 4)
    return other if other.pattern and other.cost < job.cost else job


def _job_of(move: Move, itemsize: int) -> Job:
    axes, offsets = _in_target_order(move)
    size = math.prod(move.shape)
    choice = _by_rows(axes, itemsize)
    if size >= _WORTH_CHOOSING and not _is_vector_run(axes[0]):
        others = [_by_transposing(axes, itemsize), _by_pattern(axes, itemsize)]
        choice = min([choice, *filter(None, others)], key=lambda each: each.cost)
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
        choice.pattern,
        itemsize,
        choice.cost,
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


def _span(axes: list[Axis]) -> int:
    return sum((axis.extent - 1) * axis.target for axis in axes) + 1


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
    is_crossed = 0 < abs(down.source) < abs(across.source)
    width = min(across.extent, size // min(down.extent, 64) if is_crossed else size)
    width = -(-max(width, 1) // multiple) * multiple
    return width, max(1, min(down.extent, size // width))


def _by_rows(axes: list[Axis], itemsize: int) -> _Choice:
    across, *others = axes
    is_run = _is_vector_run(across) or (
        across.target == 1 and across.source in (0, 1) and across.extent > 2
    )
    if not is_run and across.extent < 8:
        across = max(axes, key=lambda axis: min(axis.extent, 32))
        others = [axis for axis in axes if axis is not across]
    down, rest = _second_axis(across, others)
    size = TILE * 8 // itemsize if _is_vector_run(across) else TILE
    # A thin strip keeps pace with the copies beside it, while their cache lines are at hand.
    size = min(size, max(128, 4 * TILE * math.prod(axis.extent for axis in axes) // _span(axes)))
    width, height = _tile(across, down, size)
    cost = 2 / width if is_run else 1 + 4 / width
    return _Choice(cost + 10 / (width * height), "rows", across, down, rest, (width, height))


def _by_transposing(axes: list[Axis], itemsize: int) -> _Choice | None:
    across, *others = axes
    down = next((axis for axis in others if axis.source == 1), None)
    if down is None or across.target != 1 or across.source == 0:
        return None
    width, height = _tile(across, down, TILE, LANES)
    cost = 4 * LANES / (min(across.extent, LANES) * min(down.extent, LANES))
    rest = [axis for axis in others if axis is not down]
    return _Choice(cost, "transposing", across, down, rest, (width, -(-height // LANES) * LANES))


def _by_pattern(axes: list[Axis], itemsize: int) -> _Choice | None:
    """The short inner axes, which must be dense in the target, repeat along the first long one."""
    offsets = np.zeros(1, np.int64)
    for place, across in enumerate(axes):
        period = LANES // math.gcd(len(offsets), LANES)
        if (
            itemsize not in PERMUTES
            or across.target != len(offsets)
            or period * len(offsets) > _LONGEST_PATTERN
        ):
            return None
        is_long = across.extent >= max(period, 8)
        steps = np.arange(period if is_long else across.extent) * across.source
        offsets = (steps[:, None] + offsets).ravel()
        if is_long:
            pattern = _pattern_of(offsets.reshape(-1, LANES), itemsize)
            if pattern is None:
                return None
            down, rest = _second_axis(across, axes[place + 1 :])
            tile = _tile(across, down, max(period, TILE // across.target), period)
            waste = -(-across.extent // period) * period / across.extent
            cost = (1 + pattern.windows.shape[1]) / LANES * waste
            return _Choice(cost, "pattern", across, down, rest, tile, pattern)
    return None


def _pattern_of(offsets: Array, itemsize: int) -> Pattern | None:
    """Windows that cover each vector's offsets, and stay within the span of them all.

    If that is under a vector, one window covers it, and the kernel reads no further.
    """
    last_window = max(offsets.max() - LANES + 1, offsets.min())
    windows: list[Array] = []
    lanes, is_due = [], np.ones(offsets.shape, bool)
    while is_due.any():
        if len(windows) == MOST_WINDOWS:
            return None
        window = offsets.min(1, where=is_due, initial=last_window, keepdims=True)
        is_taken = is_due & (offsets < window + LANES)
        windows.append(window[:, 0])
        lanes.append(np.where(is_taken, offsets - window, LANES))
        is_due &= ~is_taken
    return Pattern(np.stack(windows, 1), np.stack(lanes, 1).astype(f"u{itemsize}"))
