"""The ways to run a pool: through tiles in scratch, or straight between the arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, DType, is_float, widened
from ops_core.families.pooling import taps
from ops_core.families.pooling.schedule import Direction, Schedule
from ops_core.families.pooling.taps import Divisor
from ops_core.families.pooling.tiling import Images
from ops_core.families.windows import Axis
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import Kernel, scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.pooling import direct, folding
from ops_core.kernels.pooling.jobs import QUAD, Sources
from ops_core.kernels.pooling.lines import Across, Bands, fold_lines
from ops_core.kernels.pooling.routing import route_gradient
from ops_core.kernels.pooling.rules import RuleName
from ops_core.kernels.pooling.spreading import row_pitch, spread_rows
from ops_core.kernels.target import HAS_AVX512, LANES

# Past these, folding the two axes apart saves more than the moves through scratch cost.
_MOST_DIRECT_TAPS, _MOST_DIRECT_READS = 256, 16
_LONGEST_SPREAD_ROW = 64 * 1024  # a quad of them stays in the second cache
_ENOUGH_ROWS = 4 * QUAD


class Arithmetic(NamedTuple):
    rule: RuleName
    working: DType
    parameter: float


Run = Callable[..., None]


class Launch(Protocol):
    work: int
    scratch_bytes: int
    works_in_place: bool

    def prepared(self, arithmetic: Arithmetic) -> Run:
        """It takes NHWC arrays: the source, the upstream gradient for a route, and the target."""


def _bound(kernel: Kernel, items: int, work: int, *known: Any) -> Run:
    return BoundKernel(kernel, items, work // items, *known, keeps_shapes=True)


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

    def prepared(self, arithmetic: Arithmetic) -> Run:
        schedule, (rule, working, parameter) = self._schedule, arithmetic
        jobs, tables, divisors = schedule.program
        common = schedule.items, self.work, jobs, tables
        stage = functools.partial(scratch, schedule.stage_size, working)
        if self._direction == "route":
            route = _bound(route_gradient(rule), *common, parameter)
            return lambda *arrays: route(*arrays, scratch(schedule.held_size, working), stage())
        divisors = (divisors * math.sqrt(parameter)).astype(working)
        fold = _bound(folding.fold_windows(rule), *common, divisors, self._division, parameter)
        return lambda *arrays: fold(*arrays, stage())


class _Direct:
    works_in_place = True

    def __init__(self, images: Images, direction: Direction, divisor: Divisor) -> None:
        self._axes, self._direction, self._divisor = images[1:3], direction, divisor
        blocks = -(-images.channels // direct.CHANNEL_BLOCK)
        self._items = images.batch * images.rows.output * images.columns.output * blocks
        reads = self._items * math.prod(axis.kernel for axis in self._axes)
        width = min(images.channels, direct.CHANNEL_BLOCK)
        self.work = (reads * (3 if direction == "route" else 1) + self._items) * width
        self.scratch_bytes = 8 * INT64.itemsize * sum(a.size + a.output for a in self._axes)

    def _tables(self, arithmetic: Arithmetic) -> tuple[Sources, Sources, tuple[Array, ...]]:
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

    def prepared(self, arithmetic: Arithmetic) -> Run:
        family = direct.route_pixels if self._direction == "route" else direct.fold_pixels
        loop, tables = family(arithmetic.rule), self._tables(arithmetic)
        start = _bound(loop, self._items, self.work, *tables, arithmetic.parameter)
        return lambda *arrays: start(arrays)


class _Awards(_Direct):
    works_in_place = False

    def __init__(self, images: Images, direction: Direction, divisor: Divisor) -> None:
        super().__init__(images, direction, divisor)
        self._batch = images.batch

    @functools.cached_property
    def _bands(self) -> Array:
        """A band repeats the windows that reach into it from above, so bands are few."""
        rows = self._axes[0]
        overlap = (rows.kernel - 1) // rows.stride
        wanted = -(-8 * thread_count() // self._batch)
        firsts = np.arange(0, rows.output, max(-(-rows.output // wanted), 4 * overlap))
        tops = np.maximum(0, firsts * rows.stride - rows.before)
        ends, bottoms = np.append(firsts[1:], rows.output), np.append(tops[1:], rows.size)
        return np.stack([np.maximum(0, firsts - overlap), ends, tops, bottoms], axis=1)

    def prepared(self, arithmetic: Arithmetic) -> Run:
        (rows, columns, _), count = self._tables(arithmetic), self._batch * len(self._bands)
        start = _bound(direct.award_maxima, count, self.work, rows, columns, self._bands)
        return lambda *arrays: start(arrays)


class _Spread(_Direct):
    def __init__(self, images: Images, direction: Direction, divisor: Divisor) -> None:
        super().__init__(images, direction, divisor)
        rows, columns = self._axes
        self._items = -(-images.batch * rows.size // QUAD)
        self._pitch = row_pitch(columns.output * images.channels)
        down = min(rows.output, -(-rows.kernel // rows.stride)) * self._pitch
        across = columns.size + columns.output * min(columns.kernel, columns.size)
        self.work = self._items * QUAD * (down + across * max(images.channels, LANES))
        self.scratch_bytes += thread_count() * QUAD * self._pitch * FLOAT64.itemsize

    def prepared(self, arithmetic: Arithmetic) -> Run:
        start = _bound(spread_rows, self._items, self.work, *self._tables(arithmetic), self._pitch)
        return lambda *arrays: start(*arrays, scratch(QUAD * self._pitch, arithmetic.working))


class _Lines(_Direct):
    def __init__(self, images: Images, direction: Direction, divisor: Divisor) -> None:
        super().__init__(images, direction, divisor)
        rows, columns = self._axes
        self._planes = images.batch
        first_taps = np.arange(LANES, dtype=INT32) * min(columns.stride, LANES)
        self._across = Across(columns.span, *columns[2:5], _windows_a_vector(columns), first_taps)
        vectors = images.batch * rows.output * -(-columns.output // self._across.windows)
        self.work = vectors * (min(rows.kernel, rows.size) + columns.kernel) * LANES

    @functools.cached_property
    def _bands(self) -> Bands:
        """Rows of one plane read memory in order, so they win unless many quads would be short."""
        rows, columns = self._axes
        is_whole = taps.cells_of_windows(rows, range(rows.output)).length == rows.kernel
        whole, alone = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
        if len(whole) < QUAD:
            whole, alone = whole[:0], np.arange(rows.output)
        quads = whole[np.minimum(np.arange(0, len(whole), QUAD), len(whole) - QUAD)]
        firsts = np.sort(np.concatenate([alone, quads]))
        by_planes = -(-self._planes // QUAD) * rows.output
        if self._planes >= QUAD and self._planes * len(firsts) > 1.1 * by_planes:
            source_gaps = np.full(rows.output, rows.size * columns.size)
            target_gaps = np.full(rows.output, rows.output * columns.output)
            return Bands(np.arange(rows.output), source_gaps, target_gaps, QUAD)
        steps = np.isin(firsts, quads)
        return Bands(firsts, steps * (rows.stride * columns.size), steps * columns.output, 1)

    def _tables(self, arithmetic: Arithmetic) -> tuple[Sources, Sources, tuple[Array, ...]]:
        rows, columns, (heights, widths) = super()._tables(arithmetic)
        return rows, columns, (heights, np.pad(widths, (0, LANES), constant_values=1))

    def prepared(self, arithmetic: Arithmetic) -> Run:
        (rows, _, weights), bands = self._tables(arithmetic), self._bands
        count = -(-self._planes // bands.planes) * len(bands.rows)
        tables = bands, rows, self._across, weights
        return _bound(fold_lines(arithmetic.rule), count, self.work, *tables, arithmetic.parameter)


def _windows_a_vector(columns: Axis) -> int:
    return min(columns.output, (LANES - columns.span) // columns.stride + 1)


def _suits_lines(images: Images, dtype: DType) -> bool:
    rows, columns = images.rows, images.columns
    if not HAS_AVX512:  # then a vector holds few windows, and their masked stores are slow
        return False
    # A vector of float64 spans two registers, and is slow to permute.
    if images.channels > 1 or not is_float(dtype) or widened(dtype) != FLOAT32:
        return False
    if columns.span > LANES or rows.kernel > LANES or columns.size >= 2**30:
        return False
    if rows.kernel == 1 and columns.stride > QUAD:  # many permutations for few windows
        return False
    vectors = -(-columns.output // _windows_a_vector(columns))
    fills_lanes = columns.size >= 0.4 * LANES * vectors
    return fills_lanes and images.batch * rows.output >= _ENOUGH_ROWS


def _suits_spread(images: Images) -> bool:
    is_short = images.columns.output * images.channels <= _LONGEST_SPREAD_ROW
    has_rows = images.batch * images.rows.size >= _ENOUGH_ROWS
    return 4 * images.channels >= LANES and is_short and has_rows


def _never_overlaps(axis: Axis) -> bool:
    return axis.dilation == 1 and (axis.stride >= axis.kernel or axis.output == 1)


def _reads_a_cell(images: Images) -> float:
    return math.prod(axis.kernel * axis.output / axis.size for axis in images[1:3])


def _suits_direct(images: Images) -> bool:
    is_small = images.rows.kernel * images.columns.kernel <= _MOST_DIRECT_TAPS
    return is_small and _reads_a_cell(images) <= _MOST_DIRECT_READS and not images.transposed


def _suits_awards(images: Images, dtype: DType) -> bool:
    """The gradient is summed where it lies, which would round 16-bit floats at every step."""
    lanes_a_channel = -(-images.channels // (2 * LANES)) * 2 * LANES / images.channels
    # A vector that straddles two pixels has to wait for the write to the one before.
    delay = 2 if images.channels % LANES else 1
    is_light = _reads_a_cell(images) * lanes_a_channel * delay <= _MOST_DIRECT_READS
    is_solid = images.rows.dilation == images.columns.dilation == 1
    return is_light and is_solid and dtype == widened(dtype)


def choose_launch(
    images: Images, direction: Direction, divisor: Divisor, dtype: DType, is_max: bool
) -> Launch:
    way: Callable[[Images, Direction, Divisor], Launch] = _Tiled
    if direction == "spread":
        way = _Spread if _suits_spread(images) else _Tiled
    elif direction == "fold" and _suits_lines(images, dtype):
        way = _Lines
    elif _suits_direct(images):
        if direction == "fold" or all(map(_never_overlaps, images[1:3])):
            way = _Direct
        elif is_max and _suits_awards(images, dtype):
            way = _Awards
    return way(images, direction, divisor)
