"""One strided copy, made ready for the kernel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ops_core.dtypes import Array, Shape
from ops_core.kernels.alignment import CACHE_LINE
from ops_core.kernels.copying.choices import SHORT_AXIS, TILE, WORTH_CHOOSING, Axis, choose, span_of
from ops_core.kernels.copying.loop import Method
from ops_core.kernels.copying.tiles import Plane
from ops_core.kernels.walk import coalesced

_SHORT_RUN_BYTES = 1024


class Move(NamedTuple):
    """One copy. Strides and offsets count elements."""

    source: int  # its place among the arrays
    target: int
    shape: Shape
    source_strides: Shape
    source_offset: int
    target_strides: Shape
    target_offset: int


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


def job_of(move: Move, itemsize: int, favourite: Method | None = None) -> Job:
    """By the `favourite` method if that can do it, and else by the cheapest."""
    axes, offsets = in_target_order(move)
    jobs = [_job_of(move, axes, offsets, itemsize, favourite)]
    if jobs[0].size < WORTH_CHOOSING:
        return jobs[0]
    if itemsize == 8:  # no instruction permutes these, but one does their halves
        halves = _job_of(move, in_halves(axes), (2 * offsets[0], 2 * offsets[1]), 4, favourite)
        if halves.method == "pattern":
            jobs.append(halves._replace(cost=halves.cost / 2))
    # A short run that never comes apart can be transposed as one wider element.
    (run, *steps), *others = axes
    places = [*offsets, *(step for axis in others for step in axis[1:])]
    if others and steps == [1, 1] and run * itemsize in (2, 4, 8) and math.gcd(run, *places) == run:
        joined = [Axis(extent, source // run, target // run) for extent, source, target in others]
        origins = offsets[0] // run, offsets[1] // run
        words = _job_of(move, joined, origins, run * itemsize, favourite)
        if words.method == "transposing":
            jobs.append(words)
    return min(jobs, key=lambda job: (job.method != favourite, job.cost))


def in_pairs(moves: Sequence[Move], itemsize: int) -> list[Move]:
    """The moves on elements twice as wide, which halves their vectors; none unless all allow it."""
    wider = []
    for move in moves:
        (run, *others), (origin, at) = in_target_order(move)
        places = [run.extent, origin, at, *(step for axis in others for step in axis[1:])]
        # A lone pair of bytes could become a fill by the C library, which needs it aligned.
        is_short_run = run[1:] == (1, 1) and 2 < run.extent * itemsize < _SHORT_RUN_BYTES
        if not is_short_run or math.gcd(*places) % 2 or math.prod(move.shape) < WORTH_CHOOSING:
            return []
        axes = [Axis(axis.extent, axis.source // 2, axis.target // 2) for axis in others]
        shape, sources, targets = zip(Axis(run.extent // 2, 1, 1), *axes, strict=True)
        wider.append(Move(move.source, move.target, shape, sources, origin // 2, targets, at // 2))
    return wider


def in_halves(axes: list[Axis]) -> list[Axis]:
    first, *others = (Axis(extent, 2 * source, 2 * target) for extent, source, target in axes)
    is_dense = first.source == first.target == 2
    return [Axis(2 * first.extent, 1, 1), *others] if is_dense else [Axis(2, 1, 1), first, *others]


def _job_of(
    move: Move, axes: list[Axis], offsets: tuple[int, int], itemsize: int, favourite: Method | None
) -> Job:
    size, choice = math.prod(axis.extent for axis in axes), choose(axes, itemsize, favourite)
    across, down, (width, height) = choice.across, choice.down, choice.tile
    walk = [[*_in_tiles(across, width), width, 0], [*_in_tiles(down, height), 0, height]]
    walk += [[*axis, 0, 0] for axis in choice.rest]
    # An axis that shares the tile's cache lines comes round before they are gone.
    near = [row for row in walk[2:] if 0 < abs(row[1]) * itemsize <= 2 * CACHE_LINE]
    near += [
        row for row in walk[2:] if row not in near and row[0] < SHORT_AXIS and row[2] < down.target
    ]
    walk = near + [row for row in walk if row not in near and row[0] > 1]
    fields = (*Plane(*across, *down), width, height, move.source, move.target)
    return Job(
        choice.method,
        fields,
        walk,
        offsets,
        size,
        span_of(axes),
        max(span_of(axes), min(span_of(axes, "source"), 4 * size)) // TILE + 1,
        choice.table,
        choice.lanes,
        itemsize,
        choice.cost * size,
    )


def in_target_order(move: Move) -> tuple[list[Axis], tuple[int, int]]:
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


def _in_tiles(axis: Axis, length: int) -> Axis:
    return Axis(-(-axis.extent // length), axis.source * length, axis.target * length)
