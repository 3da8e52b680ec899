"""Following indices in their order, and combining each one's values into a table."""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.gathering import Lookup, index_at, indices_at, is_below
from ops_core.kernels.lanes.expr import Expr, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import combine_at, combine_vector, sums_exactly
from ops_core.kernels.simd import device, get, prefetch, put, splat, stack, store
from ops_core.kernels.target import LANES

LONGEST_SHORT_ROW = 7
SPARE_ROWS = 2 * LANES
_STRETCH = 256
_CACHED_BYTES = 4 * 1024 * 1024
_ELEMENTS_AHEAD = 512


class Part(NamedTuple):
    """What one item reads and writes."""

    listed: int  # where its indices begin
    origin: int  # and its values
    picks: int
    at: int  # where its part of the result begins
    low: int  # its first row
    rows: int
    width: int


@device
def update_elements(
    target: Array,
    at: int,
    pitch: int,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: Part,
) -> bool:
    """Tells whether every index was in range."""
    if lookup.width > 1:
        return _by_columns(target, at, pitch, how, lookup, indices, values, part)
    is_far = part.rows * pitch * target.itemsize > _CACHED_BYTES
    if is_far or part.rows < lookup.extent:
        return _by_stretches(target, at, is_far, how, lookup, indices, values, part)
    if pitch == 1:
        varying = _varying(values)
        for place in range(part.picks):
            row = index_at(indices, part.listed + place, lookup)
            if row < 0:
                return False
            combine_at(target, at + row, how, values, (part.origin + place) & varying)
        return True
    for place in range(part.picks):
        row = index_at(indices, part.listed + place, lookup)
        if row < 0:
            return False
        _combine_row(target, at + row * pitch, how, values, part.origin + place * pitch, pitch)
    return True


@device
def _varying(values: Array) -> int:
    """A mask for places. With rows of one element, a single value may stand for all."""
    return -1 if len(values) > 1 else 0


@device
def _combine_row(
    target: Array, cell: int, how: int, values: Array, origin: int, width: int
) -> None:
    for column in range(LONGEST_SHORT_ROW):
        if column < width:
            combine_at(target, cell + column, how, values, origin + column)


@lanewise
def _rows_within(rows: Expr, count: Expr, spare: Expr) -> Expr:
    """Rows of other bands go to spare ones past the end, so that no branch depends on them."""
    return select(is_below(rows, count), rows, spare + lane_numbers())


@device
def _by_stretches(
    totals: Array,
    at: int,
    is_far: bool,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: Part,
) -> bool:
    """Vectors find the cells of a stretch of indices, and a bare loop then follows them."""
    cells, width, parts = stack(_STRETCH, indices), part.width, 1 + sums_exactly(how, values)
    for first in range(0, part.picks, _STRETCH):
        length, origin = min(_STRETCH, part.picks - first), part.origin + first * width
        for step in range(0, length, LANES):
            index, is_faulty = indices_at(
                indices, part.listed + first + step, length - step, lookup
            )
            if is_faulty:
                return False
            rows = _rows_within(index - part.low, part.rows, splat(part.rows + (step & LANES)))
            store(cells, step, rows * width + at)
        for step in range(length if is_far else 0):
            prefetch(totals, get(cells, step) * parts)
        if width == 1:
            for step in range(length):
                combine_at(
                    totals, get(cells, step), how, values, (origin + step) & _varying(values)
                )
        else:
            for step in range(length):
                _combine_row(totals, get(cells, step), how, values, origin + step * width, width)
    return True


@device
def _by_columns(
    target: Array,
    at: int,
    pitch: int,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: Part,
) -> bool:
    inner = lookup.inner
    for place in range(part.picks):
        listed, origin = part.listed + place * inner, part.origin + place * inner
        for column in range(0, part.width, 8):
            prefetch(indices, listed + 2 * inner + column)
            prefetch(values, origin + 2 * inner + column)
        for column in range(part.width):
            row = index_at(indices, listed + column, lookup)
            if row < 0:
                return False
            combine_at(target, at + row * pitch + column, how, values, origin + column)
    return True


@device
def update_in_vectors(
    totals: Array,
    at: int,
    width: int,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: Part,
) -> bool:
    """As `update_elements`. The rows of this band are listed first, so that no branch guesses."""
    cells, origins = stack(_STRETCH, indices), stack(_STRETCH, indices)
    parts, ahead = 1 + sums_exactly(how, values), 1 + _ELEMENTS_AHEAD // width
    is_far = part.rows * width * totals.itemsize > _CACHED_BYTES // 8
    for first in range(0, part.picks, _STRETCH):
        count = 0
        for place in range(first, min(first + _STRETCH, part.picks)):
            row = index_at(indices, part.listed + place, lookup)
            if row < 0:
                return False
            put(cells, count, at + (row - part.low) * width)
            put(origins, count, part.origin + place * width)
            count += is_below(row - part.low, part.rows)
        for step in range(count):
            cell, origin, later = get(cells, step), get(origins, step), min(step + ahead, count - 1)
            coming, source = get(cells, later), get(origins, later)
            for column in range(0, width, LANES):
                prefetch(values, source + column)
                if is_far:
                    prefetch(totals, (coming + column) * parts)
                    prefetch(totals, (coming + column + LANES // 2) * parts)
                combine_vector(totals, cell + column, how, values, origin + column, width - column)
    return True
