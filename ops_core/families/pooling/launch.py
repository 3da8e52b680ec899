"""The ways to run a pool: through tiles in scratch, or straight between the arrays."""

import functools
import math
from typing import NamedTuple, Protocol

from ops_core.dtypes import FLOAT64, INT64, Array, DType, is_float
from ops_core.families.pooling import taps
from ops_core.families.pooling.schedule import Direction, Schedule
from ops_core.families.pooling.taps import Divisor
from ops_core.families.pooling.tiling import Images
from ops_core.families.windows import Axis
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.pooling import direct, folding
from ops_core.kernels.pooling.jobs import Sources
from ops_core.kernels.pooling.lines import fold_lines
from ops_core.kernels.pooling.routing import route_gradient
from ops_core.kernels.pooling.rules import RuleName
from ops_core.kernels.target import LANES

# Past these, folding the two axes apart saves more than the moves through scratch cost.
_MOST_DIRECT_TAPS, _MOST_DIRECT_READS, _MOST_LINE_READS = 256, 16, 2.2


class Arithmetic(NamedTuple):
    rule: RuleName
    working: DType
    parameter: float


class Launch(Protocol):
    work: int
    scratch_bytes: int
    works_in_place: bool

    def run(self, arithmetic: Arithmetic, *arrays: Array) -> None:
        """`arrays` are NHWC: the source, the upstream gradient for a route, and the target."""


class _Tiled:
    def __init__(self, images: Images, direction: Direction, divisor: Divisor) -> None:
        self._schedule = schedule = Schedule(images, direction, divisor)
        self._direction = direction
        self._division = folding.DIVIDE_TARGET if direction == "fold" else folding.DIVIDE_SOURCE
        if divisor is None:
            self._division = folding.UNDIVIDED
        size = schedule.stage_size + (schedule.held_size if direction == "route" else 0)
        self.work = schedule.work * (3 if direction == "route" else 1)
        self.scratch_bytes = schedule.table_bytes + thread_count() * size * FLOAT64.itemsize
        self.works_in_place = schedule.works_in_place
        self._divisors = functools.cache(self._scaled_divisors)

    def _scaled_divisors(self, arithmetic: Arithmetic) -> Array:
        scale = math.sqrt(arithmetic.parameter)
        return (self._schedule.program.divisors * scale).astype(arithmetic.working)

    def run(self, arithmetic: Arithmetic, *arrays: Array) -> None:
        schedule, (rule, working, parameter) = self._schedule, arithmetic
        jobs, tables, _ = schedule.program
        common = schedule.items, self.work // schedule.items, jobs, tables
        stage = scratch(schedule.stage_size, working)
        if self._direction == "route":
            held = scratch(schedule.held_size, working)
            route_gradient(rule)(*common, parameter, *arrays, held, stage)
        else:
            divisors = self._divisors(arithmetic)
            folding.fold_windows(rule)(*common, divisors, self._division, parameter, *arrays, stage)


class _Direct:
    works_in_place = True

    def __init__(self, images: Images, direction: Direction, divisor: Divisor) -> None:
        self._axes, self._direction, self._divisor = images[1:3], direction, divisor
        extents = [axis.size if direction == "spread" else axis.output for axis in self._axes]
        self._items = _direct_items(images, extents)
        windows = _direct_items(images, [axis.output for axis in self._axes])
        reads = windows * math.prod(axis.kernel for axis in self._axes)
        width = min(images.channels, direct.CHANNEL_BLOCK)
        self.work = (reads * (3 if direction == "route" else 1) + self._items) * width
        self.scratch_bytes = 8 * INT64.itemsize * sum(a.size + a.output for a in self._axes)
        self._tables = functools.cache(self._make_tables)

    def _make_tables(self, arithmetic: Arithmetic) -> tuple[Sources, Sources, tuple[Array, ...]]:
        is_spread = self._direction == "spread"
        rows, columns = (
            taps.windows_of_cells(axis, range(axis.size))
            if is_spread
            else taps.cells_of_windows(axis, range(axis.output))
            for axis in self._axes
        )
        counts = [taps.divisors(axis, range(axis.output), self._divisor) for axis in self._axes]
        weights = [1 / c if is_spread else c * math.sqrt(arithmetic.parameter) for c in counts]
        return rows, columns, tuple(weight.astype(arithmetic.working) for weight in weights)

    def run(self, arithmetic: Arithmetic, *arrays: Array) -> None:
        if self._direction == "spread":
            loop = direct.spread_pixels()
        else:
            family = direct.route_pixels if self._direction == "route" else direct.fold_pixels
            loop = family(arithmetic.rule)
        tables = self._tables(arithmetic)
        loop(self._items, self.work // self._items, *tables, arithmetic.parameter, arrays)


class _Lines(_Direct):
    def run(self, arithmetic: Arithmetic, *arrays: Array) -> None:
        rows, _, weights = self._tables(arithmetic)
        count, across = len(arrays[0]) * len(rows.first), tuple(self._axes[1][1:5])
        loop = fold_lines(arithmetic.rule)
        loop(count, self.work // count, rows, across, weights, arithmetic.parameter, arrays)


def _suits_lines(images: Images) -> bool:
    columns = images.columns
    covered = columns.output * columns.stride
    fills_lanes = covered >= 0.7 * 2 * LANES * -(-covered // (2 * LANES))
    fits_int32 = columns.size + 2 * columns.span < 2**30
    has_rows = images.batch * images.rows.output >= 8
    return images.channels == 1 and columns.stride <= 2 and fills_lanes and fits_int32 and has_rows


def _direct_items(images: Images, extents: list[int]) -> int:
    return images.batch * math.prod(extents) * -(-images.channels // direct.CHANNEL_BLOCK)


def _tiles_exactly(axis: Axis) -> bool:
    is_seamless = axis.dilation == 1 and (axis.stride == axis.kernel or axis.output == 1)
    return is_seamless and (axis.output - 1) * axis.stride - axis.before + axis.span >= axis.size


def choose_launch(images: Images, direction: Direction, divisor: Divisor, dtype: DType) -> Launch:
    axes = (images.rows, images.columns)
    window = math.prod(axis.kernel for axis in axes)
    reads = window * math.prod(axis.output / axis.size for axis in axes)
    is_direct = window <= _MOST_DIRECT_TAPS and reads <= _MOST_DIRECT_READS
    if direction == "route":
        is_direct = is_direct and all(map(_tiles_exactly, axes))
    is_light = is_direct and reads * images.columns.stride <= _MOST_LINE_READS
    if direction == "fold" and is_light and is_float(dtype) and _suits_lines(images):
        return _Lines(images, direction, divisor)
    way = _Direct if is_direct and not images.transposed else _Tiled
    return way(images, direction, divisor)
